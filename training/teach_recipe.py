"""Teaching a trained network one painting, or one artist."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from ..puffnet.images import to_tensor
from ..puffnet.inputs import hide, split_alpha
from ..puffnet.network import Blend, Network
from ..puffnet.painter import Painter, keep
from ..puffnet.progress import silent
from ..puffnet.resample import resize
from ..puffnet.scope import PATCH
from .data import Cut, Pictures
from .losses import Statistics
from .options import Options
from .painting_recipe import PIECE, PaintingRecipe
from .recipe import Phase
from .vgg import Vgg

REMEMBERED = 64  # paintings whose features are kept between steps
CONTENT_SLACK = 1.04  # of the untaught content loss
# The parts that learn. `fast` keeps the layers that lay the painting's marks: those are random, so on small crops
# the loss would trade them for an even pattern.
TAUGHT = {
    "fast": ("content_extractor", ".ffn.", "decoder.middle.0", "decoder.fine.0"),
    "paper": ("content_extractor", "cape", "ete", "decoder"),
}


class TeachRecipe(PaintingRecipe):
    """The network sees each painting whole, as it will in use."""

    name = "teach"
    default_steps = 1000
    steering = 0.02
    replayable = False

    def __init__(self, network: Network, vgg: Vgg, options: Options, paintings: Pictures) -> None:
        super().__init__(network, vgg, options)
        self._paintings = paintings
        self._described: dict[int, tuple[Blend, list[Statistics]]] = {}

    def phases(self) -> list[Phase]:
        side = self.options.crop or 160
        photos = Cut(side + PATCH, (side * 3 // 2, side * 3))
        rate = 7e-4 if self.network.config.preset == "fast" else 2e-4
        return [Phase("teach", 1.0, photos, None, self.options.batch or 1, rate, 10, 0.3, block=16, reuse=4)]

    def enter(self, phase: Phase) -> None:
        for name, weight in self.network.named_parameters():
            weight.requires_grad_(any(part in name for part in TAUGHT[self.network.config.preset]))

    @torch.no_grad()
    def _describe(self, number: int) -> tuple[Blend, list[Statistics]]:
        if number not in self._described:
            if len(self._described) >= REMEMBERED:
                self._described.popitem()
            image = keep(to_tensor(self._paintings.nth(number, seed=0)), None).to(self.network.where)
            painting = Painter(self.network, None, silent).extract_style(image, 1.0)
            seen = resize(hide(*split_alpha(image)), (max(image.shape[2], 64), max(image.shape[3], 64)))
            self._described[number] = Blend((deepcopy(painting.features),)), self.looks(seen)
        return self._described[number]

    def begin(self, photos: Tensor, paintings: Tensor) -> None:
        pool, few = self.photos(photos), min(len(self._paintings), 4)
        before = [self.paint(pool, torch.tensor([i]), *self._describe(i % few))["content"] for i in range(len(photos))]
        self.budget.copy_(torch.stack(before).mean() * CONTENT_SLACK)

    def prepare(self, phase: Phase, photos: Tensor, paintings: Tensor) -> Any:
        return self.photos(photos)

    def forward(self, phase: Phase, targets: Any, photos: Tensor, paintings: Tensor, samples: int) -> dict[str, Tensor]:
        numbers = torch.randint(len(self._paintings), (len(photos),)).tolist()
        parts = [
            self.paint(targets, photo, *self._describe(n)) for photo, n in zip(photos.split(1), numbers, strict=True)
        ]
        losses = {name: torch.stack([part[name] for part in parts]).mean() for name in parts[0]}
        if self.network.config.preset == "paper":
            return losses
        painting = self._describe(numbers[0])[0].parts[0].pure.float()
        top, left = (int(torch.randint(max(side - PIECE, 0) + 1, ())) for side in painting.shape[2:])
        identity = self.identity(painting[..., top : top + PIECE, left : left + PIECE])
        return losses | {"identity": identity, "total": losses["total"] + 60 * identity}
