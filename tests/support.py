"""Helpers for all of the tests."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import puffnet
from puffnet.bundled import EXAMPLES
from puffnet.checkpoint import Checkpoint
from puffnet.loading import prepare
from puffnet.resample import resize, scaled

ROOT = Path(__file__).resolve().parents[1]


def example(name, long_side=None):
    image = puffnet.read_image(EXAMPLES / f"{name}.jpg")
    return image if long_side is None else resize(image, scaled(image.shape, long_side / max(image.shape)))


def variant(**changes):
    """The bundled weights under another config."""
    checkpoint = Checkpoint.read("fast")
    return prepare(replace(checkpoint, config=replace(checkpoint.config, **changes)), torch.device("cpu"), "fp32")


def psnr(a, b):
    assert a.shape == b.shape
    return float(-10 * torch.log10((a.float() - b.float()).square().mean() + 1e-12))


def distance(a, b):
    return float((a - b).abs().mean())


def colour_gap(a, b):
    return float((a[:, :3].mean((2, 3)) - b[:, :3].mean((2, 3))).abs().max())


def sharpness(image):
    return float(image.diff(dim=2).square().mean().sqrt() + image.diff(dim=3).square().mean().sqrt())


def with_every_control(model, photo, first, second, **options):
    a, b = (model.extract_style(image, torch.tensor([[0.2, 1]])) for image in (first, second))
    style = puffnet.regions([puffnet.blend([a, b]).with_colour(0.5, second).within(torch.eye(3)), b])
    return model.stylize(photo.repeat(2, 1, 1, 1), style, [0.7, 0.7], stroke_size=2, video=True, **options)


def python(*arguments, **options):
    options = {"cwd": ROOT, "env": os.environ} | options
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def as_format(version, source, target):
    """A checkpoint or a training state, which has two couplings, as an earlier release wrote it."""
    with safe_open(source, "pt") as file:
        metadata = file.metadata() | {"format_version": str(version)}
    newer = {name for name, since in {"tones": 3, "couplings": 4, "inks": 4, "shun": 4}.items() if version < since}
    metadata["config"] = json.dumps({k: v for k, v in json.loads(metadata["config"]).items() if k not in newer})
    later = ("manner", "focus") if version == 1 else ()
    tensors = {k: v.clone() for k, v in load_file(source).items() if not any(part in k for part in later)}
    if version == 1 and "vgg_scale" in tensors:
        tensors["vgg_scale"] = tensors["vgg_scale"][:, None, None]
    if "options" in metadata:
        newer = {"recipe", "refine"} if version == 1 else {"recipe"}
        metadata["options"] = json.dumps({k: v for k, v in json.loads(metadata["options"]).items() if k not in newer})
    save_file(tensors, target, metadata)
