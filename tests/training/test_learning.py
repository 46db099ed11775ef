"""The recipes, with the real VGG16."""

import json
from dataclasses import replace
from itertools import islice
from statistics import mean

import pytest
import torch
import torch.nn.functional as F

from puffnet_pack.puffnet.checkpoint import Checkpoint, build
from puffnet_pack.puffnet.errors import PuffNetError
from puffnet_pack.puffnet.network import Blend
from puffnet_pack.puffnet.scope import Scope
from puffnet_pack.training.arguments import evaluate
from puffnet_pack.training.assemble import new_trainer
from puffnet_pack.training.data import Blocks, Cut, Pictures
from puffnet_pack.training.losses import layout, mse, statistics, style_loss
from puffnet_pack.training.options import Options
from puffnet_pack.training.ranks import Ranks
from puffnet_pack.training.vgg import WIDTHS, Vgg
from support import example

CPU = torch.device("cpu")


def trainer(base=None, **options):
    options = Options(
        **{"vgg": "vgg16", "crop": 64, "batch": 1, "workers": 0, "precision": "fp32", "base": base} | options
    )
    photos, paintings = (Pictures.of(example(name, 256)) for name in ("astronaut", "klimt"))
    return new_trainer(options, base and Checkpoint.read(base), photos, paintings, Ranks(CPU))


def falls(steps, name, to):
    values = [figures[name] for figures in steps if name in figures]
    return mean(values[-4:]) < to * mean(values[:4])


@torch.no_grad()
def painting_loss(run):
    """On the same four samples every time: each step's own losses swing with its crops."""
    recipe, phase = run.recipe, run.recipe.phases()[-1]
    block = Blocks(run.photos, run.paintings, (phase.photos, phase.paintings), 4, seed=99)[0]
    torch.manual_seed(0)
    losses = recipe(phase, recipe.prepare(phase, block.photos, block.paintings), torch.arange(4), torch.arange(4), 0)
    return float(losses["content"] + 2 * losses["style"] + 5 * losses["covariance"])


def test_pixels_past_white_are_only_drawn_back(monkeypatch):
    recipe, scope = trainer("fast", refine=True).recipe, Scope()
    photo, painting = example("astronaut", 72), example("klimt", 256)[..., :64, :64]
    image = (photo * 2).requires_grad_()
    monkeypatch.setattr(recipe.network, "decode", lambda *_: image)
    style = Blend((recipe.network.extract_style(painting, scope),))
    recipe.paint(recipe.photos(photo), torch.tensor([0]), style, recipe.looks(painting))["total"].backward()
    clipped = image.grad[image > 1]
    assert clipped.min() == clipped.max() > 0 and image.grad[image < 1].min() < 0


def test_fast_learns_to_rebuild_and_then_to_paint():
    run = trainer(steps=100)
    phases = [replace(phase, block=8, warm_up=3) for phase in run.recipe.phases()]
    run.recipe.phases = lambda: phases
    steps = run.run()
    assert falls(list(islice(steps, 60)), "pixels", 0.8)
    before = painting_loss(run)
    assert ["style" in figures for figures in steps] == [True] * 40
    assert painting_loss(run) < 0.98 * before


def test_paper_learns_with_all_five_losses():
    run = trainer(preset="paper", steps=16)
    pair = torch.stack([example(name, 128)[..., 32:96, 32:96] for name in ("astronaut", "klimt")])
    steps, fixed = [], []
    for figures in run.run():
        steps.append(figures)
        if len(steps) in (1, 16):
            with torch.no_grad():
                fixed.append(run.recipe(None, pair, torch.tensor([0]), torch.tensor([0]), 0))
    assert fixed[1]["total"] < 0.98 * fixed[0]["total"]  # all 16 steps are within the warm-up
    assert fixed[1]["identity_pixels"] < 0.95 * fixed[0]["identity_pixels"]
    weights = {"content": 7, "style": 10, "extractors": 20, "identity_pixels": 70, "identity_features": 1}
    assert steps[0]["total"] == pytest.approx(
        sum(weight * steps[0][name] for name, weight in weights.items()), rel=1e-4
    )
    assert steps[0]["rate"] < steps[3]["rate"] <= 5e-4


