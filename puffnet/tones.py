"""A painting's tones: its colours from the darkest to the lightest, and the curve that gives a picture the same ones.

A mean and a covariance cannot say that paper is white and ink is black, with little between.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .layers import grid, no_autocast, rows
from .matching import SAMPLES, sample

RANKS = 64
KNOTS, LEVELS = 65, 1025  # the curve is worked out at the first, and looked up at the second
# These are in deviations of the picture's brightness.
REACH = 5.0  # of the curve, to either side of the mean
BLUR = 0.5  # without which a smooth sky would break into bands


def tones(image: Tensor, weight: Tensor | None) -> Tensor:
    """B x RANKS x 3: the mean colour at each rank of brightness."""
    colours = sample(image, SAMPLES, weight).float()
    ranked = colours.take_along_dim(colours.sum(2, keepdim=True).argsort(dim=1, stable=True), 1)
    picks = torch.arange(SAMPLES, device=image.device) * ranked.shape[1] // SAMPLES  # a tiny picture has fewer
    return ranked.index_select(1, picks).unflatten(1, (RANKS, -1)).mean(2)


@dataclass(frozen=True)
class Curve:
    shifts: Tensor  # B x LEVELS x 3: what each level of brightness adds to a pixel
    scale: Tensor  # B x 1 x 1: from a pixel's sum to its level
    start: Tensor

    def __call__(self, image: Tensor) -> Tensor:
        with no_autocast(image):
            pixels = rows(image)
            levels = pixels.bmm(self.scale.expand(-1, 3, 1)).add_(self.start + 0.5)
            places = levels.int().clamp_(0, LEVELS - 1)  # as integers, or a NaN would index past the table
            if len(image) > 1:
                places += LEVELS * torch.arange(len(image), device=image.device)[:, None, None]

            def look_up(table: Tensor) -> Tensor:
                return table.flatten(0, 1).index_select(0, places.flatten()).view_as(pixels)

            shift = look_up(self.shifts)
            if levels.requires_grad:  # a table has no gradient, so its slope stands in
                shift = shift + look_up(torch.gradient(self.shifts.detach(), dim=1)[0]) * (levels - levels.detach())
            return grid(shift.add_(pixels), image)


def curve(own: Tensor, target: Tensor, amount: float) -> Curve:
    """From one picture's `tones` to another's, or `amount` of the way there."""
    with no_autocast(own):
        sums = own.sum(2, keepdim=True)
        mean = sums.mean(1, keepdim=True)
        spread = ((sums - mean).square().mean(1, keepdim=True) + 1e-4).sqrt()
        knots = torch.linspace(-REACH, REACH, KNOTS, device=own.device)[:, None]
        nearness = (knots - ((sums - mean) / spread).mT).square().mul(-0.5 / BLUR**2)
        # The floor keeps denormal numbers, which are slow, out of the product.
        shares = (nearness - nearness.detach().amax(2, keepdim=True)).clamp(min=-20).softmax(2)
        scale = (LEVELS - 1) / (2 * REACH) / spread
        table = F.interpolate((shares @ (target - own) * amount).mT, LEVELS, mode="linear", align_corners=True)
        return Curve(table.mT.contiguous(), scale, (LEVELS - 1) / 2 - mean * scale)
