"""Moving features to a style's mean and covariance: whiten with their own, colour with the style's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from .layers import grid, rows

SAMPLES = 4096
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Moments:
    mean: Tensor  # B x 1 x C
    root: Tensor  # B x C x C, the square root of the covariance

    @staticmethod
    def mix(parts: "Sequence[Moments]", weights: Sequence[float]) -> "Moments":
        if tuple(weights) == (1,):
            return parts[0]

        def total(values: list[Tensor]) -> Tensor:
            return torch.stack([value * weight for value, weight in zip(values, weights, strict=True)]).sum(0)

        return Moments(total([part.mean for part in parts]), total([part.root for part in parts]))


def _places(count: int, device: torch.device) -> Tensor:
    """In 0..1, one from each equal share, jittered so that they fall on no column or phase of a grid."""
    steps = torch.arange(count, device=device)
    return (steps + steps * _GOLDEN % 1) / count


@lru_cache(64)
@torch.inference_mode(False)  # or training could not use what was remembered under ComfyUI's inference mode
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


def _roots(samples: Tensor, shrink: float) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, and the covariance's square root and its inverse.

    Scaled Newton-Schulz steps need only matrix products, so they run on any device and have a gradient.
    `shrink` adds that share of the mean variance to every direction, which also bounds the number of steps.
    """
    with torch.autocast(samples.device.type, enabled=False):
        samples = samples.float()
        mean = samples.mean(1, keepdim=True)
        centred = samples - mean
        count, width = samples.shape[1:]
        eye = torch.eye(width, device=samples.device)
        covariance = torch.baddbmm(eye, centred.mT, centred, beta=0, alpha=1 / count)
        trace = covariance.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
        ridge = trace * (shrink / width) + 1e-5
        trace = trace.add(ridge, alpha=width)
        root, inverse = covariance.addcmul(ridge, eye) / trace, eye.expand_as(covariance)
        least = (shrink / width / (1 + shrink)) ** 0.5  # a bound on the smallest singular value of inverse @ root
        while least < 0.999:
            gain = (3 / (1 + least + least**2)) ** 0.5
            step = torch.baddbmm(eye, inverse, root, beta=1.5 * gain, alpha=-0.5 * gain**3)
            root, inverse = root.bmm(step), step.bmm(inverse)
            least *= 0.5 * gain * (3 - (gain * least) ** 2)
        spread = trace.sqrt()
        return mean, root * spread, inverse / spread


def moments(x: Tensor, shrink: float, weight: Tensor | None = None) -> Moments:
    mean, root, _ = _roots(sample(x, SAMPLES, weight), shrink)
    return Moments(mean, root)


@dataclass(frozen=True)
class Affine:
    matrix: Tensor  # B x C x C
    offset: Tensor  # B x 1 x C

    def __call__(self, x: Tensor) -> Tensor:
        matrix, offset = self.matrix.to(x.dtype), self.offset.to(x.dtype)
        if len(matrix) > 1 or matrix.requires_grad:
            return grid(rows(x).bmm(matrix).add_(offset), x)
        # A convolution is twice as fast. Three channels are too few for it, so it takes a run of pixels as one.
        _, channels, height, width = x.shape
        run = math.gcd(width, 8) if channels == 3 else 1
        kernel = torch.block_diag(*[matrix[0].T] * run)[..., None, None]
        runs = rows(x).reshape(-1, height, width // run, run * channels).permute(0, 3, 1, 2)
        return grid(rows(F.conv2d(runs, kernel, offset.flatten().repeat(run))).reshape(len(x), -1, channels), x)


def transport(x: Tensor, target: Moments, shrink: float, weight: Tensor | None = None, amount: float = 1.0) -> Affine:
    """The map that moves `x` to the moments `target`, or `amount` of the way there."""
    mean, _, whiten = _roots(sample(x, SAMPLES, weight), shrink)
    with torch.autocast(x.device.type, enabled=False):
        matrix = whiten @ target.root
        offset = target.mean - mean @ matrix
        if amount != 1:
            matrix, offset = torch.eye(x.shape[1], device=x.device).lerp(matrix, amount), offset * amount
    return Affine(matrix, offset)
