"""The paper preset against what its authors' code makes of a seeded checkpoint."""

import os
import pickle
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import puffnet
from puffnet.checkpoint import Checkpoint
from puffnet.cli import main
from puffnet.convert import convert
from support import ROOT, psnr, python

PARITY = Path(os.environ.get("PUFFNET_PARITY", ROOT.parent / "shared" / "parity"))
pytestmark = pytest.mark.skipif(not PARITY.is_dir(), reason="set PUFFNET_PARITY to the parity folder")
cuda = pytest.param("cuda", marks=pytest.mark.cuda)


@pytest.fixture(scope="module")
def five_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("five")
    assert python(PARITY / "seeded_checkpoint.py", folder).returncode == 0
    return folder


@pytest.fixture(scope="module")
def converted(five_files, tmp_path_factory):
    path = tmp_path_factory.mktemp("converted") / "paper.safetensors"
    assert main(["convert", str(five_files), "-o", str(path)]) == 0
    return path


@pytest.mark.parametrize("tile", [None, 64])
@pytest.mark.parametrize("device", ["cpu", cuda])
def test_every_stage_matches(converted, device, tile, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    expected = load_file(PARITY / "expected.safetensors")
    model = puffnet.load(converted, device, "fp32")
    content, style = (
        model.extract_content(expected["content"], tile=tile),
        model.extract_style(expected["style"], tile=tile),
    )
    found = {
        "pure_content": content.frames[0].features.pure,
        "pure_style": style.frames[0][0].paintings[0].features.pure,
        "fused": model.fuse(content, style, tile=tile).frames[0].coats[0].features[0],
        "image": model.stylize(expected["content"], expected["style"], tile=tile),
    }
    for name, value in found.items():
        wanted = expected[name].clamp(0, 1) if name == "image" else expected[name]
        assert (value - wanted).abs().max() <= 1e-4 * expected[name].abs().max(), name


def test_bf16_stays_close_on_weights_that_magnify_rounding(converted, photo, starry):
    exact, half = (puffnet.load(converted, "cpu", precision) for precision in ("fp32", "bf16"))
    whole = half.stylize(photo, starry)
    assert psnr(whole, exact.stylize(photo, starry)) > 40
    assert psnr(whole, half.stylize(photo, starry, tile=64)) > 40


def test_conversion_keeps_fp32_and_never_overwrites(five_files, converted):
    assert {w.dtype for w in Checkpoint.read(converted).weights.values() if w.is_floating_point()} == {torch.float32}
    before = converted.read_bytes()
    assert main(["convert", str(five_files), "-o", str(converted)]) == 1
    assert converted.read_bytes() == before


def test_conversion_runs_no_pickled_code(five_files, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for file in five_files.iterdir():
        (tmp_path / file.name).symlink_to(file)
    (tmp_path / "decoder_iter_200000.pth").write_bytes(pickle.dumps(Payload(), protocol=2))
    with pytest.raises(puffnet.PuffNetError, match="decoder_iter_200000"):
        convert(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(puffnet.PuffNetError, match="detail_iter_N"):
        convert(tmp_path)
