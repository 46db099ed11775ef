"""Running two layers as one."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import Conv, FixedBatchNorm, UpConv


def absorb[Bias: (Tensor, Tensor | None)](
    weight: Tensor, bias: Bias, matrix: Tensor, offset: Tensor | None
) -> tuple[Tensor, Bias]:
    """A convolution's weight and bias, with a linear map of its input taken in."""
    if offset is not None:
        bias = F.linear(offset, weight.sum((2, 3)), bias)
    return (weight.permute(0, 2, 3, 1) @ matrix).permute(0, 3, 1, 2), bias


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
        return second, *absorb(second.weight, second.bias, first.weight.flatten(1), first.bias)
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
