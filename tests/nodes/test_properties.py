"""Every node, called in process as ComfyUI calls it, on any size, batch, channel count and dtype."""

import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from comfy_server import comfyui_path
from pack import pack_module


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(comfyui_path())
        from comfy.cli_args import args

        args.cpu, args.base_directory = True, str(tmp_path_factory.mktemp("base"))
        nodes = {node.define_schema().node_id.removeprefix("PuffNet"): node for node in pack_module("nodes").NODES}

    def run(name, *inputs, **named):
        tensors = [value for value in (*inputs, *named.values()) if isinstance(value, torch.Tensor)]
        before = [tensor.clone() for tensor in tensors]
        with torch.inference_mode():
            outputs = nodes[name].execute(*inputs, **named).args
        assert all(map(torch.equal, tensors, before)), f"{name} changed an input"
        return outputs

    yield run
    sys.modules.pop("nodes", None)  # ComfyUI's


@pytest.fixture(scope="module")
def loaded(call):
    return call("LoadPuffNet", "fast", "fp32")[0]


@st.composite
def images(draw, batches=(1,)):
    shape = [
        draw(st.sampled_from(batches)),
        draw(st.integers(1, 80)),
        draw(st.integers(1, 80)),
        draw(st.sampled_from([1, 3, 4])),
    ]
    generator = torch.Generator().manual_seed(draw(st.integers(0, 99)))
    return (torch.rand(shape, generator=generator) * 0.9 + 0.1).to(
        draw(st.sampled_from([torch.float32, torch.float16]))
    )


masks = images((1, 3)).map(lambda image: image[..., 0]) | images().map(lambda image: image[0, ..., 0])


def check(picture, photo, batch):
    assert picture.shape == (batch, *photo.shape[1:3], 4 if photo.shape[3] == 4 else 3)
    assert picture.min() >= 0 and picture.max() <= 1
    if photo.shape[3] == 4:
        assert torch.equal(picture[..., 3], photo[..., 3].expand(batch, -1, -1))


@given(images((1, 3)), images((1, 3)), st.floats(0, 2), st.floats(0.25, 4), st.booleans())
def test_stylize(call, photo, painting, strength, stroke_size, video):
    check(call("Stylize", photo, painting, strength, stroke_size, video, 0)[0], photo, max(len(photo), len(painting)))


@settings(max_examples=20)
@given(images((1, 3)), images((1, 3)), images((1, 2)), masks, masks, st.booleans(), st.booleans())
def test_the_stages_with_every_control(call, loaded, photo, painting, palette, pick, region, merge, video):
    originals = [tensor.clone() for tensor in (photo, painting, palette, pick, region)]
    content, pure = call("ContentExtract", loaded, photo)
    assert pure.shape == (*photo.shape[:3], 3)
    style, pure = call("StyleExtract", loaded, painting, 1.0, merge, pick)
    assert pure.shape[1:] == (*painting.shape[1:3], 3)
    (saved,) = call("LoadStyle", loaded, "example")
    (style,) = call("BlendStyles", style, saved, 1.0, 0.5)
    (style,) = call("Variation", *call("Colour", style, 0.5, palette), 7)
    (style,) = call("Region", style, region, saved)
    call("SaveStyle", style, "property")
    (fused,) = call("ETEFuse", loaded, content, style, *call("StrengthList", "0.2, 1.5", photo))
    (picture,) = call("Decode", loaded, fused, video, 64)
    check(picture, photo, max(len(photo), len(style.frames)))
    assert torch.equal(call("Decode", loaded, fused, video, 64)[0], picture)  # cached features were left as they were
    assert all(map(torch.equal, (photo, painting, palette, pick, region), originals))


@settings(max_examples=2)
@given(images((1, 2)), images((1, 2)))
def test_teach(call, loaded, paintings, photos):
    weights, random_state = {k: v.clone() for k, v in loaded.checkpoint.weights.items()}, torch.get_rng_state()
    (taught,) = call("Teach", loaded, paintings, photos, 0.001)
    call("SaveModel", taught, "property")
    assert all(torch.equal(weights[name], value) for name, value in loaded.checkpoint.weights.items())
    assert torch.equal(random_state, torch.get_rng_state())
    check(call("Stylize", photos, paintings[:1], 1.0, 1.0, False, 0, taught)[0], photos, len(photos))


def test_load_images_empty_mask_means_no_mask(call, loaded, photo, starry):
    photo, starry, empty = photo.permute(0, 2, 3, 1), starry.permute(0, 2, 3, 1), torch.zeros(1, 64, 64)
    (style,) = call("Region", call("StyleExtract", loaded, starry, 1.0, False, empty)[0], empty)
    (fused,) = call("ETEFuse", loaded, call("ContentExtract", loaded, photo)[0], style, 1.0)
    assert torch.equal(
        call("Decode", loaded, fused, False, 0)[0], call("Stylize", photo, starry, 1.0, 1.0, False, 0, loaded)[0]
    )


def test_a_strength_list_spreads_over_the_frames(call):
    assert call("StrengthList", "0, 2,", torch.zeros(5, 1, 1, 3)) == ([0, 0.5, 1, 1.5, 2],)
    with pytest.raises(ValueError, match="Write the strengths like"):
        call("StrengthList", "weak; strong")


def test_the_model_is_loaded_again_only_after_comfyui_wanted_its_memory(call, monkeypatch):
    import comfy.model_management as management

    model, image, loads = call("LoadPuffNet", "fast", "fp32")[0], torch.full((1, 32, 32, 3), 0.5), []
    load = management.load_models_gpu
    monkeypatch.setattr(management, "load_models_gpu", lambda *args, **named: loads.append(load(*args, **named)))
    for unload, expected in [(False, 1), (False, 1), (True, 2), (False, 2)]:
        if unload:
            management.unload_all_models()
        call("ContentExtract", model, image)
        assert len(loads) == expected
