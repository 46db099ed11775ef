"""The safetensors envelope of checkpoints, saved styles and training state: a kind, a version and JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from .errors import PuffNetError
from .files import StrPath


@dataclass(frozen=True)
class Format:
    kind: str
    version: int

    def encode(self, tensors: dict[str, Tensor], **fields: Any) -> bytes:
        metadata = {"format": f"puffnet {self.kind}", "format_version": str(self.version)}
        metadata |= {name: json.dumps(value) for name, value in fields.items()}
        return save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata)

    @contextmanager
    def open(self, path: StrPath) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yield the file, none of whose tensors is read yet, and its fields.

        A field or tensor that the block finds missing or malformed is reported as damage to the file.
        """
        if not Path(path).is_file():
            raise PuffNetError(f"{path}: no such file.")
        refusal = None
        try:
            with safe_open(path, "pt") as file:
                metadata = dict(file.metadata() or {})
                found = metadata.pop("format", "")
                if found != f"puffnet {self.kind}":
                    other = f": it is a {found.removeprefix('puffnet ')}" if found.startswith("puffnet ") else ""
                    refusal = f"not a Puff-Net {self.kind}{other}"
                elif (version := int(metadata["format_version"])) > self.version:
                    refusal = f"a {self.kind} of format {version}, which needs a newer Puff-Net"
                if refusal:
                    raise ValueError(refusal)
                yield file, {name: json.loads(value) for name, value in metadata.items()}
        except SafetensorError as error:
            raise PuffNetError(f"{path}: truncated, or not a safetensors file ({error}).") from error
        except (KeyError, IndexError, TypeError, ValueError, OverflowError, RecursionError) as error:
            cause = refusal or f"a damaged {self.kind} ({str(error).rstrip('.')})"
            raise PuffNetError(f"{path}: {cause}.") from error
