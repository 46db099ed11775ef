"""The `fast` preset's embedding, shared by both images. It learns to predict VGG's features cheaply."""

from torch import Tensor, nn

from .layers import NarrowConv, PRelu, Residual, conv, he_init
from .scope import Scope

FINE, MIDDLE = 24, 48  # channels at a half and at a quarter of the picture's size


class ConvEmbedding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(he_init(NarrowConv(3, FINE, stride=2)), PRelu(FINE, 0.3))
        self.middle = nn.Sequential(he_init(conv(FINE, MIDDLE, 4, stride=2), 0.7), Residual(MIDDLE, 1))
        self.tokens = nn.Sequential(he_init(conv(MIDDLE, width, 4, stride=2), 0.7), Residual(width, 1))

    def forward(self, image: Tensor, scope: Scope) -> tuple[Tensor, Tensor, Tensor]:
        fine = scope.tiled(lambda part: self.fine((part - 0.5).mul_(4)), image, halo=2)
        middle = scope.tiled(self.middle, fine, halo=8, stride=2)
        return fine, middle, scope.tiled(self.tokens, middle, halo=16, stride=4)
