"""Each fast form of a layer against the plain one."""

from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from puffnet.checkpoint import Checkpoint
from puffnet.content_extractor import Coupling, _bottleneck, _small_branch, stem
from puffnet.decoder import _between
from puffnet.ete import Cape, attend
from puffnet.folding import fold
from puffnet.layers import NarrowConv, PRelu, UpConv, channels_last, overlap_add, product
from puffnet.manner import Dial
from puffnet.marks import _mixture
from puffnet.matching import Affine, moments, sample, transport
from puffnet.padding import _AsVolume, padded
from puffnet.resample import enlarge_window, resize, shuffle, stretch, unshuffle
from puffnet.scope import Scope
from puffnet.tiles import Window
from puffnet.winograd import WideConv

sides = st.integers(1, 40)


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@given(sides, sides)
def test_up_conv_is_nearest_then_a_reflect_padded_convolution(height, width):
    layer, x = UpConv(3, 5), torch.randn(2, 3, height, width)
    enlarged = F.pad(F.interpolate(x, scale_factor=2), (1, 1, 1, 1), mode="reflect")
    torch.testing.assert_close(layer(x), F.conv2d(enlarged, layer.weight, layer.bias))


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_a_folded_network_equals_the_trained_one(preset, paper_file, photo, starry):
    checkpoint = Checkpoint.read("fast" if preset == "fast" else paper_file)
    # Without the table of colours, in which rounding can move a pixel to the next cell.
    checkpoint = replace(checkpoint, config=replace(checkpoint.config, tones=False))
    plain, folded = checkpoint.network().eval(), checkpoint.network()
    fold(folded)
    assert not any(isinstance(m, torch.nn.BatchNorm2d) and m.num_features > 3 for m in folded.modules())
    results = []
    for network in (plain, folded):
        torch.manual_seed(0)
        results.append(network(photo[..., :64, :96], starry[..., :80, :64]))
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


@given(sides, sides)
def test_cape_is_adaptive_pooling_and_a_bilinear_resize(height, width):
    cape, x = Cape(4), torch.randn(1, 4, height, width)
    plain = F.interpolate(cape.project(F.adaptive_avg_pool2d(x, 18)), (height, width), mode="bilinear")
    torch.testing.assert_close(cape(x, Scope()), plain, atol=1e-5, rtol=0)


@given(st.sampled_from([3, 24, 48]), st.sampled_from([1, 33, 201]), st.sampled_from([1, 150]), st.integers(1, 2))
def test_padding_by_rows_is_replicate_padding(channels, height, width, margin):
    x = torch.rand(2, channels, height, width)
    assert torch.equal(padded(x, margin), F.pad(x, (margin,) * 4, mode="replicate"))


@pytest.mark.parametrize("mode", ["replicate", "reflect"])
@given(st.sampled_from([1, 3, 8]), st.integers(3, 9), st.integers(3, 9), st.integers(1, 2))
@torch.enable_grad()
def test_padding_as_a_volume_is_padding_and_stays_channels_last(mode, channels, height, width, margin):
    x = torch.randn(2, channels, height, width, requires_grad=True)
    found, plain = _AsVolume.apply(x, margin, mode), F.pad(x, (margin,) * 4, mode=mode)
    assert torch.equal(found, plain) and found.is_contiguous(memory_format=torch.channels_last)
    push = torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, push.clone()) for y in (found, plain)))


@given(sides, sides)
def test_prelu_in_runs_is_prelu(height, width):
    layer, x = PRelu(24), torch.randn(2, 24, height, width)
    assert torch.equal(layer.apply(lambda m: m.weight.uniform_())(x), F.prelu(x, layer.weight))


@given(sides, sides, st.sampled_from([1, 2]))
def test_a_convolution_in_pairs_is_the_convolution(height, width, stride):
    layer, x = NarrowConv(3, 24, stride).bfloat16(), torch.randn(2, 3, height * stride, width * stride).bfloat16()
    plain = F.conv2d(
        F.pad(x.float(), (stride,) * 4, mode="replicate"), layer.weight.float(), layer.bias.float(), stride
    )
    torch.testing.assert_close(layer(channels_last(x)).float(), plain, atol=0.02, rtol=0)


@given(sides, sides)
def test_a_layer_takes_in_the_map_before_it_and_the_dial_after(height, width):
    layer, x = NarrowConv(24, 24), torch.randn(1, 24, height, width)
    before, after = Affine(torch.randn(1, 24, 24), torch.randn(1, 1, 24)), Dial(*torch.randn(2, 1, 1, 24))
    torch.testing.assert_close(_between(layer, before, after)(x), after(layer(before(x))), atol=1e-3, rtol=0)


@given(st.integers(1, 2), st.sampled_from([1, 30, 9000]), st.sampled_from([1, 3, 48]))
def test_a_product_is_a_matrix_product(count, length, outputs):
    vectors, matrix, offset = (torch.randn(count, *shape) for shape in ((length, 48), (48, outputs), (1, outputs)))
    torch.testing.assert_close(product(vectors, matrix, offset), vectors @ matrix + offset, atol=1e-4, rtol=0)


@pytest.mark.parametrize("keys", [1, 5, 400])
def test_a_mixture_of_the_few_heaviest_marks_is_nearly_that_of_all(keys):
    attention, values = (torch.randn(1, 300, keys) * 8).softmax(2), torch.randn(1, keys, 64)
    assert (_mixture(attention, values) - attention @ values).std() < 0.02


