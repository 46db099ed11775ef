"""A loss against checkerboards. The decoder's last layer makes 2x2 pixels at a time, so a pattern locked to them is
its cheapest way to a painting's grain."""

import torch.nn.functional as F
from torch import Tensor

from ..puffnet.layers import no_autocast

WINDOW = 16  # pixels over which a grain averages out, and a checkerboard does not


def checkerboard_loss(image: Tensor) -> Tensor:
    """One value a sample: how far the four pixels of a 2x2 cell differ, on average over each window."""
    with no_autocast(image):
        planes = image.float().flatten(0, 1)[:, None]
        sharp = planes - F.avg_pool2d(planes, 3, 1, 1, count_include_pad=False)  # or a slope would count
        usual = F.avg_pool2d(F.pixel_unshuffle(sharp, 2), WINDOW // 2, ceil_mode=True)
        return (usual - usual.mean(1, keepdim=True)).abs().reshape(len(image), -1).mean(1)
