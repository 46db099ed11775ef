"""Draws each template's thumbnail and the README's graph, in the tests' ComfyUI and Chromium:

COMFYUI_PATH=... PYTHONPATH=tests python -m docs.templates
"""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageOps

from browser import FrontEnd, front_end
from comfy_server import WORKFLOWS, serving

from .gallery import OUT

SIDE = 384
LESSON = 1  # minutes of teaching
# The nodes of `stylize` but for its note, with their titles, in the graph's own coordinates.
LEFT, TOP, RIGHT, BOTTOM = 32, 145, 1470, 924


def thumbnail(files: list[bytes]) -> Image.Image:
    """A strip of each picture, from left to right."""
    out = Image.new("RGB", (SIDE, SIDE))
    for i, file in enumerate(files):
        left = SIDE * i // len(files)
        picture = ImageOps.fit(Image.open(io.BytesIO(file)).convert("RGB"), out.size, Image.Resampling.LANCZOS)
        out.paste(picture.crop((left, 0, SIDE, SIDE)), (left, 0))
    return out


def photograph(ui: FrontEnd) -> None:
    scale, (x, y) = ui.evaluate("[window.app.canvas.ds.scale, [...window.app.canvas.ds.offset]]")
    canvas = ui.page.locator("#graph-canvas").bounding_box()
    corner = {"x": canvas["x"] + (LEFT + x) * scale, "y": canvas["y"] + (TOP + y) * scale}
    ui.page.wait_for_timeout(2000)  # for the progress bar to go
    clip = corner | {"width": (RIGHT - LEFT) * scale, "height": (BOTTOM - TOP) * scale}
    ui.page.screenshot(path=OUT / "graph.jpg", clip=clip, quality=88)


def main() -> None:
    with TemporaryDirectory() as base, serving(Path(base), "--cpu") as server, front_end(server) as ui:
        for path in WORKFLOWS:
            ui.open(path)
            if path.stem == "teach":
                ui.set("PuffNetTeach", "minutes", LESSON)
            record, node = ui.run()
            files = [server.file(entry) for entry in record["outputs"][str(node)]["images"]]
            thumbnail(files).save(path.with_suffix(".jpg"), quality=85)
            if path.stem == "stylize":
                photograph(ui)


if __name__ == "__main__":
    main()
