"""Tensors inside tuples, lists, dicts and dataclasses."""

from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


def mapped(value: T, change: Callable[[Tensor], Tensor]) -> T:
    """`value` with every tensor inside it changed."""
    result: Any = value
    if isinstance(value, Tensor):
        result = change(value)
    elif isinstance(value, tuple | list):
        result = type(value)(mapped(item, change) for item in value)
    elif isinstance(value, dict):
        result = {key: mapped(item, change) for key, item in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        result = replace(value, **{f.name: mapped(getattr(value, f.name), change) for f in fields(value)})
    return result


def moved(value: T, device: torch.device) -> T:
    return mapped(value, lambda x: x.to(device))


def taken_apart(value: object) -> tuple[list[Tensor], Hashable]:
    """The tensors inside `value`, and all else about it. Values of one form differ only in their numbers."""
    tensors: list[Tensor] = []

    def form(item: object) -> Hashable:
        if isinstance(item, Tensor):
            tensors.append(item)
            return item.shape, item.dtype, item.device
        if isinstance(item, tuple | list):
            return tuple(map(form, item))
        if isinstance(item, dict):
            return tuple((key, form(part)) for key, part in item.items())
        return form(vars(item)) if is_dataclass(item) else item

    return tensors, form(value)
