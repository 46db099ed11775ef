"""The four stages for one picture: fitting it to the network, tiling, and recovery when memory runs out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from .canvas import canvas_size, painting_size, stroke_scaled
from .colour import recolour
from .compose import compose, opacity, shares
from .enlarge import enlarge
from .errors import PuffNetError
from .features import Coat, Frame, FusedFrame, moved
from .inputs import hide, split_alpha
from .network import Blend, Network
from .progress import Progress, part
from .resample import pad_to, resize, round_up
from .scope import PATCH, Scope
from .style import Look, Painting
from .tiles import auto_tile, shrinking
from .video import ClipMemory

T = TypeVar("T")


@torch.inference_mode()
def _quickly(stage: Callable[..., T], *inputs: object) -> T:
    """Spares each small operation autograd's bookkeeping. Only a copy of the result may be changed or trained on."""
    return stage(*inputs)


@dataclass(frozen=True)
class Painter:
    """Results live on the device of the picture that they came from."""

    network: Network
    tile: int | None
    progress: Progress

    def _run(self, work: Callable[[Scope], T], weight: Tensor | None, strength: float = 1.0, seed: int = 0) -> T:
        network = self.network
        scope = Scope(strength, seed, weight=weight, tick=lambda: self.progress(0))
        tile = self.tile or auto_tile(network.where, network.bytes_per_pixel, network.cpu_tile)
        return shrinking(lambda tile: work(replace(scope, tile=tile, memory={})), tile)

    def _sent(self, value: T, picture: Tensor) -> T:
        """Something that came from `picture`, on the network's device."""
        return value if picture.device == self.network.where else moved(value, self.network.where)

    def _returned(self, value: T, picture: Tensor) -> T:
        return value if picture.device == self.network.where else moved(value, picture.device)

    def _fit(self, image: Tensor, size: tuple[int, int]) -> Tensor:
        image = resize(image, size).clamp(0, 1)
        least = 2 * PATCH  # reflection needs two tokens
        return pad_to(image, round_up((max(size[0], least), max(size[1], least)), PATCH))

    def _weight(self, image: Tensor, size: tuple[int, int]) -> Tensor | None:
        """How much each pixel counts in the statistics, or None if all count alike."""
        alpha = split_alpha(image)[1]
        if alpha is None or not float(alpha.amax()) > 0 or float(alpha.amin()) >= 1:
            return None
        return self._fit(alpha.float(), size).to(self.network.where)

    def extract_content(self, photo: Tensor, stroke_size: float) -> Frame:
        canvas = canvas_size(photo.shape, stroke_size)
        image = self.network.take(self._fit(hide(*split_alpha(photo)), canvas))
        features = self._run(partial(_quickly, self.network.extract_content, image), self._weight(photo, canvas))
        return Frame(photo, canvas, self._returned(features, photo))

    def extract_style(self, image: Tensor, stroke_size: float) -> Painting:
        """`image` is as `keep` returns it."""
        size = stroke_scaled(image.shape, stroke_size)
        fitted = self.network.take(self._fit(hide(*split_alpha(image)), size))
        features = self._run(partial(_quickly, self.network.extract_style, fitted), self._weight(image, size))
        return Painting(image, stroke_size, size, self._returned(features, image))

    def _blend(self, look: Look) -> Blend:
        return Blend(tuple(self._sent(p.features, p.image) for p in look.paintings), look.weights)

    def fuse(self, frame: Frame, looks: tuple[Look, ...], strength: float) -> FusedFrame:
        def coat(look: Look) -> Coat:
            fits = canvas_size(frame.photo.shape, look.stroke_size) == frame.canvas
            source = frame if fits else self.extract_content(frame.photo, look.stroke_size)
            content, style = self._sent(source.features, frame.photo), self._blend(look)
            weight = self._weight(frame.photo, source.canvas)
            fused = self._run(partial(_quickly, self.network.fuse, content, style), weight, strength, look.seed)
            return Coat(look, source.canvas, self._returned(fused, frame.photo))

        return FusedFrame(frame.photo, strength, tuple(map(coat, looks)) if strength > 0 else ())

    def _paint(self, frame: FusedFrame, coat: Coat, photo: Tensor) -> Tensor:
        network, style, (height, width) = self.network, self._blend(coat.look), coat.canvas

        def work(scope: Scope) -> Tensor:
            painted = _quickly(network.decode, self._sent(coat.features, photo), style, scope)
            painted = painted[..., :height, :width].float().clamp(0, 1)
            if coat.canvas == photo.shape[2:]:
                return painted.to(photo.device)
            return enlarge(network, painted, photo, style, replace(scope, tick=lambda: None), self.progress)

        return self._run(work, self._weight(frame.photo, coat.canvas), frame.strength, coat.look.seed)

    def decode(self, frame: FusedFrame, clip: ClipMemory | None) -> Tensor:
        rgb, alpha = split_alpha(frame.photo)
        photo = hide(rgb, alpha).float()

        def layers() -> Iterator[tuple[Tensor, Tensor | float]]:
            looks = [coat.look for coat in frame.coats]
            for i, (look, share) in enumerate(zip(looks, shares([look.mask for look in looks], photo), strict=True)):
                painter = replace(self, progress=part(self.progress, i, i + 1, len(looks)))
                painted = painter._paint(frame, frame.coats[i], photo)
                if clip is not None:
                    painted = clip.steady(i, look, frame.strength, photo, painted, self.network.where)
                if look.colour:
                    recolour(painted, photo, alpha, look.colour, moved(look.palette, photo.device))
                yield painted, share * opacity(frame.strength)

        return compose(frame.photo, layers() if frame.coats else ())


def keep(image: Tensor, mask: Tensor | None) -> Tensor:
    """The copy of a style image that a style keeps: RGB or RGBA of a sensible size, its mask folded into alpha."""
    size = painting_size(image.shape)
    rgb, alpha = split_alpha(image)
    if mask is not None:
        mask = resize(mask.float().to(image.device), (image.shape[2], image.shape[3])).clamp(0, 1)
        alpha = mask if alpha is None else mask * alpha
    kept = resize(hide(rgb, None if alpha is None else (alpha > 0).float()), size).float()
    if alpha is not None:
        kept = torch.cat((kept, resize(alpha, size).float()), dim=1)
    kept = kept.clamp(0, 1)
    if mask is not None or size != image.shape[2:]:
        kept = kept.mul_(255).round_().div_(255)  # as a saved style holds it, so that saving changes nothing
    if alpha is not None and not kept[:, 3].any():
        raise PuffNetError("Nothing of the style image is left to learn from: it is all masked out or transparent.")
    return kept
