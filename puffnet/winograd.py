"""Wide 3x3 convolutions by Winograd's F(4x4, 3x3), which takes a quarter of the multiplications.

On a CPU, PyTorch convolves directly, and these layers are most of the `paper` decoder and of the loss network.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from .layers import Conv, overlap_add

NARROW = 128  # channels, in and out together. Up to this, the transforms cost more than they save
NARROW_LEARNING = 80  # the same for weights that need a gradient, which PyTorch is slow to find
TILES = 256  # worked on at a time, to stay in the cache
_INPUT = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = torch.tensor([[6.0, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = torch.tensor([[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_INPUT_2D, _KERNEL_2D, _OUTPUT_2D = (torch.kron(m, m) for m in (_INPUT, _KERNEL, _OUTPUT))


def _transform(matrix: Tensor, tiles: Tensor) -> Tensor:
    return (matrix @ tiles.flatten(1)).view(-1, *tiles.shape[1:])


def _pieces(out: Tensor) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """Where each piece lies in the padded input and in `out`: whole pictures if small, or else bands of one."""
    count, _, height, width = out.shape
    pictures, band = max(TILES * 16 // (height * width), 1), max(TILES * 4 // width, 1) * 4
    for first in range(0, count, pictures):
        lead = (slice(first, first + pictures), slice(None))
        for top in range(0, height, band):
            yield (*lead, slice(top, top + band + 2)), (*lead, slice(top, top + band))


def _inputs(x: Tensor) -> Tensor:
    return _transform(_INPUT_2D, rearrange(x.unfold(2, 6, 4).unfold(3, 6, 4), "b c h w i j -> (i j) (b h w) c"))


def _tiles(x: Tensor) -> Tensor:
    """A view, as 4 x 4 x B x rows x columns x C."""
    return x.unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).permute(3, 5, 0, 2, 4, 1)


class _Convolve(torch.autograd.Function):
    """A valid convolution whose output sides are multiples of 4."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernels: Tensor, bias: Tensor) -> Tensor:
        ctx.kernels, ctx.shape = kernels.detach(), x.shape
        if ctx.needs_input_grad[1]:
            ctx.save_for_backward(x)
        out = torch.empty(len(x), len(bias), x.shape[2] - 2, x.shape[3] - 2, memory_format=torch.channels_last)
        for source, target in _pieces(out):
            products = _inputs(x[source]) @ kernels
            products[7] += bias  # this one product reaches all 16 outputs with weight 1
            tiles = _tiles(out[target])
            tiles.copy_(_transform(_OUTPUT_2D, products).view(tiles.shape))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        by_x = torch.empty(ctx.shape, memory_format=torch.channels_last).zero_()
        by_kernels = torch.zeros_like(ctx.kernels) if ctx.needs_input_grad[1] else None
        for source, target in _pieces(grad):
            tiles = _tiles(grad[target])
            by_products = _transform(_OUTPUT_2D.T, tiles.reshape(16, -1, grad.shape[1]))
            if by_kernels is not None:
                by_kernels.baddbmm_(_inputs(ctx.saved_tensors[0][source]).mT, by_products)
            windows = _transform(_INPUT_2D.T, by_products @ ctx.kernels.mT).view(6, 6, *tiles.shape[2:5], -1)
            by_x[source] += overlap_add(windows.permute(2, 3, 0, 4, 1, 5))
        return by_x, by_kernels, grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None


def _kernels(weight: Tensor) -> Tensor:
    return _transform(_KERNEL_2D, rearrange(weight, "o c i j -> (i j) c o"))


class WideConv(Conv):
    """A padded 3x3 convolution. Once it has run frozen, its weights must not change."""

    def __init__(
        self, inputs: int, outputs: int, pad: Literal["reflect", "zeros"] = "reflect", bias: bool = True
    ) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=bias, padding_mode=pad)

    @cached_property
    def _frozen_kernels(self) -> Tensor:
        return _kernels(self.weight)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        plain = input.is_cpu and input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not plain or sum(weight.shape[:2]) <= (NARROW_LEARNING if weight.requires_grad else NARROW):
            return super()._conv_forward(input, weight, bias)
        kernels = self._frozen_kernels if weight is self.weight and not weight.requires_grad else _kernels(weight)
        bias = weight.new_zeros(len(weight)) if bias is None else bias
        height, width = input.shape[2:]
        x = F.pad(input, (1, 1, 1, 1), mode="reflect" if self.padding_mode == "reflect" else "constant")
        if height % 4 == width % 4 == 0:
            return _Convolve.apply(x, kernels, bias)
        x = F.pad(x, (0, -width % 4, 0, -height % 4))
        return _Convolve.apply(x, kernels, bias)[..., :height, :width]
