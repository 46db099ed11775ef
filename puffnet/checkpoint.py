"""Checkpoints: one safetensors file with the weights, the config and how they were trained."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .bundled import bundled_weights
from .config import Config
from .container import Format
from .errors import PuffNetError
from .fast import FastNetwork
from .files import StrPath, write_bytes
from .network import Network
from .paper import PaperNetwork

FORMAT = Format("checkpoint", version=4)


def first_version(name: str) -> int:
    """The first format of checkpoints and training state that holds the weight of this name."""
    return 2 if {"manner", "focus", "manner_head"} & set(name.split(".")) else 1


def build(config: Config) -> Network:
    return FastNetwork(config) if config.preset == "fast" else PaperNetwork(config)


def locate(model: StrPath) -> Path:
    """The file of a preset's name or a path."""
    if isinstance(model, str) and model in bundled_weights():
        return bundled_weights()[model]
    if model == "paper":
        raise PuffNetError(
            "No weights are bundled for 'paper'. Train them with `python training/train.py --preset paper`, "
            "or import the authors' files with `puffnet convert FOLDER -o paper.safetensors`."
        )
    return Path(model)


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    weights: dict[str, Tensor]
    training: dict[str, Any]

    @staticmethod
    def of(network: Network, training: dict[str, Any], dtype: torch.dtype = torch.float32) -> "Checkpoint":
        """A copy of an unfolded network's weights."""
        state = network.state_dict()
        weights = {k: v.to("cpu", dtype if v.is_floating_point() else v.dtype, copy=True) for k, v in state.items()}
        return Checkpoint(network.config, weights, training)

    @staticmethod
    def read(model: StrPath) -> "Checkpoint":
        """The header is checked against its config before any weight is read."""
        path = locate(model)
        with FORMAT.open(path) as (file, fields):
            config = Config(**fields["config"])
            expected = {name: list(value.shape) for name, value in _skeleton(config).state_dict().items()}
            found = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
            # The layers that a file predates do nothing when their weights are 0.
            absent = [name for name in expected if first_version(name) > fields["format_version"]]
            later = {name: torch.zeros(expected.pop(name), dtype=torch.float16) for name in absent}
            if wrong := sorted(name for name in expected | found if expected.get(name) != found.get(name)):
                raise ValueError(f"{wrong[0]!r} does not fit its config")
            # Copied out of the mapped file, which a running trainer may replace.
            weights = {name: file.get_tensor(name).clone() for name in found}
            if not all(value.isfinite().all() for value in weights.values()):
                raise ValueError("it has NaN or infinite weights")
            return Checkpoint(config, weights | later, dict(fields["training"]))

    def encode(self) -> bytes:
        return FORMAT.encode(self.weights, config=asdict(self.config), training=self.training)

    def write(self, path: StrPath) -> None:
        write_bytes(path, self.encode())

    def network(self) -> Network:
        """A new, trainable network with these weights, in fp32."""
        network = _skeleton(self.config)
        state = {
            k: v.to(torch.float32 if v.is_floating_point() else v.dtype, copy=True) for k, v in self.weights.items()
        }
        network.load_state_dict(state, assign=True)
        return network


def _skeleton(config: Config) -> Network:
    with torch.device("meta"):
        return build(config)
