"""The four stages for one picture: fitting it to the network, tiling, and recovery when memory runs out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .canvas import canvas_size, painting_size, stroke_scaled
from .colour import recolour
from .compose import compose, opacity, shares
from .enlarge import enlarge
from .errors import PuffNetError
from .features import Coat, Frame, FusedFrame
from .inputs import hide, split_alpha
from .nested import moved, taken_apart
from .network import Blend, Network
from .progress import Progress, part
from .resample import pad_to, resize, round_up
from .scope import PATCH, Scope
from .style import Look, Painting
from .tiles import auto_tile, shrinking
from .video import ClipMemory

RECORDED_SHARE = 0.25  # of a GPU's free memory, at most, that a recorded stage may keep
SENT_WHOLE = 1500**2  # pixels. A larger photo goes to the GPU a tile at a time


def _quickly[T](stage: Callable[..., T]) -> Callable[..., T]:
    """Spares each small operation autograd's bookkeeping. Only a copy of the result may be changed or trained on."""
    return torch.inference_mode()(stage)


@dataclass(frozen=True)
class Painter:
    """Results live on the device of the picture that they came from."""

    network: Network
    tile: int | None
    progress: Progress

    def _run[T](
        self, stage: Callable[..., T], *inputs: object, weight: Tensor | None, strength: float = 1.0, seed: int = 0
    ) -> T:
        """`stage(*inputs, scope)`. It must read nothing else that differs between calls, since a GPU may replay it."""
        network = self.network

        def attempt(tile: int) -> T:
            def work(weight: Tensor | None, *inputs: object) -> T:
                return stage(*inputs, Scope(strength, seed, weight=weight, tile=tile, tick=lambda: self.progress(0)))

            def room() -> bool:
                held = 3 * sum(x.nbytes for x in taken_apart(inputs)[0]) + tile**2 * network.bytes_per_pixel
                return held < RECORDED_SHARE * torch.cuda.mem_get_info(network.where)[0]

            return network.replays.run((stage.__name__, tile, strength, seed), work, (weight, *inputs), room)

        return shrinking(attempt, self.tile or auto_tile(network.where, network.bytes_per_pixel, network.cpu_tile))

    def _sent[T](self, value: T, picture: Tensor) -> T:
        """Something that came from `picture`, on the network's device."""
        return value if picture.device == self.network.where else moved(value, self.network.where)

    def _returned[T](self, value: T, picture: Tensor) -> T:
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
        features = self._run(_quickly(self.network.extract_content), image, weight=self._weight(photo, canvas))
        return Frame(photo, canvas, self._returned(features, photo))

    def extract_style(self, image: Tensor, stroke_size: float) -> Painting:
        """`image` is as `keep` returns it."""
        size = stroke_scaled(image.shape, stroke_size)
        fitted = self.network.take(self._fit(hide(*split_alpha(image)), size))
        features = self._run(_quickly(self.network.extract_style), fitted, weight=self._weight(image, size))
        return Painting(image, stroke_size, size, self._returned(features, image))

    def _blend(self, look: Look) -> Blend:
        return Blend(tuple(self._sent(p.features, p.image) for p in look.paintings), look.weights)

    def fuse(self, frame: Frame, looks: tuple[Look, ...], strength: float) -> FusedFrame:
        def coat(look: Look) -> Coat:
            fits = canvas_size(frame.photo.shape, look.stroke_size) == frame.canvas
            source = frame if fits else self.extract_content(frame.photo, look.stroke_size)
            content, style = self._sent(source.features, frame.photo), self._blend(look)
            weight = self._weight(frame.photo, source.canvas)
            fused = self._run(
                _quickly(self.network.fuse), content, style, weight=weight, strength=strength, seed=look.seed
            )
            return Coat(look, source.canvas, self._returned(fused, frame.photo))

        return FusedFrame(frame.photo, strength, tuple(map(coat, looks)) if strength > 0 else ())

    def _finish(
        self, fused: tuple[Tensor, ...], style: Blend, canvas: tuple[int, int], photo: Tensor | None, scope: Scope
    ) -> Tensor:
        """The picture, enlarged to the size of `photo` if there is one."""
        painted = _quickly(self.network.decode)(fused, style, scope)[..., : canvas[0], : canvas[1]].float().clamp(0, 1)
        if photo is None:
            return painted
        return enlarge(self.network, painted, photo, style, replace(scope, tick=lambda: None), self.progress)

    def _paint(self, frame: FusedFrame, coat: Coat, photo: Tensor) -> Tensor:
        guide = None if coat.canvas == photo.shape[2:] else photo
        if guide is not None and self.network.where.type == "cuda" and guide[0, 0].numel() <= SENT_WHOLE:
            guide = guide.to(self.network.where)
        inputs = self._sent(coat.features, photo), self._blend(coat.look), coat.canvas, guide
        weight = self._weight(frame.photo, coat.canvas)
        return self._run(self._finish, *inputs, weight=weight, strength=frame.strength, seed=coat.look.seed).to(
            photo.device
        )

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
