"""The content extractors: invertible couplings that give the pure content image (equation 4)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .folding import Chain
from .layers import FixedBatchNorm, conv, he_init, pointwise
from .resample import shuffle, unshuffle
from .winograd import WideConv


def stem() -> nn.Sequential:
    """How both of the paper's extractors open."""
    return Chain(conv(3, 32, 1), nn.ReLU(True), conv(32, 64, 1), WideConv(64, 64), nn.ReLU(True))


def head() -> nn.Sequential:
    """How both of the paper's extractors close."""
    return nn.Sequential(conv(64, 32, 1), nn.ReLU(True), conv(32, 3, 1), conv(3, 3, pad="reflect"), nn.ReLU(True))


class Coupling(nn.Module):
    def __init__(self, channels: int, branch: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.mix = conv(channels, channels, 1)
        self.phi, self.rho, self.eta = (branch(channels // 2) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        assert self.mix.bias is not None
        a, b = (pointwise(x, *half) for half in zip(self.mix.weight.chunk(2), self.mix.bias.chunk(2), strict=True))
        b = self.phi(a) + b
        a = torch.addcmul(self.eta(b), a, self.rho(b).exp())
        return torch.cat((a, b), dim=1)


def _bottleneck(channels: int) -> nn.Sequential:
    wide = 2 * channels
    convs = (
        conv(channels, wide, 1, bias=False),
        conv(wide, wide, pad="reflect", groups=wide, bias=False),
        conv(wide, channels, 1, bias=False),
    )
    return Chain(*(layer for c in convs for layer in (c, FixedBatchNorm(c.out_channels), nn.ReLU6(True))))


class PaperContentExtractor(nn.Module):
    halo = 8

    def __init__(self) -> None:
        super().__init__()
        self.stem = stem()
        self.couplings = nn.Sequential(*(Coupling(64, _bottleneck) for _ in range(3)))
        self.head = head().append(FixedBatchNorm(3))

    def forward(self, image: Tensor) -> Tensor:
        x = image.to(next(self.parameters()).dtype)
        parts = x.split(1) if x.is_cpu else (x,)  # one picture at a time stays in a CPU's cache
        return torch.cat([self.head(self.couplings(self.stem(part))) for part in parts]).to(image.dtype)


def _small_branch(channels: int) -> nn.Sequential:
    hidden = 16
    return nn.Sequential(he_init(conv(channels, hidden, 1)), nn.ReLU(True), he_init(conv(hidden, channels, 1), 0.01))


class FastContentExtractor(nn.Module):
    """Couplings on 4x4 cells of pixels. They start as the identity."""

    cell = 4

    def __init__(self, count: int) -> None:
        super().__init__()
        couplings = [Coupling(3 * self.cell**2, _small_branch) for _ in range(count)]
        for coupling in couplings:
            nn.init.dirac_(he_init(coupling.mix).weight)
        self.couplings = nn.Sequential(*couplings)

    def forward(self, image: Tensor) -> Tensor:
        return shuffle(self.couplings(unshuffle(image, self.cell)), self.cell)
