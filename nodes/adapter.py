"""Every call into ComfyUI but the schemas: folders, devices, memory, progress and its tensor layout."""

from __future__ import annotations

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import comfy.model_management as management
import comfy.model_patcher
import comfy.utils
import folder_paths
from torch import Tensor

from ..puffnet.bundled import EXAMPLES
from ..puffnet.errors import PuffNetError, WrongModelError
from ..puffnet.files import atomic

if TYPE_CHECKING:
    from PIL.Image import Image

    from ..puffnet.checkpoint import Checkpoint
    from ..puffnet.config import Precision
    from ..puffnet.model import PuffNet

_REWIRE = {
    "content": "Puff-Net Content Extract",
    "style": "Puff-Net Style Extract (or Load Style)",
    "fused features": "Puff-Net ETE Fuse",
}


def model_folders(name: str) -> list[Path]:
    """`models/<name>`, then any that extra_model_paths.yaml adds."""
    folder_paths.add_model_folder_path(name, str(Path(folder_paths.models_dir, name)), is_default=True)
    return [Path(folder) for folder in folder_paths.get_folder_paths(name)]


def install_example_pictures() -> None:
    """Put the example workflows' pictures where Load Image finds them. A file that is there is left alone."""
    try:
        for picture in EXAMPLES.iterdir():
            target = Path(folder_paths.get_input_directory(), f"puffnet_{picture.name}")
            if picture.suffix in (".jpg", ".webp") and not target.exists():
                with atomic(target) as scratch:
                    shutil.copyfile(picture, scratch)
    except OSError as error:
        logging.warning("Puff-Net could not add its example pictures to the input folder: %s", error)


def from_image(image: Tensor) -> Tensor:
    if image.ndim != 4:
        raise PuffNetError(f"An IMAGE must be batch x height x width x channels, not {tuple(image.shape)}.")
    return image.to(management.intermediate_device()).permute(0, 3, 1, 2)


def to_image(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).contiguous()


def from_mask(mask: Tensor | None) -> Tensor | None:
    """Load Image gives 64x64 zeros when nothing was masked, which means no mask, not an empty one."""
    if mask is None or (mask.shape[-2:] == (64, 64) and not mask.any()):
        return None
    return mask.to(management.intermediate_device())


class ProgressBar:
    STEPS = 200
    QUIET = 0.2  # seconds between messages to the browser, each of which takes a core from the painting

    def __init__(self) -> None:
        self._bar = comfy.utils.ProgressBar(self.STEPS)
        self._sent = time.monotonic()

    def __call__(self, share: float, preview: Image | None = None) -> None:
        management.throw_exception_if_processing_interrupted()
        step, now = round(share * self.STEPS), time.monotonic()
        if preview or (step > self._bar.current and now - self._sent > self.QUIET):
            self._sent = now
            self._bar.update_absolute(step, preview=preview and ("JPEG", preview, 768))


@contextmanager
def naming_the_node() -> Iterator[None]:
    try:
        yield
    except WrongModelError as error:
        raise PuffNetError(f"{error} Rewire {_REWIRE[error.kind]} so that all use one Load Puff-Net node.") from None


class Model:
    """What the model socket carries: a Puff-Net that ComfyUI moves on and off its device."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision = "auto") -> None:
        from ..puffnet.loading import prepare

        self.checkpoint, self.precision = checkpoint, precision
        self.device = management.get_torch_device()
        self._model = prepare(checkpoint, self.device, precision)
        # ComfyUI has its own allocator, and would count a recording's memory as free.
        self._model.network.replays.enabled = False
        self._patcher = comfy.model_patcher.ModelPatcher(
            self._model.network, self.device, management.unet_offload_device()
        )

    @contextmanager
    def loaded(self) -> Iterator[PuffNet]:
        """ComfyUI may have moved the model out since the last node. If so, it no longer counts it as in use."""
        if self._patcher not in management.loaded_models(only_currently_used=True):
            memory = self._model.network.bytes_per_pixel * 1024**2
            management.load_models_gpu([self._patcher], memory, force_full_load=True)
        with naming_the_node():
            yield self._model

    def make_room(self, memory: int) -> None:
        management.free_memory(memory, self.device)
