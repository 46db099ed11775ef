"""A loss against checkerboards. A decoder makes a cell of pixels at a time, so a pattern locked to those cells is its
cheapest way to a painting's grain."""

import torch.nn.functional as F
from torch import Tensor

from ..puffnet.layers import no_autocast

WINDOW = 8  # cells over which a grain averages out, and a checkerboard does not


def checkerboard_loss(image: Tensor, cell: int = 2) -> Tensor:
    """One value a sample: how far the pixels of a cell differ, on average over each window."""
    with no_autocast(image):
        planes = image.float().flatten(0, 1)[:, None]
        sharp = planes - F.avg_pool2d(planes, cell + 1, 1, cell // 2, count_include_pad=False)  # or a slope would count
        usual = F.avg_pool2d(F.pixel_unshuffle(sharp, cell), WINDOW, ceil_mode=True)
        return (usual - usual.mean(1, keepdim=True)).abs().reshape(len(image), -1).mean(1)
