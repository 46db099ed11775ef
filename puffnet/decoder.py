"""The CNN decoders, from fused tokens to pixels."""

from collections.abc import Callable

from torch import Tensor, nn

from .embedding import FINE, MIDDLE
from .layers import PRelu, Residual, UpConv, conv, he_init
from .manner import Dial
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
    """The embedding's mirror. At each size, `steer(name, features)` may replace the features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.middle = nn.Sequential(Residual(width, gain=0), he_init(UpConv(width, MIDDLE), 0.5))
        self.fine = nn.Sequential(Residual(MIDDLE, gain=0), he_init(UpConv(MIDDLE, FINE), 0.5), PRelu(FINE, 0.3))
        self.pixels = nn.Sequential(he_init(conv(FINE, FINE)), PRelu(FINE, 0.3), he_init(conv(FINE, 12), 0.2))

    def forward(
        self, tokens: Tensor, steer: Callable[[str, Tensor], Tensor], scope: Scope, dials: dict[str, Dial] | None = None
    ) -> Tensor:
        def dial(name: str) -> Callable[[Tensor], Tensor]:
            return dials[f"to {name}"] if dials else lambda x: x

        def middle(x: Tensor) -> Tensor:
            return self.middle[1](self.middle[0](x, dial("middle")))

        def fine(x: Tensor) -> Tensor:
            return self.fine[2](self.fine[1](self.fine[0](x, dial("fine"))))

        def pixels(x: Tensor) -> Tensor:
            first, activation, last = self.pixels
            return shuffle(last(activation(dial("pixels")(first(x)))).mul_(0.25).add_(0.5), 2)

        x = steer("middle", scope.tiled(middle, tokens, halo=24, stride=PATCH))
        x = steer("fine", scope.tiled(fine, x, halo=12, stride=4))
        return scope.tiled(pixels, x, halo=4, stride=2)
