"""Finds, without a GPU, what a CUDA graph could not record."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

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