def test_painterly_trains_the_extractors_first_and_then_all_else():
    run = trainer(preset="paper", recipe="painterly", steps=40)
    ends = zip(run.recipe.phases(), (0.6, 0.9, 0.95, 1), strict=True)
    phases = [replace(phase, until=until, block=1, reuse=50, warm_up=3) for phase, until in ends]
    run.recipe.phases, network, steps = phases.copy, run.recipe.network, run.run()

    def weights():
        return [next(part.parameters()).clone() for part in (network.content_extractor, network.decoder)]

    next(steps)
    start, extracting = weights(), list(islice(steps, 23))
    middle, rest = weights(), list(steps)
    assert (
        falls(extracting, "pure_content", 0.8) and falls(extracting, "pure_style", 0.8) and falls(rest, "pixels", 0.9)
    )
    assert list(map(torch.equal, start, middle)) == [False, True]
    assert list(map(torch.equal, middle, weights())) == [True, False]
    assert ["checkerboard" in figures for figures in rest if "style" in figures] == [False, False, True, True]


def test_teaching_lowers_the_loss_and_runs_in_mixed_precision():
    run = trainer("fast", steps=40)
    before = painting_loss(run)
    assert len(list(run.run())) == 40
    assert painting_loss(run) < 0.99 * before
    mixed = trainer("fast", steps=2, precision="bf16")
    assert all(0 < figures["gradient"] < 1e4 for figures in mixed.run())
    assert mixed.checkpoint().training["from"]["recipe"] == "fast"


def test_refining_counts_flaws_and_runs_in_mixed_precision():
    (figures,) = trainer("fast", refine=True, steps=1, precision="bf16").run()
    assert {"halo", "gates", "checkerboard"} <= figures.keys() and 0 < figures["gradient"] < 1e4


def test_the_style_extractor_freezes_and_nothing_else_does():
    run = trainer(preset="paper", steps=3, freeze_after=2)
    network = run.recipe.network
    history = [
        [next(part.parameters()).clone() for part in (network.style_extractor, network.content_extractor)]
        for _ in run.run()
    ]
    assert not torch.equal(history[0][0], history[1][0]) and torch.equal(history[1][0], history[2][0])
    assert not torch.equal(history[1][1], history[2][1])


def test_paper_infers_as_it_trains(photo):
    extractor = build(Options(preset="paper").config()).content_extractor
    assert torch.equal(extractor.train()(photo[..., :16, :16]), extractor.eval()(photo[..., :16, :16]))


def test_without_extractors_there_are_six_layers(photo):
    run = trainer(preset="paper", steps=1, extractors=False)
    network = run.recipe.network
    assert len(network.ete) == 6 and not any("extractor" in name for name in network.state_dict())
    assert torch.equal(network.extract_content(photo, Scope()).pure, photo)
    assert "extractors" not in next(run.run())


@torch.no_grad()
def test_each_ablation_changes_its_own_step(photo, starry):
    plain = build(Options(preset="paper").config()).eval()
    photo, starry = photo[..., :32, :48], starry[..., :40, :24]
    for ablation in ({"positions": "sinusoidal"}, {"start": "style"}, {"start": "noise"}, {"start": "zero"}):
        network = build(Options(preset="paper", **ablation).config()).eval()
        unused = network.load_state_dict(plain.state_dict(), strict=False).unexpected_keys
        assert bool(unused) == ("positions" in ablation) and all(key.startswith("cape") for key in unused)
        seen = []
        for net in (plain, network):
            with net.ete[0].register_forward_pre_hook(lambda _, inputs, seen=seen: seen.append(inputs[:2])):
                net(photo, starry)
        (queries, start), (other_queries, other_start) = seen
        assert torch.equal(queries, other_queries) == ("start" in ablation)
        assert torch.equal(start, other_start) == ("positions" in ablation)
        assert (other_start == 0).all() == (ablation.get("start") == "zero")


