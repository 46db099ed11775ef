"""The training loop, which the command line and the Teach node share."""

import math
import time
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace

import torch

from ..puffnet.checkpoint import Checkpoint
from ..puffnet.errors import PuffNetError
from .data import Blocks, Pictures
from .ranks import Ranks
from .recipe import Phase, Recipe
from .step import Step

BLOCK_SAMPLES = 256  # at most, however large the batch: their targets are all held at once
BAD_STEPS = 5  # steps in a row whose loss or gradient is not finite. Each is skipped; this many end the run.


@dataclass
class Position:
    """How far a run is. With the weights and the optimisers, this is all of its state: data order and
    random numbers follow from the seed and the step."""

    step: int = 0
    samples: int = 0
    seconds: float = 0.0
    phase: int = 0
    phase_step: int = 0
    phase_began: float = 0.0  # in seconds
    skipped: dict[str, str] = field(default_factory=dict)


class Trainer:
    def __init__(
        self, recipe: Recipe, photos: Pictures, paintings: Pictures, ranks: Ranks, mixed: bool, workers: int
    ) -> None:
        self.recipe = recipe.to(ranks.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.photos, self.paintings, self.ranks, self.mixed, self.workers = photos, paintings, ranks, mixed, workers
        self.options = recipe.options
        self.optimisers = recipe.optimisers()
        self.position = Position(skipped=photos.skipped | paintings.skipped)
        self.stop_asked = False
        self._bad_steps = 0

    def _share_at(self, step: int, seconds: float) -> float:
        steps = self.options.steps or (math.inf if self.options.minutes else self.recipe.default_steps)
        return min(max(step / steps, seconds / 60 / (self.options.minutes or math.inf)), 1)

    @property
    def share(self) -> float:
        """Of the run, by steps or by the clock, whichever is further on."""
        return self._share_at(self.position.step, self.position.seconds)

    def _through(self, phase: Phase) -> float:
        """The share of the phase that is done."""
        at = self.position
        if self.share >= phase.until:
            return 1
        began = self._share_at(at.step - at.phase_step, at.phase_began)
        return max((self.share - began) / (phase.until - began), at.phase_step / (phase.max_steps or math.inf))

    def _seed(self, *what: object) -> int:
        return zlib.crc32(repr((self.options.seed, self.position.phase, *what)).encode())

    def _step(self, step: Step) -> dict[str, float]:
        at, phase = self.position, step.phase
        block, place = divmod(at.phase_step, phase.block * phase.reuse)
        torch.manual_seed(self._seed("step", at.step, self.ranks.rank))
        own = step.gradient(phase.draw(place, self._seed("draw", block)), at.samples)
        figures = dict(zip(own, self.ranks.mean(list(own.values())), strict=True))

        self._bad_steps = 0 if math.isfinite(sum(figures.values())) else self._bad_steps + 1
        if self._bad_steps >= BAD_STEPS:
            raise PuffNetError(f"The loss is NaN or infinite at step {at.step}. The last checkpoint is untouched.")
        rate = phase.rate * min(
            (at.phase_step + 1) / phase.warm_up, (1 - self._through(phase)) / (1 - phase.decay_from), 1
        )
        if not self._bad_steps:
            step.update(rate)
            self.recipe.observe(figures)
        return figures | {"rate": rate}

    def _phase(self, phase: Phase) -> Generator[dict[str, float], None, bool]:
        """Returns whether it was asked to stop."""
        at, ranks, span = self.position, self.ranks, phase.block * phase.reuse
        clock = time.perf_counter()
        blocks = Blocks(
            self.photos, self.paintings, (phase.photos, phase.paintings), phase.block * phase.batch, self._seed()
        )
        stream = blocks.stream(at.phase_step // span * ranks.size + ranks.rank, ranks.size, self.workers)
        self.recipe.enter(phase)
        step = Step(self.recipe, phase, self.optimisers, ranks, self.mixed)
        while self._through(phase) < 1:
            waited = 0.0
            if step.targets is None or at.phase_step % span == 0:
                asked = time.perf_counter()
                block = next(stream)
                waited = time.perf_counter() - asked
                at.skipped |= block.skipped
                pictures = block.photos.to(ranks.device), block.paintings.to(ranks.device)
                if at.step == 0:
                    torch.manual_seed(self._seed("begin"))
                    with torch.no_grad():
                        self.recipe.begin(*pictures)
                        ranks.share(self.recipe)
                step.take(*pictures)
            figures = self._step(step)
            clock, before = time.perf_counter(), clock
            seconds, stopping = ranks.mean([clock - before, float(self.stop_asked)])
            at.step, at.phase_step, at.seconds = at.step + 1, at.phase_step + 1, at.seconds + seconds
            at.samples += phase.batch * ranks.size
            yield figures | {"step_seconds": seconds, "waiting_seconds": waited}
            if stopping:
                return True
        return False

    def run(self) -> Iterator[dict[str, float]]:
        """Yields each step's figures. It ends early, in all processes at one step, once any sets `stop_asked`."""
        at, most = self.position, self.options.steps or self.recipe.default_steps
        phases = [
            replace(phase, block=min(phase.block, most, math.ceil(BLOCK_SAMPLES / phase.batch)))
            for phase in self.recipe.phases()
        ]
        while True:
            stopped = yield from self._phase(phases[at.phase])
            if stopped or at.phase == len(phases) - 1:
                return
            at.phase, at.phase_step, at.phase_began = at.phase + 1, 0, at.seconds

    def checkpoint(self) -> Checkpoint:
        recipe, at = self.recipe, self.position
        training = {
            "recipe": recipe.name,
            "from": recipe.ancestry,
            "steps": at.step,
            "samples": at.samples,
            "minutes": round(at.seconds / 60, 1),
            "device": f"{self.ranks.size} x {self.ranks.device.type}",
            "precision": "bf16" if self.mixed else "fp32",
            "seed": self.options.seed,
            "photos": len(self.photos),
            "paintings": len(self.paintings),
            "vgg": recipe.vgg.name,
            "vgg_scale": [float(f"{factor:.4g}") for factor in recipe.vgg.scale.tolist()],
        }
        checkpoint = Checkpoint.of(recipe.network, training, torch.float16)
        if not all(weight.isfinite().all() for weight in checkpoint.weights.values()):
            raise PuffNetError(f"The weights are NaN or infinite at step {at.step}. The last checkpoint is untouched.")
        return checkpoint
