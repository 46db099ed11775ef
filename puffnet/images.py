"""Reading and writing image files. Every picture comes upright and into sRGB here."""

import importlib.util
import io
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from torch import Tensor

from .errors import PuffNetError
from .files import StrPath, atomic
from .limits import check_size

HEIF_SUFFIXES = {".heic", ".heif"}
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"} | HEIF_SUFFIXES
ANIMATED_FORMATS = {"GIF", "PNG", "WEBP"}  # the further frames of a JPEG or TIFF are depth maps and thumbnails
_NO_ALPHA_FORMATS = {"JPEG", "BMP"}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"quality": 95},
    "PNG": {"compress_level": 1},
    "GIF": {"disposal": 2},
}
_limit_lock = threading.RLock()


@cache
def _has_heif() -> bool:
    if importlib.util.find_spec("pillow_heif") is None:
        return False
    importlib.import_module("pillow_heif").register_heif_opener()
    return True


@contextmanager
def _reading(path: StrPath) -> Iterator[None]:
    """Lift Pillow's pixel limit, which is below ours, and name the file in any error."""
    with _limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        except UnidentifiedImageError as error:
            if Path(path).stat().st_size == 0:
                cause = "the file is empty"
            elif Path(path).suffix.lower() in HEIF_SUFFIXES and not _has_heif():
                cause = "HEIC needs the 'heic' extra (pip install pillow-heif)"
            else:
                cause = "not an image"
            raise PuffNetError(f"{path}: {cause}.") from error
        except (OSError, SyntaxError, ValueError, ImageCms.PyCMSError) as error:
            cause = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
            raise PuffNetError(f"{path}: {cause}.") from error
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _open(path: StrPath) -> Image.Image:
    _has_heif()
    image = Image.open(path)
    try:
        check_size(image.height, image.width)
    except PuffNetError:
        image.close()
        raise
    return image


def to_srgb(image: Image.Image) -> Image.Image:
    """Upright sRGB, as RGB or, if any pixel is see-through, RGBA."""
    profile = image.info.get("icc_profile")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":  # Pillow's own conversion clips these
        levels = np.asarray(image) * np.float32(255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if profile:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = {"GRAY": "L", "CMYK": "CMYK", "RGB": "RGB"}.get(source.profile.xcolor_space.strip())
        # Editors leave the old profile behind when they change an image's mode.
        if (mode == "RGB" and image.mode != "CMYK") or mode == image.mode.removesuffix("A"):
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image.convert(mode), source, srgb, outputMode="RGB") or image
    if image.mode != "RGB":
        image = image.convert("RGBA" if alpha else "RGB").convert("RGB")
    if alpha and alpha.getextrema()[0] != 255:
        image.putalpha(alpha)
    return image


def open_image(path: StrPath, at_least: int | None = None) -> Image.Image:
    """The first frame. A caller that needs only `at_least` pixels a side lets a JPEG decode at reduced size."""
    with _reading(path), _open(path) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        return to_srgb(image)


def to_levels(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image))[None].permute(0, 3, 1, 2)


def to_tensor(image: Image.Image) -> Tensor:
    return to_levels(image).float().div_(255)


def to_pil(image: Tensor) -> Image.Image:
    """The first picture of a batch."""
    levels = image[0].permute(1, 2, 0)
    pixels = torch.empty(levels.shape, dtype=torch.uint8, device="cpu")
    for band, target in zip(levels.split(64), pixels.split(64), strict=True):  # never a whole copy as floats
        target.copy_(band.detach().float().clamp(0, 1).mul_(255).round_())
    return Image.fromarray(pixels.squeeze(2).numpy())


def read_image(path: StrPath) -> Tensor:
    """An image file as 1 x 3 x H x W in 0..1, or 1 x 4 x H x W if it has transparency."""
    return to_tensor(open_image(path))


def read_mask(path: StrPath) -> Tensor:
    """An image file as a 1 x H x W mask: white selects, and black or transparent does not."""
    image = read_image(path)
    return image[:, :3].mean(1) * image[:, 3:].prod(1)


def animation_options(path: StrPath) -> dict[str, Any] | None:
    """What `write_animation` must carry over from an animated file, or None for a still."""
    with _reading(path), _open(path) as image:
        if image.format not in ANIMATED_FORMATS or not getattr(image, "is_animated", False):
            return None
        return {"loop": image.info["loop"]} if "loop" in image.info else {}


def read_animation(path: StrPath, durations: list[float]) -> Iterator[Tensor]:
    """Yield each frame, and append its duration in milliseconds to `durations`."""
    with _reading(path):
        image = _open(path)
    with image:
        for index in count():
            with _reading(path):
                try:
                    image.seek(index)
                except EOFError:
                    return
                check_size(image.height, image.width)
                frame = to_srgb(image)
            durations.append(image.info.get("duration", 100))
            yield to_tensor(frame)


def output_format(path: StrPath, *, alpha: bool = False, animated: bool = False) -> str:
    """The format that `path` asks for, if it can hold all of the picture."""
    _has_heif()
    name = Image.registered_extensions().get(Path(path).suffix.lower())
    if name is None or name not in Image.SAVE:
        raise PuffNetError(f"{path}: not an image type that can be written. Try .png, .jpg or .webp.")
    if alpha and name in _NO_ALPHA_FORMATS:
        raise PuffNetError(f"{path}: {name} would lose the photo's transparency. Write .png or .webp.")
    if animated and name not in ANIMATED_FORMATS:
        raise PuffNetError(f"{path}: {name} would lose the animation. Write .gif, .png or .webp.")
    return name


def write_image(image: Tensor, path: StrPath) -> None:
    """Write one picture (1 x C x H x W, in 0..1) in the format of the path's suffix."""
    if len(image) != 1:
        raise PuffNetError(f"{path}: an image file holds one picture, not a batch of {len(image)}.")
    name = output_format(path, alpha=image.shape[1] == 4)
    with atomic(path) as scratch:
        to_pil(image).save(scratch, name, **_SAVE_OPTIONS.get(name, {}))


def write_animation(frames: Iterable[Tensor], durations: list[float], path: StrPath, options: dict[str, Any]) -> None:
    name = output_format(path, animated=True)
    first, *rest = map(to_pil, frames)
    if name != "GIF":
        options = {"loop": 1} | options  # only a GIF plays once by leaving the count out
    with atomic(path) as scratch:
        first.save(
            scratch, name, save_all=True, append_images=rest, duration=durations, **options, **_SAVE_OPTIONS[name]
        )
