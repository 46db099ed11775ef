"""Checking the tensors that callers hand in, and pairing their batches."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .errors import PuffNetError
from .limits import check_size

OVERSHOOT = 16  # filters leave values a little outside 0..1; more than this is another scale, such as 0..255


def _check_values(x: Tensor, name: str) -> None:
    if not x.is_floating_point():
        raise PuffNetError(f"The {name} must hold floats in 0..1, not {x.dtype}.")
    if x.numel() == 0:
        raise PuffNetError(f"The {name} is empty: its shape is {tuple(x.shape)}.")
    check_size(*x.shape[-2:])
    in_memory_order = x.detach().permute(sorted(range(x.ndim), key=x.stride, reverse=True))  # or it would be copied
    low, high = map(float, in_memory_order.aminmax())
    if not math.isfinite(high - low):
        raise PuffNetError(f"The {name} has NaN or infinite pixels.")
    if max(-low, high) > OVERSHOOT:
        raise PuffNetError(f"The {name} must be in 0..1, but runs from {low:g} to {high:g}.")


def check_image(image: Tensor, name: str) -> None:
    if image.ndim != 4 or not 1 <= image.shape[1] <= 4:
        raise PuffNetError(f"The {name} must be BCHW with 1 to 4 channels, not {tuple(image.shape)}.")
    _check_values(image, name)


def masks(mask: Tensor, name: str) -> tuple[Tensor, ...]:
    """An HW, BHW or B1HW mask as one 1x1HW tensor for each of its batch."""
    if not (mask.ndim in (2, 3) or (mask.ndim == 4 and mask.shape[1] == 1)):
        raise PuffNetError(f"The {name} must be HW or BHW, not {tuple(mask.shape)}.")
    mask = mask.float() if mask.dtype == torch.bool else mask
    _check_values(mask, name)
    return mask.reshape(-1, 1, *mask.shape[-2:]).split(1)


def split_alpha(image: Tensor) -> tuple[Tensor, Tensor | None]:
    """RGB and alpha, as views of a grey, grey and alpha, RGB or RGBA image."""
    colours = 3 if image.shape[1] >= 3 else 1
    return image[:, :colours].expand(-1, 3, -1, -1), image[:, colours:] if image.shape[1] > colours else None


def hide(rgb: Tensor, weight: Tensor | None) -> Tensor:
    """Put the mean of the visible colours where `weight` is 0, so that nothing hidden reaches the result."""
    if weight is None:
        return rgb
    visible = rgb.float() * weight
    mean = visible.sum((2, 3), keepdim=True) / weight.sum(dtype=torch.float32).clamp(min=1e-6)
    return visible.addcmul_(mean, 1 - weight)


def batch_size(**lengths: int) -> int:
    """The length of the result when these batches pair up: each has that length, or 1 and is repeated."""
    for name, length in lengths.items():
        if length == 0:
            raise PuffNetError(f"The batch of {name} is empty.")
    if len(set(lengths.values()) - {1}) > 1:
        found = " and ".join(f"{length} {name}" for name, length in lengths.items() if length > 1)
        raise PuffNetError(f"Cannot pair {found}: give one, or the same number of each.")
    return max(lengths.values())


def nth[T](batch: Sequence[T], index: int) -> T:
    return batch[index if len(batch) > 1 else 0]
