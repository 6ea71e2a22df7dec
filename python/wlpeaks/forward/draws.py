"""The random numbers of mock observations."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._types import Array
from wlpeaks.errors import valid_seed

MAX_REDSHIFT_BINS = 2**8  # A key's last word holds the bin, above the draw number.
_STAND_IN_STREAM = 0xFFFFFFF0  # No model of a suite has this key: theirs have 31 bits.


@dataclass(frozen=True, eq=False)
class Draws:
    """A row for each mock observation: which signal it is of, and the key of its noise.

    Attributes
    ----------
    keys
        Rows of (index of the signal, model key, realisation number, draw number).
    seed
        With a key, it fixes the noise.
    values
        For any of the forward model's parameters, a value for each row. The others are nominal.
    """

    keys: Array
    seed: int
    values: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        seed: int,
        model: ArrayLike,
        realisations: ArrayLike,
        numbers: ArrayLike = 0,
        signals: ArrayLike | None = None,
    ) -> "Draws":
        """From arrays that broadcast. By default, row i is of signal i.

        `measure` uses `Model.key`, each map's realisation number, and the draw number 0.
        """
        keys = np.empty((np.broadcast(model, realisations, numbers).size, 4), np.uint32)
        keys[:, 0] = np.arange(len(keys)) if signals is None else signals
        keys[:, 1] = model
        keys[:, 2] = realisations
        keys[:, 3] = numbers
        return cls(keys, valid_seed(seed))

    @classmethod
    def standing_in(cls, signal: Array, seed: int) -> "Draws":
        # The key comes from the pixels, so that maps differ in noise however they are passed.
        pixels = np.ascontiguousarray(signal, np.float32)
        return cls.of(seed, _STAND_IN_STREAM, zlib.crc32(pixels.data))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def signals(self) -> Array:
        return self.keys[:, 0]

    def part(self, first: int, end: int) -> tuple[slice, "Draws"]:
        # The signals that these rows use, and the rows as draws of those alone.
        keys = self.keys[first:end].copy()
        used = slice(int(keys[:, 0].min()), int(keys[:, 0].max()) + 1)
        keys[:, 0] -= np.uint32(used.start)
        return used, Draws(keys, self.seed, {k: v[first:end] for k, v in self.values.items()})

    def uniform(self, name: str) -> Array:
        """For each row, a number between 0 and 1 that its key, the seed and this name fix."""
        state = np.full(len(self), self.seed, np.uint64)
        for word in (np.uint64(zlib.crc32(name.encode())), *self.keys.T[1:]):
            state += word + np.uint64(0x9E3779B97F4A7C15)  # SplitMix64 (Steele, Lea & Flood 2014).
            for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
                state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
        return ((state >> np.uint64(12)) + 0.5) / 2**52
