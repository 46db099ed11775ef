"""Changing a picture's size."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .graphs import remembered
from .tiles import Window


def resize(x: Tensor, size: tuple[int, int]) -> Tensor:
    if x.shape[2:] == size:
        return x
    shrinks = size[0] < x.shape[2] or size[1] < x.shape[3]
    return F.interpolate(x.float(), size, mode="bilinear", antialias=shrinks).to(x.dtype)


def stretch(x: Tensor, factor: int) -> Tensor:
    """Bilinear enlargement of a few channels. Taking each line as the channels of one pixel vectorises it."""
    if x.is_cuda:
        return F.interpolate(x, scale_factor=factor, mode="bilinear")
    x = x.permute(0, 2, 3, 1)
    for _ in range(2):  # across, then down
        count, length, lines, channels = x.shape
        x = x.transpose(1, 2).reshape(count, lines, 1, -1).permute(0, 3, 1, 2)
        x = F.interpolate(x, (lines * factor, 1), mode="bilinear")
        x = x.permute(0, 2, 3, 1).reshape(count, -1, length, channels)
    return x.permute(0, 3, 1, 2)


def scaled(size: tuple[int, ...], scale: float) -> tuple[int, int]:
    return max(round(size[-2] * scale), 1), max(round(size[-1] * scale), 1)


@remembered(256)
def _taps(
    length: int, full: int, start: int, stop: int, device: torch.device, dtype: torch.dtype
) -> tuple[slice, Tensor, Tensor, Tensor]:
    """For start:stop of a line enlarged to `full`: the part to read, each pixel's two sources there, and a share."""
    places = ((torch.arange(start, stop) + 0.5) * (length / full) - 0.5).clamp_(0, length - 1)
    low = places.long()
    high, first = (low + 1).clamp_(max=length - 1), int(low[0])
    sources = (low - first).to(device), (high - first).to(device)
    return slice(first, int(high[-1]) + 1), *sources, (places - low).to(device, dtype)


def enlarge_window(x: Tensor, size: tuple[int, int], window: Window, device: torch.device) -> Tensor:
    """`window.of(resize(x, size))` without antialiasing, and without making the rest. Past the edge it repeats."""
    down = _taps(x.shape[2], size[0], window.top, window.bottom, device, x.dtype)
    across = _taps(x.shape[3], size[1], window.left, window.right, device, x.dtype)
    x = x[..., down[0], across[0]].to(device).permute(0, 2, 3, 1)
    for dim, (_, low, high, share) in ((2, across), (1, down)):
        x = x.index_select(dim, low).lerp_(x.index_select(dim, high), share.view(-1, *[1] * (3 - dim)))
    return x.permute(0, 3, 1, 2)


def pad_to(x: Tensor, size: tuple[int, int]) -> Tensor:
    """Grow `x` at its bottom and right: by reflection, or by repeating its edge when it is too small for that."""
    below, right = size[0] - x.shape[2], size[1] - x.shape[3]
    if not below and not right:
        return x
    return F.pad(x, (0, right, 0, below), mode="reflect" if below < x.shape[2] and right < x.shape[3] else "replicate")


def round_up(size: tuple[int, ...], multiple: int) -> tuple[int, int]:
    return size[-2] + -size[-2] % multiple, size[-1] + -size[-1] % multiple


def shuffle(x: Tensor, factor: int) -> Tensor:
    """Pixel shuffle with the colour innermost, which on channels-last tensors copies whole runs."""
    b, c, h, w = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(b, h, w, factor, c // factor)
    return cells.transpose(2, 3).reshape(b, h * factor, w * factor, -1).permute(0, 3, 1, 2)


def unshuffle(x: Tensor, factor: int) -> Tensor:
    """The inverse of `shuffle`."""
    b, c, h, w = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(b, h // factor, factor, w // factor, factor * c)
    return cells.transpose(2, 3).reshape(b, h // factor, w // factor, -1).permute(0, 3, 1, 2)


def previews(images: list[tuple[Tensor, tuple[int, int]]]) -> Tensor:
    """Padded pure images, each with its true size, as one batch at the first one's size."""
    first = images[0][1]
    return torch.cat([resize(image[..., :h, :w].float(), first) for image, (h, w) in images]).clamp_(0, 1)


def smooth(x: Tensor, radius: int) -> Tensor:
    """Blur with a tent that falls to 0 at `radius` pixels."""
    if x.is_cuda:  # two boxes make a tent
        return F.avg_pool2d(F.avg_pool2d(F.pad(x, (radius - 1,) * 4, mode="replicate"), radius, 1), radius, 1)
    for dim, padding in ((2, (0, 0, radius - 1, radius - 1)), (3, (radius - 1, radius - 1, 0, 0))):
        padded = F.pad(x, padding, mode="replicate")
        length = x.shape[dim]
        x = padded.narrow(dim, 0, length) / radius**2
        for i in range(1, 2 * radius - 1):
            x.add_(padded.narrow(dim, i, length), alpha=(radius - abs(i + 1 - radius)) / radius**2)
    return x
