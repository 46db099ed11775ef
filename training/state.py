"""A run's state file: everything that `--resume` needs, in one atomic write."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..puffnet.checkpoint import first_version
from ..puffnet.config import Config
from ..puffnet.container import Format
from ..puffnet.files import write_bytes
from .loop import Position, Trainer
from .options import Options

FORMAT = Format("training state", version=5)
NAME = "state.safetensors"


def save_state(trainer: Trainer, folder: Path) -> None:
    recipe = trainer.recipe
    tensors = {f"recipe/{name}": tensor for name, tensor in recipe.state_dict().items()} | {
        "vgg_scale": recipe.vgg.scale
    }
    for optimiser in trainer.optimisers:
        for name, weight in recipe.named_parameters():
            tensors |= {f"optimiser/{name}/{key}": value for key, value in optimiser.state.get(weight, {}).items()}
    fields = {"options": trainer.options, "config": recipe.network.config, "position": trainer.position}
    write_bytes(
        folder / NAME, FORMAT.encode(tensors, ancestry=recipe.ancestry, **{k: asdict(v) for k, v in fields.items()})
    )


def saved_run(folder: Path) -> tuple[Options, Config]:
    with FORMAT.open(folder / NAME) as (_, fields):
        return Options(**fields["options"]), Config(**fields["config"])


def restore_state(trainer: Trainer, folder: Path) -> None:
    recipe = trainer.recipe
    with FORMAT.open(folder / NAME) as (file, fields):
        # The layers that a file predates keep their starting weights, with which they do nothing.
        stored = (name for name in recipe.state_dict() if first_version(name) <= fields["format_version"])
        recipe.load_state_dict({name: file.get_tensor(f"recipe/{name}") for name in stored}, strict=False)
        recipe.vgg.rescale(file.get_tensor("vgg_scale"))
        recipe.ancestry = fields["ancestry"]
        trainer.position = Position(**fields["position"])
        weights = dict(recipe.named_parameters())
        owners: dict[Any, torch.optim.Optimizer] = {
            weight: optimiser
            for optimiser in trainer.optimisers
            for group in optimiser.param_groups
            for weight in group["params"]
        }
        for kind, name, key in (entry.split("/") for entry in file.keys() if entry.startswith("optimiser/")):  # noqa: SIM118
            weight, value = weights[name], file.get_tensor(f"{kind}/{name}/{key}")
            # Fused Adam needs each moment in its weight's own memory layout.
            value = value.to(weight.device, copy=True) if key == "step" else torch.empty_like(weight).copy_(value)
            owners[weight].state[weight][key] = value
