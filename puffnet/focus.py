"""Where a photo can give way to the painting, and where it must stay itself."""

import torch.nn.functional as F
from torch import Tensor, nn

from .layers import conv, he_init
from .manner import Dial


class Focus(nn.Module):
    """Three factors in 0..2 for each token: for new marks, the photo's coarse detail, and its fine detail."""

    WIDTH = 32

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = he_init(conv(width, self.WIDTH), 0.5), he_init(conv(self.WIDTH, 3), 0)

    def forward(self, tokens: Tensor, dial: Dial, amount: float) -> Tensor:
        return 1 + self.last(F.leaky_relu(dial(self.first(tokens)), 0.1, inplace=True)).tanh() * amount
