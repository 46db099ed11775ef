"""The `fast` preset's last step: one table of colours that gives a picture the painting's tones and inks."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from . import inks, tones
from .graphs import constant
from .layers import grid, rows
from .matching import Affine
from .network import Bank

LEVELS = 385  # of brightness. Fewer would show as steps in a smooth sky


@dataclass(frozen=True)
class Grade:
    base: Affine  # what a pixel keeps of its colour
    place: Affine  # its cell in the table, before it is rounded down
    table: Tensor  # B x LEVELS x cells x cells x 3: what each cell adds

    def __call__(self, image: Tensor) -> Tensor:
        count, _, cells, *_ = self.table.shape
        places = rows(self.place(image))
        # Clamped as integers, or a NaN would index past the table.
        level, red, purple = places.int().unbind(2)
        index = purple.clamp(0, cells - 1).add_(red.clamp(0, cells - 1), alpha=cells)
        index.add_(level.clamp(0, LEVELS - 1), alpha=cells**2)
        if count > 1:
            index += LEVELS * cells**2 * torch.arange(count, device=image.device)[:, None]

        def look_up(table: Tensor) -> Tensor:
            return table.flatten(0, 3).index_select(0, index.flatten()).view_as(places)

        out = look_up(self.table).add_(rows(self.base(image)))
        if places.requires_grad:  # a table has no gradient, so its slopes stand in
            slopes = torch.gradient(self.table.detach(), dim=(1, 2, 3) if cells > 1 else (1,))
            for slope, step in zip(slopes, (places - places.detach()).split(1, dim=2), strict=False):
                out = torch.addcmul(out, look_up(slope), step)
        return grid(out, image)


def grade(first: Affine, colours: Tensor, target: Tensor, banks: list[tuple[Bank, float]], amount: float) -> Grade:
    """`first`, then `amount` of the way to the tones `target` and to the inks in `banks`, if there are any.

    `colours` (B x N x 3) are a sample of the picture's.
    """
    colours = torch.baddbmm(first.offset, colours, first.matrix)
    curve = tones.curve(tones.tones(colours), target, amount)
    axes = constant(inks.TINTS, colours.device)
    variance, mean = torch.var_mean(colours.detach() @ axes, dim=1, keepdim=True, correction=0)
    spread = variance.add_((0.075 * curve.spread.detach()).square()).sqrt_()  # so that a grey drawing has some

    kept, shifts = torch.eye(3, device=colours.device), curve.shifts[:, :, None, None]
    if banks:
        pull = axes.T * (inks.PULL * amount**2)  # slow to set in, since `first` has gone only part of the way
        kept = kept - axes @ pull
        shifts = shifts @ kept + inks.nearest_tints(banks, curve, mean, spread) @ pull
    lines = shifts.flatten(2)[:, :, None].permute(0, 3, 1, 2)
    table = F.interpolate(lines, (LEVELS, 1), mode="bilinear", align_corners=True).permute(0, 2, 3, 1)

    per_level, per_cell = (LEVELS - 1) / (2 * tones.REACH) / curve.spread, (inks.CELLS - 1) / (2 * inks.REACH) / spread
    place = Affine(
        torch.cat((per_level.expand(-1, 3, 1), axes * per_cell), dim=2),
        torch.cat((LEVELS / 2 - curve.mean * per_level, inks.CELLS / 2 - mean * per_cell), dim=2),
    )
    base = Affine(first.matrix @ kept, first.offset @ kept)
    return Grade(base, first.then(place), table.reshape(len(table), LEVELS, *shifts.shape[2:]))
