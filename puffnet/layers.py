"""Convolutions that both presets share, and the exact rewrites that speed them up for inference."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .padding import padded
from .resample import shuffle

SMALL = 2**18  # numbers in a feature map


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def no_autocast(x: Tensor) -> AbstractContextManager[Any]:
    """Mixed-precision training leaves the work inside alone."""
    kind = x.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def rows(x: Tensor) -> Tensor:
    """BCHW to B x HW x C. Free when `x` is channels-last."""
    return x.flatten(2).mT


def grid(x: Tensor, like: Tensor) -> Tensor:
    """The inverse of `rows`."""
    return x.unflatten(1, like.shape[2:]).permute(0, 3, 1, 2)


def joined(parts: list[Tensor], dim: int) -> Tensor:
    """`torch.cat`, which would copy a single part."""
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)


def overlap_add(windows: Tensor) -> Tensor:
    """Sum 6x6 windows, 4 apart, given as B x rows x 6 x columns x 6 x C. Far faster than `F.fold`."""
    b, h, _, w, _, c = windows.shape
    total = windows.new_zeros(b, h + 1, 4, w + 1, 4, c)
    total[:, :-1, :, :-1] = windows[:, :, :4, :, :4]
    total[:, 1:, :2, :-1] += windows[:, :, 4:, :, :4]
    total[:, :-1, :, 1:, :2] += windows[:, :, :4, :, 4:]
    total[:, 1:, :2, 1:, :2] += windows[:, :, 4:, :, 4:]
    return total.view(b, 4 * h + 4, 4 * w + 4, c).permute(0, 3, 1, 2)[..., :-2, :-2]


def pointwise(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1x1 convolution. On a small map, a matrix product is over before a convolution has been set up."""
    if x.numel() > SMALL / 4:
        return F.conv2d(x, weight, bias)
    return F.linear(x.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)


def product(vectors: Tensor, matrix: Tensor, offset: Tensor | None = None) -> Tensor:
    """B x N x C times B x C x D, plus B x 1 x D. On some CPUs a convolution does it in half the time."""
    if len(matrix) == 1 and matrix.is_cpu and not matrix.requires_grad:
        bias = None if offset is None else offset.flatten()
        count, length, channels = vectors.shape
        if count * length * channels * matrix.shape[2] <= 32 * SMALL:
            return F.linear(vectors, matrix[0].T, bias)
        # Flattening gives it the strides by which PyTorch knows channels-last.
        line = vectors.flatten().view(count, 1, length, channels).permute(0, 3, 1, 2)
        return rows(F.conv2d(line, matrix.permute(2, 1, 0)[..., None], bias))
    return vectors @ matrix if offset is None else (vectors @ matrix).add_(offset)


class Conv(nn.Conv2d):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.kernel_size == (1, 1):
            return pointwise(input, weight, bias)
        if self.padding_mode != "zeros":
            input = padded(input, int(self.padding[0]), self.padding_mode)
            return F.conv2d(input, weight, bias, self.stride, groups=self.groups)
        return super()._conv_forward(input, weight, bias)


class NarrowConv(Conv):
    """Its few outputs leave a CPU's bf16 vectors half empty, so there two neighbouring pixels count as one."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, 3 * stride, stride, stride, padding_mode="replicate")

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        stride = self.stride[0]
        if not input.is_cpu or input.dtype != torch.bfloat16 or input.shape[3] % (2 * stride) or bias is None:
            return super()._conv_forward(input, weight, bias)
        both = torch.cat((F.pad(weight, (0, stride)), F.pad(weight, (stride, 0))))
        runs, kernel = (_regrouped(x, 2 * stride * self.in_channels) for x in (padded(input, stride), both))
        return _regrouped(F.conv2d(runs, kernel, torch.cat((bias, bias)), (stride, 1)), self.out_channels)


def _regrouped(x: Tensor, channels: int) -> Tensor:
    """The same rows of numbers, cut into pixels of so many channels."""
    return x.permute(0, 2, 3, 1).reshape(len(x), x.shape[2], -1, channels).permute(0, 3, 1, 2)


def conv(
    inputs: int,
    outputs: int,
    kernel: int = 3,
    *,
    stride: int = 1,
    pad: str = "replicate",
    groups: int = 1,
    bias: bool = True,
) -> nn.Conv2d:
    """A convolution whose output is exactly 1 / `stride` of its input's size."""
    padding = (kernel - stride) // 2
    mode = pad if padding else "zeros"
    return Conv(inputs, outputs, kernel, stride, padding, 1, groups, bias, mode)  # type: ignore[arg-type]


def he_init[Layer: (nn.Conv2d, nn.Linear)](layer: Layer, gain: float = 1.0) -> Layer:
    if not layer.weight.is_meta:  # there, drawing numbers would import torch's compiler, which takes a second
        nn.init.normal_(layer.weight, std=gain * (2 / layer.weight[0].numel()) ** 0.5)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


class UpConv(nn.Conv2d):
    """Nearest 2x, then a reflect-padded 3x3 convolution, in 4/9 of the work.

    Each output pixel sees only 2x2 input pixels, so the pair is one transposed 4x4 convolution. A CPU trains it as
    a matrix product from each 2x2 inputs to the 2x2 outputs between them, whose gradient is quicker.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3)
        self.folded: Tensor | None
        self.register_buffer("folded", None, persistent=False)

    def transposed_kernel(self) -> Tensor:
        w = F.pad(self.weight, (1, 1, 1, 1))
        w = w[..., 1:, 1:] + w[..., :-1, 1:] + w[..., 1:, :-1] + w[..., :-1, :-1]
        return channels_last(w.flip(2, 3).transpose(0, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = padded(x, 1)
        if self.folded is not None or x.is_cuda:
            kernel = self.transposed_kernel() if self.folded is None else self.folded
            return F.conv_transpose2d(x, kernel, self.bias, stride=2, padding=3)
        assert self.bias is not None
        matrix = rearrange(self.transposed_kernel(), "c o (i y) (j x) -> (y x o) (i j c)", i=2, j=2)
        sides, x = (slice(1, None), slice(-1)), x.permute(0, 2, 3, 1)
        corners = torch.cat([x[:, down, across] for down in sides for across in sides], dim=3)
        return shuffle(F.linear(corners, matrix, self.bias.repeat(4)).permute(0, 3, 1, 2), 2)[..., 1:-1, 1:-1]


class PRelu(nn.PReLU):
    """A CPU is 25 times slower on channels that do not fill its vectors, so a run of pixels counts as one."""

    def forward(self, input: Tensor) -> Tensor:
        run = math.gcd(input.shape[2] * input.shape[3], 16)
        vectors = rows(input)
        out = F.prelu(vectors.reshape(-1, run * self.num_parameters), self.weight.expand(run, -1).flatten())
        return grid(out.view(vectors.shape), input)


class Residual(nn.Module):
    """x + conv(leaky_relu(conv(x))). With a last kernel of 1 it is an FFN that sees its neighbours."""

    def __init__(self, channels: int, last_kernel: int = 3, gain: float = 0.2) -> None:
        super().__init__()
        self.first = he_init(conv(channels, channels))
        self.last = he_init(conv(channels, channels, last_kernel), gain)

    def forward(self, x: Tensor, dial: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        hidden = self.first(x)
        return self.last(F.leaky_relu(dial(hidden) if dial else hidden, 0.1, inplace=True)).add_(x)


class FixedBatchNorm(nn.BatchNorm2d):
    """Batch norm that always uses its stored statistics, so that inference matches training at any batch size."""

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
