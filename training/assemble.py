"""From options to a trainer."""

import os

import torch

from ..puffnet.checkpoint import Checkpoint, build
from ..puffnet.config import Config
from ..puffnet.errors import PuffNetError
from ..puffnet.loading import best_dtype
from .data import Pictures, hold
from .fast_recipe import FastRecipe
from .loop import Trainer
from .options import Options
from .painterly_recipe import PainterlyRecipe
from .paper_recipe import PaperRecipe
from .ranks import Ranks
from .recipe import Recipe
from .teach_recipe import TeachRecipe
from .vgg import Vgg


def _mixed(options: Options, device: torch.device) -> bool:
    if options.precision != "auto":
        return options.precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return best_dtype(device) == torch.bfloat16


def assemble(
    options: Options, start: Config | Checkpoint, photos: Pictures, paintings: Pictures, ranks: Ranks
) -> Trainer:
    """A trainer for a new network, or for a checkpoint. Its loss network is not yet scaled."""
    torch.manual_seed(options.seed)
    network = start.network() if isinstance(start, Checkpoint) else build(start)
    mixed = _mixed(options, ranks.device)
    teaching = options.base is not None and not options.refine
    paper = network.config.preset == "paper" and not teaching
    if options.recipe != "published" and not paper:
        raise PuffNetError("--recipe is for the paper network: add --preset paper, or --refine a paper model.")
    published = paper and options.recipe == "published"
    vgg = Vgg(options.vgg or ("vgg19" if published else "vgg16"), ranks.device)
    recipe: Recipe
    if teaching:
        recipe = TeachRecipe(network, vgg, options, paintings)
    elif network.config.preset == "fast":
        recipe = FastRecipe(network, vgg, options)
    else:
        recipe = (PaperRecipe if published else PainterlyRecipe)(network, vgg, options)
    workers = options.workers
    if workers is None and ranks.device.type == "cuda" and not teaching:
        workers = 0 if hold((photos, paintings), ranks.device) else None
    if workers is None:
        workers = 1 if ranks.device.type == "cpu" else min(max((os.cpu_count() or 1) // ranks.size - 1, 1), 14)
    return Trainer(recipe, photos, paintings, ranks, mixed, workers)


def new_trainer(
    options: Options, base: Checkpoint | None, photos: Pictures, paintings: Pictures, ranks: Ranks
) -> Trainer:
    trainer = assemble(options, base or options.config(), photos, paintings, ranks)
    vgg, history = trainer.recipe.vgg, base.training if base else {}
    # An artist's few photos would scale the loss network worse than the base model's thousands did.
    if history.get("vgg") == vgg.name and len(history.get("vgg_scale", ())) == len(vgg.scale):
        vgg.rescale(torch.tensor(history["vgg_scale"]))
    else:
        vgg.calibrate(photos)
    trainer.recipe.ancestry = {key: value for key, value in history.items() if key != "vgg_scale"} or None
    return trainer
