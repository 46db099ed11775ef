"""Colour apart from texture: a painted picture's marks, in another picture's colours."""

import torch
from torch import Tensor

from .inputs import split_alpha
from .matching import SAMPLES, Moments, moments, sample, transport

SHRINK = 0.01
_LUMA = (0.299, 0.587, 0.114)


def luma(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=1)
    return (red * _LUMA[0]).add_(green, alpha=_LUMA[1]).add_(blue, alpha=_LUMA[2])


def palette_of(images: Tensor) -> Moments:
    """The colours of a batch of images. Transparent pixels do not count."""
    parts = [moments(rgb, SHRINK, alpha) for rgb, alpha in map(split_alpha, images.split(1))]
    return Moments.mix(parts, [1 / len(parts)] * len(parts))


def recolour(painted: Tensor, photo: Tensor, alpha: Tensor | None, amount: float, palette: Moments | None) -> None:
    """In place, move towards the photo's hues under the painted picture's light and dark marks.

    With a `palette`, the photo is first given its colours.
    """
    shift = None if palette is None else transport(moments(photo, SHRINK, alpha), palette)

    def reference(part: Tensor) -> Tensor:
        return part if shift is None else shift(part)

    def tone(part: Tensor) -> tuple[Tensor, Tensor]:
        return torch.std_mean(luma(part), correction=0)

    painted_spread, painted_mean = tone(sample(painted, SAMPLES, alpha).mT[..., None])
    spread, mean = tone(reference(sample(photo, SAMPLES, alpha).mT[..., None]))
    gain = (spread + 0.02) / (painted_spread + 0.02)
    for band, photo_band in zip(painted.split(256, dim=2), photo.split(256, dim=2), strict=True):
        colours = reference(photo_band)
        band.lerp_(colours + ((luma(band) - painted_mean) * gain + mean - luma(colours)), amount).clamp_(0, 1)
