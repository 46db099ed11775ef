"""The paper's recipe: its five losses (equations 5 to 7), Adam with warm-up, and 256-pixel crops."""

import torch
from torch import Tensor

from ..puffnet.layers import channels_last
from ..puffnet.network import Bank, Blend, ContentFeatures, StyleFeatures
from ..puffnet.scope import Scope
from .data import Cut
from .losses import layout, mse, statistics, style_loss
from .paper_start import start_extractors
from .recipe import Phase, Recipe

WEIGHTS = {"content": 7, "style": 10, "extractors": 20, "identity_pixels": 70, "identity_features": 1}
CONTENT_EXTRACTOR_WEIGHT = 0.7


class PaperRecipe(Recipe):
    name = "paper"
    default_steps = 100_000
    max_gradient = 1000.0

    def phases(self) -> list[Phase]:
        side = self.options.crop or 256
        cut = Cut(side, (2 * side, 2 * side))
        # However short the run, a warm-up of under 400 steps throws the wide decoder about.
        steps = self.options.steps or (0 if self.options.minutes else self.default_steps)
        warm_up = min(max(steps // 25, 400), 4000)
        return [Phase("paper", 1.0, cut, cut, self.options.batch or 1, 5e-4, warm_up, decay_from=0.04)]

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), fused=True)]

    def begin(self, photos: Tensor, paintings: Tensor) -> None:
        if self.network.config.extractors and not self.options.refine:
            start_extractors(self.network, torch.cat((photos, paintings)))

    def regime(self, samples: int) -> bool:
        """Whether the style extractor is frozen."""
        return samples >= self.options.freeze_after

    def prepare(self, phase: Phase, photos: Tensor, paintings: Tensor) -> Tensor:
        return torch.stack((photos, paintings))

    def forward(
        self, phase: Phase, targets: Tensor, photos: Tensor, paintings: Tensor, samples: int
    ) -> dict[str, Tensor]:
        """Each image goes through each extractor and the loss network once."""
        network, scope, n = self.network, Scope(), len(photos)
        both = channels_last(torch.cat((targets[0, photos], targets[1, paintings])))
        with torch.no_grad():
            taps = self.vgg(both)
            shapes, looks = layout(taps), statistics(taps)

        content = network.extract_content(both, scope)
        if network.style_extractor is not None:
            network.style_extractor.requires_grad_(not self.regime(samples))
        style = network.extract_style(both, scope)

        # Three pairings: each image with itself, then the photo with the painting.
        def thrice(x: Tensor, last: slice) -> Tensor:
            return torch.cat((x, x[last]))

        first, second = slice(n), slice(n, None)
        banks = {k: Bank(thrice(bank.keys, second), thrice(bank.values, second)) for k, bank in style.banks.items()}
        blend = Blend((StyleFeatures(thrice(style.pure, second), banks),))
        images = network.decode(
            network.fuse(ContentFeatures(thrice(content.pure, first), ()), blend, scope), blend, scope
        )

        rebuilt, stylised = images.split((2 * n, n))
        painted = self.vgg(stylised)
        losses = {
            "content": mse(layout(painted), [shape[first] for shape in shapes]).mean(),
            "style": style_loss(statistics(painted), [look[second] for look in looks]).mean(),
            "identity_pixels": mse([rebuilt], [both]).sum() / n,
            "identity_features": mse(self.vgg(rebuilt), taps).sum() / n,
        }
        if network.config.extractors:
            kept = mse(layout(self.vgg(content.pure)), shapes)
            looked = style_loss(statistics(self.vgg(style.pure, depth=1)), looks[:1])
            losses["extractors"] = (CONTENT_EXTRACTOR_WEIGHT * kept + looked).sum() / n
        return losses | {"total": torch.stack([WEIGHTS[name] * loss.float() for name, loss in losses.items()]).sum()}
