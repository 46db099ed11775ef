"""The last step of `fast`: the painting's tones and inks."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from puffnet.grade import grade
from puffnet.matching import SAMPLES, Affine, sample
from puffnet.network import Bank
from puffnet.tones import tones
from support import example, variant

RAMP = torch.linspace(0, 1, 256).expand(1, 3, 32, 256)
RED, CREAM, BLUE = torch.tensor([[0.8, 0.15, 0.1], [0.95, 0.9, 0.7], [0.1, 0.1, 0.4]])[..., None, None]


def bank(painting):
    inks = sample(painting, 384)[:, None]
    return Bank(inks, inks)


def grading(image, painting, amount=1.0, banks=()):
    unchanged = Affine(torch.eye(3).expand(len(image), 3, 3), torch.zeros(len(image), 1, 3))
    return grade(unchanged, sample(image, SAMPLES), tones(sample(painting, SAMPLES)), list(banks), amount)


def graded(image, *args, **options):
    return grading(image, *args, **options)(image)


def noise(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def tint(image):
    return image - image.mean(1, keepdim=True)


@given(st.integers(1, 3), st.integers(1, 60), st.integers(1, 60), st.integers(0, 99))
def test_a_picture_keeps_its_own_tones_and_any_at_no_amount(count, height, width, seed):
    image = noise(count, 3, height, width, seed=seed)
    assert torch.equal(graded(image, image), image)
    assert torch.equal(graded(image, image**3, 0, [(bank(image**3), 1)]), image)
    assert torch.allclose(graded(image, image**3)[-1:], graded(image[-1:], image[-1:] ** 3), atol=5e-3)
    whole, last = (graded(x, x**3, 1, [(bank(x**3), 1)]) for x in (image, image[-1:]))
    assert (whole[-1:] - last).abs().mean() < 1e-3


def test_a_ramp_takes_a_prints_paper_and_ink_without_bands():
    print_ = torch.where(RAMP < 0.5, BLUE, CREAM)
    line = graded(RAMP, print_)[0, :, 0]
    assert torch.allclose(line[:, 40], BLUE.flatten(), atol=0.08)
    assert torch.allclose(line[:, -40], CREAM.flatten(), atol=0.08)
    assert line.diff().abs().max() < 4 / 255


def test_masked_out_pixels_give_no_tones():
    assert tones(sample(RAMP, SAMPLES, (RAMP[:, :1] > 0.5).float())).min() > 0.49


def test_a_tint_that_the_painting_lacks_gives_way_to_an_ink_and_keeps_its_brightness():
    print_ = torch.where(RAMP < 0.5, RED, CREAM)
    image = print_.clone()
    image[..., :2, -8:] = torch.tensor([0.7, 1.0, 0.85])[:, None, None]  # mint, as bright as the cream
    result = graded(image, print_, 1, [(bank(print_), 1)])
    assert (result - print_).abs().max() < 0.3 * (image - print_).abs().max()
    assert torch.allclose(result.sum(1), image.sum(1), atol=0.01)


def test_a_blend_keeps_the_inks_of_both_paintings():
    red, blue = (torch.where(RAMP < 0.5, ink, CREAM) for ink in (RED, BLUE))
    image = torch.cat((red, blue), dim=2)
    assert (graded(image, image, 1, [(bank(red), 0.7), (bank(blue), 0.3)]) - image).abs().max() < 0.01
    assert (graded(image, image, 1, [(bank(red), 1)]) - image).abs().max() > 0.2


def test_the_gradient_is_the_curves_slope():
    image = RAMP.clone().requires_grad_()
    result = grading(RAMP, RAMP**3)(image)
    result.sum().backward()
    slope = (result[0, 0, 0, 200] - result[0, 0, 0, 160]).item() * 255 / 40
    assert slope > 1.3 and image.grad[0, 0, 0, 160:200].mean() == pytest.approx(slope, rel=0.05)


@pytest.mark.parametrize("channel", range(3))
def test_the_gradient_follows_the_inks(channel):
    image, painting = noise(1, 3, 96, 96), noise(1, 3, 64, 64, seed=1).round()
    table, step = grading(image, painting, 1, [(bank(painting), 1)]), torch.eye(3)[channel, :, None, None] * 0.05
    change = (table(image + step) - table(image - step))[:, 0] / 0.1
    table(image.requires_grad_())[:, 0].sum().backward()
    assert torch.stack((change.flatten(), image.grad[:, channel].flatten())).corrcoef()[0, 1] > 0.7


def test_a_drawing_in_grey_gives_a_grey_picture(fast):
    pictures = example("astronaut", 256), example("starry_night", 256).mean(1, keepdim=True)
    inked, toned, plain = (
        tint(model.stylize(*pictures)).abs().mean() for model in (fast, variant(inks=False), variant(tones=False))
    )
    assert inked < 1 / 255 and inked < 0.5 * toned and toned < plain


def test_nan_comes_out_as_nan_so_that_the_trainer_can_skip_the_step():
    assert graded(RAMP * torch.nan, RAMP, 1, [(bank(RAMP), 1)]).isnan().all()
