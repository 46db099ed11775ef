"""Moving features to a style's mean and covariance: whiten with their own, colour with the style's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .graphs import remembered
from .layers import grid, no_autocast, product, rows

SAMPLES = 2048
_GOLDEN = (5**0.5 - 1) / 2


def weighted_sum(values: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    first, *rest = (x if weight == 1 else x * weight for x, weight in zip(values, weights, strict=True) if weight)
    return sum(rest, first)


@dataclass(frozen=True)
class Moments:
    mean: Tensor  # B x 1 x C
    root: Tensor  # B x C x C, the square root of the covariance

    @staticmethod
    def mix(parts: "Sequence[Moments]", weights: Sequence[float]) -> "Moments":
        means, roots = [part.mean for part in parts], [part.root for part in parts]
        return Moments(weighted_sum(means, weights), weighted_sum(roots, weights))


def _places(count: int, device: torch.device) -> Tensor:
    """In 0..1, one from each equal share, jittered so that they fall on no column or phase of a grid."""
    steps = torch.arange(count, device=device)
    return (steps + steps * _GOLDEN % 1) / count


@remembered(64)
def _even_picks(total: int, count: int, device: torch.device) -> Tensor:
    if total <= count:
        return torch.arange(total, device=device)
    return (_places(count, device) * total).long().clamp_(max=total - 1)


def pick(size: Sequence[int], count: int, weight: Tensor | None, device: torch.device) -> Tensor:
    """Up to `count` places in a grid read row by row, spread over it in proportion to `weight` (1x1HW)."""
    total = size[0] * size[1]
    if weight is None:
        return _even_picks(total, count, device)
    places = _places(min(count, total), device)
    mass = F.interpolate(weight.float(), tuple(size), mode="bilinear").flatten().cumsum(0)
    return torch.searchsorted(mass, places * mass[-1], right=True).clamp_(max=total - 1)


def sample(x: Tensor, count: int, weight: Tensor | None = None) -> Tensor:
    """Up to `count` of a feature map's vectors, as B x N x C."""
    vectors = rows(x)
    if weight is None and vectors.shape[1] <= count:
        return vectors
    picks = pick(x.shape[2:], count, weight, x.device)
    return vectors.index_select(1, picks)


@remembered(16)
def _eye(width: int, device: torch.device) -> Tensor:
    return torch.eye(width, device=device)


def _newton_schulz(covariance: Tensor, least: float) -> tuple[Tensor, Tensor]:
    """The square root and its inverse, by matrix products alone. No eigenvalue is under `least` of their sum."""
    eye = _eye(covariance.shape[1], covariance.device)
    trace = covariance.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
    root, inverse, least = covariance / trace, eye.expand_as(covariance), least**0.5
    while least < 0.999:  # now a bound on the smallest singular value of inverse @ root
        gain = (3 / (1 + least + least**2)) ** 0.5
        step = torch.baddbmm(eye, inverse, root, beta=1.5 * gain, alpha=-0.5 * gain**3)
        root, inverse = root.bmm(step), step.bmm(inverse)
        least *= 0.5 * gain * (3 - (gain * least) ** 2)
    spread = trace.sqrt()
    return root * spread, inverse / spread


@dataclass(frozen=True)
class Measured(Moments):
    whiten: Tensor  # the inverse of `root`


def moments(x: Tensor, shrink: float, weight: Tensor | None = None) -> Measured:
    """`shrink` adds that share of the mean variance to every direction."""
    return moments_of(sample(x, SAMPLES, weight), shrink)


def moments_of(samples: Tensor, shrink: float) -> Measured:
    """The same for B x N x C vectors."""
    with no_autocast(samples):
        samples = samples.float()
        _, count, width = samples.shape
        mean = samples.mean(1, keepdim=True)
        centred = samples - mean
        covariance = centred.mT.bmm(centred).div_(count)
        variances = covariance.diagonal(dim1=1, dim2=2)
        variances.add_(variances.mean(1, keepdim=True).add_(1e-5 / shrink), alpha=shrink)
        if covariance.requires_grad or not mean.is_cpu:  # eigenvectors have no steady gradient, and are slow on a GPU
            return Measured(mean, *_newton_schulz(covariance, shrink / width / (1 + shrink)))
        values, vectors = torch.linalg.eigh(covariance)
        spreads, axes = values.sqrt_()[:, None], vectors.mT
        return Measured(mean, (vectors * spreads).bmm(axes), (vectors / spreads).bmm(axes))


@dataclass(frozen=True)
class Affine:
    matrix: Tensor  # B x C x C
    offset: Tensor  # B x 1 x C

    def then(self, other: "Affine") -> "Affine":
        return Affine(self.matrix @ other.matrix, torch.baddbmm(other.offset, self.offset, other.matrix))

    def __call__(self, x: Tensor) -> Tensor:
        matrix, offset = self.matrix.to(x.dtype), self.offset.to(x.dtype)
        count, channels, height, width = x.shape
        if channels > 3 or (x.is_cpu and (len(matrix) > 1 or matrix.requires_grad)):
            return grid(product(rows(x), matrix, offset), x)
        run = math.gcd(height * width, 16)  # three channels are too few to be quick, so a run of pixels counts as one
        blocks = torch.diag_embed(matrix[..., None].expand(-1, 3, 3, run), dim1=1, dim2=3).reshape(-1, run * 3, run * 3)
        out = product(rows(x).reshape(count, -1, run * 3), blocks, offset.expand(-1, run, 3).reshape(-1, 1, run * 3))
        return grid(out.reshape(count, -1, 3), x)


def transport(source: Measured, target: Moments, amount: float = 1.0) -> Affine:
    """The map that moves features from their moments to `target`, or `amount` of the way there."""
    with no_autocast(source.mean):
        matrix = source.whiten @ target.root
        offset = target.mean - source.mean @ matrix
        if amount != 1:
            matrix, offset = _eye(matrix.shape[1], matrix.device).lerp(matrix, amount), offset * amount
    return Affine(matrix, offset)
