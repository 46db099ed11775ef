"""From a checkpoint to a model on its tuned path: folded layers, channels-last, the best precision."""

import zlib

import torch

from .checkpoint import Checkpoint
from .config import Precision, check_choice
from .errors import PuffNetError
from .files import StrPath
from .folding import fold
from .model import PuffNet

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def pick_device(device: torch.device | str | None) -> torch.device:
    if device is None:
        return torch.device(
            "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        )
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise PuffNetError(f"Cannot use the device {str(device)!r}: {str(error).splitlines()[0]}") from error
    return torch.device(device)


def best_dtype(device: torch.device) -> torch.dtype:
    """The fastest precision that the device has hardware for."""
    if device.type == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    if device.type == "cuda" and (
        torch.cuda.get_device_capability(device) < (7, 0) or "GTX" in torch.cuda.get_device_name(device)
    ):
        return torch.float32
    return torch.float16


def prepare(checkpoint: Checkpoint, device: torch.device, precision: Precision = "auto") -> PuffNet:
    """A model tuned for `device`, with its weights still on the CPU."""
    check_choice("precision", precision, Precision)
    dtype = best_dtype(device) if precision == "auto" else DTYPES[precision]
    network = checkpoint.network()
    digest = zlib.crc32(repr(checkpoint.config).encode())
    for tensor in network.state_dict().values():
        digest = zlib.crc32(tensor.contiguous().numpy().data, digest)
    fold(network)
    # Once glibc has seen a block this large freed, it keeps a picture's working memory for the next picture.
    # Getting that memory afresh from the system each time would take a fifth of the run.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    network.requires_grad_(False).cast(dtype)
    return PuffNet(network, f"{digest:08x} {dtype}")


def load(model: StrPath = "fast", device: torch.device | str | None = None, precision: Precision = "auto") -> PuffNet:
    """Open a preset's bundled weights or a checkpoint file. By default, on the best device at hand."""
    device = pick_device(device)
    loaded = prepare(Checkpoint.read(model), device, precision)
    loaded.network.to(device)
    return loaded
