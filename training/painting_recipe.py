"""The losses that the `fast` recipe and teaching share."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..puffnet.fast import FastNetwork
from ..puffnet.layers import channels_last
from ..puffnet.network import Blend, ContentFeatures, Network
from ..puffnet.resample import stretch
from ..puffnet.scope import PATCH, Scope
from .checkerboard import checkerboard_loss
from .data import Cut
from .halo import empty_areas, gate_loss, halo_loss, rim_loss
from .losses import Statistics, covariance_loss, layout, mse, robust_style_loss, statistics
from .muon import Muon, is_matrix
from .options import Options
from .recipe import Recipe
from .subject import subject_loss
from .vgg import Vgg

CLOSEST = 192  # a larger crop sees more of a picture, at the same zoom
USUAL_STYLE_LOSS = 2.9
MOCKED = 3 / 16
PIECE = 96  # pixels of a painting that the identity loss looks at
# Targets are worked out this many pixels at a time: to stay in a CPU's cache, or within a GPU's memory.
CPU_PIXELS, GPU_PIXELS = 4 * 160**2, 32 * 256**2


@dataclass(frozen=True)
class Photos:
    """Photos and their content targets. The loss network sees a window of each that is off the token grid, so
    that no pattern locked to that grid can please it."""

    images: Tensor
    corners: Tensor  # B x 2
    layouts: list[Tensor]
    empty: Tensor


def _windows(images: Tensor, corners: Tensor) -> Tensor:
    count, channels, _, width = images.shape
    side = width - PATCH
    down, across = (corners[..., None] + torch.arange(side, device=images.device)).unbind(1)
    places = (down[:, :, None] * width + across[:, None]).view(count, 1, -1).expand(-1, channels, -1)
    return images.flatten(2).gather(2, places).view(count, channels, side, side)


class PaintingRecipe(Recipe):
    """Lowers the style loss while it holds the content loss at a budget, by weighing that loss as needed."""

    budget: Tensor
    content_weight: Tensor
    steering = 0.004  # how fast the weight answers
    momentum = 0.95  # Muon's
    checkerboards = 2, 40  # the side of the cells, and the weight of the loss
    # Multiples of the learning rate. The couplings act on pixels, where a little noise in the weights shows.
    # The residual blocks start idle, and are where the network learns to paint.
    boosts: ClassVar = {"couplings": 0.1, "embedding": 1, "ete.0.ffn": 3, "decoder.middle.0": 3, "decoder.fine.0": 3}

    def __init__(self, network: Network, vgg: Vgg, options: Options) -> None:
        super().__init__(network, vgg, options)
        self.register_buffer("budget", torch.tensor(2.55))
        self.register_buffer("content_weight", torch.tensor(1.3))

    def optimisers(self) -> list[torch.optim.Optimizer]:
        def groups(matrices: bool, boost: float) -> list[dict[str, Any]]:
            by_part: dict[str, list[Tensor]] = {}
            for name, weight in self.named_parameters():
                if is_matrix(weight) == matrices:
                    by_part.setdefault(next((part for part in self.boosts if part in name), ""), []).append(weight)
            return [
                {"params": ws, "part": part, "boost": self.boosts.get(part, 1) * boost} for part, ws in by_part.items()
            ]

        return [Muon(groups(True, 1), self.momentum), torch.optim.Adam(groups(False, 3), betas=(0.9, 0.99), fused=True)]

    def cuts(self, side: int, vivid: bool) -> tuple[Cut, Cut]:
        """For photos and for paintings, unless the options give another side."""
        side = self.options.crop or side
        zoom = min(side, CLOSEST)
        photos = Cut(side + PATCH, (zoom * 5 // 4, zoom * 3))
        return photos, Cut(side + 32, (zoom * 5 // 4, zoom * 11 // 4), bold=True, vivid=vivid, mocked=MOCKED * vivid)

    def parts(self, images: Tensor) -> tuple[Tensor, ...]:
        return images.split(max((CPU_PIXELS if images.is_cpu else GPU_PIXELS) // images[0, 0].numel(), 1))

    def photos(self, images: Tensor) -> Photos:
        corners = torch.tensor([(3 * i % 9, 5 * i // 2 % 9) for i in range(len(images))], device=images.device)
        seen = _windows(images, corners)
        found = [layout(self.vgg(part)) for part in self.parts(seen)]
        return Photos(images, corners, [torch.cat(level) for level in zip(*found, strict=True)], empty_areas(seen))

    def looks(self, images: Tensor) -> list[Statistics]:
        found = [statistics(self.vgg(part), covariances=True) for part in self.parts(images)]
        return [Statistics.cat(level) for level in zip(*found, strict=True)]

    def paint(
        self,
        photos: Photos,
        chosen: Tensor,
        style: Blend,
        looks: list[Statistics],
        boldness: float = 0,
        flaws: bool = True,
        content: ContentFeatures | None = None,
    ) -> dict[str, Tensor]:
        """A sample's style loss is weighted by its size to the power of `boldness`. `flaws` says whether halos,
        checkerboards and a lost subject count. `content` is that of the chosen photos, if it is already extracted."""
        network, scope = self.network, Scope()
        content = content or network.extract_content(channels_last(photos.images[chosen]), scope)
        fused, corners = network.fuse(content, style, scope), photos.corners[chosen]
        image = network.decode(fused, style, scope)
        # No gradient passes the clamp. One that did would push clipped pixels ever further out, to no effect.
        clamped = image.clamp(0, 1)
        seen = _windows(clamped, corners)
        taps = self.vgg(seen)
        ours = statistics(taps, covariances=True)
        style_losses = robust_style_loss(ours, looks)
        weighted = (style_losses * (style_losses.detach() / USUAL_STYLE_LOSS) ** boldness).mean()
        losses = {
            "content": mse(layout(taps), [level[chosen] for level in photos.layouts]).mean(),
            "style": style_losses.mean(),
            "covariance": covariance_loss(ours, looks).mean(),
            "overshoot": F.l1_loss(image, clamped.detach()),
        }
        total = self.content_weight * losses["content"] + 2 * weighted
        total = total + 5 * losses["covariance"] + 2 * losses["overshoot"]
        if flaws:
            losses["halo"] = halo_loss(seen, taps[1], photos.empty[chosen]).mean()
            cell, weight = self.checkerboards
            losses["checkerboard"] = checkerboard_loss(seen, cell).mean()
            own = _windows(photos.images[chosen], corners)
            losses["rim"], losses["subject"] = rim_loss(seen, own).mean(), subject_loss(seen, own).mean()
            total = total + 7 * losses["halo"] + weight * losses["checkerboard"] + 2 * losses["rim"]
            total = total + 8 * losses["subject"]
        if flaws and isinstance(network, FastNetwork) and network.focus.last.weight.requires_grad:
            _, _, detail, marks, *_ = fused
            gates = stretch(torch.cat((detail, (marks + 0.2).log()), dim=1), PATCH)
            losses["gates"] = gate_loss(_windows(gates, corners), photos.empty[chosen]).mean()
            total = total + 1.5 * losses["gates"]
        return losses | {"content_weight": self.content_weight.clone(), "total": total}

    def identity(self, pieces: Tensor) -> Tensor:
        """`fast`'s decoder must still rebuild a painting from its tokens, or it would swap their marks for its own."""
        network: Any = self.network
        pieces = channels_last(pieces)
        rebuilt = network.decoder(network.embedding(pieces, Scope())[2], Scope())
        return F.l1_loss(rebuilt.float(), pieces)

    def observe(self, losses: dict[str, float]) -> None:
        if "content" in losses:
            self.content_weight.mul_(math.exp(self.steering * (losses["content"] - float(self.budget)))).clamp_(0.3, 8)
