"""A run in a folder: saving, resuming, Ctrl-C, and what it shows."""

import signal
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..puffnet.checkpoint import Checkpoint
from ..puffnet.errors import PuffNetError
from . import state
from .assemble import assemble, new_trainer
from .data import Pictures
from .loop import Trainer
from .monitor import Monitor
from .options import CHANGEABLE, Options
from .ranks import joined

MODEL = "model.safetensors"


def _resumed(saved: Options, given: dict[str, Any]) -> Options:
    for name, value in given.items():
        before = saved.config().preset if name == "preset" else getattr(saved, name)
        if name not in CHANGEABLE and value != before:
            raise PuffNetError(f"The run has {name} = {before}, which cannot change on --resume.")
    return replace(saved, **{name: value for name, value in given.items() if name in CHANGEABLE})


def _save(trainer: Trainer, out: Path, monitor: Monitor) -> None:
    trainer.position.skipped = trainer.ranks.union(trainer.position.skipped)
    if trainer.ranks.rank == 0:
        checkpoint = trainer.checkpoint()
        state.save_state(trainer, out)
        checkpoint.write(out / MODEL)
        monitor.preview(checkpoint)


def _train(trainer: Trainer, out: Path) -> int:
    def ask_to_stop(number: int, _: object) -> None:
        trainer.stop_asked = True
        if trainer.ranks.size == 1:
            signal.signal(number, signal.SIG_DFL)  # a second Ctrl-C does not wait

    handlers = {number: signal.signal(number, ask_to_stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with closing(Monitor(trainer, out)) as monitor:
            saved = False
            for figures in trainer.run():
                monitor.step(figures)
                if saved := trainer.position.step % trainer.options.save_every == 0:
                    _save(trainer, out, monitor)
            if not saved:
                _save(trainer, out, monitor)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    at, stopped = trainer.position, trainer.share < 1
    if trainer.ranks.rank == 0:
        if at.skipped:
            print(
                f"Skipped {len(at.skipped)} unreadable files:",
                *list(at.skipped.values())[:20],
                sep="\n  ",
                file=sys.stderr,
            )
        print(f"Wrote {out / MODEL} at step {at.step}." + " Go on with --resume." * stopped)
    return 130 if stopped else 0


def run(out: Path, resume: bool, given: dict[str, Any]) -> int:
    """`given` holds the options that were on the command line. Returns the exit status."""
    given = given | {name: str(Path(given[name]).absolute()) for name in ("content", "style") if name in given}
    resuming = resume and (out / state.NAME).exists()  # a run killed before its first save starts again
    if resuming:
        saved, config = state.saved_run(out)
        options = _resumed(saved, given)
    elif (out / state.NAME).exists() or (out / MODEL).exists():
        raise PuffNetError(f"{out} already holds a run or a model. Use --resume for a run, or choose another --out.")
    else:
        options = Options(**given)
    if not (options.content and options.style):
        raise PuffNetError(f"{out} has no run to resume." if resume else "Give both --content and --style.")

    photos, paintings = Pictures.at(options.content), Pictures.at(options.style)
    with joined(options.device) as ranks:
        if resuming:
            trainer = assemble(options, config, photos, paintings, ranks)
            state.restore_state(trainer, out)
        else:
            base = None if options.base is None else Checkpoint.read(options.base)
            if base and options.refine and "recipe" not in given and base.training.get("recipe") == "painterly":
                options = replace(options, recipe="painterly")
            trainer = new_trainer(options, base, photos, paintings, ranks)
        return _train(trainer, out)
