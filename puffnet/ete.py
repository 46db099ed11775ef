"""The Efficient Transformer Encoder: queries from the content, keys and values from the style (equations 1 to 3)."""

import math
from functools import partial
from typing import cast

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .graphs import remembered
from .layers import Residual, conv, grid, joined, no_autocast, product, rows
from .manner import Dial
from .matching import sample
from .network import Bank, pooled
from .resample import enlarge_window
from .scope import PATCH, Scope

HEADS = 8
CAPE_GRID = 18
DROPOUT = 0.1
LOGITS = 2**22  # held at a time, to stay in a CPU's cache


@remembered(16)
def _pooling(length: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Adaptive average pooling to CAPE_GRID as a matrix, since MPS pools only to sizes that divide."""
    cells, places = torch.arange(CAPE_GRID)[:, None], torch.arange(length)
    inside = (places >= cells * length // CAPE_GRID) & (places * CAPE_GRID < (cells + 1) * length)
    return (inside / inside.sum(1, keepdim=True)).to(device, dtype)


class Cape(nn.Module):
    """Content-aware positional encoding."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = conv(width, width, 1)

    def forward(self, tokens: Tensor, scope: Scope) -> Tensor:
        def coarse() -> Tensor:
            down, across = (_pooling(length, tokens.device, tokens.dtype) for length in tokens.shape[2:])
            return self.project(torch.einsum("bchw,ih,jw->bcij", tokens, down, across))

        window, size = scope.tokens_place(tokens)
        return enlarge_window(scope.once("cape", coarse), size, window, tokens.device)


def sinusoids(tokens: Tensor, scope: Scope) -> Tensor:
    """The usual positional encoding of a sequence, here the tokens row by row."""
    window, (_, width) = scope.tokens_place(tokens)
    steps = partial(torch.arange, device=tokens.device)
    places = steps(window.top, window.bottom)[:, None] * width + steps(window.left, window.right)
    angles = places[..., None] * (steps(0, tokens.shape[1], 2) * (-math.log(10000) / tokens.shape[1])).exp()
    return rearrange([angles.sin(), angles.cos()], "kind h w c -> 1 (c kind) h w").to(tokens)


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """Attention for queries that are already scaled. Each is B x heads x N x D."""
    # Without AMX, a CPU's fused kernel is slower than plain products in bf16, and for a single head in fp32 too.
    if not (queries.is_cpu and (queries.dtype == torch.bfloat16 or queries.shape[1] == 1)):
        return F.scaled_dot_product_attention(queries, keys, values, bias, scale=1)
    keys, values, bias = keys.flatten(0, 1), values.flatten(0, 1), None if bias is None else bias.flatten(0, 1)
    parts = queries.flatten(0, 1).split(max(LOGITS // keys[..., 0].numel(), 64), dim=1)
    found = [product(product(part, keys.mT, bias).softmax(2), values) for part in parts]
    return joined(found, 1).unflatten(0, queries.shape[:2])


def _heads(x: Tensor) -> Tensor:
    return x.unflatten(2, (HEADS, -1)).transpose(1, 2)


class PaperLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.project = (nn.Linear(width, width) for _ in range(4))
        self.ffn = nn.Sequential(nn.Linear(width, 4 * width), nn.ReLU(True), nn.Linear(4 * width, width))
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(DROPOUT)

    def bank(self, patches: Tensor, embedding: nn.Conv2d) -> Bank:
        """The embedding is linear and widens, so keys and values are quicker made from the style's `patches`."""
        weight = embedding.weight.permute(0, 2, 3, 1).flatten(1)

        def project(layer: nn.Linear) -> Tensor:
            matrix, bias = layer.weight.to(weight.dtype), layer.bias.to(weight.dtype)
            made = F.linear(patches, matrix @ weight, F.linear(cast(Tensor, embedding.bias), matrix, bias))
            return _heads(made.to(layer.weight.dtype)).contiguous()

        return Bank(project(self.key), project(self.value))

    def forward(self, content: Tensor, output: Tensor, banks: list[tuple[Bank, float]]) -> Tensor:
        queries = _heads(self.query(content) * (content.shape[2] // HEADS) ** -0.5)
        first, *rest = (attend(queries, bank.keys, bank.values) * w for bank, w in banks)
        attended = sum(rest, first).transpose(1, 2).flatten(2)
        output = self.norm1(output + self.dropout(self.project(attended)))
        return self.norm2(output + self.dropout(self.ffn(output)))


@torch.no_grad()
def _balance(queries: Tensor, keys: Tensor, shares: Tensor) -> Tensor:
    """A bias for each key, by Sinkhorn's steps, under which it gets about its share of the attention."""
    with no_autocast(queries):
        logits = product(queries.float(), keys.float().mT)
        kernel = logits.sub_(logits.amax(2, keepdim=True)).clamp_(min=-40).exp_()
        scale = shares = shares[:, None] / shares.mean()
        for _ in range(5):
            scale = shares / (kernel.mT @ (1 / (kernel @ scale)) + 1e-9)
        return scale.log().mT


class FastLayer(nn.Module):
    """Cosine attention whose values are the painting's own tokens, balanced so that all of the painting gets used.

    It starts as "move each token towards the style's nearest one", so it stylises before it is trained.
    """

    KEYS = 384
    BALANCED_ON = 384  # queries

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        for projection in (self.query, self.key, self.value):
            nn.init.dirac_(projection.weight[..., None])  # eye_ would import torch's compiler on the meta device
        self.log_scale = nn.Parameter(torch.full((1,), math.log(30)))
        self.keep = nn.Parameter(torch.full((width,), 0.4))
        self.take = nn.Parameter(torch.full((width,), 0.6))
        self.ffn = Residual(width, 1, gain=0.02)

    def forward(
        self,
        tokens: Tensor,
        mean: Tensor,
        banks: list[tuple[Bank, float]],
        dials: dict[str, Dial],
        scope: Scope,
        name: str,
    ) -> Tensor:
        """`tokens` and the banks are centred on the style's `mean`. The result is not."""
        bank, shares = pooled(banks)
        keys = F.normalize(self.key(bank.keys), dim=-1, eps=1e-4) * self.log_scale.exp()
        values = self.value(bank.values) * self.take
        kept = dials[f"keep {name}"]
        keep, offset = (x.to(tokens.dtype) for x in (self.keep * kept.gain, mean + kept.shift))

        def ask(x: Tensor) -> Tensor:
            return F.normalize(self.query(x), dim=-1, eps=1e-4)

        def measure() -> Tensor:
            return _balance(ask(sample(tokens, self.BALANCED_ON, scope.weight)), keys[:, 0], shares)

        bias = scope.once(f"balance {name}", measure)[:, None].to(values.dtype)

        def layer(part: Tensor) -> Tensor:
            x = rows(part)
            found = attend(ask(x)[:, None].to(values.dtype), keys.to(values.dtype), values, bias)
            out = self.ffn(grid(torch.addcmul(found[:, 0] + offset, x, keep), part), dials[f"ffn {name}"])
            return out if scope.strength >= 1 else grid(x + mean, part).lerp_(out, scope.strength)

        return scope.tiled(layer, tokens, halo=PATCH, stride=PATCH)
