import os
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import puffnet
from puffnet.cli import main
from puffnet.images import to_pil
from support import distance, psnr, python


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, photo, starry, klimt):
    monkeypatch.chdir(tmp_path)
    for name, image in {"photo.png": photo, "starry.png": starry, "klimt.png": klimt}.items():
        puffnet.write_image(image, name)


def stylize(line):
    return main(["stylize", *line.split(), "--device", "cpu", "--precision", "fp32"])


def test_every_control_gives_what_python_gives(fast):
    photo, starry, klimt = map(puffnet.read_image, ("photo.png", "starry.png", "klimt.png"))
    controls = "--strength 0.8 --stroke-size 0.5 --colour 0.5 --palette klimt.png --seed 3 --tile 64"
    assert stylize(f"photo.png --style starry.png --style klimt.png --weight 3 --weight 1 {controls} -o out.png") == 0
    style = puffnet.blend([fast.extract_style(image, stroke_size=0.5) for image in (starry, klimt)], [3, 1])
    assert psnr(puffnet.read_image("out.png"), fast.stylize(photo, style.with_colour(0.5, klimt), 0.8, seed=3)) > 50


def test_masks_and_saved_styles():
    puffnet.write_image(torch.tensor([1.0, 1, 0, 0]).expand(1, 1, 4, 4), "left.png")
    style = "--style starry.png --mask left.png --style-mask left.png"
    assert main(["save-style", *style.split(), "-o", "look"]) == 0
    assert (
        stylize(f"photo.png {style} -o direct.png") == stylize("photo.png --style look.safetensors -o saved.png") == 0
    )
    photo, direct, saved = map(puffnet.read_image, ("photo.png", "direct.png", "saved.png"))
    assert psnr(direct, saved) > 50
    assert torch.equal(direct[..., 100:], photo[..., 100:]) and distance(direct[..., :50], photo[..., :50]) > 0.05


def test_a_folder_carries_on_past_a_bad_file(tmp_path, capsys, photo):
    for name in ("a.jpg", "trip/b.png"):
        puffnet.write_image(photo, f"in/{name}")
    (tmp_path / "in/aa.jpg").write_text("<html>")
    (tmp_path / "in/notes.txt").write_text("stray")
    for _ in range(2):  # the second run does not take the first one's results as inputs
        assert stylize("in --style starry.png -o in/out") == 1
        assert capsys.readouterr().err.splitlines() == [f"puffnet: {os.path.join('in', 'aa.jpg')}: not an image."]
    assert sorted(path.name for path in (tmp_path / "in/out").rglob("*.*")) == ["a.jpg", "b.png"]


@pytest.mark.parametrize("output", ["photo.png", "starry.png", ".", "link.png", "sub/../photo.png"])
def test_an_input_is_never_written_over(tmp_path, output):
    (tmp_path / "sub").mkdir()
    os.link("photo.png", "link.png")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.png")}
    assert stylize(f"photo.png --style starry.png -o {output}") == 1
    assert {path: path.read_bytes() for path in tmp_path.glob("*.png")} == before


def test_two_inputs_never_share_an_output(photo, capsys):
    puffnet.write_image(photo, "other/photo.png")
    assert stylize("photo.png other/photo.png --style starry.png -o out") == 1
    assert "both" in capsys.readouterr().err


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def full_disk(self, path, *_, **__):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", full_disk)
    assert stylize("photo.png --style starry.png -o out/a.png") == 1
    assert not list((tmp_path / "out").iterdir())


def test_help_does_not_import_torch():
    result = python("-X", "importtime", "-m", "puffnet", "stylize", "--help")
    assert "--strength" in result.stdout and "torch" not in result.stderr


def frames_of(photo, count, width=96):
    return [to_pil(photo[..., :64, 4 * i : 4 * i + width]) for i in range(count)]


def test_a_gif_keeps_its_frames_and_timing(photo):
    first, *rest = frames_of(photo, 3)
    first.save("a.gif", save_all=True, append_images=rest, duration=[40, 120, 300], loop=2)
    assert stylize("a.gif --style a.gif -o out.gif") == 0
    with Image.open("out.gif") as out:
        assert out.info["loop"] == 2
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(out)] == [40, 120, 300]
    assert stylize("a.gif --style starry.png -o out.jpg") == 1


def test_a_folder_of_frames_is_steadied_in_counting_order(fast, photo):
    os.mkdir("in")
    for number, frame in zip((9, 10, 11), frames_of(photo, 3), strict=True):
        frame.save(f"in/{number}.png")
    assert stylize("in --video --style starry.png -o out") == 0
    clip = torch.cat([puffnet.read_image(f"in/{number}.png") for number in (9, 10, 11)])
    assert (
        psnr(puffnet.read_image("out/11.png"), fast.stylize(clip, puffnet.read_image("starry.png"), video=True)[2:])
        > 50
    )


RATE = Fraction(30000, 1001)


def write_clip(path, frames, codec="libx264", sound="aac"):
    with av.open(path, "w") as container:
        video, audio = container.add_stream(codec, rate=RATE), container.add_stream(sound, rate=48000, layout="mono")
        video.codec_context.width, video.codec_context.height = frames[0].size
        video.codec_context.pix_fmt = "yuv444p" if video.codec_context.width % 2 else "yuv420p"
        for frame in [*map(av.VideoFrame.from_image, frames), None]:
            container.mux(video.encode(frame))
        tone = av.AudioFrame.from_ndarray(np.sin(np.arange(9600, dtype=np.float32) / 9)[None] / 2, "fltp", "mono")
        tone.sample_rate, tone.pts = 48000, 0
        container.mux([*audio.encode(tone), *audio.encode(None)])


@pytest.mark.parametrize(
    ("source", "target", "width", "codecs"),
    [("a.mp4", "b.mp4", 96, ()), ("a.mkv", "b.webm", 95, ()), ("a.avi", "b.mp4", 96, ("mpeg4", "pcm_s16le"))],
)
def test_a_clip_keeps_its_rate_sound_and_colours(fast, photo, starry, source, target, width, codecs):
    write_clip(source, frames_of(photo, 6, width), *codecs)
    assert stylize(f"{source} --style starry.png -o {target}") == 0
    with av.open(target) as clip:
        frames = list(clip.decode(video=0))
    assert np.diff([frame.time for frame in frames]) == pytest.approx([float(1 / RATE)] * 5, abs=2e-3)
    colours = fast.stylize(photo[..., :64, :width], starry).mean((0, 2, 3))
    assert frames[0].to_ndarray(format="rgb24").mean((0, 1)) / 255 == pytest.approx(colours, abs=0.015)
    with av.open(target) as clip:
        sound = np.concatenate([frame.to_ndarray().ravel() for frame in clip.decode(audio=0)])
    assert 9600 <= len(sound) < 12500 and sound.std() > 0.25


def test_a_broken_clip_or_no_pyav_is_explained(tmp_path, capsys, monkeypatch):
    (tmp_path / "a.mp4").write_text("<html>")
    assert stylize("a.mp4 --style starry.png -o b.mp4") == 1
    assert "a.mp4" in capsys.readouterr().err and not (tmp_path / "b.mp4").exists()
    monkeypatch.setitem(sys.modules, "av", None)
    assert stylize("a.mp4 --style starry.png -o b.mp4") == 1
    assert "'video' extra" in capsys.readouterr().err
