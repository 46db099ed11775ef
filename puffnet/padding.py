"""Padding for convolutions. PyTorch's own is slow on channels-last maps, and on CUDA it also changes their layout."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

FEW_CHANNELS, MANY_NUMBERS = 24, 2**17


class _AsVolume(torch.autograd.Function):
    """Pads the map as a volume of height, width and channels."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, margin: int, mode: str) -> Tensor:
        ctx.margin, ctx.mode = margin, mode
        volume = x.permute(0, 2, 3, 1).contiguous()
        volume = volume.flatten().view(len(x), 1, *volume.shape[1:])
        if x.shape[1] % 4 == volume.storage_offset() % 4 == 0:  # it only copies, so several numbers can go as one
            volume = volume.view(torch.float64)
        out = F.pad(volume, (0, 0, *[margin] * 4), mode=mode)
        return out.view(x.dtype)[:, 0].permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        """In place: `grad` comes fresh from the convolution."""
        margin = ctx.margin
        for dim in (2, 3):
            last = grad.shape[dim] - 1
            for line in range(margin):
                source = 2 * margin - line if ctx.mode == "reflect" else margin
                grad.select(dim, source).add_(grad.select(dim, line))
                grad.select(dim, last - source).add_(grad.select(dim, last - line))
            grad = grad.narrow(dim, margin, last + 1 - 2 * margin)
        return grad, None, None


def _by_rows(x: Tensor, margin: int) -> Tensor:
    """Repeats the edges. PyTorch copies pixel by pixel, which for a few channels is slower than row by row."""
    count, channels, height, width = x.shape
    out = x.new_empty(count, height + 2 * margin, width + 2 * margin, channels).permute(0, 3, 1, 2)
    band = out[:, :, margin:-margin]
    band[..., margin:-margin], band[..., :margin], band[..., -margin:] = x, x[..., :1], x[..., -1:]
    out[:, :, :margin], out[:, :, -margin:] = band[:, :, :1], band[:, :, -1:]
    return out


def padded(x: Tensor, margin: int, mode: str = "replicate") -> Tensor:
    """`mode` is replicate or reflect. The result must go to one convolution and nowhere else."""
    if x.is_cuda:
        return _AsVolume.apply(x, margin, mode)
    narrow = x.shape[1] <= FEW_CHANNELS and x.numel() >= MANY_NUMBERS
    if x.is_cpu and narrow and mode == "replicate" and not x.requires_grad:
        return _by_rows(x, margin)
    return F.pad(x, (margin,) * 4, mode=mode)
