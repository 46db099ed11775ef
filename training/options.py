"""What a run was asked to do."""

from dataclasses import dataclass, replace
from typing import Literal

from ..puffnet.config import PRESETS, Config, Positions, Preset, Start
from ..puffnet.errors import PuffNetError

PaperRecipeName = Literal["published", "painterly"]


@dataclass(frozen=True)
class Options:
    """The flags of train.py, by name. None leaves the choice to the recipe."""

    content: str = ""
    style: str = ""
    preset: Preset | None = None
    recipe: PaperRecipeName = "published"
    base: str | None = None
    refine: bool = False
    steps: int | None = None
    minutes: float | None = None
    save_every: int = 500
    vgg: str | None = None
    batch: int | None = None
    crop: int | None = None
    seed: int = 0
    device: str | None = None
    precision: str = "auto"
    workers: int | None = None
    extractors: bool = True
    layers: int | None = None
    positions: Positions = "cape"
    start: Start = "content"
    freeze_after: int = 12_000

    def __post_init__(self) -> None:
        if self.crop is not None and (self.crop % 32 or self.crop < 64):
            raise PuffNetError(f"--crop must be a multiple of 32, from 64 up, not {self.crop}.")
        if self.workers is not None and self.workers < 0:
            raise PuffNetError(f"--workers must be 0 or more, not {self.workers}.")
        if self.refine and self.base is None:
            raise PuffNetError("--refine goes on from trained weights: name them with --from.")
        if self.base is not None and (self.preset is not None or self.config() != PRESETS["fast"]):
            raise PuffNetError("--from takes the network as it is, so it cannot go with --preset or an ablation.")

    def config(self) -> Config:
        preset = PRESETS[self.preset or "fast"]
        layers = self.layers or (preset.layers if self.extractors else 6)
        return replace(preset, layers=layers, extractors=self.extractors, positions=self.positions, start=self.start)


# The options that a resumed run may change: where things are, and how long it goes on.
CHANGEABLE = {"content", "style", "steps", "minutes", "save_every", "vgg", "device", "precision", "workers"}
