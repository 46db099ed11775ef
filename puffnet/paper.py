"""The `paper` preset: the network of the Puff-Net paper, exactly."""

from typing import cast

import torch
from torch import Tensor, nn

from .config import Config
from .content_extractor import PaperContentExtractor
from .decoder import PaperDecoder
from .ete import Cape, PaperLayer, sinusoids
from .layers import conv, grid, rows
from .matching import sample
from .network import Blend, ContentFeatures, Network, StyleFeatures
from .resample import resize, unshuffle
from .scope import PATCH, Scope
from .style_extractor import PaperStyleExtractor

OWN_KEYS = 512  # a strength other than 1 also attends to this many of the photo's own tokens


class PaperNetwork(Network):
    content_extractor: PaperContentExtractor | None
    embedding: nn.Conv2d
    halo = 48
    bytes_per_pixel = 2400
    cpu_tile = 640

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.content_extractor = PaperContentExtractor() if config.extractors else None
        self.style_extractor = PaperStyleExtractor() if config.extractors else None
        self.embedding = conv(3, config.width, PATCH, stride=PATCH)
        self.cape = Cape(config.width) if config.positions == "cape" else None
        self.ete = nn.ModuleList(PaperLayer(config.width) for _ in range(config.layers))
        self.decoder = PaperDecoder(config.width)

    def cast(self, dtype: torch.dtype) -> None:
        super().cast(torch.float32)
        # Three couplings can multiply by e^18 between them, which fp16 cannot hold. bf16 can, but rounds away
        # the faint detail of the pure images.
        halved = (self.style_extractor, self.embedding, self.cape) if dtype == torch.float16 else ()
        for part in filter(None, (*halved, self.ete, self.decoder)):
            part.to(dtype)

    def extract_content(self, image: Tensor, scope: Scope) -> ContentFeatures:
        extractor = self.content_extractor
        pure = image if extractor is None else scope.in_cache(image, 192).tiled(extractor, image, halo=extractor.halo)
        return ContentFeatures(pure, (image,))

    def extract_style(self, image: Tensor, scope: Scope, keys: int | None = None) -> StyleFeatures:
        pure = image if self.style_extractor is None else self.style_extractor(image, scope.in_cache(image, 192))
        return self.describe(pure, scope, keys)

    def describe(self, pure: Tensor, scope: Scope, keys: int | None = None) -> StyleFeatures:
        """From a pure style image."""
        patches = unshuffle(pure, PATCH)
        chosen = sample(patches, keys or patches[0, 0].numel(), scope.weight)
        banks = (cast(PaperLayer, layer).bank(chosen, self.embedding) for layer in self.ete)
        return StyleFeatures(pure, {str(i): bank for i, bank in enumerate(banks)})

    def _start(self, tokens: Tensor, style: Blend, scope: Scope) -> Tensor:
        match self.config.start:
            case "content":
                return tokens
            case "style":
                return self.embedding(resize(style.parts[0].pure, (tokens.shape[2] * PATCH, tokens.shape[3] * PATCH)))
            case "noise":
                return scope.noise("start", tokens.shape[1], tokens).to(tokens.dtype)
            case "zero":
                return torch.zeros_like(tokens)

    def fuse(self, content: ContentFeatures, style: Blend, scope: Scope) -> tuple[Tensor, ...]:
        tokens = self.embedding(content.pure)
        queries = tokens + (sinusoids(tokens, scope) if self.cape is None else self.cape(tokens, scope))
        start = self._start(tokens, style, scope)
        if scope.strength != 1:
            # The identity losses teach the network that a photo in its own style is the photo.
            own = scope.once("own style", lambda: self.extract_style(content.maps[0], scope, OWN_KEYS))
            style = Blend((*style.parts, own), (*(w * scope.strength for w in style.weights), 1 - scope.strength))

        def ete(*inputs: Tensor) -> Tensor:
            queries, output = (x.to(next(self.ete.parameters()).dtype) for x in inputs)
            sequence = rows(output)
            for i, layer in enumerate(self.ete):
                sequence = layer(rows(queries), sequence, style.banks(str(i)))
            return grid(sequence, output)

        return (scope.in_cache(tokens, 256).tiled(ete, queries, start, halo=0, stride=PATCH),)

    def decode(self, fused: tuple[Tensor, ...], style: Blend, scope: Scope) -> Tensor:
        return self.decoder(fused[0], scope)
