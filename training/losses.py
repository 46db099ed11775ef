"""The perceptual losses (equation 5), on the loss network's taps. Each gives one value for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..puffnet.layers import grid, rows
from ..puffnet.matching import pick

CONTENT_TAPS = slice(3, 5)  # relu4_1 and relu5_1
COVARIANCE_TAPS = 4
COVARIANCE_SAMPLES = 2048
CACHED = 2**17  # numbers that a CPU works on at a time


@dataclass(frozen=True)
class Statistics:
    """What the style loss compares of one tap."""

    mean: Tensor  # B x C
    std: Tensor
    covariance: Tensor | None = None

    def __getitem__(self, index: Tensor | slice) -> "Statistics":
        return Statistics(
            self.mean[index], self.std[index], None if self.covariance is None else self.covariance[index]
        )

    @staticmethod
    def cat(parts: "Sequence[Statistics]") -> "Statistics":
        covariances = [part.covariance for part in parts if part.covariance is not None]
        means, stds = torch.cat([part.mean for part in parts]), torch.cat([part.std for part in parts])
        return Statistics(means, stds, torch.cat(covariances) if covariances else None)


class _Summary(torch.autograd.Function):
    """Each channel's mean and deviation, and the vectors at `picks`.

    Autograd would pass over the whole tap eight times for this gradient; this takes one.
    """

    @staticmethod
    def forward(ctx: Any, tap: Tensor, picks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        vectors, count = rows(tap), tap[0, 0].numel()
        mean = vectors.mean(1, keepdim=True, dtype=torch.float32)
        if tap.is_cpu:
            parts = vectors.split(CACHED // tap[:, :, 0, 0].numel() + 1, dim=1)
            variance = torch.stack([(part - mean).square_().sum(1, keepdim=True) for part in parts]).sum(0) / count
        else:  # with no copy of the tap in fp32
            length = torch.linalg.vector_norm(vectors, dim=1, keepdim=True, dtype=torch.float32)
            variance = (length.square() / count - mean.square()).relu_()
        std = (variance + 1e-5).sqrt_()
        ctx.save_for_backward(tap, picks, mean, std)
        return mean, std, vectors.index_select(1, picks)

    @staticmethod
    def backward(ctx: Any, by_mean: Tensor, by_std: Tensor, by_picked: Tensor) -> tuple[Tensor, None]:
        tap, picks, mean, std = ctx.saved_tensors
        count = tap[0, 0].numel()
        slope = by_std / (std * count)
        total = torch.addcmul((by_mean / count - slope * mean).to(tap.dtype), rows(tap), slope.to(tap.dtype))
        return grid(total.index_add_(1, picks, by_picked), tap), None


def statistics(taps: Sequence[Tensor], covariances: bool = False) -> list[Statistics]:
    found = []
    for level, tap in enumerate(taps):
        count = COVARIANCE_SAMPLES if covariances and level < COVARIANCE_TAPS else 0
        mean, std, picked = _Summary.apply(tap, pick(tap.shape[2:], count, None, tap.device))
        centred = picked - mean
        covariance = (centred.mT @ centred).float() / centred.shape[1] if count else None
        found.append(Statistics(mean[:, 0], std[:, 0], covariance))
    return found


def layout(taps: Sequence[Tensor], floor: float = 0.01) -> list[Tensor]:
    """What the content loss compares. `floor` keeps a quiet filter from ruling the gradient; scores use 1e-5."""
    centred = [tap - tap.mean((2, 3), keepdim=True) for tap in taps[CONTENT_TAPS]]
    return [tap * (tap.square().mean((2, 3), keepdim=True) + floor).rsqrt() for tap in centred]


def mse(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> Tensor:
    # As rows, or the gradient would come back in another memory layout than the taps'.
    gaps = ((rows(a) - rows(b)).flatten(1) for a, b in zip(ours, theirs, strict=True))
    return torch.stack([gap.square().mean(1, dtype=torch.float32) for gap in gaps]).sum(0)


def pixel_loss(ours: Tensor, theirs: Tensor) -> Tensor:
    """For a whole batch: the mean error in the pixels, and in the steps between them."""
    error = ours.float() - theirs
    return error.abs().mean() + error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()


def style_loss(ours: Sequence[Statistics], theirs: Sequence[Statistics]) -> Tensor:
    """The paper's Ls."""
    gaps = [(a.mean - b.mean).square() + (a.std - b.std).square() for a, b in zip(ours, theirs, strict=True)]
    return torch.stack([gap.mean(1) for gap in gaps]).sum(0)


def robust_style_loss(ours: Sequence[Statistics], theirs: Sequence[Statistics]) -> Tensor:
    """The root of Ls, so that bold paintings do not drown quiet ones, with less weight on what a small crop
    cannot show: relu5_1, and single filters that are far off."""

    def gap(a: Tensor, b: Tensor) -> Tensor:
        return 2 * F.huber_loss(a, b.expand_as(a), reduction="none", delta=3.0).mean(1)

    levels = zip((1, 1, 1, 1, 0.7), ours, theirs, strict=True)
    return (
        torch.stack([weight * (gap(a.mean, b.mean) + gap(a.std, b.std)) for weight, a, b in levels])
        .sum(0)
        .add(1e-6)
        .sqrt()
    )


def covariance_loss(ours: Sequence[Statistics], theirs: Sequence[Statistics]) -> Tensor:
    """Which filters fire together: this, more than means and deviations, tells one kind of mark from another."""
    gaps = []
    for a, b in zip(ours[:COVARIANCE_TAPS], theirs, strict=False):
        assert a.covariance is not None and b.covariance is not None
        unit = b.std + 0.5 * b.std.mean(1, keepdim=True) + 0.2
        gap = (a.covariance - b.covariance) / (unit[:, None] * unit[:, :, None])
        gaps.append(gap.square().mean((1, 2)).add(1e-8).sqrt())
    return torch.stack(gaps).sum(0)
