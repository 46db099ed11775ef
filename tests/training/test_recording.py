"""What recording a step needs of the code, as far as it can be checked without a GPU."""

import pytest
import torch
from recording import META, FromTheCpu

from puffnet_pack.puffnet.checkpoint import build
from puffnet_pack.training.fast_recipe import FastRecipe
from puffnet_pack.training.options import Options
from puffnet_pack.training.painterly_recipe import PainterlyRecipe
from puffnet_pack.training.paper_recipe import PaperRecipe
from puffnet_pack.training.vgg import Vgg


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
