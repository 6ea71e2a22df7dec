"""A trained network as a statistic. It needs torch only when it measures a map."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.io.formats.network import StoredNetwork
from wlpeaks.sky.batches import Maps
from wlpeaks.statistics.experience import Experience
from wlpeaks.statistics.statistic import Curve, Statistic
from wlpeaks.statistics.summary import Measured, Part


@dataclass(frozen=True)
class NetworkOutputs(Statistic):
    """The mean of a network's outputs over a map's tiles. `digest` is that of its weights."""

    digest: str = ""
    length: int = 0
    trained: Any = field(default=None, compare=False, repr=False)  # A StoredNetwork.
    module: Any = field(default=None, compare=False, repr=False)  # The user's own, if it is one.
    beside: tuple[Statistic, ...] = field(default=(), compare=False, repr=False)

    kind = "network"
    reads_stacks = True

    def check(self) -> None:
        super().check()
        if self.smoothing_arcmin or self.noise_units or self.redshift_bins:
            raise InputError("a network takes the maps as it was trained on them, with no filter")

    @property
    def size(self) -> int:
        return self.length

    @property
    def quantities(self) -> dict[str, tuple[Any, Any]]:
        return {"scales": (0, math.inf)}

    @property
    def curves(self) -> list[Curve]:
        return [Curve("value", slice(None), "output", range(self.length))]

    @property
    def companions(self) -> tuple[Statistic, ...]:
        return self.beside

    @property
    def experience(self) -> Experience:
        stored = self.trained
        return Experience.of(stored.survey, stored.split, stored.seen, stored.settings)

    def supplied_with(self, offered: Statistic) -> Statistic | None:
        if isinstance(offered, NetworkOutputs) and offered.digest == self.digest:
            return self.changed(module=offered.module)
        return None

    @cached_property
    def _reader(self) -> Any:
        stored: StoredNetwork = self.trained
        return import_module("wlpeaks.cnn.reading").Reader(stored, self.module)

    def __call__(self, *fields: Maps) -> Array:
        return self._reader(*fields)

    def measured(self, *fields: Maps) -> Part:
        return Measured.of(self(*fields), fields[0].area)

    def config(self) -> dict[str, Any]:
        return super().config() | {"trained": self.trained}

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle

        state = {name: value for name, value in vars(self).items() if name != "_reader"}
        return state | {"module": cloudpickle.dumps(self.module)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import pickle

        vars(self).update(state, module=pickle.loads(state["module"]))
