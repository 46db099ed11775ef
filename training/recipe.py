"""What the loop needs of a recipe: its phases, and each step's losses."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ..puffnet.network import Network
from .data import Cut
from .options import Options
from .vgg import Vgg


@dataclass(frozen=True)
class Phase:
    name: str
    until: float  # the share of the run at which it ends
    photos: Cut
    paintings: Cut | None  # None if the recipe reads them itself
    batch: int
    rate: float
    warm_up: int  # steps
    decay_from: float  # the share of the phase after which the rate falls in a line to 0
    # A block holds the pictures for `block` steps. Their targets are worked out once, and each is used `reuse` times.
    block: int = 1
    reuse: int = 1
    max_steps: int | None = None
    boosts: dict[str, float] = field(default_factory=dict)  # of the rate, for the groups with such a "part"

    def draw(self, step: int, seed: int) -> tuple[Tensor, Tensor]:
        """Which of a block's photos and paintings go together in its `step`th step."""
        lap, place = divmod(step, self.block)
        generator = torch.Generator().manual_seed(seed + lap)
        orders = (torch.randperm(self.block * self.batch, generator=generator) for _ in range(2))
        photos, paintings = (order.view(self.block, -1)[place] for order in orders)
        return photos, paintings


class Recipe(nn.Module, ABC):
    """Its state dict is the network's, with whatever else it learns or counts."""

    name: str
    default_steps: int
    max_gradient = 10.0
    replayable = True  # `forward` decides nothing by a tensor's value or by chance, so a GPU may record it

    def __init__(self, network: Network, vgg: Vgg, options: Options) -> None:
        super().__init__()
        self.network, self.options = network, options
        self.ancestry: dict[str, Any] | None = None  # how the network that it started from was trained
        self.vgg: Vgg
        self.__dict__["vgg"] = vgg  # not a submodule: it is never trained, saved or sent between processes

    @abstractmethod
    def phases(self) -> list[Phase]: ...

    @abstractmethod
    def optimisers(self) -> list[torch.optim.Optimizer]:
        """Each group's "boost" multiplies the phase's rate."""

    def begin(self, photos: Tensor, paintings: Tensor) -> None:
        """Called once in a run's life, with its first block."""

    def enter(self, phase: Phase) -> None:
        """Called before a phase's steps, to freeze what it leaves alone."""

    def regime(self, samples: int) -> Hashable:
        """Whatever `forward` decides from `samples`. It is recorded again when this changes."""
        return None

    @abstractmethod
    def prepare(self, phase: Phase, photos: Tensor, paintings: Tensor) -> Any:
        """A block's targets. They depend on nothing that is being trained."""

    @abstractmethod
    def forward(self, phase: Phase, targets: Any, photos: Tensor, paintings: Tensor, samples: int) -> dict[str, Tensor]:
        """The losses on those members of the block, after `samples` samples. "total" is minimised."""

    def observe(self, losses: dict[str, float]) -> None:
        """Called after each step, with its losses averaged over all processes."""
