"""A painting's tones: its colours from the darkest to the lightest, and the curve that gives a picture the same ones.

A mean and a covariance cannot say that paper is white and ink is black, with little between.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .matching import SAMPLES

RANKS = 64
KNOTS = 33
# These are in deviations of the picture's brightness.
REACH = 5.0  # of the curve, to either side of the mean
BLUR = 0.5  # without which a smooth sky would break into bands


def tones(colours: Tensor) -> Tensor:
    """B x RANKS x 3: the mean of B x N x 3 colours at each rank of brightness, which is their channels' sum."""
    order = colours.sum(2).argsort(dim=1, stable=True)
    picks = torch.arange(SAMPLES, device=colours.device) * order.shape[1] // SAMPLES  # a tiny picture has fewer
    ranked = colours.gather(1, order.index_select(1, picks)[..., None].expand(-1, -1, 3))
    return ranked.unflatten(1, (RANKS, -1)).mean(2)


@dataclass(frozen=True)
class Curve:
    mean: Tensor  # B x 1 x 1, of the brightness
    spread: Tensor
    knots: Tensor  # KNOTS x 1, in spreads from the mean
    shifts: Tensor  # B x KNOTS x 3: what each knot adds to a colour


def curve(own: Tensor, target: Tensor, amount: float) -> Curve:
    """From one picture's `tones` to another's, or `amount` of the way there."""
    sums = own.sum(2, keepdim=True)
    mean = sums.mean(1, keepdim=True)
    spread = ((sums - mean).square().mean(1, keepdim=True) + 1e-4).sqrt()
    knots = torch.linspace(-REACH, REACH, KNOTS, device=own.device)[:, None]
    nearness = (knots - ((sums - mean) / spread).mT).square().mul(-0.5 / BLUR**2)
    # The floor keeps denormal numbers, which are slow, out of the product.
    shares = (nearness - nearness.detach().amax(2, keepdim=True)).clamp(min=-20).softmax(2)
    return Curve(mean, spread, knots, shares @ (target - own) * amount)
