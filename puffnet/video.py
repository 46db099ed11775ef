"""Steady video: paint stays on the things that it was put on, for as long as they look the same."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .colour import luma
from .flow import backward_flow, warp
from .resample import resize, scaled, smooth
from .style import Look

MOTION_SIDE = 384  # motion and change are judged at this size
DRIFT = 0.025  # the share of new paint in every frame, which lets the picture follow slow change
# Where the photo differs from the one that the old paint was made for by less than the first figure, the old
# paint stays. From the second on, it is replaced.
SAME, CHANGED = 0.02, 0.06
MOST_GAIN = 0.15  # in contrast, each frame: more would breed a pattern of its own
CUT = 0.4  # with this share of a frame changed, none of the old paint is trusted


@dataclass(frozen=True)
class _Past:
    photo: Tensor  # the last frame, small
    source: Tensor  # what the paint shows: the frames that it was made for, carried along with it
    paint: Tensor


def _detail(image: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The fine marks, and their local energy at `size`."""
    detail = image - smooth(image, 2)
    return detail, smooth(resize(luma(detail).square_(), size), 8)


class Steadier:
    """Holds one frame of the past, whatever the length of the clip."""

    def __init__(self) -> None:
        self._past: _Past | None = None

    def __call__(self, photo: Tensor, painted: Tensor, refresh: float = 0.0) -> Tensor:
        """The next frame, with at least `refresh` of it newly painted."""
        full = (painted.shape[2], painted.shape[3])
        size = scaled(full, min(MOTION_SIDE / max(full), 1))
        source = small = resize(photo, size).to(painted)
        past = self._past
        if past is not None and past.paint.shape == painted.shape and refresh < 1:
            flow = backward_flow(luma(past.photo), luma(small))
            carried, inside = warp(past.source, flow)
            # Fine detail counts for less: resampling alone changes it.
            error = smooth(smooth(carried - small, 2).abs().amax(1, keepdim=True), 2)
            changed = F.max_pool2d(((error - SAME) / (CHANGED - SAME)).clamp_(0, 1), 5, 1, 2)
            if changed.mean() < CUT:
                fresh = torch.maximum(smooth(changed, 2), 1 - inside).clamp_(min=max(DRIFT, refresh))
                old, covered = warp(past.paint, flow)
                mixed = old.lerp_(painted, torch.maximum(resize(fresh, full), 1 - covered))
                # Mixing and resampling both soften the marks, so give them the new frame's contrast back.
                (detail, energy), (_, wanted) = _detail(mixed, size), _detail(painted, size)
                lack = ((wanted + 1e-5) / (energy + 1e-5)).sqrt_().sub_(1).clamp_(-0.5, MOST_GAIN)
                painted = mixed.addcmul_(detail, resize(lack * (1 - fresh), full)).clamp_(0, 1)
                source = carried.lerp_(small, fresh)
        self._past = _Past(small.clone(), source.clone(), painted.clone())
        return painted


class ClipMemory:
    """What `decode` remembers from one frame of a clip to the next: a steadier for each region."""

    def __init__(self) -> None:
        self._regions: dict[int, tuple[Steadier, object, float]] = {}

    def steady(
        self, region: int, look: Look, strength: float, photo: Tensor, painted: Tensor, device: torch.device
    ) -> Tensor:
        """Old paint gives way as fast as the strength changes, and at once when the style does."""
        recipe = (look.paintings, look.weights, look.seed)
        steadier, last_recipe, last_strength = self._regions.get(region) or (Steadier(), recipe, strength)
        self._regions[region] = (steadier, recipe, strength)
        refresh = 1.0 if recipe != last_recipe else 10 * abs(strength - last_strength)
        on_device = painted.to(device if device.type == "cuda" else "cpu")  # MPS cannot warp bicubically
        return steadier(photo, on_device, refresh).to(painted.device)
