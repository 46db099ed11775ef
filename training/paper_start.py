"""Starting weights for the `paper` network, from real pictures."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from ..puffnet.folding import Chain
from ..puffnet.layers import he_init, rows
from ..puffnet.resample import unshuffle
from ..puffnet.scope import PATCH


def start_extractors(network: Any, images: Tensor) -> None:
    """Start them tame, and fix each coupling's batch norms from `images`.

    Fixed statistics do not recentre as training goes, so no batch norm may start with a large gain.
    """
    for extractor in (network.content_extractor, network.style_extractor):
        for layer in extractor.modules():
            if isinstance(layer, nn.Conv2d):
                he_init(layer, 0.8)
        he_init(extractor.head[2], 0.1)
        extractor.head[2].bias.fill_(0.5)  # keeps the last ReLU's three channels alive
        nn.init.dirac_(extractor.head[3].weight)
    couplings = network.content_extractor.couplings
    for coupling in couplings:
        for branch in (coupling.phi, coupling.rho, coupling.eta):
            branch[-2].weight.fill_(0.1)

    def measure(branch: Any, inputs: tuple[Tensor]) -> None:
        x = inputs[0]
        for layer in branch:
            if hasattr(layer, "running_mean"):
                variance, mean = torch.var_mean(x, (0, 2, 3))
                layer.running_mean.copy_(mean)
                layer.running_var.copy_(variance + 0.1)
            x = layer(x)

    hooks = [m.register_forward_pre_hook(measure) for m in couplings.modules() if isinstance(m, Chain)]
    network.content_extractor(images)
    for hook in hooks:
        hook.remove()


def start_attention(network: Any, images: Tensor) -> None:
    """Start the ETE as "add the style's most similar patches", on tokens of unit variance."""
    patches = rows(unshuffle(images, PATCH)).flatten(0, 1).cpu()
    variances, axes = torch.linalg.eigh(patches.T.cov())
    variances = variances.clamp(min=0) + 0.02**2
    # Half whitened: a patch's mean colour would drown its detail, and whitened in full, its noise would drown both.
    evened = axes * (variances.sqrt() * variances.sqrt().sum()).rsqrt() @ axes.T
    width = network.config.width
    weight = nn.init.orthogonal_(torch.empty(width, len(evened)), width**0.5) @ evened
    network.embedding.weight.copy_(weight.view(width, PATCH, PATCH, 3).permute(0, 3, 1, 2))
    network.embedding.bias.copy_(-weight @ patches.mean(0))
    if network.cape is not None:
        he_init(network.cape.project, 0.01)
    for layer in network.ete:
        likeness, mixing = (nn.init.orthogonal_(torch.empty(width, width)) for _ in range(2))
        matrices = likeness, likeness, mixing, mixing.T / 2
        for linear, matrix in zip((layer.query, layer.key, layer.value, layer.project), matrices, strict=True):
            he_init(linear).weight.copy_(matrix)


def start_decoder(decoder: Any) -> None:
    """Start its layers near the identity. From random weights, so deep a chain is slow to pass any detail on."""
    entry, *inner, last = (layer for layer in decoder.modules() if isinstance(layer, nn.Conv2d))
    for layer in (entry, *inner):
        middle = layer.weight.detach().mul_(0.1)[:, :, 1, 1]
        middle += (nn.init.orthogonal_ if layer is entry else nn.init.eye_)(torch.empty(middle.shape)).to(middle)
    for layer in (entry, last):
        nn.init.constant_(cast(Tensor, layer.bias), 0.5)
