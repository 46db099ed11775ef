"""The `fast` recipe. The network learns to rebuild pictures, to paint, to suit each style, and to leave no flaws."""

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..puffnet.embedding import FINE, MIDDLE
from ..puffnet.layers import channels_last, conv, he_init
from ..puffnet.manner import CODE
from ..puffnet.network import Blend, Network
from ..puffnet.scope import Scope
from .data import Cut
from .losses import mse, pixel_loss
from .options import Options
from .painting_recipe import PIECE, PaintingRecipe
from .recipe import Phase
from .vgg import WIDTHS, Vgg

REFINING = ("refine", "finish")  # the phases in which every part learns


class FastRecipe(PaintingRecipe):
    name = "fast"
    default_steps = 29000

    def __init__(self, network: Network, vgg: Vgg, options: Options) -> None:
        super().__init__(network, vgg, options)
        widths = zip((FINE, MIDDLE, network.config.width), WIDTHS[1:4], strict=True)
        self.heads = nn.ModuleList(he_init(conv(ours, theirs, 1), 0.3) for ours, theirs in widths)
        self.manner_head = he_init(nn.Linear(CODE, sum(WIDTHS[2:])), 0.1)

    def phases(self) -> list[Phase]:
        batch, small = self.options.batch or 4, Cut(64, (190, 420))
        rebuild = Phase("rebuild", 0.6, small, small, batch, 2e-3, 30, 0.4, block=40, reuse=6, max_steps=3000)
        paint = Phase("paint", 0.8, *self.cuts(160, False), batch, 6e-4, 30, 0.3, block=16, reuse=6, max_steps=2000)
        bolder = max(batch / 4, 1) ** (1 / 3)  # a larger batch has a steadier gradient
        gently = {"embedding": 0.25}
        finish = Phase(
            "finish", 1.0, *self.cuts(192, True), batch, 4e-4 * bolder, 30, 0.0, block=64, reuse=4, boosts=gently
        )
        refine = replace(finish, name="refine", until=0.9, rate=5e-4, decay_from=0.3, max_steps=4300)
        return [finish] if self.options.refine else [rebuild, paint, refine, finish]

    def enter(self, phase: Phase) -> None:
        network: Any = self.network
        self.budget.fill_(2.6 if phase.name in REFINING else 2.55)
        network.embedding.requires_grad_(phase.name != "paint")
        for part in (network.manner, network.focus, self.manner_head):
            part.requires_grad_(phase.name in REFINING)
        # Rebuilding needs no residual block in the decoder, and training would switch their units off for good.
        for block in (network.decoder.middle[0], network.decoder.fine[0]):
            block.requires_grad_(phase.name != "rebuild")

    def prepare(self, phase: Phase, photos: Tensor, paintings: Tensor) -> Any:
        if phase.name != "rebuild":
            return self.photos(photos), paintings, self.looks(paintings)
        images = torch.cat((photos, paintings))
        # The root evens out VGG's long tails.
        found = [[(tap + 0.1).sqrt() for tap in self.vgg(part, depth=4)[1:]] for part in self.parts(images)]
        return images, [torch.cat(level) for level in zip(*found, strict=True)]

    def _rebuild(self, images: Tensor, taps: list[Tensor]) -> dict[str, Tensor]:
        network: Any = self.network
        fine, middle, tokens = levels = network.embedding(images, Scope())
        mirrored = []

        def steer(x: Tensor, truth: Tensor) -> Tensor:
            """Half of the time, some of the embedding's features stand in, so that both speak one language."""
            truth = truth.to(x.dtype)
            mirrored.append(F.mse_loss(x, truth) / truth.float().var((0, 2, 3)).mean())
            return x.lerp(truth, (torch.rand(len(x), 1, 1, 1, device=x.device) * 2 - 1.1).clamp(min=0).to(x.dtype))

        decoder, scope = network.decoder, Scope()
        x = decoder.to_middle(tokens + torch.randn_like(tokens) * (0.08 * tokens.detach().std()), scope)
        x = decoder.to_fine(steer(x, middle), scope)
        rebuilt = decoder.to_pixels(steer(x, fine), scope)
        predicted = (F.leaky_relu(head(x) + 0.38, 0.05) + 0.32 for head, x in zip(self.heads, levels, strict=True))
        losses = {
            "features": mse(list(predicted), taps).mean(),
            "pixels": pixel_loss(rebuilt, images),
            "mirror": mirrored[0] + mirrored[1],
        }
        total = 4 * losses["features"] + 20 * losses["pixels"] + 0.5 * losses["mirror"]
        return losses | {"total": total}

    def forward(self, phase: Phase, targets: Any, photos: Tensor, paintings: Tensor, samples: int) -> dict[str, Tensor]:
        if phase.name == "rebuild":
            images, taps = targets
            chosen = torch.cat((photos, paintings + len(images) // 2))
            return self._rebuild(channels_last(images[chosen]), [channels_last(tap[chosen]) for tap in taps])

        network: Any = self.network
        pool, images, looks = targets
        images = channels_last(images[paintings])
        looks, refining = [level[paintings] for level in looks], phase.name in REFINING
        # The style extractor's gradient has to cross the whole embedding. While that is frozen, a CPU seldom takes it.
        with torch.set_grad_enabled(refining or images.is_cuda or bool(torch.rand(()) < 0.25)):
            style = network.extract_style(images, Scope())
        losses = self.paint(pool, photos, Blend((style,)), looks, 0.5 * refining, flaws=phase.name == "finish")
        # The manner learns sooner for having to predict the painting's deviations in the loss network.
        deviations = torch.cat([level.std for level in looks[2:]], dim=1).log1p() - 1
        guess = F.mse_loss(self.manner_head(style.traits["manner"]).float(), deviations)
        identity = self.identity(images[..., :PIECE, :PIECE])
        total = losses["total"] + 8 * identity + 4 * refining * guess
        return losses | {"identity": identity, "manner": guess, "total": total}
