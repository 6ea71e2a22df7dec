"""How a network is trained."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from wlpeaks.cnn.networks import COMPACT, OWN, PAPER_NETWORKS, weighted_layers
from wlpeaks.cnn.soap import Soap
from wlpeaks.errors import one_of, positive_number, whole_number

LOSSES = ("information", "squared", "absolute")
# The paper does not give the L2 strength of `interpretable`. Its first layer has 200 times this.
_INTERPRETABLE_L2 = 1e-4
_FIRST_LAYER = 200
_WARM_UP = 0.08
_ENOUGH_STEPS = 3000
_MOST_EPOCHS = 30
# Below these, a value is set to 0 before it can decay into the denormals, which are slow.
_NEGLIGIBLE = {
    "weights": 1e-10,
    "exp_avg": 1e-18,
    "exp_avg_sq": 1e-30,
    "left": 1e-30,
    "right": 1e-30,
}


def usual_loss(network: str) -> str:
    return {"gupta": "absolute"}.get(
        network, "squared" if network in PAPER_NETWORKS else "information"
    )


@dataclass(frozen=True)
class Recipe:
    """`tuned` turns on scaling, He's initial weights, the schedule and the fast number formats."""

    network: str
    epochs: int
    batch_size: int
    learning_rate: float
    # How many of the square's 8 symmetries are drawn from; the first two are 0 and 90 degrees.
    symmetries: int = 8
    tuned: bool = True
    l2: float | None = None

    @classmethod
    def named(cls, name: str, network: str, tiles: int, is_hybrid: bool) -> "Recipe":
        """For so many training tiles."""
        if one_of("recipe", name, ("default", "paper")) == "paper":
            return cls(
                network, epochs=5, batch_size=32, learning_rate=1e-4, symmetries=2, tuned=False
            )
        if network in PAPER_NETWORKS:
            return cls(network, epochs=6, batch_size=16, learning_rate=1e-3)
        batch_size = 16 if is_hybrid else 32  # A hybrid's tiles are whole maps.
        epochs = min(max(math.ceil(_ENOUGH_STEPS * batch_size / tiles), 6), _MOST_EPOCHS)
        return cls(network, epochs, batch_size, 1.2e-2 if network == COMPACT else 3e-3)

    def changed(
        self, epochs: int | None, batch_size: int | None, rate: float | None, l2: float | None
    ) -> "Recipe":
        return replace(
            self,
            epochs=whole_number("epochs", self.epochs if epochs is None else epochs, 1, 10**6),
            batch_size=whole_number(
                "batch_size", self.batch_size if batch_size is None else batch_size
            ),
            learning_rate=positive_number(
                "learning_rate", self.learning_rate if rate is None else rate
            ),
            l2=None if l2 is None else positive_number("l2", l2, or_zero=True),
        )

    @property
    def uses_fast_formats(self) -> bool:
        """A user's module may not work in them."""
        return self.tuned and self.network != OWN

    def initialise(self, network: nn.Module, has_head: bool) -> None:
        if self.tuned and self.network in PAPER_NETWORKS:
            for layer in weighted_layers(network)[:-1]:
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
            if not has_head:
                nn.init.zeros_(weighted_layers(network)[-1].weight)

    @property
    def weight_decay(self) -> float:
        if self.l2 is not None or self.network != "interpretable":
            return self.l2 or 0.0
        # Unscaled maps and labels give a far smaller loss, which the penalty must not swamp.
        return _INTERPRETABLE_L2 * (1.0 if self.tuned else 1e-3)

    def optimiser(self, learner: nn.Module) -> torch.optim.Optimizer:
        weights = [values for values in learner.parameters() if values.ndim > 1]
        first = _FIRST_LAYER if self.network == "interpretable" else 1
        groups: list[dict[str, Any]] = [
            {"params": weights[:1], "weight_decay": first * self.weight_decay},
            {"params": weights[1:], "weight_decay": self.weight_decay},
            {"params": [values for values in learner.parameters() if values.ndim <= 1]},
        ]
        if self.tuned and self.network not in PAPER_NETWORKS:
            return Soap(groups)
        return torch.optim.Adam(
            groups, betas=(0.9, 0.99 if self.tuned else 0.999), fused=self.tuned
        )

    def rate(self, progress: float) -> float:
        """The learning rate at a share of the way through: linear warm-up, then cosine decay."""
        if not self.tuned:
            return self.learning_rate
        fall = max(progress - _WARM_UP, 0) / (1 - _WARM_UP)
        return self.learning_rate * min(progress / _WARM_UP, 1) * (1 + math.cos(math.pi * fall)) / 2

    def uses_bfloat16(self, device: torch.device) -> bool:
        """Only where the hardware has it: emulated, it is several times slower than float32."""
        if device.type == "cuda":
            return self.uses_fast_formats and torch.cuda.is_bf16_supported(
                including_emulation=False
            )
        abilities = torch.cpu.get_capabilities()
        return self.uses_fast_formats and any(map(abilities.get, ("avx512_bf16", "amx_bf16")))


def flush_denormals(optimiser: torch.optim.Optimizer) -> None:
    """Weight decay, and channels that have died, drive weights and moments towards zero."""
    for weights, state in optimiser.state.items():
        for name, values in (state | {"weights": weights.data}).items():
            if name in _NEGLIGIBLE:
                torch.hardshrink(values, _NEGLIGIBLE[name], out=values)
