"""A batch of maps on one grid, as steps and statistics pass it on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.sky import fourier
from wlpeaks.sky.grids import Grid

Result = TypeVar("Result")


class _kept(Generic[Result]):
    """A `functools.cached_property` without Python 3.11's lock, which all threads would queue for."""

    def __init__(self, compute: Callable[["Maps"], Result]) -> None:
        self._compute = compute

    def __get__(self, maps: "Maps", _: type) -> Result:
        return vars(maps).setdefault(self._compute.__name__, self._compute(maps))


@dataclass(frozen=True, eq=False)
class Maps:
    """Maps (n, ny, nx), or stacks (n, redshift bins, ny, nx). Read them through `data`.

    Even noise, a mask, smoothing and weights are only noted at first, because the peak kernels can
    apply them as they read. `data` applies them once, in that order and to the same bits.

    Attributes
    ----------
    source
        The pixels before what is noted. They are never copied or changed.
    where
        The threads and device that work on them.
    has_blanks
        Whether `source` may mark no data by something other than NaN.
    """

    source: Array
    grid: Grid
    where: _native.Where
    has_blanks: bool = True
    noise: _native.Noise | None = None
    mask: Array | None = None
    taps: Array | None = None
    weights: _native.Weights | None = None

    def __len__(self) -> int:
        return len(self.source if self.noise is None else self.noise.draws)

    @_kept
    def data(self) -> Array:
        """The pixels, with NaN alone where there are no data."""
        data = self._noisy
        if self.taps is not None:
            data = _native.smooth(
                data, self.taps, mask=self.mask, boundary=self.grid.boundary, **self.where
            )
        elif self.has_blanks or self.mask is not None:
            data = _native.degrade(data, 1, mask=self.mask, threads=self.where["threads"])
        return data if self.weights is None else self.weights.times(data)

    @property
    def unchecked(self) -> Array | None:
        """The pixels with any blanks still in them, if that costs less than `data`."""
        if self.mask is not None or self._is_filtered:
            return None
        pixels = self._noisy
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)

    @property
    def _noisy(self) -> Array:
        if self.noise is None:
            return self.source
        return _native.add_noise(self.source, self.noise, **self.where)

    @property
    def _is_filtered(self) -> bool:
        return self.taps is not None or self.weights is not None

    @_kept
    def area(self) -> Array:
        """The number of valid pixels in each map."""
        invalid = np.isnan(self.data).reshape(len(self), -1)
        return invalid.shape[1] - np.array([np.count_nonzero(row) for row in invalid], int)

    @_kept
    def centred(self) -> tuple[Array, Array]:
        """Each map less its mean, with 0 where there are no data; and its `area`."""
        return self.less_means(0.0)

    def less_means(self, fill: float) -> tuple[Array, Array]:
        maps = self.settled() if self._is_filtered else self
        return _native.centre(maps.source, fill, mask=maps.mask, noise=maps.noise, **self.where)

    @_kept
    def modes(self) -> Array:
        """(n, ny, nx // 2 + 1): half of the Fourier transform of `centred`."""
        return fourier.rfft2(self.centred[0])

    def holding(self, data: Array) -> "Maps":
        """Other pixels on the same grid and device, with NaN where there are no data."""
        return Maps(data, self.grid, self.where, has_blanks=False)

    def settled(self) -> "Maps":
        """The same maps with nothing costly left to apply, for when they are read more than once."""
        if self._is_filtered:
            return self.holding(self.data)
        return self if self.noise is None else replace(self, source=self._noisy, noise=None)

    def noisy(self, noise: _native.Noise) -> "Maps":
        return replace(self.settled(), noise=noise)

    def masked(self, mask: Array) -> "Maps":
        maps = self if self.taps is None else self.settled()
        return replace(maps, mask=mask if maps.mask is None else mask & maps.mask)

    def smoothed(self, taps: Array) -> "Maps":
        return replace(self.settled(), taps=taps)

    def weighted(self, weights: _native.Weights) -> "Maps":
        return replace(self if self.weights is None else self.settled(), weights=weights)
