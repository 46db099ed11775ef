"""The `fast` preset's first ETE layer: attention between 48-pixel windows, which lays the painting's own marks.

One token is too small to hold a stroke or a tile. Here each window of the photo takes the window of the painting
that is most like it in colour and shape, less that window's mean, and most of all where the photo is empty.
There it shuns the windows that stand out in the painting, which hold its subject, its lettering or its frame.
"""

import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .graphs import constant, remembered
from .layers import conv, he_init, joined, no_autocast, overlap_add, product, rows
from .matching import pick
from .network import Bank
from .resample import smooth
from .scope import Scope

WINDOW, STEP = 6, 4  # in tokens
FADE = tuple(math.sin(math.pi / 8 * k) for k in (1, 3, 4, 4, 3, 1))  # where two overlap, the squares sum to 1
WINDOWS = 400  # kept of a painting
CHANCE = 8.0  # the deviation of the noise on the logits, without which a flat sky would repeat one window
CODE = 16  # channels of that noise
MIXED = 6  # keys that matter to one window
SHUN = 80.0  # what an empty window of the photo takes off a logit, for each unit by which the key stands out


def _windows(x: Tensor, side: int, step: int) -> Tensor:
    """A view, as B x rows x columns x side x side x C."""
    return x.unfold(2, side, step).unfold(3, side, step).permute(0, 2, 3, 4, 5, 1)


def _picked_windows(x: Tensor, side: int, step: int, picks: Tensor) -> Tensor:
    """B x picks x side x side x C. It copies whole vectors, where indexing would copy number by number."""
    count, channels, height, width = x.shape
    places = _windows(torch.arange(count * height * width, device=x.device).view(count, 1, height, width), side, step)
    places = places.flatten(1, 2).index_select(1, picks).flatten()
    return rows(x).reshape(-1, channels).index_select(0, places).view(count, -1, side, side, channels)


def _colour_and_shape(halved: Tensor) -> tuple[Tensor, Tensor]:
    """Of windows at half their size, given as B x N x 3 x 3 x C."""
    outlines = halved.flatten(2, 3)
    colour = outlines.mean(2)
    return colour, (outlines - colour[:, :, None]).flatten(2)


