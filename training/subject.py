"""A loss against losing the subject. The content loss is held only on average, so tiles or stipple can bury a photo."""

import torch.nn.functional as F
from torch import Tensor

from ..puffnet.layers import no_autocast

ENOUGH = 0.68  # a correlation at which the subject is plain to see
FAINT = 0.05  # the contrast of a photo whose shapes count half


def _shapes(image: Tensor) -> Tensor:
    """Its lights and darks between about 12 and 60 pixels across."""
    cells = F.avg_pool2d(image.float().mean(1, keepdim=True), 4)
    near, far = (F.avg_pool2d(cells, side, 1, side // 2, count_include_pad=False) for side in (3, 15))
    return (near - far).flatten(1)


def subject_loss(image: Tensor, photos: Tensor) -> Tensor:
    """One value a sample: how far its shapes fall short of following the photo's. It is 0 for most pictures."""
    with no_autocast(image):
        painted, own = _shapes(image), _shapes(photos)
        contrast = own.square().mean(1)
        likeness = (painted * own).mean(1) * ((painted.square().mean(1) + 1e-5) * (contrast + 1e-5)).rsqrt()
        return (ENOUGH - likeness).relu() * contrast / (contrast + FAINT**2)
