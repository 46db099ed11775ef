"""train.py: saving, resuming, and surviving."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import puffnet
from puffnet.checkpoint import Checkpoint
from puffnet_pack.puffnet.config import PRESETS, Config
from puffnet_pack.training import loop
from puffnet_pack.training.arguments import train
from puffnet_pack.training.data import Pictures
from puffnet_pack.training.fast_recipe import FastRecipe
from support import ROOT, as_format, python

SCRIPT = ROOT / "training" / "train.py"


def steps_of(folder):
    return Checkpoint.read(folder / "model.safetensors").training["steps"]


def same_state(a, b):
    first, second = (load_file(folder / "state.safetensors") for folder in (a, b))
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def at_step(monkeypatch, number, action):
    real = loop.Trainer._step

    def step(self, *arguments):
        if self.position.step == number:
            action(self)
        return real(self, *arguments)

    monkeypatch.setattr(loop.Trainer, "_step", step)


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert train([*flags, "--out", str(out), "--steps", "14"]) == 0
    return out


def test_a_run_leaves_a_model_curves_and_a_preview(unbroken, photo, starry):
    assert puffnet.load(unbroken / "model.safetensors").stylize(photo, starry).isfinite().all()
    curves = EventAccumulator(str(unbroken / "curves")).Reload().Tags()["scalars"]
    assert {"pixels", "features", "content", "style", "covariance", "identity", "total"} <= set(curves)
    with Image.open(next((unbroken / "previews").iterdir())) as sheet:
        assert sheet.size == (5 * 132 + 4, 4 * 132 + 4)


def test_a_killed_run_resumes_to_the_same_weights(flags, unbroken, tmp_path):
    command = [
        sys.executable,
        SCRIPT,
        *flags,
        "--out",
        tmp_path,
        "--steps",
        "14",
        "--save-every",
        "4",
        "--workers",
        "1",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as process:
        while not (tmp_path / "previews" / "0000008.jpg").exists():
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert steps_of(tmp_path) < 14
    assert train(["--out", str(tmp_path), "--resume", "--workers", "0"]) == 0
    assert same_state(tmp_path, unbroken)


@pytest.mark.parametrize(
    "recipe",
    [["--preset", "paper", "--freeze-after", "1"], ["--preset", "paper", "--recipe", "painterly"], ["--from", "fast"]],
)
def test_ctrl_c_saves_and_the_run_goes_on_unchanged(flags, recipe, tmp_path, monkeypatch):
    command = [*flags, *recipe, "--steps", "3", "--out"]
    assert train([*command, str(tmp_path / "whole")]) == 0
    with monkeypatch.context() as patch:
        at_step(patch, 1, lambda _: signal.raise_signal(signal.SIGINT))
        assert train([*command, str(tmp_path / "split")]) == 130
    assert steps_of(tmp_path / "split") == 2
    assert train([*command, str(tmp_path / "split"), "--resume"]) == 0
    assert same_state(tmp_path / "split", tmp_path / "whole")


def test_a_run_is_never_overwritten_or_changed_under_way(flags, unbroken, capsys):
    before = (unbroken / "state.safetensors").read_bytes()
    assert train([*flags, "--out", str(unbroken)]) == 1
    assert "--resume" in capsys.readouterr().err
    assert train(["--out", str(unbroken), "--resume", "--seed", "4"]) == 1
    assert "cannot change" in capsys.readouterr().err
    assert (unbroken / "state.safetensors").read_bytes() == before


def test_a_run_of_an_earlier_format_goes_on(flags, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(PRESETS, "fast", Config("fast", width=96, layers=1))
        at_step(patch, 9, lambda _: signal.raise_signal(signal.SIGINT))
        assert train([*flags, "--out", str(tmp_path / "new"), "--steps", "14"]) == 130
    for version in "1234":
        shutil.copytree(tmp_path / "new", tmp_path / version)
        as_format(int(version), tmp_path / "new" / "state.safetensors", tmp_path / version / "state.safetensors")
    for name in ("new", *"1234"):
        assert train(["--out", str(tmp_path / name), "--resume"]) == 0
    assert all(steps_of(tmp_path / old) == 14 and same_state(tmp_path / old, tmp_path / "new") for old in "1234")


def test_refining_goes_on_from_the_bundled_weights(flags, tmp_path, capsys):
    command = [*flags, "--out", str(tmp_path), "--refine", "--steps", "2"]
    assert train(command) == 1 and "--from" in capsys.readouterr().err
    assert train([*command, "--from", "fast"]) == 0
    before, after = Checkpoint.read("fast"), Checkpoint.read(tmp_path / "model.safetensors")
    assert after.training["recipe"] == "fast" and after.training["from"]["steps"] == before.training["steps"]
    name = "embedding.middle.0.weight"  # which teaching would leave alone
    assert 0 < (after.weights[name] - before.weights[name]).abs().max() < 0.01


@pytest.mark.parametrize("network", [[], ["--from", "fast"], ["--from", "fast", "--refine"]])
def test_a_recipe_for_another_network_is_refused(flags, network, tmp_path, capsys):
    assert train([*flags, *network, "--recipe", "painterly", "--steps", "1", "--out", str(tmp_path)]) == 1
    assert "--preset paper" in capsys.readouterr().err and not any(tmp_path.iterdir())


def full_disk(monkeypatch):
    def write_bytes(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_bytes)


def poisoned(monkeypatch):
    real = FastRecipe.forward
    monkeypatch.setattr(FastRecipe, "forward", lambda *a: {name: v * torch.nan for name, v in real(*a).items()})


@pytest.mark.parametrize(("trouble", "cause"), [(full_disk, "No space"), (poisoned, "NaN")])
def test_trouble_leaves_the_last_good_checkpoint(unbroken, trouble, cause, tmp_path, monkeypatch, capsys):
    shutil.copytree(unbroken, tmp_path, dirs_exist_ok=True)
    trouble(monkeypatch)
    assert train(["--out", str(tmp_path), "--resume", "--steps", "19"]) == 1
    assert cause in capsys.readouterr().err
    assert same_state(tmp_path, unbroken) and steps_of(tmp_path) == 14
    assert not list(tmp_path.glob(".partial*"))


def test_bad_files_are_skipped_and_counted(flags, folders, tmp_path, capsys):
    photos = shutil.copytree(folders / "photos", tmp_path / "photos")
    (photos / "notes.txt").write_text("stray")
    (photos / "empty.png").touch()
    (photos / "half.jpg").write_bytes((photos / "nested" / "coffee.jpg").read_bytes()[:9000])
    Image.new("LA", (1, 1)).save(photos / "tiny.png")
    Image.new("I;16", (7, 5000)).save(photos / "sliver.tif")
    assert train([*flags, "--content", str(photos), "--out", str(tmp_path / "out"), "--minutes", "0.01"]) == 0
    assert "Skipped 2 unreadable files" in capsys.readouterr().err


def test_a_large_folder_is_not_read_through_first(folders, tmp_path):
    shutil.copy(folders / "photos" / "nested" / "coffee.jpg", tmp_path / "a.jpg")
    for i in range(100):
        (tmp_path / f"b{i}.jpg").touch()
    pictures = Pictures.at(str(tmp_path))
    assert not pictures.skipped
    assert {pictures.nth(i, seed=0).size for i in range(101)} == {(600, 400)} and len(pictures.skipped) == 100


def test_offline_an_empty_folder_is_reported_first_and_then_what_to_download(flags, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    empty = python(SCRIPT, *flags, "--style", tmp_path, "--out", tmp_path / "out", env=offline)
    assert empty.returncode == 1 and "no images" in empty.stderr
    missing = python(SCRIPT, *flags, "--out", tmp_path / "out", env=offline)
    assert missing.returncode == 1 and "timm/vgg16.tv_in1k" in missing.stderr and "loss_networks" in missing.stderr
    assert "Traceback" not in empty.stderr + missing.stderr


def test_two_processes_train_one_model(flags, tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--standalone", "--local-addr", "127.0.0.1"]
    result = python(
        *launch, SCRIPT, *flags, "--out", tmp_path, "--steps", "6", env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    assert result.returncode == 0, result.stderr
    training = Checkpoint.read(tmp_path / "model.safetensors").training
    assert (training["device"], training["steps"], training["samples"]) == ("2 x cpu", 6, 12)
