"""Tiles for the networks. A batch is a function of the seed, the epoch and the step alone."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from wlpeaks._runtime.workers import in_order, prefetched
from wlpeaks._types import Array
from wlpeaks.forward.draws import Draws
from wlpeaks.forward.model import ForwardModel
from wlpeaks.forward.survey import Survey
from wlpeaks.statistics.summaries import AREA_TOLERANCE
from wlpeaks.suites.passes import fetched
from wlpeaks.suites.suite import Model, Suite

LARGEST_TILE = 256
_GROUP_BYTES = 2**28  # Tiles are shuffled within groups of maps of this size.
_CACHE_BYTES = 2**31


class Batch(NamedTuple):
    tiles: Array  # (n, 1, side, side), NaN where there is no data
    labels: Array  # (n, parameters)
    usable: Array  # (n,)


def default_tile(shape: tuple[int, ...], halve: bool) -> int:
    """The largest side, up to the paper's 256, that divides the map's shorter side evenly.

    With `halve`, a small map still gives four tiles: an epoch then has more and cheaper steps.
    """
    side = min(shape[-2:])
    return side // max(-(-side // LARGEST_TILE), 2 if halve and side >= 64 else 1)


def cut(maps: Array, side: int) -> Array:
    """A view (n, down, across, side, side) of maps (n, ny, nx). What is left over is dropped."""
    down, across = (n // side for n in maps.shape[1:])
    return (
        maps[:, : down * side, : across * side].reshape(-1, down, side, across, side).swapaxes(2, 3)
    )


def usable_tiles(observed: Array, survey: Survey, side: int) -> Array:
    """Which tiles (n, down, across) have data, and have lost little more than the survey's mask."""
    lost = cut(np.isnan(observed), side).mean(axis=(3, 4))
    expected = 0 if survey.mask is None else cut(~survey.mask[None], side).mean(axis=(3, 4))
    return (lost - expected <= AREA_TOLERANCE) & (lost < 1)


class MapStore:
    """The maps of a suite, numbered from 0, as a survey observes them. What fits stays in memory."""

    def __init__(
        self, suite: Suite, survey: Survey, names: Sequence[str], seed: int, threads: int
    ) -> None:
        assert survey.shape is not None
        self.suite = suite
        self.survey = survey
        self.seed = seed
        self.threads = threads
        self._forward = ForwardModel(survey)
        counts = [len(model) for model in suite]
        self._models = np.repeat(np.arange(len(suite)), counts)
        self._positions = np.concatenate([np.arange(count) for count in counts])
        self._keys = np.repeat([model.key for model in suite], counts)
        self.realisations = np.concatenate([model.realisations for model in suite])
        self.skies = np.concatenate([model.skies for model in suite])
        self.labels = np.column_stack([suite.labels(name) for name in names])
        self.map_bytes = 4 * int(np.prod(survey.shape))
        self._cache: dict[int, Array] = {}

    def _signal(self, model: Model) -> Array:
        # A copy, because the map may be a view of its file.
        signal = self._forward.resample(model.load(0), threads=1)
        return signal.astype(np.float32)

    def _signals(self, indices: list[int]) -> Array:
        models = {
            i: self.suite[self._models[i]].take([self._positions[i]])
            for i in indices
            if i not in self._cache
        }
        order = sorted(models, key=lambda i: models[i].position or ("", 0))
        loaded = in_order(self._signal, fetched(models[i] for i in order), self.threads)
        fresh = dict(zip(order, loaded, strict=True))
        self._cache.update(
            islice(fresh.items(), max(_CACHE_BYTES // self.map_bytes - len(self._cache), 0))
        )
        return np.stack([fresh[i] if i in fresh else self._cache[i] for i in indices])

    def observe(self, indices: Array, draw: int) -> Array:
        """Draw 0 has the noise that the peak statistics see for the same seed."""
        maps = self._signals(indices.tolist())
        draws = Draws.of(self.seed, self._keys[indices], self.realisations[indices], draw)
        return self._forward.simulate(maps, self._forward.drawn(draws), threads=self.threads).data

    def groups(self, indices: Array, multiple: int = 1) -> list[Array]:
        size = max(_GROUP_BYTES // self.map_bytes // multiple, 1) * multiple
        return [indices[first : first + size] for first in range(0, len(indices), size)]


class TileStream:
    """One process's training batches. Each epoch has a new order, new symmetries and new noise."""

    def __init__(
        self,
        store: MapStore,
        indices: Array,
        side: int,
        batch_size: int,
        symmetries: int,
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        assert store.survey.shape is not None
        self.store = store
        self.indices = indices
        self.side = side
        self.symmetries = symmetries
        self.rank = rank
        self.ranks = ranks
        self.batch_size = max(batch_size // ranks, 1)
        self.tiles_per_map = (store.survey.shape[0] // side) * (store.survey.shape[1] // side)
        self.steps_per_epoch = -(-(len(indices) // ranks) * self.tiles_per_map // self.batch_size)

    def _groups(self, first: int, end: int) -> Iterator[tuple[int, Array, Array]]:
        """(first step, map numbers, observed maps) of the groups that hold these steps."""
        for epoch in range(first // self.steps_per_epoch, -(-end // self.steps_per_epoch)):
            order = np.random.default_rng([self.store.seed, epoch]).permutation(self.indices)
            mine = order[self.rank :: self.ranks][: len(order) // self.ranks]
            step = epoch * self.steps_per_epoch
            for group in self.store.groups(mine, self.batch_size):
                steps = -(-len(group) * self.tiles_per_map // self.batch_size)
                if step + steps > first:
                    yield step, group, self.store.observe(group, epoch + 1)
                step += steps

    def _batches(self, first: int, end: int) -> Iterator[Batch]:
        for start, group, maps in prefetched(self._groups(first, end), 1):
            tiles = cut(maps, self.side)
            usable = usable_tiles(maps, self.store.survey, self.side)
            rng = np.random.default_rng([self.store.seed, start, self.rank, 1])
            order = rng.permutation(usable.size)
            turns = rng.integers(self.symmetries, size=usable.size)
            for at in range(max(first - start, 0) * self.batch_size, len(order), self.batch_size):
                chosen = order[at : at + self.batch_size]
                where = np.unravel_index(chosen, usable.shape)
                turned = [
                    np.rot90(tile.T if turn >= 4 else tile, turn % 4)
                    for tile, turn in zip(tiles[where], turns[chosen], strict=True)
                ]
                yield Batch(
                    np.stack(turned)[:, None], self.store.labels[group[where[0]]], usable[where]
                )

    def batches(self, first: int, epochs: int) -> Iterator[Batch]:
        """The batches from step `first` to the end of the last epoch, made ahead of their use."""
        return prefetched(self._batches(first, epochs * self.steps_per_epoch), 8)
