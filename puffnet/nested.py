"""Tensors inside tuples, lists, dicts and dataclasses."""

from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor


def mapped[T](value: T, change: Callable[[Tensor], Tensor]) -> T:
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


def moved[T](value: T, device: torch.device) -> T:
    return mapped(value, lambda x: x.to(device))


def _form(value: object, tensors: list[Tensor]) -> Hashable:
    if isinstance(value, Tensor):
        tensors.append(value)
        return value.shape, value.dtype, value.device
    if isinstance(value, tuple | list):
        return tuple(_form(item, tensors) for item in value)
    if isinstance(value, dict):
        return tuple((key, _form(item, tensors)) for key, item in value.items())
    return _form(vars(value), tensors) if is_dataclass(value) else value


def taken_apart(value: object) -> tuple[list[Tensor], Hashable]:
    """The tensors inside `value`, and all else about it. Values of one form differ only in their numbers."""
    tensors: list[Tensor] = []
    return tensors, _form(value, tensors)
