"""The `paper` network on `fast`'s losses, with far less work a step than the published recipe."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..puffnet.colour import luma
from ..puffnet.errors import PuffNetError
from ..puffnet.layers import channels_last
from ..puffnet.network import Blend, ContentFeatures, Network
from ..puffnet.resample import smooth
from ..puffnet.scope import PATCH, Scope
from .data import Cut
from .losses import mse, pixel_loss
from .options import Options
from .painting_recipe import PIECE, PaintingRecipe
from .paper_start import start_attention, start_decoder, start_extractors
from .recipe import Phase
from .vgg import Vgg

TINT = 0.12  # of a photo's colour that its drawing keeps: enough to tell a sky from a wall


def drawing(image: Tensor) -> Tensor:
    """What the content extractor learns to make: the picture's edges and detail, on faint grey tones."""
    blurred = smooth(image, 4)
    light, tones = luma(image), luma(blurred)
    edges = (smooth(image, 2) - blurred).square().mean(1, keepdim=True).add(0.01**2).sqrt()
    return 0.5 + 0.45 * tones + 1.1 * (light - tones) - 2 * edges + TINT * (image - light)


def _pieces(photos: Tensor, paintings: Tensor) -> Tensor:
    """A corner of every other one."""
    side = min(PIECE, photos.shape[2])
    return torch.cat([images[i::2, :, :side, :side] for i, images in enumerate((photos, paintings))])


class PainterlyRecipe(PaintingRecipe):
    """The extractors learn first and alone. They are most of a step's time, and from then on they only make targets."""

    name = "painterly"
    default_steps = 30000
    momentum = 0.9
    checkerboards = PATCH, 15
    boosts: ClassVar = {"decoder.body.14": 0.1}  # the last layer acts on pixels

    def __init__(self, network: Network, vgg: Vgg, options: Options) -> None:
        super().__init__(network, vgg, options)
        if not network.config.extractors:
            raise PuffNetError("The painterly recipe needs the extractors.")
        self.budget.fill_(2.5)
        for layer in self.modules():
            if isinstance(layer, torch.nn.Dropout):
                layer.p = 0  # or it would paint empty areas from a noise that it does not have in use

    def phases(self) -> list[Phase]:
        batch, small, piece = self.options.batch or 16, Cut(64, (190, 420)), Cut(PIECE, (190, 420))
        extract = Phase("extract", 0.04, small, small, batch, 2e-3, 30, 0.2, block=16, reuse=6, max_steps=1500)
        rebuild = Phase("rebuild", 0.12, piece, piece, batch, 4e-4, 50, 0.8, block=16, reuse=6, max_steps=2500)
        paint = Phase("paint", 0.5, *self.cuts(160, True), batch, 4e-4, 50, 0.9, block=16, reuse=6)
        photos, paintings = self.cuts(256, True)
        finish = replace(paint, name="finish", until=1, photos=photos, paintings=paintings, rate=3e-4, decay_from=0)
        return [finish] if self.options.refine else [extract, rebuild, paint, finish]

    def begin(self, photos: Tensor, paintings: Tensor) -> None:
        if not self.options.refine:
            pieces = _pieces(photos, paintings)
            start_extractors(self.network, pieces)
            start_attention(self.network, pieces)
            start_decoder(self.network.decoder)

    def enter(self, phase: Phase) -> None:
        for name, weight in self.network.named_parameters():
            weight.requires_grad_(("extractor" in name) == (phase.name == "extract"))

    def _pure_content(self, images: Tensor) -> Tensor:
        network: Any = self.network
        return torch.cat([network.content_extractor(channels_last(part)) for part in self.parts(images)])

    def _pure_style(self, images: Tensor) -> Tensor:
        network: Any = self.network
        return torch.cat([network.style_extractor(channels_last(part), Scope()) for part in self.parts(images)])

    def prepare(self, phase: Phase, photos: Tensor, paintings: Tensor) -> Any:
        pieces = _pieces(photos, paintings)
        if phase.name == "extract":
            return pieces, drawing(pieces)
        own = pieces, self._pure_content(pieces), self._pure_style(pieces)
        if phase.name == "rebuild":
            return own
        return own, self.photos(photos), self._pure_content(photos), self._pure_style(paintings), self.looks(paintings)

    def _rebuilt(self, content: Tensor, style: Tensor) -> Tensor:
        """A picture in its own style must be that picture (equation 6). Strengths other than 1 rely on it."""
        network: Any = self.network
        blend, scope = Blend((network.describe(style, Scope()),)), Scope()
        return network.decode(network.fuse(ContentFeatures(content, ()), blend, scope), blend, scope)

    def forward(self, phase: Phase, targets: Any, photos: Tensor, paintings: Tensor, samples: int) -> dict[str, Tensor]:
        if phase.name == "extract":
            images, drawings = (x[photos] for x in targets)
            lines = pixel_loss(self._pure_content(images), drawings)
            colours = pixel_loss(self._pure_style(images), images)
            return {"pure_content": lines, "pure_style": colours, "total": 20 * (lines + colours)}
        if phase.name == "rebuild":
            images, *pure = (x[photos] for x in targets)
            rebuilt = self._rebuilt(*pure)
            losses = {
                "pixels": pixel_loss(rebuilt, images),
                "features": mse(self.vgg(rebuilt, 3), self.vgg(images, 3)).mean(),
            }
            return losses | {"total": 20 * losses["pixels"] + 0.5 * losses["features"]}

        network: Any = self.network
        own, pool, contents, styles, looks = targets
        style = Blend((network.describe(styles[paintings], Scope()),))
        looks, content = [level[paintings] for level in looks], ContentFeatures(contents[photos], ())
        losses = self.paint(pool, photos, style, looks, 0.5, phase.name == "finish", content)
        images, *pure = (x[photos[::2]] for x in own)
        identity = F.l1_loss(self._rebuilt(*pure).float(), images)
        return losses | {"identity": identity, "total": losses["total"] + 8 * identity}
