"""The `fast` recipe. The network learns to rebuild pictures, then to paint, then to suit its painting to each style."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..puffnet.embedding import FINE, MIDDLE
from ..puffnet.layers import channels_last, conv, he_init
from ..puffnet.manner import CODE
from ..puffnet.network import Blend, Network
from ..puffnet.scope import PATCH, Scope
from .data import Cut
from .losses import Statistics, covariance_loss, layout, mse, robust_style_loss, statistics
from .muon import Muon, is_matrix
from .options import Options
from .recipe import Phase, Recipe
from .vgg import WIDTHS, Vgg

# Multiples of the learning rate. The couplings act on pixels, where a little noise in the weights shows.
# The residual blocks start idle, and are where the network learns to paint.
BOOSTS = {"couplings": 0.1, "embedding": 1, "ete.0.ffn": 3, "decoder.middle.0": 3, "decoder.fine.0": 3}
USUAL_STYLE_LOSS = 2.9
PIECE = 96  # pixels of a painting that the identity loss looks at
# Targets are worked out this many pixels at a time: to stay in a CPU's cache, or within a GPU's memory.
CPU_PIXELS, GPU_PIXELS = 4 * 160**2, 32 * 256**2


@dataclass(frozen=True)
class Photos:
    """Photos and their content targets. The loss network sees a window of each that is off the token grid, so
    that no pattern locked to that grid can please it."""

    images: Tensor
    corners: list[tuple[int, int]]
    layouts: list[Tensor]


def _windows(images: Tensor, corners: list[tuple[int, int]]) -> Tensor:
    side = images.shape[2] - PATCH
    return torch.stack([image[:, y : y + side, x : x + side] for image, (y, x) in zip(images, corners, strict=True)])


class PaintingRecipe(Recipe):
    """Lowers the style loss while it holds the content loss at a budget, by weighing that loss as needed."""

    budget: Tensor
    content_weight: Tensor
    steering = 0.004  # how fast the weight answers

    def __init__(self, network: Network, vgg: Vgg, options: Options) -> None:
        super().__init__(network, vgg, options)
        self.register_buffer("budget", torch.tensor(2.55))
        self.register_buffer("content_weight", torch.tensor(1.3))

    def optimisers(self) -> list[torch.optim.Optimizer]:
        def groups(matrices: bool, boost: float) -> list[dict[str, Any]]:
            by_part: dict[str, list[Tensor]] = {}
            for name, weight in self.named_parameters():
                if is_matrix(weight) == matrices:
                    by_part.setdefault(next((part for part in BOOSTS if part in name), ""), []).append(weight)
            return [{"params": ws, "part": part, "boost": BOOSTS.get(part, 1) * boost} for part, ws in by_part.items()]

        return [Muon(groups(True, 1), lr=0), torch.optim.Adam(groups(False, 3), betas=(0.9, 0.99), fused=True)]

    def parts(self, images: Tensor) -> tuple[Tensor, ...]:
        return images.split(max((CPU_PIXELS if images.is_cpu else GPU_PIXELS) // images[0, 0].numel(), 1))

    def photos(self, images: Tensor) -> Photos:
        corners = [(3 * i % 9, 5 * i // 2 % 9) for i in range(len(images))]
        found = [layout(self.vgg(part)) for part in self.parts(_windows(images, corners))]
        return Photos(images, corners, [torch.cat(level) for level in zip(*found, strict=True)])

    def looks(self, images: Tensor) -> list[Statistics]:
        found = [statistics(self.vgg(part), covariances=True) for part in self.parts(images)]
        return [Statistics.cat(level) for level in zip(*found, strict=True)]

    def paint(
        self, photos: Photos, chosen: Tensor, style: Blend, looks: list[Statistics], boldness: float = 0
    ) -> dict[str, Tensor]:
        """A sample's style loss is weighted by its size to the power of `boldness`."""
        network, scope = self.network, Scope()
        content = network.extract_content(channels_last(photos.images[chosen]), scope)
        image = network.decode(network.fuse(content, style, scope), style, scope)
        overshoot = image - image.detach().clamp(0, 1)
        taps = self.vgg(_windows(image - overshoot.detach(), [photos.corners[i] for i in chosen]))
        ours = statistics(taps, covariances=True)
        style_losses = robust_style_loss(ours, looks)
        weighted = (style_losses * (style_losses.detach() / USUAL_STYLE_LOSS) ** boldness).mean()
        losses = {
            "content": mse(layout(taps), [level[chosen] for level in photos.layouts]).mean(),
            "style": style_losses.mean(),
            "covariance": covariance_loss(ours, looks).mean(),
            "overshoot": overshoot.abs().mean(),
        }
        total = self.content_weight * losses["content"] + 2 * weighted + 5 * losses["covariance"]
        return losses | {"content_weight": self.content_weight.clone(), "total": total + 5 * losses["overshoot"]}

    def identity(self, pieces: Tensor) -> Tensor:
        """`fast`'s decoder must still rebuild a painting from its tokens, or it would swap their marks for its own."""
        network: Any = self.network
        pieces = channels_last(pieces)
        rebuilt = network.decoder(network.embedding(pieces, Scope())[2], lambda _, x: x, Scope())
        return F.l1_loss(rebuilt.float(), pieces)

    def observe(self, losses: dict[str, float]) -> None:
        if "content" in losses:
            self.content_weight.mul_(math.exp(self.steering * (losses["content"] - float(self.budget)))).clamp_(0.3, 8)


