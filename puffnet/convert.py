"""Importing a `paper` network from the five files that its authors' trainer writes."""

import pickle
import re
from pathlib import Path

import torch
from torch import Tensor

from .checkpoint import Checkpoint
from .config import PRESETS
from .errors import PuffNetError
from .files import StrPath

_ENDS = [
    (r"pre\.4", "stem.3"),
    (r"pre\.", "stem."),
    (r"post\.4", "head.3"),
    (r"post\.6", "head.5"),
    (r"post\.", "head."),
]
_BOTTLENECK = {0: 0, 1: 1, 4: 3, 5: 4, 7: 6, 8: 7}  # theirs counts a padding layer
_DECODER = {
    1: "entry.0",
    5: "body.0",
    8: "body.2",
    11: "body.4",
    14: "body.6",
    18: "body.8",
    21: "body.10",
    25: "body.12",
    28: "body.14",
}

# For each file's prefix: where its tensors go, and the renames to apply in order.
_FILES: dict[str, tuple[str, list[tuple[str, str]]]] = {
    "detail": (
        "content_extractor.",
        [
            *_ENDS,
            (r"^net\.", "couplings."),
            ("shffleconv", "mix"),
            ("theta_", ""),
            *((rf"bottleneckBlock\.{theirs}", str(ours)) for theirs, ours in _BOTTLENECK.items()),
        ],
    ),
    "base": (
        "style_extractor.",
        [
            *_ENDS,
            (r"\.body", ""),
            ("^norm1", "stem.5"),
            ("^norm2", "block.norm"),
            (r"^attn\.qkv1", "block.attention.qkv.0"),
            (r"^attn\.qkv2", "block.attention.qkv.1"),
            (r"^attn\.proj", "block.attention.project"),
            ("^attn", "block.attention"),
            (r"^conv\.conv", "block.row_conv"),
            (r"^conv\.project1", "block.row_mlp.0"),
            (r"^conv\.norm", "block.row_mlp.1"),
            (r"^conv\.project2", "block.row_mlp.2"),
            (r"^mlp\.project_in", "block.mlp.widen"),
            (r"^mlp\.dwconv", "block.mlp.spatial"),
            (r"^mlp\.project_out", "block.mlp.project"),
        ],
    ),
    "embedding": ("embedding.", [(r"proj\.", "")]),
    "transformer": (
        "",
        [
            (r"encoder\.layers", "ete"),
            (r"self_attn\.in_proj_", "qkv."),
            (r"self_attn\.out_proj", "project"),
            ("linear1", "ffn.0"),
            ("linear2", "ffn.2"),
            ("new_ps", "cape.project"),
        ],
    ),
    "decoder": ("decoder.", [(rf"^{theirs}\.", f"{ours}.") for theirs, ours in _DECODER.items()]),
}


def _latest(folder: Path, prefix: str) -> Path:
    pattern = re.compile(rf"{prefix}_iter_(\d+)\.pth")
    found = [(int(match[1]), path) for path in folder.iterdir() if (match := pattern.fullmatch(path.name))]
    if not found:
        raise PuffNetError(f"{folder}: no {prefix}_iter_N.pth in it.")
    return max(found)[1]


def _tensors(path: Path) -> dict[str, Tensor]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
        raise PuffNetError(
            f"{path}: damaged, saved before PyTorch 1.6, or it holds something other than tensors."
        ) from error
    if not isinstance(state, dict) or not all(isinstance(value, Tensor) for value in state.values()):
        raise PuffNetError(f"{path}: it holds something other than named tensors.")
    return state


def convert(folder: StrPath) -> Checkpoint:
    """Takes each file at its highest iteration, and keeps fp32."""
    folder = Path(folder)
    if not folder.is_dir():
        raise PuffNetError(f"{folder}: no such folder.")
    paths = {prefix: _latest(folder, prefix) for prefix in _FILES}
    weights: dict[str, Tensor] = {}
    for prefix, (owner, renames) in _FILES.items():
        for name, tensor in _tensors(paths[prefix]).items():
            for pattern, replacement in renames:
                name = re.sub(pattern, replacement, name)
            if ".qkv." in name and prefix == "transformer":
                roles = zip(("query", "key", "value"), tensor.tensor_split(3), strict=True)
                weights |= {name.replace("qkv", role): third for role, third in roles}
            else:
                # In the authors' code CAPE never reaches the queries, so zeros keep their model exact.
                weights[owner + name] = torch.zeros_like(tensor) if name.startswith("cape.") else tensor
    checkpoint = Checkpoint(PRESETS["paper"], weights, {"converted_from": [path.name for path in paths.values()]})
    try:
        return Checkpoint.of(checkpoint.network(), checkpoint.training)
    except RuntimeError as error:
        raise PuffNetError(f"{folder}: not the paper's network ({str(error).splitlines()[1].strip()[:200]})") from error
