"""What is optimised, and the state that lets its optimiser carry on after a kill."""

import torch
from torch import Tensor, nn

from wlpeaks._types import Array
from wlpeaks.cnn.density import DensityHead


class Learner(nn.Module):
    """A network with its loss. It gives a value for each tile."""

    def __init__(
        self, network: nn.Module, head: DensityHead | None, loss: str, bfloat16: bool
    ) -> None:
        super().__init__()
        self.network = network
        self.head = head
        self.loss = loss
        self.uses_bfloat16 = bfloat16

    def forward(self, tiles: Tensor, beside: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(tiles.device.type, torch.bfloat16, self.uses_bfloat16):
            outputs = self.network(tiles).float()
        if self.head is not None:
            return self.head.loss(torch.cat([outputs, beside], dim=1), labels)
        errors = outputs - labels
        return (errors.abs() if self.loss == "absolute" else errors.square()).mean(dim=1)

    def _tensors(self) -> dict[str, Tensor]:
        """The weights and buffers, by their names in a checkpoint."""
        tensors = dict(self.network.state_dict(keep_vars=True))
        of_head = {} if self.head is None else self.head.state_dict(keep_vars=True)
        return tensors | {f"head:{name}": values for name, values in of_head.items()}

    def saved(self, optimiser: torch.optim.Optimizer) -> dict[str, Array]:
        state = {}
        for name, values in self._tensors().items():
            state[name] = values
            state |= {f"{name} {k}": v for k, v in optimiser.state.get(values, {}).items()}
        return {name: values.detach().cpu().numpy() for name, values in state.items()}

    def restore(self, state: dict[str, Array], optimiser: torch.optim.Optimizer) -> None:
        tensors = self._tensors()
        is_fused = bool(optimiser.defaults.get("fused"))
        for key, array in state.items():
            name, _, moment = key.partition(" ")
            if name not in tensors:
                continue
            weights, values = tensors[name], torch.tensor(array)
            if not moment:
                weights.data.copy_(values)
            elif is_fused and moment != "step":  # Its kernel wants the weights' layout.
                optimiser.state[weights][moment] = torch.empty_like(weights).copy_(values)
            else:
                is_on_host = moment == "step" and not is_fused
                optimiser.state[weights][moment] = (
                    values if is_on_host else values.to(weights.device)
                )
