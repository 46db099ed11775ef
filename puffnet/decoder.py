"""The CNN decoders, from fused tokens to pixels."""

from collections.abc import Callable
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from .embedding import FINE, MIDDLE
from .folding import absorb
from .layers import NarrowConv, PRelu, Residual, UpConv, conv, he_init
from .manner import Dial
from .matching import Affine
from .resample import shuffle
from .scope import PATCH, Scope
from .winograd import WideConv


class PaperDecoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

        def relu_conv(inputs: int, outputs: int, up: bool = False) -> list[nn.Module]:
            return [he_init((UpConv if up else WideConv)(inputs, outputs)), nn.ReLU(True)]

        self.entry = nn.Sequential(*relu_conv(width, 256))
        self.body = nn.Sequential(
            *relu_conv(256, 256, up=True),
            *relu_conv(256, 256),
            *relu_conv(256, 256),
            *relu_conv(256, 128),
            *relu_conv(128, 128, up=True),
            *relu_conv(128, 64),
            *relu_conv(64, 64, up=True),
            he_init(conv(64, 3, pad="reflect"), 0.1),
        )

    def forward(self, tokens: Tensor, scope: Scope) -> Tensor:
        # In three parts, so that each needs only a small halo.
        x = scope.tiled(self.entry, tokens, halo=PATCH, stride=PATCH)
        x = scope.tiled(self.body[:8], x, halo=2 * PATCH, stride=PATCH)
        return scope.in_cache(x, 192).tiled(self.body[8:], x, halo=PATCH, stride=PATCH // 2)


class FastDecoder(nn.Module):
    """The embedding's mirror, in three steps, so that the features can be steered between them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.middle = nn.Sequential(Residual(width, gain=0), he_init(UpConv(width, MIDDLE), 0.5))
        self.fine = nn.Sequential(Residual(MIDDLE, gain=0), he_init(UpConv(MIDDLE, FINE), 0.5), PRelu(FINE, 0.3))
        self.pixels = nn.Sequential(he_init(NarrowConv(FINE, FINE)), PRelu(FINE, 0.3), he_init(conv(FINE, 12), 0.2))

    def to_middle(self, tokens: Tensor, scope: Scope, dial: Dial | None = None) -> Tensor:
        block, enlarge = self.middle
        return scope.tiled(lambda x: enlarge(block(x, dial)), tokens, halo=24, stride=PATCH)

    def to_fine(self, middle: Tensor, scope: Scope, dial: Dial | None = None) -> Tensor:
        block, enlarge, activation = self.fine
        return scope.tiled(lambda x: activation(enlarge(block(x, dial))), middle, halo=12, stride=4)

    def to_pixels(self, fine: Tensor, scope: Scope, steering: tuple[Affine, Dial] | None = None) -> Tensor:
        """`steering` is what comes before the first layer, and after it."""
        first, activation, last = self.pixels
        opening = first if steering is None else _between(cast(nn.Conv2d, first), *steering)
        return scope.tiled(
            lambda x: shuffle(last(activation(opening(x))).mul_(0.25).add_(0.5), 2), fine, halo=4, stride=2
        )

    def forward(self, tokens: Tensor, scope: Scope) -> Tensor:
        """The picture that the tokens hold, unsteered."""
        return self.to_pixels(self.to_fine(self.to_middle(tokens, scope), scope), scope)


def _between(layer: nn.Conv2d, before: Affine, after: Dial) -> Callable[[Tensor], Tensor]:
    """For one picture, the three are one convolution."""
    if len(before.matrix) > 1 or len(after.gain) > 1:
        return lambda x: after(layer(before(x)))
    gain, shift = after.gain.flatten(), after.shift.flatten()
    weight, bias = layer.weight * gain[:, None, None, None], torch.addcmul(shift, cast(Tensor, layer.bias), gain)
    weight, bias = absorb(weight, bias, before.matrix[0].T, before.offset.flatten())
    return partial(layer._conv_forward, weight=weight.to(layer.weight.dtype), bias=bias.to(layer.weight.dtype))
