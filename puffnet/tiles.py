"""Cutting local work into overlapping tiles, sized from the free memory."""

import ctypes
import math
import platform
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

import psutil
import torch
from torch import Tensor

ALIGN = 32  # tiles start on the coarsest grid of any layer, so that each sees what it would in the whole picture
MIN_TILE = 64
GPU_TILE = 2048  # larger ones take more memory and no less time


@dataclass(frozen=True)
class Window:
    """A rectangle of pixels."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def size(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def of(self, x: Tensor, scale: float = 1) -> Tensor:
        """That part of `x`, which has `scale` cells to a pixel."""
        top, left, bottom, right = (round(edge * scale) for edge in (self.top, self.left, self.bottom, self.right))
        return x[..., top:bottom, left:right]

    def grown(self, margin: int, height: int, width: int) -> "Window":
        top, left = max(self.top - margin, 0), max(self.left - margin, 0)
        return Window(top, left, min(self.bottom + margin, height), min(self.right + margin, width))

    def within(self, outer: "Window") -> "Window":
        return Window(self.top - outer.top, self.left - outer.left, self.bottom - outer.top, self.right - outer.left)


def windows(height: int, width: int, tile: int) -> Iterator[Window]:
    """Cover a picture with nearly equal windows of at most `tile` pixels a side."""

    def spans(length: int) -> Iterator[tuple[int, int]]:
        cells = math.ceil(length / ALIGN)
        count = math.ceil(cells / max(tile // ALIGN, 1))
        return pairwise(min(cells * i // count * ALIGN, length) for i in range(count + 1))

    for (top, bottom), (left, right) in product(spans(height), spans(width)):
        yield Window(top, left, bottom, right)


@lru_cache(1)
def _free_memory(device: torch.device, _second: int) -> int:
    """Asked at most once a second, since asking takes as long as a layer."""
    if device.type != "cuda":
        return psutil.virtual_memory().available
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def auto_tile(device: torch.device, bytes_per_pixel: int, cpu_tile: int) -> int:
    """The side of a tile that takes at most half of the free memory. A CPU is fastest on smaller ones."""
    side = math.isqrt(min(_free_memory(device, int(time.monotonic())) // 2, 2**31) // bytes_per_pixel)
    return max(min(side, cpu_tile if device.type == "cpu" else GPU_TILE), MIN_TILE)


def release_freed_memory() -> None:
    """Have glibc give back the gaps in its heap. Tiles of differing shapes leave a gigabyte of them."""
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def _out_of_memory(error: RuntimeError) -> bool:
    # Only CUDA has a type for it. MPS and the CPU allocator raise a plain RuntimeError.
    phrases = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, torch.OutOfMemoryError) or any(phrase in str(error) for phrase in phrases)


def shrinking[T](work: Callable[[int], T], tile: int) -> T:
    """Call `work(tile)`, and again with half the tile each time that memory runs out."""
    while True:
        try:
            return work(tile)
        except RuntimeError as error:
            if tile <= MIN_TILE or not _out_of_memory(error):
                raise
        # Past the except block, the failed attempt's tensors have been freed.
        tile = max(tile // 2, MIN_TILE)
