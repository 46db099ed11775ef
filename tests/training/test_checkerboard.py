import pytest
import torch

from puffnet_pack.training.checkerboard import checkerboard_loss

Y, X = torch.meshgrid(torch.arange(64), torch.arange(64), indexing="ij")


def cost(plane):
    return float(checkerboard_loss(plane.expand(1, 3, 64, 64)))


@pytest.mark.parametrize("pattern", [X + Y, X, Y, X + Y + X // 32], ids=["board", "columns", "rows", "two boards"])
def test_a_pattern_locked_to_the_pixels_costs_far_more_than_a_grain_as_strong(pattern):
    grain = torch.randint(2, (64, 64), generator=torch.Generator().manual_seed(0))
    assert cost(pattern % 2) > 5 * cost(grain)


@pytest.mark.parametrize("plane", [X / 64, (X + Y) // 2 % 2], ids=["slope", "hatching"])
def test_slopes_and_wider_marks_cost_next_to_nothing(plane):
    assert cost(plane) < 0.02 * cost((X + Y) % 2)


def test_a_pattern_locked_to_larger_cells_counts_only_for_that_cell():
    locked, drifting = ((X % period < 4).float().expand(1, 3, 64, 64) for period in (8, 7))
    assert checkerboard_loss(locked, 8) > 5 * checkerboard_loss(drifting, 8)
    assert checkerboard_loss(locked) < 0.1 * checkerboard_loss(locked, 8)


def test_each_sample_has_its_own_value():
    images = torch.stack((torch.zeros(3, 64, 64), ((X + Y) % 2).expand(3, -1, -1)))
    assert checkerboard_loss(images).tolist() == pytest.approx([0, cost((X + Y) % 2)])
