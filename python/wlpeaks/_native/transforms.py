"""Fourier transforms and sums of batches, as one array library does them on one device."""

from functools import lru_cache
from typing import Any

import numpy as np

from wlpeaks._types import Array


def harmonics(size: int) -> Array:
    """In the order of a transform: 0, 1, 2, ..., -2, -1."""
    return (np.arange(size) + size // 2) % size - size // 2


@lru_cache(maxsize=64)
def _places(wanted: tuple[int, ...], known: tuple[int, ...]) -> tuple[Array, ...]:
    """Where a half plane has the modes with kx >= 0, and the conjugates of those with kx < 0."""
    ky, kx = map(harmonics, wanted)
    columns = np.minimum(np.abs(kx), known[1] - 1)
    return ky % known[0], columns[kx >= 0], -ky % known[0], columns[kx < 0]


class Transforms:
    """For NumPy, CuPy or torch as `xp`."""

    def __init__(self, xp: Any) -> None:
        self.xp = xp

    def table(self, array: Array) -> Any:
        """A part of a plan, as the library's array."""
        return array

    def rfft2(self, maps: Any, shape: tuple[int, ...]) -> Any:
        """Of maps (n, ny, nx), padded with zeros to the shape."""
        return self.xp.fft.rfft2(maps, shape)

    def moduli(self, modes: Any, filters: Array, shape: tuple[int, ...]) -> Any:
        """(n, filters, *shape): |ifft2| of the result of `rfft2` times each filter.

        A filter is at the `harmonics` of its own size, and must be 0 at any that the modes lack. It
        may span the shape twice along an axis, and the halves are then added.
        """
        rows, columns, mirrored_rows, mirrored_columns = map(
            self.table, _places(filters.shape[1:], tuple(modes.shape[1:]))
        )
        halves = modes[:, rows][..., columns], modes[:, mirrored_rows][..., mirrored_columns].conj()
        products = self.xp.concatenate(halves, 2)[:, None] * self.table(filters)
        ny, nx = shape
        tiles = products.reshape(len(modes), len(filters), filters.shape[1] // ny, ny, -1, nx)
        return abs(self.xp.fft.ifft2(tiles.sum((2, 4))))

    def total(self, maps: Any) -> Any:
        """The sum over all axes but the first, in float64."""
        return maps.reshape(len(maps), -1).sum(1, dtype=self.xp.float64)
