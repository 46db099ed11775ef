"""The loss network: an ImageNet VGG whose five taps are scaled so that the paper's loss weights hold."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from ..puffnet.errors import PuffNetError
from ..puffnet.layers import channels_last
from ..puffnet.winograd import WideConv
from .data import Cut, Pictures

WIDTHS = (64, 128, 256, 512, 512)
DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
LOCAL = Path(__file__).with_name("loss_networks")
CALIBRATION_PHOTOS = 200


def _locate(source: str) -> Path:
    if source not in DEPTHS:
        return Path(source)
    if (local := LOCAL / f"{source}.safetensors").exists():
        return local
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repo = f"timm/{source}.tv_in1k"
    cached = try_to_load_from_cache(repo, "model.safetensors")
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(repo, "model.safetensors"))
    except Exception as error:  # the hub's client raises its HTTP library's own errors too
        raise PuffNetError(
            f"Cannot download the loss network. Get https://huggingface.co/{repo}/resolve/main/model.safetensors "
            f"and save it as {local}, or give its path with --vgg."
        ) from error


def _read(path: Path) -> tuple[str, list[Tensor]]:
    """Which VGG a file holds, and each convolution's weight and bias in order."""
    try:
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        layers = sorted(int(key.split(".")[1]) for key in state if key.startswith("features.") and key.endswith("bias"))
        name = {sum(depths): name for name, depths in DEPTHS.items()}[len(layers)]
        return name, [state[f"features.{i}.{kind}"].float() for i in layers for kind in ("weight", "bias")]
    except (OSError, KeyError, SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, TypeError) as error:
        raise PuffNetError(
            f"{path}: not a file of torchvision's VGG16 or VGG19 weights, or one in the format from before "
            "PyTorch 1.6, which cannot be opened safely. Use model.safetensors from "
            "https://huggingface.co/timm/vgg16.tv_in1k or vgg19.tv_in1k."
        ) from error


class Vgg(nn.Module):
    """RGB in 0..1 to relu1_1 ... relu5_1."""

    scale: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, source: str, device: torch.device) -> None:
        super().__init__()
        self.name, self._unscaled = _read(_locate(source))
        self.register_buffer("scale", torch.ones(sum(WIDTHS)))
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406])[:, None, None])
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225])[:, None, None])
        self.to(device).rescale(self.scale)

    def rescale(self, scale: Tensor) -> None:
        """Set each tapped filter's factor. It goes into the filter's weights, and comes out of the next layer's."""
        self.scale.copy_(scale.flatten())
        tensors, stages, stage = iter(self._unscaled), [], nn.Sequential()
        for level, factors in enumerate(self.scale.cpu().split(WIDTHS)):
            for i in range(DEPTHS[self.name][level] if level < 4 else 1):
                weight, bias = next(tensors), next(tensors)
                if i == 0:
                    weight, bias = weight * factors[:, None, None, None], bias * factors
                elif i == 1:
                    weight = weight / factors[:, None, None]
                with torch.device("meta"):
                    layer = WideConv(weight.shape[1], len(weight))
                layer.load_state_dict({"weight": channels_last(weight), "bias": bias}, assign=True)
                stage.extend([layer, nn.ReLU(True)])
                if i == 0:
                    stages.append(stage)
                    stage = nn.Sequential()
            stage.append(nn.MaxPool2d(2))
        self.stages = nn.ModuleList(stages).requires_grad_(False).to(self.scale.device)

    def forward(self, image: Tensor, depth: int = 5) -> list[Tensor]:
        taps = [channels_last((image - self.mean) / self.std)]
        for stage in self.stages[:depth]:
            taps.append(stage(taps[-1]))
        return taps[1:]

    @torch.no_grad()
    def calibrate(self, photos: Pictures) -> None:
        """Give each filter a mean activation of 1. A nearly dead one is raised at most tenfold past its layer."""
        crops = Cut(160, (256, 384)).many(photos, 0, min(len(photos), CALIBRATION_PHOTOS), seed=0)
        batches = [torch.cat([tap.sum(0).mean((1, 2)) for tap in self(part.to(self.scale))]) for part in crops.split(4)]
        means = (torch.stack(batches).sum(0) / len(crops) / self.scale).split(WIDTHS)
        self.rescale(1 / torch.cat([mean.clamp(min=float(mean.mean()) / 10 + 1e-6) for mean in means]))
