"""Which of a painting's windows an empty area gets."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from puffnet.marks import window_bank
from support import example, variant


def standing_out(tokens):
    return window_bank(tokens, None).keys[0, 0, :, -1]


def grain(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def test_a_lone_mark_and_the_border_stand_out_and_an_even_grain_does_not():
    tokens = grain(1, 96, 26, 26)
    tokens[..., 12, 12] *= 4
    found = standing_out(tokens).view(11, 11)
    assert found[4:7, 4:7].min() > 0.5 and found[0].min() > 0.3 and found[:, -1].min() > 0.3
    found[4:7, 4:7] = 0
    assert found[1:-1, 1:-1].max() < 0.01


@given(st.integers(2, 30), st.integers(2, 30), st.sampled_from([0, 1, 30]))
def test_some_window_of_any_painting_is_free_to_take(height, width, contrast):
    found = standing_out(grain(1, 8, height, width) * contrast)
    assert found.isfinite().all() and found.min() == 0


def test_an_empty_sky_gets_the_paper_and_not_what_is_drawn_on_it(fast):
    paper = 0.85 + 0.01 * grain(1, 1, 384, 384).expand(-1, 3, -1, -1).clone()
    for top, left in ((30, 40), (200, 240), (230, 30), (20, 250)):
        paper[..., top : top + 96, left : left + 96] = example("astronaut", 256)[..., 16:112, 64:160]
    photo = torch.linspace(0.5, 0.7, 384)[:, None].expand(1, 3, 384, 384).clone()
    photo[..., 256:, :] = example("coffee", 384)[..., :128, :384]

    def scraps(model):
        return model.stylize(photo, paper)[..., :224, :].diff(dim=3).square().mean().sqrt()

    assert scraps(fast) < 0.7 * scraps(variant(shun=False))
