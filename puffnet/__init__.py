"""Repaint a photo in the style of any painting.

model = puffnet.load("fast")
image = model.stylize(puffnet.read_image("photo.jpg"), puffnet.read_image("painting.jpg"))
"""

# Imported on first use, so that neither `puffnet --help` nor ComfyUI's start waits for them.
__lazy_modules__ = [
    f"{__name__}.{name}" for name in ("features", "images", "loading", "model", "saved_style", "style", "video")
]

from .errors import PuffNetError
from .features import Content, Fused
from .images import read_image, read_mask, write_image
from .loading import load
from .model import PuffNet
from .saved_style import load_style, save_style
from .style import Style, blend, regions
from .video import ClipMemory

__all__ = [
    "ClipMemory",
    "Content",
    "Fused",
    "PuffNet",
    "PuffNetError",
    "Style",
    "blend",
    "load",
    "load_style",
    "read_image",
    "read_mask",
    "regions",
    "save_style",
    "write_image",
]
