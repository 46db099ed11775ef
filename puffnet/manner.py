"""A painting's manner: a short code for how it is painted, which sets a gain and a shift for each layer's channels.

The layers are the same for every painting. This lets them draw lines for one and dabs for the next, at no cost a pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import grid, he_init, rows
from .matching import Moments, sample

CODE = 192
SAMPLES = 512


@dataclass(frozen=True)
class Dial:
    gain: Tensor  # B x 1 x C
    shift: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return grid(torch.addcmul(self.shift.to(x.dtype), rows(x), self.gain.to(x.dtype)), x)

    def turn(self, target: Moments) -> Moments:
        """The same change about a mean, made to the moments that a feature map is about to be given."""
        return Moments(target.mean + self.shift, target.root * self.gain)


class Manner(nn.Module):
    def __init__(self, levels: Sequence[int], dials: dict[str, int]) -> None:
        """`levels` are the widths of the painting's feature maps, and `dials` those of the layers to be set."""
        super().__init__()
        self.widths = dials
        self.probes = nn.ModuleList(he_init(nn.Linear(width, 2 * width)) for width in levels)
        self.code = he_init(nn.Linear(4 * sum(levels), CODE), 0.5)
        self.settings = he_init(nn.Linear(CODE, 2 * sum(dials.values())), 0)

    def describe(self, levels: Sequence[Tensor], weight: Tensor | None) -> Tensor:
        """B x CODE, from how strongly each probe fires and how unevenly."""
        found = []
        for probe, level in zip(self.probes, levels, strict=True):
            vectors = sample(level, SAMPLES, weight)
            fired = probe(vectors - vectors.mean(1, keepdim=True)).relu_().float()
            usual = (fired.mean(1) + 0.03).log()
            found += [usual + 1, (fired.square().mean(1) + 0.003).log() - 2 * usual - 1]
        return F.silu(self.code(torch.cat(found, dim=1).to(self.code.weight.dtype)))

    def dials(self, code: Tensor, amount: float) -> dict[str, Dial]:
        gains, shifts = (self.settings(code).float()[:, None] * (0.2 * amount)).chunk(2, dim=2)
        parts = (x.split(list(self.widths.values()), dim=2) for x in (gains + 1, shifts))
        return dict(zip(self.widths, map(Dial, *parts), strict=True))
