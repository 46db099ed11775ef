from dataclasses import replace

import pytest
import torch

from puffnet_pack.puffnet.checkpoint import Checkpoint
from puffnet_pack.training.assemble import new_trainer
from puffnet_pack.training.data import Cut, Pictures, hold
from puffnet_pack.training.options import Options
from puffnet_pack.training.ranks import Ranks
from puffnet_pack.training.teach import teach
from support import example

pytestmark = pytest.mark.cuda
CUDA = torch.device("cuda")


def pictures(*names):
    return Pictures.of(torch.cat([example(name, 400)[..., :200, :200] for name in names]))


@pytest.mark.parametrize(
    "recipe",
    [
        {"base": "fast", "refine": True},
        {"preset": "paper", "freeze_after": 10},
        {"preset": "paper", "recipe": "painterly"},
    ],
    ids=["fast", "published", "painterly"],
)
def test_replayed_steps_learn_as_plain_ones_do(recipe):
    options = Options(vgg="vgg16", crop=64, batch=2, steps=10, precision="fp32", **recipe)
    runs = []
    for replayable in (True, False):
        base = options.base and Checkpoint.read(options.base)
        trainer = new_trainer(options, base, pictures("astronaut", "coffee"), pictures("klimt", "harvest"), Ranks(CUDA))
        phases = [replace(trainer.recipe.phases()[-1], block=2, reuse=2)]
        trainer.recipe.replayable, trainer.recipe.phases = replayable, phases.copy
        steps = trainer.run()
        totals = [next(steps)["total"]]
        before = torch.cat([weight.detach().flatten() for weight in trainer.recipe.parameters()])
        totals += [figures["total"] for figures in steps]
        runs.append((totals, torch.cat([weight.detach().flatten() for weight in trainer.recipe.parameters()]) - before))
    (totals, change), (plain_totals, plain_change) = runs
    assert totals == pytest.approx(plain_totals, rel=0.05)
    assert (change - plain_change).norm() < 0.3 * plain_change.norm()


def test_pictures_on_the_device_give_the_same_crops():
    held, cut = pictures("klimt", "harvest"), Cut(96, (100, 300), bold=True, vivid=True)
    assert hold([held], CUDA)
    crops = cut.many(held, 0, 8, seed=1)
    assert crops.is_cuda
    torch.testing.assert_close(crops.cpu(), cut.many(pictures("klimt", "harvest"), 0, 8, seed=1), atol=1e-3, rtol=0)


def test_teaching_runs_on_the_device(photo, starry):
    base = Checkpoint.read("fast")
    taught = teach(base, starry, photo, 0.1, CUDA, lambda *_: None)
    assert any(not torch.equal(weight, base.weights[name]) for name, weight in taught.weights.items())