@pytest.mark.parametrize(("heads", "dtype"), [(4, torch.bfloat16), (1, torch.float32)])
@pytest.mark.parametrize("biased", [False, True])
def test_attention_in_pieces_is_attention(biased, heads, dtype):
    queries, keys, values = (torch.randn(1, heads, count, 8).to(dtype) for count in (4400 // heads, 1000, 1000))
    bias = torch.randn(1, 1, 1, 1000).to(dtype) if biased else torch.zeros(1)
    plain = (queries.float() @ keys.float().mT + bias).softmax(3) @ values.float()
    assert (attend(queries, keys, values, bias if biased else None) - plain).std() < 0.02 * plain.std()


def test_a_coupling_can_be_inverted():
    coupling, x = Coupling(8, _small_branch), torch.randn(1, 8, 5, 5)
    for weight in coupling.parameters():
        weight.normal_(std=0.3)
    a, b = coupling(x).chunk(2, dim=1)
    a = (a - coupling.eta(b)) / coupling.rho(b).exp()
    torch.testing.assert_close(torch.cat((a, b - coupling.phi(a)), dim=1), coupling.mix(x), atol=1e-4, rtol=0)


def test_overlap_add_is_fold():
    windows = torch.randn(2, 3, 6, 4, 6, 5)
    columns = windows.permute(0, 5, 2, 4, 1, 3).reshape(2, 5 * 36, 12)
    torch.testing.assert_close(overlap_add(windows), F.fold(columns, (14, 18), 6, stride=4))


@given(sides, sides, st.integers(0, 50), st.integers(0, 50))
def test_a_window_of_an_enlargement_is_that_part_of_the_whole(height, width, taller, wider):
    x, size = torch.rand(1, 3, height, width), (height + taller, width + wider)
    window = Window(size[0] // 3, size[1] // 2, *size)
    torch.testing.assert_close(enlarge_window(x, size, window, x.device), window.of(resize(x, size)), atol=1e-5, rtol=0)


@given(sides, sides, st.sampled_from([2, 8]))
def test_stretch_is_a_bilinear_resize(height, width, factor):
    x = torch.rand(2, 3, height, width)
    torch.testing.assert_close(stretch(x, factor), resize(x, (height * factor, width * factor)))


@given(sides, sides, st.sampled_from([3, 24]))
def test_an_affine_map_is_a_matrix_product(height, width, channels):
    x, matrix, offset = torch.rand(1, channels, height, width), torch.randn(channels, channels), torch.randn(channels)
    plain = torch.einsum("bchw,cd->bdhw", x, matrix) + offset[:, None, None]
    torch.testing.assert_close(Affine(matrix[None], offset[None, None])(x), plain, atol=1e-5, rtol=0)


def same_with_gradients(quick, plain, x, weights, atol):
    with torch.enable_grad():
        results = [layer(x.requires_grad_()) for layer in (quick, plain)]
        push = torch.randn(results[0].shape) / results[0][:, 0].numel() ** 0.5
        found = [(y, *torch.autograd.grad(y, (x, *weights), push)) for y in results]
    torch.testing.assert_close(*found, atol=atol, rtol=0)


@pytest.mark.parametrize("size", [(8, 12), (5, 7), (2, 2), (44, 44), (70, 96)])
@pytest.mark.parametrize("form", [("reflect", True), ("zeros", False)])
def test_winograd_equals_the_convolution_and_its_gradients(size, form):
    layer = WideConv(70, 90, *form)
    plain = partial(torch.nn.Conv2d._conv_forward, layer, weight=layer.weight, bias=layer.bias)
    same_with_gradients(layer, plain, torch.randn(3, 70, *size), list(layer.parameters()), 2e-4)


@pytest.mark.parametrize(("make", "channels"), [(stem, 3), (partial(_bottleneck, 4), 4)])
def test_a_chain_equals_its_layers_one_by_one(make, channels):
    chain = make()
    for name, value in chain.state_dict().items():
        if "running" in name:
            value.uniform_(0.5, 1)
    plain = partial(torch.nn.Sequential.forward, chain)
    same_with_gradients(chain, plain, torch.randn(2, channels, 6, 7) * 3, list(chain.parameters()), 1e-4)


def test_shuffle_undoes_unshuffle():
    x = torch.rand(2, 3, 8, 12)
    assert torch.equal(shuffle(unshuffle(x, 4), 4), x)


def test_transport_gives_the_targets_moments():
    x, style = (
        torch.einsum("ij,bjhw->bihw", torch.eye(6) + torch.randn(6, 6) / 5, torch.randn(1, 6, 40, 50)) for _ in "xs"
    )
    moved = transport(moments(x, 1e-4), moments(style + 3, 1e-4))(x)
    torch.testing.assert_close(moved.mean((2, 3)), style.mean((2, 3)) + 3, atol=1e-3, rtol=0)
    torch.testing.assert_close(moved[0].flatten(1).cov(), style[0].flatten(1).cov(), atol=0.02, rtol=0)


@given(st.sampled_from([3, 24, 96]), sides, st.floats(0, 10))
def test_moments_are_the_same_with_and_without_a_gradient(channels, side, scale):
    x = torch.randn(2, channels, side, 9) * torch.rand(channels, 1, 1) ** 4 * scale
    with torch.enable_grad():
        stepped = moments(x.clone().requires_grad_(), 0.01)
    for name, exact in vars(moments(x, 0.01)).items():
        torch.testing.assert_close(getattr(stepped, name), exact, atol=2e-3 * float(exact.abs().max()), rtol=0)


def test_samples_follow_the_weight():
    columns = torch.arange(64.0).expand(1, 1, 64, 64)
    assert sample(columns, 500, (columns < 16).float()).max() == 15
    assert sample(columns, 512).unique().numel() == 64