class FastRecipe(PaintingRecipe):
    name = "fast"
    default_steps = 9500

    def __init__(self, network: Network, vgg: Vgg, options: Options) -> None:
        super().__init__(network, vgg, options)
        widths = zip((FINE, MIDDLE, network.config.width), WIDTHS[1:4], strict=True)
        self.heads = nn.ModuleList(he_init(conv(ours, theirs, 1), 0.3) for ours, theirs in widths)
        self.manner_head = he_init(nn.Linear(CODE, sum(WIDTHS[2:])), 0.1)

    def phases(self) -> list[Phase]:
        batch, small = self.options.batch or 4, Cut(64, (190, 420))

        def cuts(side: int, vivid: bool) -> tuple[Cut, Cut]:
            side = self.options.crop or side
            photos = Cut(side + PATCH, (side * 5 // 4, side * 3))
            return photos, Cut(side + 32, (side * 5 // 4, side * 11 // 4), bold=True, vivid=vivid)

        rebuild = Phase("rebuild", 0.6, small, small, batch, 2e-3, 30, 0.4, block=40, reuse=6, max_steps=3000)
        paint = Phase("paint", 0.8, *cuts(160, False), batch, 6e-4, 30, 0.3, block=16, reuse=6, max_steps=2000)
        gently = {"embedding": 0.25}
        refine = Phase("refine", 1.0, *cuts(192, True), batch, 5e-4, 30, 0.3, block=64, reuse=4, boosts=gently)
        return [refine] if self.options.refine else [rebuild, paint, refine]

    def enter(self, phase: Phase) -> None:
        network: Any = self.network
        self.budget.fill_(2.52 if phase.name == "refine" else 2.55)
        network.embedding.requires_grad_(phase.name != "paint")
        for part in (network.manner, network.focus, self.manner_head):
            part.requires_grad_(phase.name == "refine")
        # Rebuilding needs no residual block in the decoder, and training would switch their units off for good.
        for block in (network.decoder.middle[0], network.decoder.fine[0]):
            block.requires_grad_(phase.name != "rebuild")

    def prepare(self, phase: Phase, photos: Tensor, paintings: Tensor) -> Any:
        if phase.name != "rebuild":
            return self.photos(photos), paintings, self.looks(paintings)
        images = torch.cat((photos, paintings))
        # The root evens out VGG's long tails.
        found = [[(tap + 0.1).sqrt() for tap in self.vgg(part, depth=4)[1:]] for part in self.parts(images)]
        return images, [torch.cat(level) for level in zip(*found, strict=True)]

    def _rebuild(self, images: Tensor, taps: list[Tensor]) -> dict[str, Tensor]:
        network: Any = self.network
        fine, middle, tokens = levels = network.embedding(images, Scope())
        mirrored = []

        def steer(level: str, x: Tensor) -> Tensor:
            """Half of the time, some of the embedding's features stand in, so that both speak one language."""
            truth = (fine if level == "fine" else middle).to(x.dtype)
            mirrored.append(F.mse_loss(x, truth) / truth.float().var((0, 2, 3)).mean())
            return x.lerp(truth, (torch.rand(len(x), 1, 1, 1, device=x.device) * 2 - 1.1).clamp(min=0).to(x.dtype))

        error = (
            network.decoder(tokens + torch.randn_like(tokens) * (0.08 * tokens.detach().std()), steer, Scope()) - images
        )
        predicted = (F.leaky_relu(head(x) + 0.38, 0.05) + 0.32 for head, x in zip(self.heads, levels, strict=True))
        losses = {
            "features": mse(list(predicted), taps).mean(),
            "pixels": error.abs().mean(),
            "edges": error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean(),
            "mirror": mirrored[0] + mirrored[1],
        }
        total = 4 * losses["features"] + 20 * (losses["pixels"] + losses["edges"]) + 0.5 * losses["mirror"]
        return losses | {"total": total}

    def forward(self, phase: Phase, targets: Any, photos: Tensor, paintings: Tensor, samples: int) -> dict[str, Tensor]:
        if phase.name == "rebuild":
            images, taps = targets
            chosen = torch.cat((photos, paintings + len(images) // 2))
            return self._rebuild(channels_last(images[chosen]), [channels_last(tap[chosen]) for tap in taps])

        network: Any = self.network
        pool, images, looks = targets
        images = channels_last(images[paintings])
        looks, refining = [level[paintings] for level in looks], phase.name == "refine"
        # The style extractor's gradient has to cross the whole embedding. While that is frozen, few steps take it.
        with torch.set_grad_enabled(refining or bool(torch.rand(()) < 0.25)):
            style = network.extract_style(images, Scope())
        losses = self.paint(pool, photos, Blend((style,)), looks, boldness=0.5 * refining)
        # The manner learns sooner for having to predict the painting's deviations in the loss network.
        deviations = torch.cat([level.std for level in looks[2:]], dim=1).log1p() - 1
        guess = F.mse_loss(self.manner_head(style.manner).float(), deviations)
        identity = self.identity(images[..., :PIECE, :PIECE])
        return losses | {
            "identity": identity,
            "manner": guess,
            "total": losses["total"] + 8 * identity + 4 * refining * guess,
        }
