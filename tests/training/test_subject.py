import pytest
import torch

from puffnet_pack.training.subject import subject_loss
from support import example


@pytest.fixture(scope="module")
def portrait():
    return example("astronaut", 256)


@pytest.fixture(scope="module")
def tiles():
    shades = torch.rand(1, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    return shades.repeat_interleave(16, 2).repeat_interleave(16, 3).expand(-1, 3, -1, -1)


def test_other_colours_less_contrast_and_a_grain_cost_nothing(portrait):
    grain = torch.randn(portrait.shape, generator=torch.Generator().manual_seed(0))
    assert subject_loss(0.3 * portrait.flip(1) + 0.5 + 0.1 * grain, portrait) == 0


def test_marks_cost_more_the_more_they_bury_the_subject(portrait, tiles):
    pictures = torch.cat([portrait.lerp(tiles, share) for share in (0.2, 0.7, 1)])
    light, heavy, all_ = subject_loss(pictures, portrait.expand_as(pictures))
    assert 0 == light < heavy < all_


def test_an_empty_sky_may_take_any_marks(tiles):
    sky = torch.linspace(0.5, 0.7, 256).expand_as(tiles)
    assert subject_loss(tiles, sky) < 0.01


def test_its_gradient_leads_back_to_the_subject_even_from_a_blank(portrait):
    blank = torch.ones_like(portrait, requires_grad=True)
    (gradient,) = torch.autograd.grad(subject_loss(blank, portrait).sum(), blank)
    assert subject_loss(blank - 0.2 * gradient / gradient.abs().max(), portrait) == 0