def _standing_out(windows: Tensor, at_border: Tensor) -> Tensor:
    """B x N x 1, from 0 up: how far each window is from being an even sample of the painting's calmer parts."""
    squares = torch.linalg.vector_norm(windows.detach().flatten(2, 3), dim=3).float().square_().add_(0.01)
    busy, peak = squares.mean(2, keepdim=True).sqrt_(), squares.amax(2, keepdim=True).sqrt_()
    calm = busy.sort(1).values[:, busy.shape[1] // 3, None]
    total = (busy / calm).log_().sub_(0.15).relu_() + 2 * (peak - 1.5 * busy).relu_() / (calm + busy)
    total.add_(at_border[:, None], alpha=0.4)
    return total - total.amin(1, keepdim=True)


def window_bank(tokens: Tensor, weight: Tensor | None) -> Bank:
    """Windows from all over a painting's centred tokens."""
    height, width = tokens.shape[2:]
    if min(height, width) < WINDOW:
        tokens = F.pad(tokens, (0, max(WINDOW - width, 0), 0, max(WINDOW - height, 0)), mode="replicate")
    down, across = _windows(tokens, WINDOW, 2).shape[1:3]
    if weight is not None:  # a window counts only as far as all of it does
        weight = F.interpolate(weight.float(), tokens.shape[2:], mode="bilinear")
        weight = F.avg_pool2d(weight, WINDOW, 2)
        weight = (weight / weight.amax().clamp(min=1e-12)) ** 8
    picks = pick((down, across), WINDOWS, weight, tokens.device)
    colour, shape = _colour_and_shape(_picked_windows(F.avg_pool2d(tokens, 2), WINDOW // 2, 1, picks))
    values = _picked_windows(tokens, WINDOW, 2, picks).sub_(colour[:, :, None, None])
    at_border = (picks // across % max(down - 1, 1) == 0) | (picks % across % max(across - 1, 1) == 0)
    likeness = (F.normalize(part, dim=-1, eps=1e-4) for part in (colour, shape))
    keys = torch.cat((*likeness, _standing_out(values, at_border).to(colour.dtype)), dim=2)
    return Bank(keys[:, None], values.flatten(2)[:, None])


@remembered(16)
def _codes(count: int, device: torch.device) -> Tensor:
    """CODE x `count`: what spreads a window's noise over the keys."""
    angles = torch.arange(1, CODE + 1, device=device)[:, None] ** 0.5 * torch.arange(count, device=device)
    return F.normalize((angles * 2.4).sin() + 1e-3, dim=0) * CHANCE


def _mixture(attention: Tensor, values: Tensor) -> Tensor:
    """Their product. Nearly all of a row's weight is on a few keys, and a CPU is quicker to fetch only those."""
    if len(attention) > 1 or attention.requires_grad or not attention.is_cpu:
        return attention.to(values.dtype) @ values
    weights, picks = attention[0].topk(min(MIXED, attention.shape[2]))
    return F.embedding_bag(picks, values[0], per_sample_weights=weights.to(values.dtype), mode="sum")[None]


class Marks(nn.Module):
    def __init__(self, width: int, shun: bool) -> None:
        super().__init__()
        self.shun = SHUN if shun else 0.0
        self.query, self.value = (conv(width, width, 1, bias=False) for _ in range(2))
        nn.init.dirac_(self.query.weight)
        nn.init.dirac_(self.value.weight)
        self.log_scales = nn.Parameter(torch.tensor([math.log(20), math.log(100)]))  # of colour and of shape
        self.gate = nn.Sequential(he_init(conv(width, 16, 1), 0.5), nn.ReLU(True), he_init(conv(16, 1), 0.01))

    def _attention(self, tokens: Tensor, banks: list[tuple[Bank, float]], scope: Scope) -> Tensor:
        """B x windows x keys, each row of length 1, so that a mixture of marks is as strong as one."""
        height, width = tokens.shape[2:]
        padded = F.pad(tokens, (1, 1 + -width % STEP, 1, 1 + -height % STEP), mode="replicate")
        halved = _windows(self.query(F.avg_pool2d(padded, 2)), WINDOW // 2, STEP // 2)
        colour, shape = _colour_and_shape(halved.flatten(1, 2).float())
        # A window with little shape of its own has little say in the shape that it gets.
        length = shape.norm(dim=2, keepdim=True)
        typical = scope.once("typical shape", lambda: length.detach().mean(1, keepdim=True) + 1e-4)
        scales = self.log_scales.float().exp()
        colour, shape = F.normalize(colour, dim=2, eps=1e-4) * scales[0], shape * (scales[1] / (length + typical / 2))
        queries = torch.cat((colour, shape, -self.shun / (1 + (2 * length.detach() / typical).square())), dim=2)
        logits = product(queries, joined([bank.keys[:, 0] for bank, _ in banks], 1).detach().float().mT)

        noise = rows(scope.noise("marks", CODE, tokens, STEP)) @ _codes(logits.shape[2], logits.device)
        shares = torch.cat([logits.new_full(b.keys.shape[2:3], CHANCE / 2 * math.log(w)) for b, w in banks])
        logits = logits + noise + shares
        # The floor keeps denormal numbers, which are slow, out of the product with the values.
        return F.normalize((logits - logits.detach().amax(2, keepdim=True)).clamp(min=-20).exp(), dim=2)

    def forward(
        self, tokens: Tensor, content: Tensor, banks: list[tuple[Bank, float]], shares: Tensor, scope: Scope
    ) -> tuple[Tensor, Tensor]:
        """The marked tokens, and how strongly each was marked.

        `tokens` are the photo's `content` tokens, matched to the style and centred.
        `shares` holds the first two maps of `Focus`.
        """
        height, width = tokens.shape[2:]
        with no_autocast(tokens):
            # A choice this sharp would send the earlier layers more noise than guidance.
            attention = self._attention(tokens.detach().to(self.query.weight.dtype), banks, scope)
        values = [bank.values[:, 0] for bank, _ in banks]
        parts = attention.split([part.shape[1] for part in values], dim=2)
        first, *rest = map(_mixture, parts, values)
        windows = rearrange(
            sum(rest, first), "b (h w) (i j c) -> b h i w j c", h=math.ceil(height / STEP), i=WINDOW, j=WINDOW
        )
        fade = constant(FADE, windows.device, windows.dtype)
        marks = overlap_add(windows * (fade[:, None, None, None] * fade[:, None]))[..., 1 : 1 + height, 1 : 1 + width]

        detail = tokens - smooth(tokens, 2)
        busy = smooth(detail.detach().float().square().mean(1, keepdim=True), 2)
        busy = busy / scope.once("typical detail", lambda: busy.mean((2, 3), keepdim=True) + 1e-5)
        gain = 3 * scope.strength * scope.new_marks * self.gate(content).sigmoid() * shares[:, :1] / (1 + busy)
        marked = torch.addcmul(tokens, self.value(marks), gain.to(tokens.dtype))
        return marked.addcmul_(detail, shares[:, 1:] - 1), gain
