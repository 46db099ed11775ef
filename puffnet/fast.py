"""The `fast` preset: Puff-Net's stages, small, and handed the painting's own features at every size."""

import torch
from torch import Tensor, nn

from .config import Config
from .content_extractor import FastContentExtractor
from .decoder import FastDecoder
from .embedding import FINE, MIDDLE, ConvEmbedding
from .ete import FastLayer
from .focus import Focus
from .grade import Grade, grade
from .inks import INKS
from .layers import grid, no_autocast, rows
from .manner import Dial, Manner
from .marks import Marks, window_bank
from .matching import SAMPLES, Affine, Moments, moments, moments_of, sample, transport
from .network import Bank, Blend, ContentFeatures, Network, StyleFeatures
from .resample import stretch
from .scope import Scope
from .style_extractor import FastStyleExtractor
from .tones import tones

# How far each level's covariance is drawn towards a sphere: the fewer the samples, the further.
SHRINK = {"pixels": 0.01, "fine": 0.01, "middle": 0.02, "tokens": 0.1}
TONED_SHRINK = SHRINK | {"pixels": 0.0005}  # for a painting: more would tint a drawing in grey


def _match(x: Tensor, level: str, target: Moments, scope: Scope, name: str, amount: float = 1.0) -> Affine:
    return scope.once(name, lambda: transport(moments(x, SHRINK[level], scope.weight), target, amount))


class FastNetwork(Network):
    content_extractor: FastContentExtractor
    style_extractor: FastStyleExtractor
    halo = 64
    bytes_per_pixel = 240
    cpu_tile = 1024

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.content_extractor = FastContentExtractor(config.couplings)
        self.style_extractor = FastStyleExtractor()
        self.embedding = ConvEmbedding(config.width)
        self.marks = Marks(config.width, config.shun)
        self.ete = nn.ModuleList(FastLayer(config.width) for _ in range(config.layers))
        self.skip = nn.Parameter(torch.full((MIDDLE, 1, 1), 0.3))  # the photo's share of the middle level
        self.decoder = FastDecoder(config.width)
        width = config.width
        self.focus = Focus(width)
        dials = {"focus": Focus.WIDTH, "tokens": width, "middle": MIDDLE, "fine": FINE, "skip": MIDDLE}
        dials |= {f"{part} {i}": width for i in range(config.layers) for part in ("keep", "ffn")}
        dials |= {"to middle": width, "to fine": MIDDLE, "to pixels": FINE}
        self.manner = Manner((FINE, MIDDLE, width), dials)

    def cast(self, dtype: torch.dtype) -> None:
        # Rounding the logarithm of an attention scale would shift every logit.
        exact = {weight: weight.detach().clone() for name, weight in self.named_parameters() if "log_scale" in name}
        super().cast(dtype)
        for weight, value in exact.items():
            weight.data = value

    def extract_content(self, image: Tensor, scope: Scope) -> ContentFeatures:
        own = scope.once("own colours", lambda: moments(image, SHRINK["pixels"], scope.weight))
        # Every photo gets the same pale colours, which leaves only its content.
        neutral = Moments(torch.full_like(own.mean, 0.5), torch.eye(3, device=image.device) * 0.06 + 0.11)
        pure = self.content_extractor(transport(own, neutral)(image))
        _, middle, tokens = self.embedding(pure, scope)
        return ContentFeatures(pure, (tokens, middle, own.mean, own.root))

    def extract_style(self, image: Tensor, scope: Scope) -> StyleFeatures:
        pure = self.style_extractor(image)
        levels = dict(zip(SHRINK, (pure, *self.embedding(pure, scope)), strict=True))
        shrink = TONED_SHRINK if self.config.tones else SHRINK
        samples = {name: sample(x, SAMPLES, scope.weight) for name, x in levels.items()}
        found = {name: moments_of(samples[name], shrink[name]) for name in levels}
        tokens = levels["tokens"]
        centred = grid(rows(tokens) - found["tokens"].mean.to(tokens.dtype), tokens)
        banks = {"windows": window_bank(centred, scope.weight)}
        for name, source, count in (("tokens", centred, FastLayer.KEYS), ("inks", image, INKS)):
            chosen = sample(source, count, scope.weight)[:, None]
            banks[name] = Bank(chosen, chosen)
        traits = {"manner": self.manner.describe([*levels.values()][1:], scope.weight)}
        if self.config.tones:
            with no_autocast(pure):  # whitened, so that they suit whatever colours a blend or a low strength asks for
                traits["tones"] = (tones(samples["pixels"].float()) - found["pixels"].mean) @ found["pixels"].whiten
        return StyleFeatures(pure, banks, {**found}, traits)

    def _dials(self, style: Blend, scope: Scope) -> dict[str, Dial]:
        return scope.once("dials", lambda: self.manner.dials(style.trait("manner"), min(scope.strength, 1)))

    def fuse(self, content: ContentFeatures, style: Blend, scope: Scope) -> tuple[Tensor, ...]:
        tokens, middle, *own = content.maps
        amount, target = min(scope.strength, 1), style.moments("tokens")
        mean = target.mean.to(tokens.dtype)
        dials = self._dials(style, scope)
        shares = self.focus(tokens, dials["focus"], amount)
        x = _match(tokens, "tokens", dials["tokens"].turn(target), scope, "tokens", amount)(tokens)
        x, gain = self.marks(grid(rows(x) - mean, x), tokens, style.banks("windows"), shares[:, :2], scope)
        for i, layer in enumerate(self.ete):
            x = layer(grid(rows(x) - mean, x) if i else x, mean, style.banks("tokens"), dials, scope, str(i))
        skipped = _match(middle, "middle", dials["skip"].turn(style.moments("middle")), scope, "skip", amount)(middle)
        return x, skipped, shares[:, 2:], gain, *own

    def decode(self, fused: tuple[Tensor, ...], style: Blend, scope: Scope) -> Tensor:
        tokens, middle, share, _, *own = fused
        amount = min(scope.strength, 1)
        dials = self._dials(style, scope)
        # The photo's own detail has all of the middle level at strength 0, and none of it at 2.
        skip = self.skip * (2 - scope.strength) if scope.strength >= 1 else 1 + (self.skip - 1) * amount

        def match(x: Tensor, level: str) -> Affine:
            return _match(x, level, dials[level].turn(style.moments(level)), scope, level, amount)

        x = self.decoder.to_middle(tokens, scope, dials["to middle"])
        x = x.lerp(middle.to(x.dtype), grid(rows(stretch(share, 2)) @ skip.view(1, -1), x).to(x.dtype))
        x = self.decoder.to_fine(match(x, "middle")(x), scope, dials["to fine"])
        image = self.decoder.to_pixels(x, scope, (match(x, "fine"), dials["to pixels"])).float()
        colours = Moments.mix((Moments(*own), style.moments("pixels")), (1 - amount, amount))

        def last_step() -> Affine | Grade:
            pixels = sample(image, SAMPLES, scope.weight)
            first = transport(moments_of(pixels, SHRINK["pixels"]), colours)
            if not self.config.tones:
                return first
            target = colours.mean + style.trait("tones") @ colours.root
            banks = style.banks("inks") if self.config.inks else []
            return grade(first, pixels, target, banks, amount)

        with no_autocast(image):
            return scope.once("last step", last_step)(image)
