"""A suite: simulated maps at known parameters, loaded one at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from wlpeaks._runtime import progress
from wlpeaks._runtime.digests import fingerprint
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array, Cosmology
from wlpeaks.errors import InputError, warn
from wlpeaks.io.sources import MapSource
from wlpeaks.parameters import matching, model_key
from wlpeaks.sky.maps import Map
from wlpeaks.suites.passes import fetched

_CHUNK_PIXELS = 2**24
_SENT_PIXELS = 2**22  # For tasks that hold their maps.
_CHUNK_MAPS = 256


def _places(indices: Sequence[int] | Array) -> list[int]:
    indices = np.asarray(indices)
    return (np.flatnonzero(indices) if indices.dtype == bool else indices).tolist()


@dataclass(frozen=True, eq=False)
class Model:
    """The maps of one cosmology. Iterating over it yields them.

    Attributes
    ----------
    parameters
        The cosmology.
    realisations
        A number for each map. It keys the noise, and maps that share their seeds share it.
    source, items
        Map i is ``source.load(items[i])``.
    labels
        Parameters that vary from map to map.
    groups
        A number for each map that is equal for those that are not independent, such as rotated copies
        and patches of one sky.
    """

    parameters: Mapping[str, float]
    realisations: Array
    source: MapSource
    items: Sequence[Any]
    labels: Mapping[str, Array] = field(default_factory=dict)
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.realisations)

    def __iter__(self) -> Iterator[Map]:
        return map(self.source.load, self.source.fetch(self.items))

    @property
    def key(self) -> int:
        return model_key(self.parameters)

    @property
    def skies(self) -> Array:
        """The numbers by which maps are split: their groups, or else their realisations."""
        return self.realisations if self.groups is None else self.groups

    @property
    def position(self) -> tuple[str, int] | None:
        """Where its first map is, if that is in a file that can only be read forwards."""
        return self.source.position(self.items[0])

    def in_file_order(self) -> "Model":
        if self.position is None:
            return self
        places = [self.source.position(item) or ("", 0) for item in self.items]
        return self.take(sorted(range(len(self)), key=places.__getitem__))

    def load(self, index: int) -> Map:
        return self.source.load(self.items[index])

    def name(self, index: int) -> str:
        return self.source.name(self.items[index])

    def take(self, indices: Sequence[int] | Array | slice) -> "Model":
        """The model with only the maps at these positions."""
        items = (
            self.items[indices]
            if isinstance(indices, slice)
            else [self.items[i] for i in _places(indices)]
        )
        labels = {name: values[indices] for name, values in self.labels.items()}
        groups = None if self.groups is None else self.groups[indices]
        return replace(
            self, realisations=self.realisations[indices], items=items, labels=labels, groups=groups
        )

    def fingerprint(self) -> str:
        stamps = [self.source.stamp(item) for item in self.items]
        return fingerprint(dict(self.parameters), self.realisations, dict(self.labels), stamps)


def _faults(model: Model, _: object) -> dict[int, str]:
    """Why each map that cannot be read cannot, by realisation number."""
    found = {}
    for number, item in zip(
        model.realisations.tolist(), model.source.fetch(model.items), strict=True
    ):
        try:
            model.source.load(item)
        except (InputError, OSError) as error:
            found[number] = str(error)
    return found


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
    unreadable
        The maps that `readable` left out, each with the reason.
    mask
        The footprint of the maps, if the layout gives one.
    inputs
        Its other files, which no output may replace: tables, masks, and maps that were not chosen.
    """

    models: Sequence[Model]
    name: str
    skipped: Sequence[str] = ()
    unreadable: Sequence[str] = ()
    mask: Array | None = None
    inputs: Sequence[str] = ()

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

    @cached_property
    def files(self) -> list[str]:
        """Every file that it is read from."""
        paths = (path for model in self.models for path in model.source.paths(model.items))
        return list(dict.fromkeys([*self.inputs, *paths]))

    @cached_property
    def first(self) -> Model:
        """A model with only the first map, which in a compressed archive is the one at its start."""
        if self.models[0].position is None:
            return self.models[0].take([0])
        starts = (model.in_file_order().take([0]) for model in self.models)
        return min(starts, key=lambda model: model.position or ("", 0))

    @cached_property
    def has_shared_streams(self) -> bool:
        """Whether its tasks would have to share a file that can only be read forwards."""
        files = [place[0] for model in self.models if (place := model.position)]
        return len(files) == 1 or len(set(files)) < len(files)

    @cached_property
    def _example(self) -> tuple[Map, str]:
        first = self.first.source.example(self.first.items[0])
        some = np.array(first.data.reshape(-1)[:: first.data.size // 4096 + 1], float)
        empty = np.broadcast_to(first.dtype.type(0), first.shape)
        return replace(first, data=empty), fingerprint(some)

    @property
    def geometry(self) -> Map:
        """The first map's shape, type, scale and name, without its pixels."""
        return self._example[0]

    @property
    def first_map(self) -> str:
        """A digest of the first map's pixels."""
        return self._example[1]

    @property
    def label_names(self) -> list[str]:
        return [*self.models[0].parameters, *self.models[0].labels]

    def labels(self, name: str) -> Array:
        """A parameter's value for every map, whether it belongs to the model or to the map."""
        return np.concatenate(
            [
                m.labels[name] if name in m.labels else np.full(len(m), m.parameters[name])
                for m in self.models
            ]
        )

    def fingerprint(self) -> str:
        """A digest that changes when a map is added, removed or rewritten."""
        return fingerprint([model.fingerprint() for model in self.models])

    @property
    def grouping(self) -> str | None:
        """A digest of the maps' groups, if they have any."""
        return None if self.models[0].groups is None else fingerprint(np.concatenate(self.skies))

    def without(self, *cosmologies: Cosmology) -> "Suite":
        """Leave out cosmologies, each a pair (omega_m, sigma_8) or a mapping of names to values."""
        dropped = {i for wanted in cosmologies for i in matching(self.parameters, wanted)}
        models = [m for i, m in enumerate(self.models) if i not in dropped]
        return replace(self, models=models, inputs=self.files) if dropped else self

    @cached_property
    def skies(self) -> list[Array]:
        """For each model, the numbers by which its maps are split.

        Where most cosmologies have one map and all of those one number, it tells no sky from another.
        """
        lone = [model.skies[0] for model in self.models if len(model) == 1]
        if self.models[0].groups is None and 2 * len(lone) > len(self) > 1 == len(set(lone)):
            return [
                model.key * 2**31 + model.realisations.astype(np.int64) for model in self.models
            ]
        return [model.skies for model in self.models]

    def with_maps(self, is_kept: Array) -> "Suite":
        """Keep only some maps, given a boolean for every one."""
        parts = np.split(is_kept, np.cumsum(list(map(len, self.models)))[:-1])
        models = [model.take(part) for model, part in zip(self.models, parts, strict=True)]
        rest = replace(self, models=list(filter(len, models)), inputs=self.files)
        vars(rest)["_example"] = self._example  # It is still the same suite to `join`.
        return rest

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

    def chunks(self, size: int | None = None) -> Iterator[tuple[int, Model]]:
        """Yield (model index, some of its maps). By default, each is a short task.

        A compressed archive is one task if it holds one cosmology of several. Otherwise its tasks
        come in its own order.
        """
        pixels = _SENT_PIXELS if self.has_shared_streams else _CHUNK_PIXELS
        size = size or int(np.clip(pixels // max(self.geometry.data.size, 1), 1, _CHUNK_MAPS))
        found = []
        for index, model in enumerate(map(Model.in_file_order, self.models)):
            step = len(model) if model.position and not self.has_shared_streams else size
            found += [
                (index, model.take(slice(at, at + step))) for at in range(0, len(model), step)
            ]
        return iter(sorted(found, key=lambda chunk: chunk[1].position or ("", 0)))

    def readable(self, run: Run | None = None) -> "Suite":
        """The suite without the maps that cannot be read. It tries every one."""
        chunks = list(self.chunks(32))
        faults: list[dict[int, str]] = [{} for _ in self.models]
        with progress.stage("Checking files", self.n_maps) as advance:
            results = (run or Run()).map(_faults, fetched(model for _, model in chunks))
            for (index, model), found in zip(chunks, results, strict=True):
                faults[index] |= found
                advance(len(model))
        unreadable = [fault for found in faults for fault in found.values()]
        if unreadable:
            warn(f"left out {len(unreadable)} unreadable map(s), such as: {unreadable[0]}")
        models = [
            m.take(~np.isin(m.realisations, list(found)))
            for m, found in zip(self.models, faults, strict=True)
        ]
        return replace(
            self, models=[m for m in models if len(m)], unreadable=unreadable, inputs=self.files
        )
