"""Clocks, memory, pictures and tables."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import psutil
import torch
from torch import Tensor

import puffnet
from puffnet.bundled import EXAMPLES
from puffnet.graphs import PLAIN_RUNS
from puffnet.resample import resize
from puffnet.tiles import release_freed_memory

Size = tuple[int, int]  # height, width


@cache
def _example(name: str) -> Tensor:
    return puffnet.read_image(EXAMPLES / f"{name}.jpg")


def pictures(size: Size, round_: int = 0, device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """A photo and a painting of that size, different in every round, in the layout that torchvision gives."""
    names = (
        ("rocket", "coffee", "astronaut")[round_ % 3],
        ("starry_night", "klimt", "harvest", "night_cafe")[round_ % 4],
    )
    photo, painting = (resize(_example(name)[..., round_:].to(device), size).contiguous() for name in names)
    return photo, painting


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def side_by_side(
    rivals: dict[str, Callable[..., object]], inputs: Callable[[int], Sequence[Any]], rounds: int
) -> dict[str, float]:
    """Each one's median time. They take turns on the same inputs, after a round to warm up."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for round_ in range(rounds + 1):
        given = inputs(round_)
        for name, work in rivals.items():
            times[name].append(seconds(partial(work, *given)))
    return {name: statistics.median(found[1:]) for name, found in times.items()}


@contextmanager
def watching_memory(pid: int | None = None) -> Iterator[list[int]]:
    """Yields a list that fills with the process's resident bytes."""
    process, done = psutil.Process(pid), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        with suppress(psutil.Error):
            while not done.wait(0.005):
                samples.append(process.memory_info().rss)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def added_memory(work: Callable[[], object], model: puffnet.PuffNet) -> str:
    """The peak above what was in use before. On a GPU, all that PyTorch reserves, with the inputs and recordings."""
    if model.device.type == "cuda":
        model.network.replays.clear()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(model.device)
        for _ in range(PLAIN_RUNS + 2):
            work()
        return f"{torch.cuda.max_memory_reserved(model.device) / 1e6:.0f} MB"
    release_freed_memory()  # or freed memory would be used again unseen
    with watching_memory() as samples:
        work()
    return f"{(max(samples) - samples[0]) / 1e6:.0f} MB"


def label(size: Size) -> str:
    return f"{size[1]}x{size[0]}"


def ms(value: float) -> str:
    return f"{value * 1000:,.{int(value < 0.02)}f} ms"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
