"""The shape of a network, and the two presets."""

from dataclasses import dataclass
from typing import Literal, get_args

from .errors import PuffNetError
from .limits import check_range

Preset = Literal["fast", "paper"]
Positions = Literal["cape", "sinusoidal"]
Start = Literal["content", "style", "noise", "zero"]
Precision = Literal["auto", "fp32", "fp16", "bf16"]


def check_choice(name: str, value: object, literal: object) -> None:
    if value not in get_args(literal):
        raise PuffNetError(f"The {name} must be one of {', '.join(get_args(literal))}, not {value!r}.")


@dataclass(frozen=True)
class Config:
    preset: Preset
    width: int  # of a token
    layers: int  # of the ETE
    # The paper's ablations, which only its preset has.
    extractors: bool = True
    positions: Positions = "cape"
    start: Start = "content"  # what the ETE's output sequence starts as
    couplings: int = 2  # of `fast`'s content extractor
    # Steps of `fast` that have no weights. A file from before one of them does not name it, and goes without.
    tones: bool = False  # the picture gets the painting's tones
    inks: bool = False  # and, with them, its inks
    shun: bool = False  # empty areas shun the windows that stand out in the painting

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, Preset)
        check_choice("positions", self.positions, Positions)
        check_choice("start", self.start, Start)
        check_range("width", self.width, 32, 2048)
        check_range("number of layers", self.layers, 1, 24)
        check_range("number of couplings", self.couplings, 1, 8)
        if self.width % 32:
            raise PuffNetError(f"The width must be a multiple of 32, not {self.width}.")
        if self.preset == "fast" and (self.extractors, self.positions, self.start) != (True, "cape", "content"):
            raise PuffNetError("The ablations are for the paper preset.")


PRESETS = {
    "fast": Config("fast", width=96, layers=1, couplings=1, tones=True, inks=True, shun=True),
    "paper": Config("paper", width=512, layers=3),
}
