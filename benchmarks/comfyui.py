"""Through the nodes, in a running ComfyUI that has the pack, beside the same work through Python."""

import json
import random
import statistics
import time
import urllib.request
from argparse import Namespace
from functools import partial
from typing import Any

from torch import Tensor

import puffnet

from .measure import Size, header, label, ms, pictures, row, seconds

Graph = dict[str, tuple[str, dict[str, Any]]]
MODEL, PHOTO, PAINTING, STYLE = ["model", 0], ["photo", 0], ["painting", 0], ["style", 0]


def _ask(url: str, data: object = None) -> Any:
    body = None if data is None else json.dumps(data).encode()
    with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as response:
        return json.load(response)


def _execute(url: str, graph: Graph, shown: list[Any], column: int = 0, wait: float = 0.05) -> float:
    """Seconds by ComfyUI's own clock. One pixel of `shown` is the output.

    Asking for the result takes a core from the run, so it is asked for only every `wait` seconds.
    """
    graph = graph | {
        "pixel": ("ImageCrop", {"image": shown, "width": 1, "height": 1, "x": column, "y": 0}),
        "show": ("PreviewImage", {"images": ["pixel", 0]}),
    }
    prompt = {key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in graph.items()}
    job = _ask(f"{url}/prompt", {"prompt": prompt})["prompt_id"]
    record = None
    while not record:
        time.sleep(wait)
        record = _ask(f"{url}/history/{job}").get(job)
    events = dict(record["status"]["messages"])
    return float(events["execution_success"]["timestamp"] - events["execution_start"]["timestamp"]) / 1000


def _inputs(args: Namespace, size: Size) -> Graph:
    """The model, and two pictures that ComfyUI has not cached."""
    graph: Graph = {"model": ("LoadPuffNet", {"checkpoint": args.model, "precision": args.precision})}
    for name, file in (("photo", "rocket"), ("painting", "starry_night")):
        graph[f"{name} file"] = ("LoadImage", {"image": f"puffnet_{file}.jpg"})
        corner = {"x": random.randrange(99), "y": random.randrange(25)}
        graph[f"{name} part"] = ("ImageCrop", {"image": [f"{name} file", 0], "width": 500, "height": 400, **corner})
        scale = {"upscale_method": "bilinear", "width": size[1], "height": size[0], "crop": "disabled"}
        graph[name] = ("ImageScale", {"image": [f"{name} part", 0], **scale})
    graph["both"] = ("ImageBatch", {"image1": PHOTO, "image2": PAINTING})
    return graph


def _stages(control: tuple[str, dict[str, Any]] | None = None) -> Graph:
    style = STYLE if control is None else ["control", 0]
    return {
        "content": ("PuffNetContentExtract", {"model": MODEL, "image": PHOTO}),
        "style": ("PuffNetStyleExtract", {"model": MODEL, "image": PAINTING, "stroke_size": 1, "merge_batch": False}),
        "mask": ("ImageToMask", {"image": PHOTO, "channel": "red"}),
        "fused": ("PuffNetETEFuse", {"model": MODEL, "content": ["content", 0], "style": style, "strength": 1}),
        "out": ("PuffNetDecode", {"model": MODEL, "fused": ["fused", 0], "video": False, "tile": 0}),
        **({"control": control} if control else {}),
    }


_ONE = {"model": MODEL, "content": PHOTO, "style": PAINTING, "strength": 1, "stroke_size": 1, "video": False, "tile": 0}
GRAPHS: dict[str, Graph] = {
    "Stylize": {"out": ("PuffNetStylize", _ONE)},
    "Five stages": _stages(),
    "With Colour": _stages(("PuffNetColour", {"style": STYLE, "amount": 1})),
    "With Region": _stages(("PuffNetRegion", {"style": STYLE, "mask": ["mask", 0]})),
}


def _in_python(model: puffnet.PuffNet, graph: str, photo: Tensor, painting: Tensor) -> Tensor:
    style = model.extract_style(painting)
    if graph == "With Colour":
        style = style.with_colour()
    elif graph == "With Region":
        style = style.within(photo[:, 0])
    return model.stylize(photo, style)


def nodes(args: Namespace) -> None:
    model = puffnet.load(args.model, args.device, args.precision)
    header("Size", "Python", *GRAPHS)
    for size in args.sizes:
        calls: list[float] = []
        ratios: dict[str, list[float]] = {name: [] for name in GRAPHS}
        for round_ in range(args.rounds + 1):
            for name, graph in GRAPHS.items():
                inputs = _inputs(args, size)
                _execute(args.url, inputs | graph, ["both", 0])  # so that loading the pictures is not timed
                showing = _execute(args.url, inputs | graph, ["both", 0], column=1)
                calls.append(seconds(partial(_in_python, model, name, *pictures(size, round_))))
                time.sleep(0.05)  # until this process's threads stop spinning
                queued = _execute(args.url, inputs | graph, ["out", 0], wait=2 * calls[-1])
                ratios[name].append((queued - showing) / calls[-1])
        medians = (f"{statistics.median(found[1:]):.2f}x" for found in ratios.values())
        row(label(size), ms(statistics.median(calls)), *medians)
