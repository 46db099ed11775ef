from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from puffnet.checkpoint import Checkpoint
from puffnet.loading import prepare
from puffnet.tones import curve, tones
from support import example

RAMP = torch.linspace(0, 1, 256).expand(1, 3, 32, 256)


def toned(image, painting, amount=1.0):
    return curve(tones(image, None), tones(painting, None), amount)(image)


@given(st.integers(1, 3), st.integers(1, 60), st.integers(1, 60), st.integers(0, 99))
def test_a_picture_keeps_its_own_tones_and_any_at_no_amount(count, height, width, seed):
    image = torch.rand(count, 3, height, width, generator=torch.Generator().manual_seed(seed))
    assert torch.equal(toned(image, image), image)
    assert torch.equal(toned(image, image**3, 0), image)
    assert torch.allclose(toned(image, image**3)[-1:], toned(image[-1:], image[-1:] ** 3), atol=5e-3)


def test_a_ramp_takes_a_prints_paper_and_ink_without_bands():
    ink, paper = torch.tensor([0.1, 0.1, 0.4]), torch.tensor([0.95, 0.9, 0.7])
    print_ = torch.where(RAMP < 0.5, ink[:, None, None], paper[:, None, None])
    line = toned(RAMP, print_)[0, :, 0]
    assert torch.allclose(line[:, 40], ink, atol=0.08) and torch.allclose(line[:, -40], paper, atol=0.08)
    assert line.diff().abs().max() < 4 / 255


def test_masked_out_pixels_give_no_tones():
    assert tones(RAMP, (RAMP[:, :1] > 0.5).float()).min() > 0.49


def test_the_gradient_is_the_curves_slope():
    image = RAMP.clone().requires_grad_()
    result = curve(tones(RAMP, None), tones(RAMP**3, None), 1)(image)
    result.sum().backward()
    slope = (result[0, 0, 0, 200] - result[0, 0, 0, 160]).item() * 255 / 40
    assert slope > 1.3 and image.grad[0, 0, 0, 160:200].mean() == pytest.approx(slope, rel=0.05)


def test_a_drawing_in_grey_gives_less_tint_with_tones_than_without(fast):
    def tint(model):
        result = model.stylize(example("astronaut", 256), example("starry_night", 256).mean(1, keepdim=True))
        return (result - result.mean(1, keepdim=True)).abs().mean()

    checkpoint = Checkpoint.read("fast")
    plain = replace(checkpoint, config=replace(checkpoint.config, tones=False))
    assert tint(fast) < 0.8 * tint(prepare(plain, torch.device("cpu"), "fp32"))


def test_nan_comes_out_as_nan_so_that_the_trainer_can_skip_the_step():
    assert toned(RAMP * torch.nan, RAMP).isnan().all()
