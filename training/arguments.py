"""The command lines of train.py and evaluate.py."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from ..puffnet.config import Positions, Preset, Start
from ..puffnet.errors import PuffNetError
from .options import PaperRecipeName

VGG_HELP = "the loss network: vgg16, vgg19, or a file of torchvision's weights for either"


def _above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return value

    return number


def _reporting(work: Callable[[], int]) -> int:
    try:
        return work()
    except (PuffNetError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def train(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="train.py", description="Train a Puff-Net, or teach one a style.")
    whole, real = _above_zero(int), _above_zero(float)
    add = parser.add_argument
    add("--content", metavar="DIR", help="photos, in any nesting")
    add("--style", metavar="DIR", help="paintings, in any nesting, or one file")
    add("--out", type=Path, required=True, metavar="DIR", help="gets model.safetensors, previews and curves")
    add("--preset", choices=get_args(Preset), help="train this network from nothing (default fast)")
    add("--recipe", choices=get_args(PaperRecipeName), help="for paper: its own losses (default) or fast's")
    add("--from", dest="base", metavar="MODEL", help="teach these paintings to a preset's weights or a checkpoint")
    add("--refine", action="store_const", const=True, help="with --from: go on training it for every style instead")
    add("--steps", type=whole, metavar="N", help="stop after N steps (default: the recipe's)")
    add("--minutes", type=real, metavar="M", help="fit the whole schedule into M minutes")
    add("--resume", action="store_true", help="go on with the run in --out, with the options that it had")
    add("--save-every", type=whole, metavar="N", help="steps between saves (default 500)")
    add("--vgg", help=f"{VGG_HELP} (default: vgg19 for paper's published recipe, else vgg16)")
    add("--batch", type=whole, metavar="N", help="samples a step in each process (default: the recipe's)")
    add("--crop", type=whole, metavar="PIXELS", help="the side of a sample, a multiple of 32 (default: the recipe's)")
    add("--seed", type=int, metavar="N")
    add("--device", help="such as cpu or cuda (default: the best at hand)")
    add("--precision", choices=("auto", "fp32", "bf16"), help="auto mixes in bf16 where the device has it")
    add("--workers", type=int, metavar="N", help="processes that read images (default: from the number of cores)")
    add = parser.add_argument_group("the paper's ablations, for --preset paper").add_argument
    add("--no-extractors", dest="extractors", action="store_const", const=False, help="no extractors, and 6 layers")
    add("--layers", type=whole, metavar="N", help="of the ETE")
    add("--positions", choices=get_args(Positions))
    add("--start", choices=get_args(Start), help="what the ETE's output starts as")
    add("--freeze-after", type=int, metavar="SAMPLES", help="freeze the style extractor here (default 12000)")
    given = {name: value for name, value in vars(parser.parse_args(argv)).items() if value is not None}

    def work() -> int:
        from .run import run

        return run(given.pop("out"), given.pop("resume"), given)

    return _reporting(work)


def evaluate(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="evaluate.py", description="The paper's Lc and Ls, and a contact sheet.")
    add = parser.add_argument
    add("model", metavar="MODEL", help="a preset or a checkpoint")
    add("--content", required=True, metavar="DIR")
    add("--style", required=True, metavar="DIR")
    add("--pairs", type=_above_zero(int), default=40, metavar="N", help="at most this many pairs (default 40)")
    add("--size", type=_above_zero(int), default=512, metavar="PIXELS", help="the side of each picture (default 512)")
    add("--strength", type=float, default=1.0, metavar="S")
    add(
        "--sheet",
        dest="sheet_path",
        type=Path,
        default=Path("sheet.jpg"),
        metavar="FILE",
        help="default sheet.jpg; never replaced",
    )
    add("--vgg", default="vgg16", help=f"{VGG_HELP} (default vgg16)")
    add("--device")
    args = parser.parse_args(argv)

    def work() -> int:
        from .evaluation import report

        print(report(**vars(args)))
        return 0

    return _reporting(work)
