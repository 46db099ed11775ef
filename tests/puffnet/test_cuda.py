import pytest
import torch

import puffnet
from support import example, psnr, with_every_control

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize(("precision", "least"), [("fp32", 45), ("fp16", 38), ("bf16", 28)])
@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_each_precision_matches_the_cpu(preset, paper_file, precision, least, photo, starry, request):
    model = puffnet.load("fast" if preset == "fast" else paper_file, "cuda", precision)
    assert psnr(model.stylize(photo, starry), request.getfixturevalue(preset).stylize(photo, starry)) > least
    assert model.stylize(torch.ones_like(photo), torch.ones_like(starry)).isfinite().all()


def test_every_control_runs_on_the_device(fast, photo, starry, klimt):
    painted = with_every_control(puffnet.load("fast", "cuda", "fp32"), photo.cuda(), starry.cuda(), klimt.cuda())
    assert painted.is_cuda and psnr(painted.cpu(), with_every_control(fast, photo, starry, klimt)) > 35


def test_tiles_and_running_out_of_memory_change_nothing():
    model, photo, painting = puffnet.load("fast", "cuda"), example("rocket", 4096), example("starry_night")
    whole = model.stylize(photo, painting, tile=8192)
    assert psnr(model.stylize(photo, painting, tile=512), whole) > 40
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(400e6 / torch.cuda.get_device_properties(0).total_memory)
    try:
        assert psnr(model.stylize(photo, painting, tile=8192), whole) > 40
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
