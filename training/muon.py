"""Muon: momentum, orthogonalised. On this little compute it learns several times faster than Adam.

torch.optim.Muon takes only two-dimensional weights, and always works in bf16, which most CPUs emulate slowly.
"""

from typing import Any

import torch
from torch import Tensor


def is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(len(weight), weight[0].numel()) >= 12


def _orthogonalised(x: Tensor) -> Tensor:
    if len(x) > x.shape[1]:
        return _orthogonalised(x.T).T
    x = x / (x.norm() + 1e-9)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """Each group's "lr" is a tensor, which a CUDA graph can read afresh."""

    def __init__(self, groups: list[dict[str, Any]], momentum: float) -> None:
        super().__init__(groups, {"lr": torch.zeros(()), "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - group["momentum"])
                update = _orthogonalised(weight.grad.lerp(momentum, group["momentum"]).flatten(1))
                # Scaled to the size of an Adam update, so that learning rates carry over.
                weight.addcmul_(update.reshape(weight.shape), group["lr"], value=-0.2 * max(update.shape) ** 0.5)
