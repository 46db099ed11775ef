"""What recording a step needs of the code, as far as it can be checked without a GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from puffnet_pack.puffnet.checkpoint import build
from puffnet_pack.puffnet.graphs import Replay, overwrite, remembered
from puffnet_pack.training.fast_recipe import FastRecipe
from puffnet_pack.training.losses import Statistics
from puffnet_pack.training.options import Options
from puffnet_pack.training.painterly_recipe import PainterlyRecipe
from puffnet_pack.training.paper_recipe import PaperRecipe
from puffnet_pack.training.vgg import Vgg

META = torch.device("meta")  # its tensors have no values to read


class FromTheCpu(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if any(isinstance(x, torch.Tensor) and x.is_cpu for x in tree_leaves((args, kwargs, result))):
            self.found.append(operation)
        return result


@pytest.mark.parametrize(("kind", "preset"), [(FastRecipe, "fast"), (PaperRecipe, "paper"), (PainterlyRecipe, "paper")])
def test_a_second_step_reads_no_value_and_takes_nothing_from_the_cpu(kind, preset, monkeypatch):
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)  # which does not know that device
    options, chosen = Options(preset=preset, crop=64), torch.arange(2, device=META)
    recipe = kind(build(options.config()), Vgg("vgg16", torch.device("cpu")).to(META), options).to(META)
    phase = recipe.phases()[-1]
    recipe.enter(phase)
    with torch.no_grad():
        block = (torch.empty(2, 3, cut.side, cut.side, device=META) for cut in (phase.photos, phase.paintings))
        targets = recipe.prepare(phase, *block)
    recipe(phase, targets, chosen, chosen, 0)
    with FromTheCpu() as spy:
        recipe(phase, targets, chosen, chosen, 0)["total"].backward()
    assert not spy.found


def test_a_recording_keeps_its_constants_when_the_cache_drops_them():
    ones, replay = remembered(1)(torch.ones), Replay(META)
    first = replay(lambda: ones(2))
    ones(3)
    assert replay(lambda: ones(2)) is first and ones(2) is not first


def test_overwriting_reaches_every_tensor_in_place():
    def nested(x):
        return x[0], [Statistics(x[1], x[2]), Statistics(x[3], x[4], x[5])]

    kept, new = torch.zeros(6, 2), torch.arange(1.0, 13).view(6, 2)
    overwrite(nested(kept), nested(new))
    assert torch.equal(kept, new)
