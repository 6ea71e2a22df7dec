"""Tiles for the networks. A batch is a function of the seed, the epoch and the step alone."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from wlpeaks._runtime.memory import keep_freed_memory
from wlpeaks._runtime.workers import in_order, prefetched
from wlpeaks._types import Array
from wlpeaks.cnn.hybrid import Beside
from wlpeaks.cnn.tiles import Tiling
from wlpeaks.forward.draws import Draws
from wlpeaks.forward.model import ForwardModel
from wlpeaks.forward.survey import Survey
from wlpeaks.parameters import fitted_names, with_s8
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.likeness import SIGNATURE_BYTES, signature
from wlpeaks.suites.passes import fetched
from wlpeaks.suites.suite import Model, Suite

_GROUP_BYTES = 2**28  # Maps are read in groups of this size.
_MIXED_BYTES = (
    2**23
)  # Tiles are shuffled among this much of a group, or more if a batch has more maps.
_BATCHES_OF_MAPS_TO_MIX = 4
_CACHE_BYTES = 2**31
_MAPS_A_TASK = 16


class Batch(NamedTuple):
    tiles: Array  # (n, redshift bins, side, side), NaN where there is no data
    beside: Array  # (n, components): the fixed statistics of each one's map
    labels: Array  # (n, parameters)
    usable: Array  # (n,)


def labels_of(suite: Suite) -> dict[str, Array]:
    return {name: suite.labels(name) for name in suite.label_names}


def target_names(suite: Suite, wanted: Sequence[str] | None) -> list[str]:
    """Those asked for, which may include S8, or else all that vary."""
    wanted = [wanted] if isinstance(wanted, str) else wanted
    return fitted_names(with_s8(labels_of(suite)) if wanted else labels_of(suite), wanted)


class MapStore:
    """The maps of a suite, numbered from 0, as a survey observes them. What fits stays in memory."""

    def __init__(
        self, suite: Suite, survey: Survey, names: Sequence[str], seed: int, threads: int
    ) -> None:
        assert survey.shape is not None
        keep_freed_memory()
        self.suite = suite
        self.survey = survey
        self.seed = seed
        self.threads = threads
        self.forward = ForwardModel(survey)
        counts = [len(model) for model in suite]
        self.models = np.repeat(np.arange(len(suite)), counts)
        self._positions = np.concatenate([np.arange(count) for count in counts])
        self.keys = np.repeat([model.key for model in suite], counts)
        self.realisations = np.concatenate([model.realisations for model in suite])
        self.skies = np.concatenate(suite.skies)
        columns = with_s8(labels_of(suite))
        self.labels = np.reshape([columns[name] for name in names], (-1, suite.n_maps)).T
        self.map_bytes = 4 * int(np.prod(survey.shape))
        self.room = _CACHE_BYTES // self.map_bytes
        self._cache: dict[int, Array] = {}
        self._signatures = np.zeros((suite.n_maps, SIGNATURE_BYTES), np.uint8)
        self._is_signed = np.zeros(suite.n_maps, bool)

    def _read(self, task: list[tuple[int, Model]]) -> list[Array]:
        found = []
        for index, model in task:
            # A copy, because the map may be a view of its file.
            found.append(self.forward.resample(model.load(0), threads=1).astype(np.float32))
            if not self._is_signed[index]:
                self._signatures[index] = signature(found[-1])
                self._is_signed[index] = True
        return found

    def signals(self, indices: Array) -> list[Array]:
        """The maps on the survey's pixels, before noise."""
        listed = indices.tolist()
        models = {
            i: self.suite[self.models[i]].take([self._positions[i]])
            for i in listed
            if i not in self._cache
        }
        order = sorted(models, key=lambda i: models[i].position or ("", 0))
        pairs = zip(order, fetched(models[i] for i in order), strict=True)
        size = int(np.clip(_MIXED_BYTES // self.suite.geometry.data.nbytes, 1, _MAPS_A_TASK))
        tasks = iter(lambda: list(islice(pairs, size)), [])
        loaded = (each for part in in_order(self._read, tasks, self.threads) for each in part)
        fresh = dict(zip(order, loaded, strict=True))
        self._cache.update(islice(fresh.items(), max(self.room - len(self._cache), 0)))
        return [fresh[i] if i in fresh else self._cache[i] for i in listed]

    def signatures(self, indices: Array) -> Array:
        for group in self.groups(indices[~self._is_signed[indices]]):
            self.signals(group)
        return self._signatures[indices]

    def observe(self, indices: Array, draw: int, signals: list[Array] | None = None) -> Maps:
        """Draw 0 has the noise that the peak statistics see for the same seed."""
        maps = np.stack(signals or self.signals(indices))
        draws = Draws.of(self.seed, self.keys[indices], self.realisations[indices], draw)
        return self.forward.simulate(maps, self.forward.drawn(draws), threads=1)

    def groups(self, indices: Array, multiple: int = 1) -> list[Array]:
        size = max(_GROUP_BYTES // self.map_bytes // multiple, 1) * multiple
        return [indices[first : first + size] for first in range(0, len(indices), size)]

    def in_parts(
        self, group: Array, size: int | None = None
    ) -> Iterator[tuple[Array, list[Array]]]:
        """A group's numbers and signals, a few at a time, so that their noisy copies stay in cache."""
        size = size or max(_MIXED_BYTES // self.map_bytes, 1)
        signals = self.signals(group)
        return (
            (group[at : at + size], signals[at : at + size]) for at in range(0, len(group), size)
        )

    def observed(self, indices: Array) -> Iterator[tuple[Array, Maps]]:
        """The numbers and the draws 0 of these maps, a few at a time."""
        for parts in prefetched(map(self.in_parts, self.groups(indices)), 1):
            for part, signals in parts:
                yield part, self.observe(part, 0, signals)


class TileStream:
    """One process's training batches. Each epoch has a new order, new symmetries and new noise."""

    def __init__(
        self,
        store: MapStore,
        indices: Array,
        tiling: Tiling,
        batch_size: int,
        symmetries: int,
        rank: int = 0,
        ranks: int = 1,
        beside: Beside | None = None,
        earlier_epochs: int = 0,
    ) -> None:
        assert store.survey.shape is not None
        self.store = store
        self.indices = indices
        self.tiling = tiling
        self.symmetries = symmetries
        self.rank = rank
        self.ranks = ranks
        self.beside = beside
        self.earlier_epochs = earlier_epochs
        self.batch_size = max(batch_size // ranks, 1)
        self.tiles_per_map = tiling.count(store.survey.shape)
        self.steps_per_epoch = self._steps(len(indices) // ranks)
        batches = max(_MIXED_BYTES // store.map_bytes // self.batch_size, _BATCHES_OF_MAPS_TO_MIX)
        self._mixed = batches * self.batch_size

    def _steps(self, maps: int) -> int:
        return -(-maps * self.tiles_per_map // self.batch_size)

    def _groups(
        self, first: int, end: int
    ) -> Iterator[tuple[int, int, Iterator[tuple[Array, list[Array]]]]]:
        """(draw, first step, parts) of the groups of maps that hold these steps."""
        for epoch in range(first // self.steps_per_epoch, -(-end // self.steps_per_epoch)):
            draw = self.earlier_epochs + epoch + 1
            order = np.random.default_rng([self.store.seed, draw - 1]).permutation(self.indices)
            mine = order[self.rank :: self.ranks][: len(order) // self.ranks]
            step = epoch * self.steps_per_epoch
            for group in self.store.groups(mine, self.batch_size):
                if step + self._steps(len(group)) > first:
                    yield draw, step, self.store.in_parts(group, self._mixed)
                step += self._steps(len(group))

    def _shuffled(self, indices: Array, maps: Maps, step: int) -> list[Batch]:
        fixed = self.beside(maps) if self.beside else np.empty((len(indices), 0), np.float32)
        usable = self.tiling.weights(maps.data, self.store.survey) > 0
        rng = np.random.default_rng([self.store.seed, step, self.rank, 1])
        order = rng.permutation(usable.size)
        if len(order) > 1 == len(order) % self.batch_size:
            order = np.append(order, order[0])  # Batch normalisation fails on one tile.
        where = np.unravel_index(order, usable.shape)
        tiles = self.tiling.cut(maps.data)
        turned = np.empty((len(order), *tiles.shape[3:]), np.float32)
        turns = rng.integers(self.symmetries, size=len(order)).tolist()
        for target, turn, place in zip(turned, turns, zip(*where, strict=True), strict=True):
            tile = tiles[place].swapaxes(1, 2) if turn & 1 else tiles[place]
            target[:] = tile[
                :, :: -1 if turn in (1, 2, 4, 7) else 1, :: -1 if turn in (2, 3, 6, 7) else 1
            ]
        whole = Batch(turned, fixed[where[0]], self.store.labels[indices[where[0]]], usable[where])
        starts = range(0, len(order), self.batch_size)
        return [Batch(*(column[at : at + self.batch_size] for column in whole)) for at in starts]

    def _parts(self, first: int, end: int) -> Iterator[list[Batch]]:
        for draw, step, parts in prefetched(self._groups(first, end), 1):
            for indices, signals in parts:
                if step + self._steps(len(indices)) > first:
                    maps = self.store.observe(indices, draw, signals)
                    yield self._shuffled(indices, maps, step)[max(first - step, 0) :]
                step += self._steps(len(indices))

    def batches(self, first: int, epochs: int) -> Iterator[Batch]:
        """The batches from step `first` to the end of the last epoch, made ahead of their use."""
        for part in prefetched(self._parts(first, epochs * self.steps_per_epoch), 1):
            yield from part
