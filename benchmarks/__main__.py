import argparse

from . import comfyui, library, programs
from .measure import Size

SUITES = {
    "peer": library.peer,
    "stages": library.stages,
    "frames": library.frames,
    "first": library.first,
    "controls": library.controls,
    "flicker": library.flicker,
    "nodes": comfyui.nodes,
    "cli": programs.cli,
    "trainer": programs.trainer,
}


def size(text: str) -> Size:
    width, height = map(int, text.split("x"))
    return height, width


parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Prints Markdown tables.")
add = parser.add_argument
add("suite", choices=SUITES)
add("--sizes", type=size, nargs="+", default=[(512, 512), (1080, 1920)], metavar="WxH")
add("--rounds", type=int, default=5)
add("--model", default="fast")
add("--device")
add("--precision", default="auto")
add(
    "--peer",
    metavar="MODULE:NAME",
    help="peer and flicker: a callable from content and style (BCHW, 0..1) to a picture",
)
add("--batch", type=int, default=1, help="peer and frames: pictures in each call")
add("--url", default="http://127.0.0.1:8188", help="nodes: a running ComfyUI")
add("--flags", default="", help="cli and trainer: more of their own flags, as --flags='--stroke-size 2'")
args = parser.parse_args()
if args.suite == "peer" and not args.peer:
    parser.error("the peer suite needs --peer")
SUITES[args.suite](args)
