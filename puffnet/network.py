"""What a preset's network must offer, and what its stages hand each other.

Pictures are BCHW RGB, with sides of two or more whole tokens.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from .config import Config
from .graphs import Replays
from .layers import joined
from .matching import Moments, weighted_sum
from .scope import Scope


@dataclass(frozen=True)
class ContentFeatures:
    pure: Tensor
    maps: tuple[Tensor, ...]


@dataclass(frozen=True)
class Bank:
    """A style's keys and values for one attention layer, each B x heads x N x D."""

    keys: Tensor
    values: Tensor


def pooled(banks: list[tuple[Bank, float]]) -> tuple[Bank, Tensor]:
    """Weighted banks as one, and each key's share of the weight."""
    keys, values = joined([bank.keys for bank, _ in banks], 2), joined([bank.values for bank, _ in banks], 2)
    shares = [torch.full(b.keys.shape[2:3], w / b.keys.shape[2], device=keys.device) for b, w in banks]
    return Bank(keys, values), joined(shares, 0)


@dataclass(frozen=True)
class StyleFeatures:
    pure: Tensor
    banks: dict[str, Bank]
    moments: dict[str, Moments] = field(default_factory=dict)
    traits: dict[str, Tensor] = field(default_factory=dict)  # styles blend by their weighted mean


@dataclass(frozen=True)
class Blend:
    """Styles, with weights that sum to 1."""

    parts: tuple[StyleFeatures, ...]
    weights: tuple[float, ...] = (1.0,)

    def banks(self, name: str) -> list[tuple[Bank, float]]:
        return [(part.banks[name], weight) for part, weight in zip(self.parts, self.weights, strict=True)]

    def moments(self, name: str) -> Moments:
        return Moments.mix([part.moments[name] for part in self.parts], self.weights)

    def trait(self, name: str) -> Tensor:
        return weighted_sum([part.traits[name] for part in self.parts], self.weights)


class Network(nn.Module, ABC):
    content_extractor: nn.Module | None
    style_extractor: nn.Module | None
    embedding: nn.Module
    halo: int  # how far `repaint` sees, in pixels
    bytes_per_pixel: int  # of working memory
    cpu_tile: int  # the tile on which a CPU is fastest

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.replays = Replays()

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self.replays.clear()  # the weights are about to move
        return super()._apply(*args, **kwargs)

    def take(self, image: Tensor) -> Tensor:
        """`image` on the network's device, in its precision and layout."""
        weights = next(self.embedding.parameters())
        image = image.to(weights.dtype).to(weights.device)
        if image.is_contiguous(memory_format=torch.channels_last):
            return image
        return torch.stack(image.unbind(1), 3).permute(0, 3, 1, 2)  # twice as fast as `contiguous`

    @property
    def where(self) -> torch.device:  # not `device`, which ComfyUI assigns
        return next(self.parameters()).device

    @abstractmethod
    def extract_content(self, image: Tensor, scope: Scope) -> ContentFeatures: ...

    @abstractmethod
    def extract_style(self, image: Tensor, scope: Scope) -> StyleFeatures: ...

    @abstractmethod
    def fuse(self, content: ContentFeatures, style: Blend, scope: Scope) -> tuple[Tensor, ...]:
        """The fused tokens, then whatever else `decode` or the trainer needs."""

    @abstractmethod
    def decode(self, fused: tuple[Tensor, ...], style: Blend, scope: Scope) -> Tensor:
        """The picture, not clamped."""

    def repaint(self, image: Tensor, style: Blend, scope: Scope) -> Tensor:
        """Add fine marks to a picture that was painted smaller and then enlarged."""
        return self.decode(self.fuse(self.extract_content(image, scope), style, scope), style, scope)

    def cast(self, dtype: torch.dtype) -> None:
        self.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, content: Tensor, style: Tensor) -> Tensor:
        scope = Scope()
        blend = Blend((self.extract_style(style, scope),))
        return self.decode(self.fuse(self.extract_content(content, scope), blend, scope), blend, scope)
