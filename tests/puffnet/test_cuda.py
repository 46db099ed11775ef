import pytest
import torch

import puffnet
from puffnet.graphs import PLAIN_RUNS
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


@pytest.mark.parametrize("home", ["cpu", "cuda"])
@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_a_replay_paints_what_a_plain_run_does(preset, paper_file, home, photo, starry, monkeypatch):
    replayed, plain = (puffnet.load("fast" if preset == "fast" else paper_file, "cuda") for _ in range(2))
    replays, real = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(real(graph)))
    found, wanted = [], []
    for i in range(2 * PLAIN_RUNS + 4):
        pictures = photo.roll(9 * i, 3).to(home), starry.roll(i, 1).to(home)
        options = {"strength": 0.8, "stroke_size": 2, "seed": int(i > PLAIN_RUNS + 1)}
        found.append(replayed.stylize(*pictures, **options))
        plain.network.replays.clear()
        wanted.append(plain.stylize(*pictures, **options))
    assert len(replays) >= 16 and all(psnr(a, b) > 60 for a, b in zip(found, wanted, strict=True))


def test_moving_the_weights_drops_the_recordings_and_their_memory(photo, starry):
    model = puffnet.load("fast", "cuda")
    pictures = [model.stylize(photo, starry) for _ in range(PLAIN_RUNS + 2)]
    held = torch.cuda.memory_allocated()
    model.network.cpu().cuda()
    assert torch.cuda.memory_allocated() < held
    assert psnr(model.stylize(photo, starry), pictures[-1]) > 60
