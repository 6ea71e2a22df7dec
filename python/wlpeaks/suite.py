"""A suite: simulated maps at known parameters, loaded one at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from wlpeaks.errors import InputError
from wlpeaks.maps import Array, Map
from wlpeaks.parameters import matching, model_key


class MapSource(Protocol):
    """Where a model's maps come from. It can be pickled and used from several threads."""

    def load(self, item: Any) -> Map: ...

    def name(self, item: Any) -> str: ...


@dataclass(frozen=True, eq=False)
class Model:
    """The maps of one cosmology. `items[i]` tells the source where realisation i is."""

    parameters: Mapping[str, float]
    realisations: Array
    source: MapSource
    items: Sequence[Any]

    def __len__(self) -> int:
        return len(self.realisations)

    def __iter__(self) -> Iterator[Map]:
        return map(self.load, range(len(self)))

    @property
    def key(self) -> int:
        return model_key(self.parameters)

    def load(self, index: int) -> Map:
        return self.source.load(self.items[index])

    def name(self, index: int) -> str:
        return self.source.name(self.items[index])

    def take(self, indices: Any) -> "Model":
        """The model with only the maps at these positions."""
        indices = np.arange(len(self))[indices]
        items = [self.items[i] for i in indices]
        return replace(self, realisations=self.realisations[indices], items=items)


@dataclass(frozen=True, eq=False)
class Suite:
    """Simulated maps, grouped by cosmology. No map is read until it is needed.

    Attributes
    ----------
    models
        One per cosmology. Iterating over a model yields its maps.
    name
        Where the suite came from.
    skipped
        What was found there but not used, each with the reason.
    """

    models: Sequence[Model]
    name: str
    skipped: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.n_maps:
            raise InputError(f"{self.name} holds no maps")

    def __len__(self) -> int:
        return len(self.models)

    def __iter__(self) -> Iterator[Model]:
        return iter(self.models)

    def __getitem__(self, index: int) -> Model:
        return self.models[index]

    def __repr__(self) -> str:
        return f"<Suite {self.name}: {len(self)} cosmologies, {self.n_maps} maps>"

    @property
    def n_maps(self) -> int:
        return sum(map(len, self.models))

    @property
    def parameters(self) -> dict[str, Array]:
        """Each parameter's value in every model."""
        names = self.models[0].parameters
        return {name: np.array([m.parameters[name] for m in self.models]) for name in names}

    def without(self, *cosmologies: Any) -> "Suite":
        """Leave out cosmologies, each a pair (omega_m, sigma_8) or a mapping of names to values."""
        dropped = {i for wanted in cosmologies for i in matching(self.parameters, wanted)}
        return replace(self, models=[m for i, m in enumerate(self.models) if i not in dropped])

    def sample(self, count: int) -> list[Model]:
        """About `count` maps, spread evenly over the suite."""
        chosen = np.unique(np.linspace(0, self.n_maps - 1, count).round().astype(int))
        starts = np.cumsum([0, *map(len, self.models)])
        parts = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
        return [
            model.take(part - start)
            for model, part, start in zip(self.models, parts, starts, strict=False)
            if len(part)
        ]

    def chunks(self, size: int) -> Iterator[tuple[int, Model]]:
        """Yield (model index, at most `size` of its maps), in order."""
        for index, model in enumerate(self.models):
            for first in range(0, len(model), size):
                yield index, model.take(slice(first, first + size))
