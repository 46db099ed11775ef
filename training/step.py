"""One step of a phase: the gradient, then the update. On one GPU each is replayed as a CUDA graph."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

from ..puffnet.graphs import Replay, overwrite
from .ranks import Ranks
from .recipe import Phase, Recipe


class Step:
    def __init__(
        self, recipe: Recipe, phase: Phase, optimisers: list[torch.optim.Optimizer], ranks: Ranks, mixed: bool
    ) -> None:
        self.recipe, self.phase, self.optimisers = recipe, phase, optimisers
        self.device, self.mixed = ranks.device, mixed
        self._module = ranks.wrap(recipe.train())
        self._replayed = self.device.type == "cuda" and ranks.size == 1 and recipe.replayable
        self._replays: dict[str, Replay] = {}
        self._regime: Hashable = None
        # A replay reads the tensors that it was recorded with, so these three are written in place.
        self.targets: Any = None
        self._chosen = torch.zeros(2, phase.batch, dtype=torch.long, device=self.device)
        self._groups = groups = [group for optimiser in optimisers for group in optimiser.param_groups]
        boosts = [group.get("boost", 1.0) * phase.boosts.get(group.get("part", ""), 1.0) for group in groups]
        self._boosts = torch.tensor(boosts, device=self.device)
        self._rates = torch.zeros_like(self._boosts)
        for group, rate in zip(groups, self._rates, strict=True):
            group["lr"] = rate

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed)

    def _run(self, work: Callable[[], Any]) -> Any:
        return self._replays.setdefault(work.__name__, Replay(self.device))(work) if self._replayed else work()

    @torch.no_grad()
    def take(self, photos: Tensor, paintings: Tensor) -> None:
        """A new block of pictures."""
        with self._autocast():
            targets = self.recipe.prepare(self.phase, photos, paintings)
        if self._replays:
            overwrite(self.targets, targets)
        else:
            self.targets = targets

    def gradient(self, chosen: tuple[Tensor, Tensor], samples: int) -> dict[str, float]:
        """The losses on those photos and paintings of the block, and the gradient's length."""
        if (regime := self.recipe.regime(samples)) != self._regime:
            self._replays, self._regime = {}, regime
        self._chosen.copy_(torch.stack(chosen))

        def learn() -> tuple[list[str], Tensor]:
            self._module.zero_grad()
            with self._autocast():
                losses = self._module(self.phase, self.targets, *self._chosen, samples)
            losses["total"].backward()
            losses["gradient"] = nn.utils.clip_grad_norm_(self._module.parameters(), self.recipe.max_gradient)
            return list(losses), torch.stack([loss.detach().float() for loss in losses.values()])

        names, values = self._run(learn)
        return dict(zip(names, values.tolist(), strict=True))

    def update(self, rate: float) -> None:
        torch.mul(self._boosts, rate, out=self._rates)

        def apply() -> None:
            for group in self._groups:  # Adam refuses to be recorded without this, and warns if it is not
                group["capturable"] = self._replayed and torch.cuda.is_current_stream_capturing()
            with self._autocast():  # for Muon's matrix products; weights and momentum stay in fp32
                for optimiser in self.optimisers:
                    optimiser.step()

        self._run(apply)
