"""What the network needs to know, beyond its inputs, about the picture that it is working on."""

import zlib
from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from .graphs import remembered
from .tiles import Window, windows

PATCH = 8  # pixels to a token's side


@remembered(8)
def _noise(seed: str, size: tuple[int, int], channels: int, step: int, device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(zlib.crc32(seed.encode()))
    drawn = torch.randn(1, *size, channels, generator=generator)
    return drawn[:, ::step, ::step].contiguous().to(device).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Scope:
    """The default suits training: whole pictures, and new noise on every call."""

    strength: float = 1.0
    seed: int | None = None
    new_marks: float = 1.0  # below 1, the network mostly sharpens the marks that its input already has
    weight: Tensor | None = None  # 1x1HW: how much each pixel counts in the statistics
    tile: int | None = None
    tick: Callable[[], None] = lambda: None  # called before each tile, so that the caller can cancel
    # Set when the input is only this window of a picture of this size.
    place: tuple[Window, tuple[int, int]] | None = None
    memory: dict[str, Any] = field(default_factory=dict)

    def once[T](self, name: str, measure: Callable[[], T]) -> T:
        """A global quantity. Scopes that share `memory` measure it once, so all of a picture's tiles agree."""
        if name not in self.memory:
            self.memory[name] = measure()
        return self.memory[name]

    def tokens_place(self, tokens: Tensor) -> tuple[Window, tuple[int, int]]:
        """`place`, counted in tokens."""
        if self.place is None:
            return Window(0, 0, *tokens.shape[2:]), (tokens.shape[2], tokens.shape[3])
        window, (height, width) = self.place
        return Window(*(edge // PATCH for edge in astuple(window))), (height // PATCH, width // PATCH)

    def noise(self, name: str, channels: int, like: Tensor, step: int = 1) -> Tensor:
        """Gaussian noise for every `step`th token of `like`, fixed by the seed and the token's place, on any device."""
        down, across = like[..., ::step, ::step].shape[2:]
        if self.seed is None:
            return torch.randn(len(like), down, across, channels, device=like.device).permute(0, 3, 1, 2)
        window, size = self.tokens_place(like)
        whole = _noise(f"{self.seed} {name}", size, channels, step, like.device)
        return whole.narrow(2, window.top // step, down).narrow(3, window.left // step, across)

    def in_cache(self, x: Tensor, side: int) -> "Scope":
        """For layers bound by memory traffic: on a CPU, tiles of at most `side`, which stay in its cache."""
        return replace(self, tile=min(self.tile or side, side)) if x.is_cpu and not torch.is_grad_enabled() else self

    def tiled(self, local: Callable[..., Tensor], *inputs: Tensor, halo: int, stride: int = 1) -> Tensor:
        """`local(*inputs)` tile by tile. It may see `halo` pixels far; the inputs have a cell every `stride`."""
        height, width = (side * stride for side in inputs[0].shape[2:])
        if self.tile is None or max(height, width) <= self.tile:
            self.tick()
            return local(*inputs)
        out = None
        for window in windows(height, width, self.tile):
            self.tick()
            outer = window.grown(halo, height, width)
            part = local(*(outer.of(x, 1 / stride) for x in inputs))
            scale = part.shape[2] / outer.size[0]
            if out is None:
                out = part.new_empty(len(part), round(height * scale), round(width * scale), part.shape[1])
                out = out.permute(0, 3, 1, 2)
            window.of(out, scale).copy_(window.within(outer).of(part, scale))
        assert out is not None
        return out
