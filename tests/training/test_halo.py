import pytest
import torch
import torch.nn.functional as F

from puffnet_pack.training import halo


@pytest.fixture
def tower():
    """A dark tower from column 80 to 112, against an empty sky."""
    photo = torch.full((1, 3, 192, 192), 0.8)
    photo[..., 80:112] = 0.2
    return photo


def band(width):
    columns = torch.arange(192)
    return ((columns >= 80 - width) & (columns < 112 + width)).expand(1, 1, 192, 192)


def test_the_sky_is_parted_into_beside_the_tower_and_further_off(tower):
    beside, far = (part[0].view(48, 48).amax(0) > 0.5 for part in halo.empty_areas(tower)[0])
    assert beside.nonzero().flatten().tolist() == [16, 17, 18, 29, 30]
    assert far[:14].all() and far[33:].all() and not far[14:33].any()


@pytest.mark.parametrize("photo", [torch.zeros(1, 3, 64, 64), torch.eye(8).repeat(1, 3, 8, 8)], ids=["flat", "busy"])
def test_a_photo_without_both_parts_costs_nothing(photo):
    image = torch.rand(1, 3, 64, 64, requires_grad=True)
    loss = halo.halo_loss(image, F.avg_pool2d(image, 2), halo.empty_areas(photo))
    loss.sum().backward()
    assert loss == 0 and not image.grad.any()


def test_a_calm_band_costs_more_than_even_marks_and_hatching_does_not_hide_it(tower):
    def cost(image):
        tap = F.avg_pool2d(torch.cat((image, (image - image.roll(1, 2)).abs()), dim=1), 2)
        return float(halo.halo_loss(image, tap, halo.empty_areas(tower)))

    marks = F.interpolate(torch.rand(1, 3, 48, 48, generator=torch.Generator().manual_seed(0)), scale_factor=4)
    hatching = (torch.arange(192.0) % 2)[:, None]
    assert cost(marks.where(~band(16), hatching)) > cost(marks.where(~band(16), 0.5)) > 3 * cost(marks)


def test_the_gate_loss_opens_the_band_and_leaves_the_sky(tower):
    areas, gates = halo.empty_areas(tower), (~band(16)).float().requires_grad_()
    halo.gate_loss(gates, areas).sum().backward()
    assert gates.grad[..., 64:76].max() < 0 and not gates.grad[..., :60].any()
    assert halo.gate_loss(torch.ones_like(gates), areas) < 1e-4


def test_a_pale_rim_costs_more_than_an_outline_and_no_change_of_tones_costs_anything(tower):
    rim = band(4) & ~band(0)
    pale, dark, retoned = (halo.rim_loss(x, tower) for x in (tower + 0.1 * rim, tower - 0.1 * rim, tower * 0.5 + 0.3))
    assert pale > 2 * dark > 0.05 and retoned < 0.005


def test_darkening_the_whole_picture_does_not_lower_the_rim_loss(tower):
    image = (tower + 0.1 * (band(4) & ~band(0))).requires_grad_()
    halo.rim_loss(image, tower).backward()
    assert image.grad[..., 76:80].sum() > 0 and abs(image.grad.sum()) < 0.01 * image.grad.abs().sum()
