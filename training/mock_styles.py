"""Paintings redone as prints, drawings and mosaics. People pick such styles often, and folders of art hold few."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..puffnet.colour import luma
from ..puffnet.layers import grid, rows
from ..puffnet.resample import smooth

INKS = 6
STROKE = 15  # pixels of hatching

Draw = Callable[..., Tensor]  # from a shape to even random numbers, for each picture


def _lines(images: Tensor, draw: Draw) -> Tensor:
    """In 0..1: the dark side of each edge."""
    light = luma(images)
    depth = smooth(light, 5) - smooth(light, 2)
    return (depth / (depth.std((2, 3), keepdim=True) + 1e-3) - 0.6 - 0.8 * draw(1, 1, 1)).mul_(1.5).clamp_(0, 1)


def _print(images: Tensor, draw: Draw) -> Tensor:
    """A few flat inks, mostly with outlines."""
    calm = smooth(images, 4)
    colours = rows(calm)
    inks = colours.take_along_dim((draw(INKS, 1) * (colours.shape[1] - 1)).long(), 1)
    sharpness = 150 / (colours.var(1).sum(1)[:, None, None] + 1e-3)
    for _ in range(3):
        shares = ((2 * colours @ inks.mT - inks.square().sum(2)[:, None]) * sharpness).softmax(2)
        inks = shares.mT @ colours / (shares.sum(1)[..., None] + 1e-3)
    inks = inks.lerp(inks.mean(1, keepdim=True), -0.6 * draw(1, 1)) + 0.3 * draw(1, 1) * (draw(INKS, 3) - 0.3)
    flat = grid(shares @ inks, images) + 0.3 * draw(1, 1, 1) * (images - calm)
    return flat.lerp(0.2 * draw(3, 1, 1), _lines(calm, draw) * (draw(1, 1, 1) < 0.7))


def _drawing(images: Tensor, draw: Draw) -> Tensor:
    """Lines on pale paper, with hatching where the painting is dark."""
    side, light = images.shape[2], smooth(luma(images), 3)
    steps, angle = torch.arange(STROKE, device=images.device) - STROKE // 2, draw(1, 1, 1) * math.pi
    stroke = (1 - (steps * angle.sin() + steps[:, None] * angle.cos()).abs()).relu()
    grain = F.conv2d(draw(side + STROKE - 1, side + STROKE - 1)[None] - 0.5, stroke, groups=len(images))[0, :, None]
    dark = (light.mean((2, 3), keepdim=True) - light) / (light.std((2, 3), keepdim=True) + 1e-3)
    hatching = (0.5 * grain + 0.6 * dark - 0.8 * draw(1, 1, 1)).clamp_(0, 1) * (0.3 + 0.6 * draw(1, 1, 1))
    paper = (1 - 0.15 * draw(1, 1, 1) * draw(3, 1, 1)).lerp(images, 0.5 * draw(1, 1, 1) ** 3)
    return paper.lerp(0.25 * draw(1, 1, 1) + 0.1 * draw(3, 1, 1), torch.maximum(hatching, _lines(images, draw)))


def _mosaic(images: Tensor, draw: Draw) -> Tensor:
    """Tiles round the points of a turned and shaken grid, with grout between."""
    count, _, side, _ = images.shape
    size, turn = 9 + 24 * draw(1, 1) ** 2, torch.polar(torch.ones((), device=images.device), draw(1, 1) * math.pi)
    steps = torch.arange(side, device=images.device, dtype=torch.float32) - side / 2
    places = torch.complex(*torch.meshgrid(steps, steps, indexing="xy")).view(1, -1, 1) / (size * turn)
    near = torch.arange(9, device=images.device)
    across, down = places.real.round() + near % 3 - 1, places.imag.round() + near // 3 - 1
    cells = (across % 32 * 32 + down % 32).long()
    shake = torch.view_as_complex((draw(1024, 2) - 0.5) * draw(1, 1)).gather(1, cells.flatten(1)).view_as(cells)
    centres = torch.complex(across, down) + shake
    gaps, nearest = (centres - places).abs().topk(2, largest=False)
    own = torch.view_as_real(centres.gather(2, nearest[..., :1]) * size * turn * 2 / side).view(count, side, side, 2)
    tiles = F.grid_sample(images, own, padding_mode="reflection", align_corners=False)
    shades = (draw(1024, 1) + 0.5 * draw(1024, 3) - 0.75) * 0.35 * draw(1, 1)
    tiles = tiles.lerp(images, 0.25) + grid(shades.take_along_dim(cells.gather(2, nearest[..., :1]), 1), images)
    grout = grid((1.2 + 2 * draw(1, 1) - gaps.diff() * size).clamp_(0, 1), images)
    return tiles.lerp(draw(1, 1, 1) ** 3, grout)


def mock(images: Tensor, seed: int) -> Tensor:
    """Square `images`, each redone: half as prints, and a quarter each as drawings and as mosaics."""
    generator, out = torch.Generator().manual_seed(seed), torch.empty_like(images)
    for i, redo in enumerate((_print, _drawing, _print, _mosaic)[: len(images)]):

        def draw(*shape: int, count: int = len(images[i::4])) -> Tensor:
            return torch.rand(count, *shape, generator=generator).to(images.device, non_blocking=True)

        out[i::4] = redo(images[i::4], draw)
    return out.clamp_(0, 1)
