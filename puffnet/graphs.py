"""CUDA graphs. A GPU finishes these small layers sooner than Python can start them, so the trainer records them.

Recorded work must not read a tensor's value, nor copy one from the CPU: such constants have to be `remembered`.
"""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import is_dataclass
from functools import cache, lru_cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

T = TypeVar("T")
Maker = TypeVar("Maker", bound=Callable[..., Any])

PLAIN_RUNS = 2  # before work is recorded. They also set up the libraries that it calls

_held: ContextVar[dict[Hashable, Any] | None] = ContextVar("held", default=None)


def remembered(most: int) -> Callable[[Maker], Maker]:
    """`lru_cache` for tensors. A recording holds on to those that it reads, however long ago the cache dropped them."""

    def decorate(make: Maker) -> Maker:
        # Not in inference mode, or training could not use what was remembered under ComfyUI.
        cached = lru_cache(most)(torch.inference_mode(False)(make))

        @wraps(make)
        def recall(*key: Hashable) -> Any:
            held = _held.get()
            if held is None:
                return cached(*key)
            if (make, key) not in held:
                held[make, key] = cached(*key)
            return held[make, key]

        return cast(Maker, recall)

    return decorate


@remembered(64)
def constant(values: tuple[Any, ...], device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=device)


def overwrite(target: Any, source: Any) -> None:
    """Copy the tensors inside tuples, lists and dataclasses to those of another value of the same form."""
    if isinstance(target, Tensor):
        target.copy_(source)
    elif isinstance(target, tuple | list):
        for pair in zip(target, source, strict=True):
            overwrite(*pair)
    elif is_dataclass(target):
        overwrite(list(vars(target).values()), list(vars(source).values()))


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Replay:
    """One piece of work. Once recorded, it reads and writes the same tensors on every call."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.runs = device, 0
        self._constants: dict[Hashable, Any] = {}
        self._graph: torch.cuda.CUDAGraph | None = None
        self._result: Any = None

    def _holding(self, work: Callable[[], T]) -> T:
        token = _held.set(self._constants)
        try:
            return work()
        finally:
            _held.reset(token)

    def __call__(self, work: Callable[[], T]) -> T:
        self.runs += 1
        if self.runs <= PLAIN_RUNS:
            return self._holding(work)
        with torch.cuda.device(self.device):
            if self._graph is None:
                torch.cuda.synchronize()
                torch.cuda.empty_cache()  # a recording cannot use the memory of the plain runs
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.stream(_side_stream(self.device)):
                    graph.capture_begin(capture_error_mode="thread_local")
                    try:
                        self._result = self._holding(work)
                    finally:
                        graph.capture_end()
                self._graph = graph
            self._graph.replay()
        return self._result
