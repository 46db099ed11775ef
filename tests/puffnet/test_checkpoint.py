import json
from dataclasses import replace

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import puffnet
from puffnet import PuffNetError
from puffnet.bundled import EXAMPLES, bundled_weights
from puffnet.checkpoint import Checkpoint
from puffnet.scope import Scope
from support import as_format, psnr, variant

FAST = bundled_weights()["fast"]
STYLE = EXAMPLES / "blend.safetensors"


def edited(source, path, tensors=None, **fields):
    with safe_open(source, "pt") as file:
        metadata = file.metadata() | {k: v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()}
    save_file(load_file(source) | (tensors or {}), path, metadata)


def test_the_bundled_weights_are_small_and_say_how_they_were_trained():
    checkpoint = Checkpoint.read("fast")
    assert FAST.stat().st_size < 15e6
    assert {weight.dtype for weight in checkpoint.weights.values()} == {torch.float16}
    assert checkpoint.training["recipe"] == "fast" and checkpoint.training["vgg"] == "vgg16"


def test_the_paper_preset_has_the_papers_sizes(paper_file):
    network = Checkpoint.read(paper_file).network()
    sizes = {name: sum(p.numel() for p in part.parameters()) for name, part in network.named_children()}
    sizes["ete"] += sizes.pop("cape")
    assert sizes == {
        "content_extractor": 98_845,
        "style_extractor": 147_559,
        "embedding": 98_816,
        "ete": 9_719_808,
        "decoder": 3_505_219,
    }


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.write_bytes(FAST.read_bytes()[:-100]), "truncated"),
        (lambda path: path.write_text("<html>"), "not a safetensors file"),
        (lambda path: save_file({"x": torch.zeros(1)}, path), "not a Puff-Net checkpoint"),
        (lambda path: path.write_bytes(STYLE.read_bytes()), "it is a style"),
        (lambda path: edited(FAST, path, format_version="5"), "newer Puff-Net"),
        (lambda path: edited(FAST, path, config={"preset": "fast", "width": 2**40, "layers": 1}), "width"),
        (lambda path: edited(FAST, path, config={"preset": "fast", "width": 96, "layers": 10**9}), "layers"),
        (lambda path: edited(FAST, path, config={"preset": "paper", "width": 2048, "layers": 24}), "does not fit"),
        (lambda path: edited(FAST, path, config="{"), "damaged"),
        (lambda path: edited(FAST, path, {"skip": torch.full((48, 1, 1), torch.nan)}), "NaN"),
    ],
)
def test_a_bad_checkpoint_gets_a_one_line_reason(make, cause, tmp_path):
    make(tmp_path / "bad.safetensors")
    with pytest.raises(PuffNetError, match=rf"bad\.safetensors: .*{cause}") as caught:
        puffnet.load(tmp_path / "bad.safetensors")
    assert "\n" not in str(caught.value)


@pytest.fixture(scope="module")
def two_couplings(tmp_path_factory):
    """The bundled weights with a second coupling that does nothing."""
    path, checkpoint = tmp_path_factory.mktemp("older") / "two.safetensors", Checkpoint.read(FAST)
    second = {k.replace("couplings.0", "couplings.1"): v * 0 for k, v in checkpoint.weights.items() if "couplings" in k}
    torch.nn.init.dirac_(second["content_extractor.couplings.1.mix.weight"])
    Checkpoint(replace(checkpoint.config, couplings=2), checkpoint.weights | second, checkpoint.training).write(path)
    return path


def test_a_checkpoint_of_format_1_paints_as_if_the_later_layers_were_not_there(two_couplings, photo, starry, tmp_path):
    as_format(1, two_couplings, tmp_path / "old.safetensors")
    old, new = Checkpoint.read(tmp_path / "old.safetensors"), Checkpoint.read(two_couplings)
    assert old.training == new.training
    assert all(torch.equal(old.weights[name], new.weights[name]) for name in load_file(tmp_path / "old.safetensors"))
    network = old.network()
    dials = network.manner.dials(network.extract_style(starry[..., :64, :64], Scope()).traits["manner"], 1)
    assert all((dial.gain == 1).all() and not dial.shift.any() for dial in dials.values())
    assert (network.focus(torch.randn(1, 96, 4, 4), dials["focus"], 1) == 1).all()
    assert puffnet.load(tmp_path / "old.safetensors").stylize(photo, starry).isfinite().all()


@pytest.mark.parametrize("version", [2, 3])
def test_an_older_checkpoint_keeps_its_look_when_saved_again(version, two_couplings, fast, photo, starry, tmp_path):
    as_format(version, two_couplings, tmp_path / "old.safetensors")
    old = Checkpoint.read(tmp_path / "old.safetensors")
    assert all(torch.equal(old.weights[name], weight) for name, weight in load_file(two_couplings).items())
    old.write(tmp_path / "again.safetensors")
    pictures = [puffnet.load(path, "cpu", "fp32").stylize(photo, starry) for path in tmp_path.iterdir()]
    assert torch.equal(*pictures) and psnr(pictures[0], fast.stylize(photo, starry)) < 45
    assert psnr(pictures[0], variant(tones=version == 3, inks=False, shun=False).stylize(photo, starry)) > 60


def test_asking_for_paper_says_how_to_get_it():
    with pytest.raises(PuffNetError, match=r"train\.py.*convert"):
        puffnet.load("paper")


LOOK = {"paintings": [0], "weights": [1], "mask": None, "colour": 0, "palette": None, "seed": 0}


@pytest.mark.parametrize(
    "fields",
    [
        {"frames": []},
        {"frames": [[LOOK | {"paintings": [7]}]]},
        {"frames": [[LOOK | {"weights": [-1]}]]},
        {"frames": [[LOOK | {"palette": "0"}]]},
        {"paintings": [{"image": "0", "stroke_size": 1e9}]},
    ],
)
def test_a_damaged_style_is_refused(fast, fields, tmp_path):
    edited(STYLE, tmp_path / "bad.safetensors", **fields)
    with pytest.raises(PuffNetError, match=r"bad\.safetensors: a damaged style"):
        puffnet.load_style(fast, tmp_path / "bad.safetensors")


def test_a_style_of_format_1_opens(fast):
    assert puffnet.load_style(fast, STYLE).frames[0][0].weights == (0.5, 0.5)
