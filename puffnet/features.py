"""What the public stages pass on: image -> Content and Style -> Fused -> image."""

from dataclasses import dataclass

from torch import Tensor

from .network import ContentFeatures
from .resample import previews
from .style import Look


@dataclass(frozen=True)
class Frame:
    photo: Tensor  # 1 x C x H x W: the caller's own tensor, not a copy
    canvas: tuple[int, int]  # the size at which it is painted
    features: ContentFeatures


@dataclass(frozen=True)
class Content:
    model_id: str
    frames: tuple[Frame, ...]

    @property
    def pure(self) -> Tensor:
        """The pure content images, BCHW in 0..1, at the size at which they are painted."""
        return previews([(frame.features.pure, frame.canvas) for frame in self.frames])


@dataclass(frozen=True)
class Coat:
    """One look, fused with one photo."""

    look: Look
    canvas: tuple[int, int]
    features: tuple[Tensor, ...]


@dataclass(frozen=True)
class FusedFrame:
    photo: Tensor
    strength: float
    coats: tuple[Coat, ...]


@dataclass(frozen=True)
class Fused:
    model_id: str
    frames: tuple[FusedFrame, ...]
