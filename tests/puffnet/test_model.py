import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import puffnet
from puffnet import PuffNetError
from puffnet.checkpoint import Checkpoint, build
from puffnet.loading import prepare
from support import colour_gap, distance, example, psnr, with_every_control


def test_a_photo_takes_the_paintings_colours_and_marks(fast):
    photo, painting = example("rocket"), example("starry_night")
    result = fast.stylize(photo, painting)
    assert colour_gap(result, painting) < 0.05 < colour_gap(photo, painting)

    def sky_texture(image):
        return image[..., 20:120, 130:270].diff(dim=2).std()

    assert sky_texture(result) > 5 * sky_texture(photo)
    layouts = torch.stack([torch.nn.functional.avg_pool2d(x.mean(1), 16).flatten() for x in (photo, result)])
    assert layouts.corrcoef()[0, 1] > 0.6


def test_the_stages_give_what_stylize_gives_every_time(model, photo, starry):
    state = torch.get_rng_state()
    staged = model.decode(model.fuse(model.extract_content(photo), model.extract_style(starry)))
    assert torch.equal(staged, model.stylize(photo, starry))
    assert torch.equal(state, torch.get_rng_state())


@given(
    st.tuples(st.integers(1, 2), st.integers(1, 4), st.integers(1, 70), st.integers(1, 70)),
    st.tuples(st.integers(1, 4), st.integers(1, 70), st.integers(1, 70)),
    st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.float64]),
    st.sampled_from([0.25, 1, 1.2, 4]),
)
def test_any_two_sizes_give_the_contents_size(model, content_shape, style_shape, dtype, stroke_size):
    torch.manual_seed(0)
    content, style = torch.rand(content_shape).to(dtype), torch.rand(1, *style_shape).to(dtype)
    before = content.clone(), style.clone()
    result = model.stylize(content, style, stroke_size=stroke_size)
    batch, channels, *size = content_shape
    assert result.shape == (batch, 3 if channels % 2 else 4, *size)
    assert result.dtype == dtype
    assert result.min() >= 0 and result.max() <= 1
    assert torch.equal(content, before[0]) and torch.equal(style, before[1])
    if channels % 2 == 0:
        assert torch.equal(result[:, 3], content[:, -1])


def test_a_result_does_not_depend_on_its_batch(model, photo, starry):
    photos, styles = torch.cat((photo, photo.flip(3) ** 2)), torch.cat((starry, 1 - starry))
    together = model.stylize(photos, styles)
    assert psnr(together[1:], model.stylize(photos[1:], styles[1:])) > 70
    assert psnr(model.stylize(photo, styles)[:1], together[:1]) > 70


@pytest.mark.parametrize("part", ["content_extractor", "style_extractor", "marks", "ete", "decoder"])
def test_every_part_of_fast_is_trained_and_does_work(fast, part, photo, starry):
    checkpoint = Checkpoint.read("fast")
    torch.manual_seed(0)
    untrained = {k: v for k, v in build(checkpoint.config).state_dict().items() if k.startswith(part)}
    reset = prepare(Checkpoint(checkpoint.config, checkpoint.weights | untrained, {}), torch.device("cpu"), "fp32")
    assert psnr(reset.stylize(photo, starry), fast.stylize(photo, starry)) < 42


@pytest.mark.parametrize(("precision", "least"), [("bf16", 30), ("fp16", 40)])
def test_half_precisions_look_the_same_and_stay_finite(model, paper_file, precision, least, photo, starry):
    half = puffnet.load("fast" if model.network.config.preset == "fast" else paper_file, "cpu", precision)
    photo, starry, blank = photo[..., :64, :96], starry[..., :64, :80], torch.ones(1, 3, 24, 24)
    assert psnr(half.stylize(photo, starry), model.stylize(photo, starry)) > least
    for content, style in [(blank, starry), (photo, blank), (blank, blank * 0)]:
        assert half.stylize(content, style).isfinite().all()


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_every_control_runs_in_half_precision(model, paper_file, precision, photo, starry, klimt):
    half = puffnet.load("fast" if model.network.config.preset == "fast" else paper_file, "cpu", precision)
    photo, starry, klimt = photo[..., :40, :72], starry[..., :48, :48], klimt[..., :48, :48]
    assert psnr(*(with_every_control(m, photo, starry, klimt, tile=64) for m in (half, model))) > 28


def test_results_are_ordinary_tensors(model, photo, starry):
    pure = model.extract_content(photo).pure, model.extract_style(starry).pure
    assert not any(x.is_inference() for x in (model.stylize(photo, starry), *pure))


def test_pure_images_have_the_pictures_sizes(model, photo, starry):
    assert model.extract_content(photo).pure.shape == photo.shape
    assert model.extract_style(starry).pure.shape == starry.shape


def test_pure_content_forgets_a_colour_cast(fast, photo):
    cast = photo * torch.tensor([0.7, 0.8, 0.9])[:, None, None] + 0.1
    assert distance(fast.extract_content(cast).pure, fast.extract_content(photo).pure) < distance(cast, photo) / 4


def test_features_of_another_model_are_refused(fast, paper, photo, starry):
    content, style = fast.extract_content(photo), fast.extract_style(starry)
    with pytest.raises(PuffNetError, match="content came from another model"):
        paper.fuse(content, paper.extract_style(starry))
    with pytest.raises(PuffNetError, match="style came from another model"):
        paper.fuse(paper.extract_content(photo), style)
    with pytest.raises(PuffNetError, match="fused features came from another model"):
        paper.decode(fast.fuse(content, style))
    assert puffnet.load("fast", "cpu", "fp32").fuse(content, style).frames


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (torch.full((1, 3, 8, 8), torch.nan), {}, "NaN"),
        (torch.zeros(0, 3, 8, 8), {}, "empty"),
        (torch.zeros(3, 3, 8, 8), {}, "Cannot pair 3 photos and 2 styles"),
        (torch.zeros(1, 8, 8, 3), {}, "BCHW"),
        (torch.zeros(1, 3, 8, 8, dtype=torch.uint8), {}, "floats"),
        (torch.full((1, 3, 8, 8), 255.0), {}, "0..1"),
        (torch.zeros(1, 1, 1, 1).expand(1, 3, 30000, 30000), {}, "limit"),
        (torch.zeros(1, 3, 8, 8), {"strength": 2.5}, "strength"),
        (torch.zeros(1, 3, 8, 8), {"strength": float("nan")}, "strength"),
        (torch.zeros(1, 3, 8, 8), {"strength": []}, "empty"),
        (torch.zeros(1, 3, 8, 8), {"stroke_size": 0}, "stroke size"),
        (torch.zeros(1, 3, 8, 8), {"tile": 8}, "tile"),
    ],
)
def test_bad_input_gets_its_reason(fast, content, options, cause):
    with pytest.raises(PuffNetError, match=cause):
        fast.stylize(content, torch.rand(2, 3, 8, 8), **options)


def test_progress_rises_to_one_and_can_cancel(fast, photo, starry):
    seen = []
    fast.stylize(photo.repeat(2, 1, 1, 1), starry, stroke_size=2, tile=64, progress=seen.append)
    assert seen == pytest.approx(sorted(seen)) and seen[-1] == pytest.approx(1)

    def cancel(share):
        if share > 0.2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fast.stylize(photo, starry, progress=cancel)
