"""What recording needs of the code, as far as it can be checked without a GPU."""

from copy import deepcopy

import pytest
import torch
from recording import META, FromTheCpu

from puffnet.graphs import Replay, overwrite, remembered
from puffnet.nested import mapped, taken_apart
from puffnet.network import Blend
from puffnet.painter import Painter
from puffnet.progress import silent
from puffnet.style import Look


def test_a_second_run_of_the_stages_reads_no_value_and_takes_nothing_from_the_cpu(model, monkeypatch):
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)  # which does not know that device
    painter, image = Painter(deepcopy(model.network).to(META), 128, silent), torch.empty(1, 3, 200, 150, device=META)

    def stages():
        look = Look((painter.extract_style(image, 2),))
        return painter.decode(painter.fuse(painter.extract_content(image, 2), (look,), 0.8), None)

    with torch.no_grad():
        stages()
        with FromTheCpu() as spy:
            assert stages().shape == image.shape
    assert not spy.found


def test_a_recording_keeps_its_constants_when_the_cache_drops_them():
    ones, replay = remembered(1)(torch.ones), Replay(META)
    first = replay.plainly(lambda: ones(2))
    ones(3)
    assert replay.plainly(lambda: ones(2)) is first and ones(2) is not first


@pytest.fixture
def blends(fast, starry):
    images = starry, starry.flip(3), starry[..., :64]
    return [Blend((fast.extract_style(image).frames[0][0].paintings[0].features,)) for image in images]


def test_a_form_tells_apart_all_but_the_numbers(blends):
    first, flipped, narrow = blends
    assert taken_apart(first)[1] == taken_apart(flipped)[1]
    others = narrow, Blend(first.parts, (0.5,)), mapped(first, torch.Tensor.half)
    assert len({taken_apart(value)[1] for value in (first, *others)}) == 4


def test_overwriting_reaches_every_tensor(blends):
    slots = mapped(blends[0], torch.zeros_like)
    overwrite(slots, blends[1])
    pairs = list(zip(taken_apart(slots)[0], taken_apart(blends[1])[0], strict=True))
    assert len(pairs) > 20 and all(torch.equal(a, b) and a is not b for a, b in pairs)
