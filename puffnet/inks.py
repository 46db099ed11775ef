"""A painting's inks: a sample of its colours, towards which a picture's are drawn.

Without them the picture has every colour that the covariance allows, such as green between a red and a cream.
"""

import torch
from torch import Tensor

from .graphs import constant
from .layers import product
from .network import Bank, pooled
from .tones import Curve

INKS = 384
PULL = 0.8  # of the way from a pixel's tint to that of the inks near it
CELLS = 28  # along each axis of tint
# These are in deviations of the picture's colours.
REACH = 3.5  # of the cells, to either side of the mean
NEAR = 0.3
# The two axes at right angles to brightness, from blue to red and from green to purple.
TINTS = (0.5**0.5, 6**-0.5), (0, -2 * 6**-0.5), (-(0.5**0.5), 6**-0.5)


def _nearness(cells: Tensor, inks: Tensor) -> Tensor:
    """A bell with long tails, so that some ink is near to every colour."""
    return (cells - inks.mT).square_().mul_(1 / (12 * NEAR**2)).add_(1).clamp_(max=60).pow_(-3).square_()


@torch.no_grad()
def nearest_tints(banks: list[tuple[Bank, float]], curve: Curve, mean: Tensor, spread: Tensor) -> Tensor:
    """B x KNOTS x CELLS x CELLS x 2: for each brightness and tint, the mean tint of the inks near it.

    `mean` and `spread` (B x 1 x 2) are those of the picture's tints.
    """
    bank, shares = pooled(banks)
    inks = bank.values[:, 0].float()
    tints = inks @ constant(TINTS, inks.device)
    cells = torch.linspace(-REACH, REACH, CELLS, device=inks.device)[:, None]
    red, purple = (_nearness(cells, axis) for axis in ((tints - mean) / spread).split(1, dim=2))
    curved = curve.knots + curve.shifts.sum(2, keepdim=True) / curve.spread
    bright = _nearness(curved, (inks.sum(2, keepdim=True) - curve.mean) / curve.spread).mul_(shares * 1e10)
    # The bell is a product of one for each axis, so a single matrix product sums over the inks for all cells.
    weighted = torch.cat((tints.mT[:, None] * bright[:, :, None], bright[:, :, None]), dim=2)
    sums = product((red[:, :, None] * purple[:, None]).flatten(1, 2), weighted.flatten(1, 2).mT)
    total, count = sums.view(len(sums), CELLS, CELLS, -1, 3).permute(0, 4, 3, 1, 2).contiguous().split(2, dim=1)
    return total.div_(count).permute(0, 2, 3, 4, 1)
