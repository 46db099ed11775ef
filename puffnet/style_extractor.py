"""The style extractors: a Lite Transformer block that gives the pure style image."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .content_extractor import head, stem
from .folding import Chain
from .layers import channels_last, conv, grid, he_init, no_autocast, pointwise, rows
from .resample import stretch
from .scope import PATCH, Scope
from .winograd import WideConv

HEADS = 4
BAND = 2**15  # pixels whose queries and keys are held at a time


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ChannelAttention(nn.Module):
    """Attention between channels, over all pixels: the block's global branch."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(HEADS, 1, 1))
        wide = 3 * channels
        self.qkv = Chain(conv(channels, wide, 1, bias=False), WideConv(wide, wide, "zeros", bias=False))
        self.project = conv(channels, channels, 1, bias=False)

    def _bands(self, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """For each band of rows, a Gram matrix that holds every q.k and both lengths, and the values."""
        _, channels, height, width = x.shape
        step = max(BAND // width, 16) if x.is_cpu else height
        for top in range(0, height, step):
            above = min(top, 1)
            band = self.qkv(x[:, :, top - above : top + step + 1])[:, :, above : above + step]
            qk, v = rows(band).split((2 * channels, channels), dim=2)
            with no_autocast(x):
                qk = qk.float()  # the sum is far past fp16's range
                gram = qk.mT @ qk
            yield gram, v.contiguous()

    def forward(self, x: Tensor) -> Tensor:
        channels = x.shape[1]
        grams, values = zip(*self._bands(x), strict=True)
        with no_autocast(x):
            gram = torch.stack(grams).sum(0)
            lengths = gram.diagonal(dim1=1, dim2=2).clamp(min=1e-24).sqrt()
            cosines = (gram / lengths[:, None] / lengths[:, :, None])[:, :channels, channels:]
            per_head = torch.einsum("bhihj->bhij", rearrange(cosines, "b (h i) (g j) -> b h i g j", h=HEADS, g=HEADS))
            attention = (per_head * self.scale).softmax(-1)
            project = rearrange(self.project.weight.float(), "o (h i) 1 1 -> o h i", h=HEADS)
            mixing = torch.einsum("bhij,ohi->bhjo", attention, project).flatten(1, 2)
        return grid(torch.cat([v @ mixing.to(v.dtype) for v in values], dim=1), x)


class RowConv(nn.Module):
    """Three taps along the picture read row by row, so a row's end touches the next row's start."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(HEADS, 1, 3).uniform_(-0.6, 0.6))

    def forward(self, x: Tensor) -> Tensor:
        line = rows(x)
        before, here, after = self.weight[:, 0].repeat(x.shape[1] // HEADS, 1).T.contiguous().to(x.dtype)
        out = line * here
        out[:, 1:].addcmul_(line[:, :-1], before)
        out[:, :-1].addcmul_(line[:, 1:], after)
        return grid(out, x)


class GatedMlp(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        wide = 2 * channels
        self.widen = conv(channels, wide, 1, bias=False)
        self.spatial = conv(wide, wide, pad="zeros", groups=channels, bias=False)
        self.project = conv(channels, channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        # Groups of two channels are slow. With the groups' first members in one map and their second members in
        # another, `spatial` is four depthwise convolutions.
        first, second = (pointwise(x, weight) for weight in self.widen.weight.unflatten(0, (-1, 2)).unbind(1))
        out = []
        for kernels in self.spatial.weight.unflatten(0, (-1, 2)).unbind(1):
            mixed = F.conv2d(first, kernels[:, :1], padding=1, groups=len(kernels))
            mixed += F.conv2d(second, kernels[:, 1:], padding=1, groups=len(kernels))
            gate, value = mixed.chunk(2, dim=1)
            out.append(F.gelu(channels_last(gate)) * value)
        weight = self.project.weight
        return pointwise(torch.cat(out, dim=1), torch.cat((weight[:, ::2], weight[:, 1::2]), dim=1))


class LiteBlock(nn.Module):
    """Half of the channels go through attention and half through a convolution."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.attention = ChannelAttention(half)
        self.row_conv = RowConv()
        self.row_mlp = nn.Sequential(
            conv(half, channels, 1, bias=False), ChannelNorm(channels), conv(channels, half, 1, bias=False)
        )
        self.norm = ChannelNorm(channels)
        self.mlp = GatedMlp(channels)

    def far(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The two steps that need the whole picture."""
        first, second = x.chunk(2, dim=1)
        return self.attention(first), self.row_conv(second)

    def near(self, x: Tensor, attended: Tensor, convolved: Tensor) -> Tensor:
        """The rest, which sees one pixel far."""
        return self.mlp(self.norm(torch.cat((attended, self.row_mlp(convolved)), dim=1) + x)) + x

    def forward(self, x: Tensor) -> Tensor:
        return self.near(x, *self.far(x))


class PaperStyleExtractor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = stem().append(ChannelNorm(64))
        self.block = LiteBlock(64)
        self.head = head()

    def forward(self, image: Tensor, scope: Scope) -> Tensor:
        x = scope.tiled(self.stem, image, halo=1)
        return scope.tiled(lambda *parts: self.head(self.block.near(*parts)), x, *self.block.far(x), halo=2)


class FastStyleExtractor(nn.Module):
    """The block runs on 8x8 cells, and regrades each one's colours. It starts as the identity."""

    def __init__(self, channels: int = 32) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv(3, channels, PATCH, stride=PATCH), ChannelNorm(channels))
        self.block = LiteBlock(channels)
        self.head = he_init(conv(channels, 6, 1), 0.01)

    def forward(self, image: Tensor) -> Tensor:
        grade = self.head(self.block(self.stem(image))) * 0.1
        contrast, tint = grade.chunk(2, dim=1)
        shift, gain = stretch(torch.cat((tint - contrast / 2, 1 + contrast)), PATCH).chunk(2)
        return torch.addcmul(shift, image, gain)
