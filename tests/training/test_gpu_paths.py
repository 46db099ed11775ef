"""The branches that only a GPU takes, run on the CPU."""

import pytest
import torch

from puffnet_pack.training.losses import statistics
from support import psnr


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    def run(work):
        with monkeypatch.context() as patch:
            patch.setattr(torch.Tensor, "is_cuda", property(lambda _: True))
            patch.setattr(torch.Tensor, "is_cpu", property(lambda _: False))
            return work()

    return run


def test_they_paint_the_same_picture(model, photo, starry, as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(model.network.replays, "enabled", False)  # recording needs a real one

    def paint():
        return model.stylize(photo, starry, 0.8, stroke_size=2)

    assert psnr(as_on_a_gpu(paint), paint()) > 45


def test_they_give_the_same_statistics_and_gradient(as_on_a_gpu):
    tap = torch.randn(2, 8, 12, 10, generator=torch.Generator().manual_seed(0)).relu().requires_grad_()

    def measure():
        (found,) = statistics([tap])
        return found.mean, found.std, *torch.autograd.grad((found.mean * found.std).sum(), tap)

    torch.testing.assert_close(as_on_a_gpu(measure), measure())
