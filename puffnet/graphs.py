"""CUDA graphs. A GPU finishes these small layers sooner than Python can start them, so work that recurs is recorded.

Recorded work must not read a tensor's value, nor copy one from the CPU: such constants have to be `remembered`.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import cache, lru_cache, wraps
from typing import Any, cast

import torch
from torch import Tensor

from .nested import mapped, taken_apart

PLAIN_RUNS = 2  # before work is recorded. They also set up the libraries that it calls
KEPT = 8  # kinds of work. A picture is four

_held: ContextVar[dict[Hashable, Any] | None] = ContextVar("held", default=None)


def remembered[Maker: Callable[..., Any]](most: int) -> Callable[[Maker], Maker]:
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


def overwrite(targets: object, sources: object) -> None:
    """Copy the tensors inside one value to those inside another of the same form."""
    for target, source in zip(taken_apart(targets)[0], taken_apart(sources)[0], strict=True):
        target.copy_(source)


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

    def _holding[T](self, work: Callable[[], T]) -> T:
        token = _held.set(self._constants)
        try:
            return work()
        finally:
            _held.reset(token)

    def plainly[T](self, work: Callable[[], T]) -> T:
        result = self._holding(work)
        self.runs += 1
        return result

    def __call__[T](self, work: Callable[[], T]) -> T:
        if self.runs < PLAIN_RUNS:
            return self.plainly(work)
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


class Replays:
    """The work that a network did last, by kind. Inputs are copied in and results out, so callers see plain calls."""

    def __init__(self) -> None:
        self.enabled = True
        self._kinds: OrderedDict[Hashable, tuple[Replay, list[Any]]] = OrderedDict()
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Replays, ()  # a copy of a network has other weights to read

    def clear(self) -> None:
        with self._lock:
            self._kinds.clear()

    def run[T](self, name: Hashable, work: Callable[..., T], inputs: tuple[Any, ...], room: Callable[[], bool]) -> T:
        """`work(*inputs)`. `name` must tell apart all that the inputs do not. `room` says if memory can be spared."""
        tensors, form = taken_apart(inputs)
        if not (self.enabled and all(x.is_cuda for x in tensors)):
            return work(*inputs)
        device = tensors[0].device
        key = name, form, torch.cuda.current_stream(device), torch.is_autocast_enabled("cuda")
        with self._lock:
            replay, slots = self._kinds[key] = self._kinds.pop(key, (Replay(device), []))
            if len(self._kinds) > KEPT:
                self._kinds.popitem(last=False)
            if not slots and (replay.runs < PLAIN_RUNS or not room()):
                return replay.plainly(lambda: work(*inputs))
            try:
                if slots:
                    overwrite(slots, inputs)
                else:
                    with torch.inference_mode(False):
                        slots += mapped(inputs, lambda x: x.detach().clone())
                return mapped(replay(lambda: work(*slots)), Tensor.clone)
            except BaseException:
                self._kinds.clear()  # if memory ran out, the next try needs theirs
                raise
