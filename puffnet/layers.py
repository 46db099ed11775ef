"""Convolutions that both presets share, and the exact rewrites that speed them up for inference."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .resample import shuffle

Layer = TypeVar("Layer", nn.Conv2d, nn.Linear)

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


def overlap_add(windows: Tensor) -> Tensor:
    """Sum 6x6 windows, 4 apart, given as B x rows x 6 x columns x 6 x C. Far faster than `F.fold`."""
    b, h, _, w, _, c = windows.shape
    total = windows.new_zeros(b, h + 1, 4, w + 1, 4, c)
    total[:, :-1, :, :-1] = windows[:, :, :4, :, :4]
    total[:, 1:, :2, :-1] += windows[:, :, 4:, :, :4]
    total[:, :-1, :, 1:, :2] += windows[:, :, :4, :, 4:]
    total[:, 1:, :2, 1:, :2] += windows[:, :, 4:, :, 4:]
    return total.view(b, 4 * h + 4, 4 * w + 4, c).permute(0, 3, 1, 2)[..., :-2, :-2]


def repeat_edges(x: Tensor, margin: int) -> Tensor:
    """Pad by repeating. PyTorch copies pixel by pixel, which for a few channels is slower than row by row."""
    count, channels, height, width = x.shape
    if channels > 24 or x.numel() < SMALL / 2 or x.requires_grad or not x.is_cpu:
        return F.pad(x, (margin,) * 4, mode="replicate")
    out = x.new_empty(count, height + 2 * margin, width + 2 * margin, channels).permute(0, 3, 1, 2)
    band = out[:, :, margin:-margin]
    band[..., margin:-margin], band[..., :margin], band[..., -margin:] = x, x[..., :1], x[..., -1:]
    out[:, :, :margin], out[:, :, -margin:] = band[:, :, :1], band[:, :, -1:]
    return out


def pointwise(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1x1 convolution. On a small map, a matrix product is over before a convolution has been set up."""
    if x.numel() > SMALL / 4:
        return F.conv2d(x, weight, bias)
    return F.linear(x.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)


class Conv(nn.Conv2d):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.kernel_size == (1, 1):
            return pointwise(input, weight, bias)
        if self.padding_mode == "replicate":
            return F.conv2d(repeat_edges(input, int(self.padding[0])), weight, bias, self.stride, groups=self.groups)
        return super()._conv_forward(input, weight, bias)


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


def he_init(layer: Layer, gain: float = 1.0) -> Layer:
    if not layer.weight.is_meta:  # there, drawing numbers would import torch's compiler, which takes a second
        nn.init.normal_(layer.weight, std=gain * (2 / layer.weight[0].numel()) ** 0.5)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


class UpConv(nn.Conv2d):
    """Nearest 2x, then a reflect-padded 3x3 convolution, in 4/9 of the work.

    Each output pixel sees only 2x2 input pixels, so the pair is one transposed 4x4 convolution. Until it is folded it
    runs as a matrix product from each 2x2 inputs to the 2x2 outputs between them, whose gradient is quicker.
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
        x = repeat_edges(x, 1)
        if self.folded is not None:
            return F.conv_transpose2d(x, self.folded, self.bias, stride=2, padding=3)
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
        out = F.prelu(vectors.reshape(-1, run * self.num_parameters), self.weight.repeat(run))
        return grid(out.view(vectors.shape), input)


class Residual(nn.Module):
    """x + conv(leaky_relu(conv(x))). With a last kernel of 1 it is an FFN that sees its neighbours."""

    def __init__(self, channels: int, last_kernel: int = 3, gain: float = 0.2) -> None:
        super().__init__()
        self.first = he_init(conv(channels, channels))
        self.last = he_init(conv(channels, channels, last_kernel), gain)

    def forward(self, x: Tensor, dial: Callable[[Tensor], Tensor] = lambda x: x) -> Tensor:
        return self.last(F.leaky_relu(dial(self.first(x)), 0.1, inplace=True)).add_(x)


class FixedBatchNorm(nn.BatchNorm2d):
    """Batch norm that always uses its stored statistics, so that inference matches training at any batch size."""

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


def _merged(first: nn.Module, second: nn.Module) -> tuple[nn.Conv2d, Tensor, Tensor | None] | None:
    """A convolution that does the work of two layers in a row, if there is one: its form, weight and bias."""
    if not isinstance(first, Conv):
        return None
    if isinstance(second, FixedBatchNorm):
        assert second.running_mean is not None and second.running_var is not None
        gain = second.weight * (second.running_var + second.eps).rsqrt()
        shift = -second.running_mean if first.bias is None else first.bias - second.running_mean
        return first, first.weight * gain[:, None, None, None], torch.addcmul(second.bias, shift, gain)
    # A 1x1 that widens is cheaper inside the next convolution. Zero padding would drop its bias at the border.
    if isinstance(second, Conv) and first.kernel_size == (1, 1) and first.in_channels <= first.out_channels:
        if second.groups > 1 or (first.bias is not None and second.padding_mode == "zeros"):
            return None
        bias: Tensor | None = second.bias
        if first.bias is not None:
            bias = F.linear(first.bias, second.weight.sum((2, 3)), bias)
        return second, channels_last(torch.einsum("omhw,mi->oihw", second.weight, first.weight[..., 0, 0])), bias
    return None


class Chain(nn.Sequential):
    """A sequence that runs two layers as one wherever it can, in training too."""

    def forward(self, input: Tensor) -> Tensor:
        layers = list(self)
        while layers:
            layer = layers.pop(0)
            if layers and (merged := _merged(layer, layers[0])):
                input = merged[0]._conv_forward(input, *merged[1:])
                del layers[0]
            else:
                input = layer(input)
        return input


@torch.no_grad()
def fold(network: nn.Module) -> None:
    """Rewrite a trained network in place into an equal, faster one, which can no longer be trained or saved."""
    for module in list(network.eval().modules()):
        if isinstance(module, UpConv):
            module.folded = module.transposed_kernel()
        if isinstance(module, Chain):
            for i in reversed(range(len(module) - 1)):
                if merged := _merged(module[i], module[i + 1]):
                    layer, weight, bias = merged
                    layer.weight, layer.bias = nn.Parameter(weight), None if bias is None else nn.Parameter(bias)
                    layer.in_channels = weight.shape[1] * layer.groups
                    module[i] = layer
                    del module[i + 1]