def test_the_losses_are_the_papers_equations():
    torch.manual_seed(0)
    ours, theirs = ([torch.rand(1, 4, 6, 5).requires_grad_() for _ in range(5)] for _ in range(2))
    pairs = list(zip(ours, theirs, strict=True))
    content = sum(F.mse_loss(F.instance_norm(a), F.instance_norm(b)) for a, b in pairs[3:])
    style = sum(sum(map(F.mse_loss, *(torch.std_mean(x, (2, 3), correction=0) for x in pair))) for pair in pairs)
    found = style_loss(statistics(ours), statistics(theirs))[0]
    torch.testing.assert_close(mse(layout(ours, 1e-5), layout(theirs, 1e-5))[0], content)
    torch.testing.assert_close(found, style, atol=1e-4, rtol=0)
    torch.testing.assert_close(torch.autograd.grad(found, ours), torch.autograd.grad(style, ours), atol=1e-5, rtol=0)


def test_covariances_and_their_gradient_are_the_plain_ones():
    torch.manual_seed(0)
    tap, push = torch.rand(1, 4, 6, 5, requires_grad=True), torch.randn(4, 4)
    found, plain = statistics([tap], covariances=True)[0].covariance[0], tap[0].flatten(1).cov(correction=0)
    torch.testing.assert_close(*((x, *torch.autograd.grad(x, tap, push)) for x in (found, plain)))


def test_rescaling_a_tap_leaves_the_others_alone(photo):
    vgg, scale = Vgg("vgg16", CPU), torch.rand(sum(WIDTHS), generator=torch.Generator().manual_seed(0)) + 0.5
    plain = vgg(photo[..., :48, :48])
    vgg.rescale(scale)
    for tap, before, factors in zip(vgg(photo[..., :48, :48]), plain, scale.split(WIDTHS), strict=True):
        torch.testing.assert_close(tap, before * factors[:, None, None], atol=0.01, rtol=0)


def test_the_loss_network_is_scaled_to_a_mean_of_one(folders):
    vgg, photos = Vgg("vgg16", CPU), Pictures.at(str(folders / "photos"))
    vgg.calibrate(photos)
    for tap in vgg(Cut(160, (256, 384)).many(photos, 0, 2, seed=0)):
        assert tap.mean((0, 2, 3)).median() == pytest.approx(1, abs=0.01)


def test_a_local_vgg19_is_torchvisions(tmp_path, photo):
    from torchvision.models.vgg import cfgs, make_layers

    torch.manual_seed(0)
    layers = make_layers(cfgs["E"])
    for layer in layers:
        layer.padding_mode = "reflect"
    torch.save({f"features.{key}": value for key, value in layers.state_dict().items()}, tmp_path / "vgg.pth")
    vgg = Vgg(str(tmp_path / "vgg.pth"), CPU)
    assert vgg.name == "vgg19"
    torch.testing.assert_close(vgg(photo)[4], layers[:30]((photo - vgg.mean) / vgg.std), atol=1e-5, rtol=0)


def test_a_vgg_in_the_old_format_is_refused_with_the_cause_and_a_source(tmp_path):
    torch.save({"features.0.bias": torch.zeros(64)}, tmp_path / "vgg.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(PuffNetError, match=r"before PyTorch 1\.6.*model\.safetensors"):
        Vgg(str(tmp_path / "vgg.pth"), CPU)


def test_evaluate_scores_and_draws(folders, tmp_path, capsys):
    scores = []
    for strength in ("0", "1"):
        data = ["--content", str(folders / "photos"), "--style", str(folders / "paintings"), "--size", "96"]
        assert evaluate(["fast", *data, "--strength", strength, "--sheet", str(tmp_path / "sheet.jpg")]) == 0
        scores.append(json.loads(capsys.readouterr().out))
    assert scores[0]["Lc"] == 0 < scores[1]["Lc"] and scores[1]["Ls"] < scores[0]["Ls"] / 2
    assert scores[1]["pairs"] == 4 and len(list(tmp_path.glob("sheet*.jpg"))) == 2
