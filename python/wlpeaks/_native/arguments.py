"""What the kernels take besides maps."""

import math
from enum import IntEnum
from typing import Any, NamedTuple, TypedDict

import numpy as np

from wlpeaks._types import Array

MAX_DRAWS = 2**24
_CACHED_PIXELS = 2**16
_SLACK = 16


class Where(TypedDict):
    """The threads and the device of a call. None is every core, and wherever the maps are."""

    threads: int | None
    device: str | None


ANYWHERE = Where(threads=None, device=None)


class PackedNoise(NamedTuple):
    """`Noise` as the kernels read it, which is in csrc/core/jobs.hpp. Its arrays may be on a GPU."""

    draws: Any
    seed: int
    sigma: Any
    scatter: Any


class Noise(NamedTuple):
    """Noisy copies of maps. Each row of `draws` is (map index, model, realisation, number).

    `sigma` is a number, a float32 map, or for stacks a stack of maps. Each plane of a stack then has
    its own stream, with its index above the number's lowest 24 bits.
    """

    draws: Array
    seed: int
    sigma: float | Array
    levels: Array | float = 1.0  # A factor on sigma, for each draw.
    on_gpu: PackedNoise | None = None  # From `resident.sent`.

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes of the noisy maps."""
        return (len(self.draws), *np.shape(self.sigma)[:-2])

    def packed(self) -> PackedNoise:
        planes = np.arange(math.prod(self.shape[1:]), dtype=np.uint32)
        rows = np.empty((len(self.draws), len(planes), 6), np.uint32)
        rows[..., :4] = self.draws[:, None]
        rows.view(np.float32)[..., 4].T[:] = self.levels
        rows[..., 5] = planes
        if len(planes) > 1:
            rows[..., 0] = rows[..., 0] * len(planes) + planes
            rows[..., 3] += planes * np.uint32(MAX_DRAWS)
        sigma, scatter = (1.0, self.sigma) if np.ndim(self.sigma) else (self.sigma, None)
        return PackedNoise(rows.reshape(-1, 6), self.seed, sigma, scatter)


class Weights(NamedTuple):
    """A map that multiplies each map, and a run of its rows that are all equal."""

    padded: Array  # Its float32 pixels, and then the slack that the kernels read.
    first_alike: int
    end_alike: int

    @classmethod
    def of(cls, weights: Array) -> "Weights":
        padded = np.append(weights.astype(np.float32), np.zeros(_SLACK, np.float32))
        if weights.size <= _CACHED_PIXELS:
            return cls(padded, 0, 0)
        middle = len(weights) // 2
        unlike = np.flatnonzero((weights != weights[middle]).any(axis=1))
        first = int(unlike[unlike <= middle].max(initial=-1)) + 1
        return cls(padded, first, int(unlike[unlike >= middle].min(initial=len(weights))))

    def times(self, maps: Array) -> Array:
        return maps * self.padded[:-_SLACK].reshape(maps.shape[-2:])


class Tallied(IntEnum):
    """What `tally` adds up. csrc/core/levels.hpp defines each."""

    PIXELS = 0
    MAGNITUDES = 1
    CELLS = 2
    COMPONENTS = 3


class Joint(NamedTuple):
    """Two measures in one row-major histogram. Its edges are a pair."""

    measure: Any
    against: Any


class Minima(NamedTuple):
    """A measure, or a `Joint`, taken on minus the map."""

    negated: Any
