"""Losses against halos: an empty area beside an edge should be painted as it is further off.

The content loss alone pays for a calm, pale band round every object, because that keeps its outline clear.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..puffnet.graphs import constant
from ..puffnet.layers import no_autocast, rows

CELL = 4  # pixels
BAND = 3  # cells from an edge that count as beside it
GROUPS = 6  # of empty cells with one colour, in each photo
# Cells beside an edge, and further off, with which a group counts half. A cheek has too few to count as a sky.
ENOUGH = 30, 200


def _within(x: Tensor, cells: int) -> Tensor:
    return F.max_pool2d(x, 2 * cells + 1, 1, cells)


def empty_areas(photos: Tensor) -> Tensor:
    """B x 2 x GROUPS x cells: how far each cell belongs to a group's part beside an edge, and its part further off."""
    photos = photos.float() / (photos.float().std((1, 2, 3), keepdim=True) + 0.05)
    padded = F.pad(F.avg_pool2d(photos, 2), (0, 1, 0, 1), mode="replicate")
    steps = padded.diff(dim=2)[..., :-1].square() + padded.diff(dim=3)[..., :-1, :].square()
    steps = steps.mean(1, keepdim=True)
    busy, empty = F.avg_pool2d(steps, 2).sqrt(), F.avg_pool2d(steps, 4, 2, 1).sqrt().flatten(1) < 0.11
    beside, far = empty & (_within(busy, BAND).flatten(1) > 0.4), empty & (_within(busy, BAND + 2).flatten(1) < 0.25)

    colours = rows(F.avg_pool2d(photos, CELL))
    counts = beside.cumsum(1)
    places = (torch.arange(GROUPS, device=photos.device) + 0.5) / GROUPS * counts[:, -1:]
    leaders = torch.searchsorted(counts.float(), places)
    gaps = colours.take_along_dim(leaders[..., None], 1)[:, :, None] - colours[:, None]
    alike = gaps.square().mean(3).div(-2 * 0.2**2).clamp(min=-20).exp()
    return torch.stack((beside, far), dim=1)[:, :, None] * alike[:, None]


def _parts(areas: Tensor) -> tuple[Tensor, Tensor]:
    """What averages cells into each group's two parts, and how much the group counts."""
    cells = areas.sum(3)
    plenty = (cells / constant(ENOUGH, cells.device)[:, None]).square()
    return (areas / (cells[..., None] + 1e-3)).flatten(1, 2), (plenty / (1 + plenty)).prod(1)


def gate_loss(gates: Tensor, areas: Tensor) -> Tensor:
    """One value a sample. `gates` are maps, at the picture's size, that say how much gets painted."""
    with no_autocast(gates):
        shares, counts = _parts(areas)
        beside, far = (shares @ rows(F.avg_pool2d(gates.float(), CELL))).chunk(2, dim=1)
        return (F.smooth_l1_loss(beside, far.detach(), reduction="none", beta=0.2).sum(2) * counts).mean(1)


def halo_loss(image: Tensor, tap: Tensor, areas: Tensor) -> Tensor:
    """One value a sample. `tap` is relu2_1 of `image`: many filters must agree, so no one hatching can pass."""
    with no_autocast(image):
        shares, counts = _parts(areas)
        gaps = []
        for x in (F.avg_pool2d(image.float(), CELL), F.avg_pool2d(tap, CELL // 2).float()):
            vectors = rows(x)
            mean = shares @ vectors
            std = ((shares @ vectors.square() - mean.square()).clamp(min=0) + 1e-4).sqrt()
            beside, far = torch.cat((mean, std), dim=2).chunk(2, dim=1)
            # The far part is the goal, or calming all of the sky would do.
            gap = (beside - far.detach()).square().mean(2) / (vectors.detach().var(1).mean(1, keepdim=True) + 1e-3)
            gaps.append(gap.add(1e-4).sqrt())
        return ((gaps[0] + gaps[1]) * counts).mean(1)


def rim_loss(image: Tensor, photos: Tensor) -> Tensor:
    """One value a sample: how much paler a bright area is painted in the few pixels next to something dark.

    A darker rim costs less, because that is an outline.
    """
    with no_autocast(image):
        light, painted = (F.avg_pool2d(x.float().mean(1, keepdim=True), 2) for x in (photos, image))
        light = (light - light.mean((2, 3), keepdim=True)) / (light.std((2, 3), keepdim=True) + 0.05)
        painted = painted / (painted.std((2, 3), keepdim=True) + 0.02) - light
        close, near = (light + _within(-light, cells) for cells in (2, 5))
        alike = (light - torch.linspace(-1.5, 2.5, 11, device=light.device)[:, None, None]).square().div(-0.08)
        alike = alike.clamp(min=-20).exp()
        means, counts = [], []
        for part in (alike * (close > 0.8), alike * (near < 0.5)):
            cells, total = (F.avg_pool2d(x, 24, 12, 12, divisor_override=1) for x in (part, part * painted))
            means.append(total / (cells + 1e-3))
            counts.append(cells)
        weight = counts[0] * counts[1] / (counts[1] + 30)
        paler = F.leaky_relu(means[0] - means[1], 0.3).abs()
        return (paler * weight).sum((1, 2, 3)) / (weight.sum((1, 2, 3)) + 0.04 * light[0].numel())
