import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from puffnet_pack.training.data import Cut, Pictures
from puffnet_pack.training.mock_styles import INKS, mock
from support import example


@pytest.fixture(scope="module")
def paintings():
    return example("klimt")[..., 100:228, 100:228].repeat(16, 1, 1, 1)


def in_few_colours(images):
    """The share of each one's pixels that its commonest colours cover."""
    codes = ((images * 11).round() * torch.tensor([1, 12, 144])[:, None, None]).sum(1).long().flatten(1)
    return torch.stack([row.bincount(minlength=INKS + 1).topk(INKS + 1)[0].sum() / len(row) for row in codes])


def test_prints_have_few_inks_and_drawings_pale_paper(paintings):
    mocked = mock(paintings, 0)
    assert in_few_colours(mocked[::2]).mean() > 1.5 * in_few_colours(paintings).mean()
    assert mocked[1::4].mean(1).flatten(1).quantile(0.8, 1).min() > 0.7


def test_a_mosaic_lays_tiles_on_an_empty_painting():
    grey = torch.full((16, 3, 96, 96), 0.6)
    assert mock(grey, 0)[3::4].std((2, 3)).mean() > 0.08


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 6), st.integers(16, 70), st.sampled_from([0, 1, None]), st.integers(0, 2**32 - 1))
def test_any_batch_gives_pictures_that_follow_from_the_seed(count, side, flat, seed):
    images = torch.rand(count, 3, side, side, generator=torch.Generator().manual_seed(seed))
    images = images if flat is None else images.fill_(flat)
    mocked = mock(images, seed)
    assert mocked.shape == images.shape and 0 <= mocked.min() <= mocked.max() <= 1
    assert torch.equal(mocked, mock(images, seed))


def test_only_the_share_asked_for_is_redone(paintings):
    plain, mixed = (Cut(64, (80, 128), True, mocked=s).many(Pictures.of(paintings), 0, 8, seed=1) for s in (0, 0.25))
    assert [torch.equal(*pair) for pair in zip(plain, mixed, strict=True)] == [False] * 2 + [True] * 6
