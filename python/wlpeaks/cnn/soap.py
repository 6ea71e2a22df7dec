"""An optimiser for small networks whose useful signal is a tiny part of their activations."""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_MEMORY = 0.98
_STEPS_PER_BASIS = 20
_LARGEST_SIDE = 512


def _eigenvectors(products: Tensor) -> Tensor:
    # The ramp parts the equal eigenvalues of dead channels, on which LAPACK may not converge.
    ramp = torch.linspace(1e-9, 2e-9, len(products), dtype=torch.float64, device=products.device)
    scaled = products.double().nan_to_num(0, 0, 0) / (products.trace().nan_to_num(1) + 1e-30)
    return torch.linalg.eigh(scaled + ramp.diag())[1].to(products.dtype).contiguous()


def _rotated(matrix: Tensor, left: Tensor | None, right: Tensor | None) -> Tensor:
    matrix = matrix if left is None else left @ matrix
    return matrix if right is None else matrix @ right


class Soap(torch.optim.Optimizer):
    """Adam in the eigenbasis of each layer's gradients (Vyas et al. 2024, arXiv:2409.11321).

    For a gradient G with a row for each output channel, the bases are the eigenvectors of the running
    means of G G' and G' G. Biases, and sides of over 512, keep their own basis.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": 0.0})

    def _direction(self, gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
        if not state:
            state["step"] = torch.zeros(())
            state["exp_avg"], state["exp_avg_sq"] = (
                gradient.new_zeros(gradient.shape) for _ in "mv"
            )
            for side, size in zip(("left", "right"), gradient.shape, strict=True):
                if gradient.shape[1] > 1 and size <= _LARGEST_SIDE:
                    state[side] = gradient.new_zeros(size, size)
        step = int(state["step"].add_(1))
        for side, rows in [("left", gradient), ("right", gradient.T)]:
            if side in state:
                state[side].addmm_(rows, rows.T, beta=_MEMORY, alpha=1 - _MEMORY)
                if step < 4 or step % _STEPS_PER_BASIS == 0:
                    state[f"{side}_basis"] = _eigenvectors(state[side])
        back = state.get("left_basis"), state.get("right_basis")
        left, right = (None if basis is None else basis.T for basis in back)
        mean = _rotated(state["exp_avg"].lerp_(gradient, 1 - _MOMENTUM), left, back[1])
        square = state["exp_avg_sq"].lerp_(_rotated(gradient, left, back[1]).square(), 1 - _MEMORY)
        unbiasing = (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
        return _rotated(mean / square.sqrt().add_(1e-8), back[0], right).mul_(unbiasing)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is None:
                    continue
                gradient = weights.grad.add(weights, alpha=group["weight_decay"])
                rows = gradient.reshape(len(torch.atleast_1d(gradient)), -1)
                direction = self._direction(rows, self.state[weights])
                weights.sub_(direction.view(weights.shape), alpha=group["lr"])
