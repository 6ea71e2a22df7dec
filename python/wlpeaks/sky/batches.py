"""A batch of maps on one grid, as steps and statistics pass it on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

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
    apply them as they read. `pixels` applies them once, in that order and to the same bits.

    With a GPU, the source goes up when it is first needed, and all that follows from it stays there.
    Only `data` and `area` are always on the host.

    Attributes
    ----------
    source
        The pixels before what is noted. They are never copied or changed.
    where
        The threads and device that work on them.
    has_blanks
        Whether `source` may mark no data by something other than NaN.
    shear
        For mass maps, the shear that they were made from, `as_pairs`.
    """

    source: Array | _native.Resident
    grid: Grid
    where: _native.Where
    has_blanks: bool = True
    noise: _native.Noise | None = None
    mask: Array | None = None
    taps: Array | None = None
    weights: _native.Weights | None = None
    shear: Array | _native.Resident | None = None

    def __len__(self) -> int:
        return len(self.source if self.noise is None else self.noise.draws)

    @property
    def gpu(self) -> int | None:
        return _native.gpu_index(self.where["device"])

    @property
    def placed(self) -> "Maps":
        """The same maps, with their source and draws on their device."""
        return self if self.gpu is None else self._on_gpu

    @_kept
    def _on_gpu(self) -> "Maps":
        gpu = _native.choose(self.where["device"], None).where
        source, noise = _native.sent(self.source, self.noise, gpu)
        return replace(self, source=source, noise=noise)

    @_kept
    def on_host(self) -> "Maps":
        """The same maps, for work that only the CPU can do."""
        return Maps(self.data, self.grid, self.where | {"device": None}, has_blanks=False)

    @_kept
    def pixels(self) -> Array | _native.Resident:
        """The pixels on their device, with NaN alone where there are no data."""
        pixels = self._noisy
        if self.taps is not None:
            how: dict[str, Any] = {"mask": self.mask, "boundary": self.grid.boundary, **self.where}
            return _native.smooth(pixels, self.taps, weights=self.weights, **how)
        if self.has_blanks or self.mask is not None:
            pixels = _native.degrade(pixels, 1, mask=self.mask, **self.where)
        if self.weights is None:
            return pixels
        return _native.mixed(_native.Term(pixels), weights=self.weights)

    @_kept
    def data(self) -> Array:
        """`pixels`, on the host."""
        return _native.download([self.pixels])[0]

    @property
    def unchecked(self) -> Array | None:
        """The pixels with any blanks still in them, if that costs less than `data`."""
        if self.mask is not None or self._is_filtered:
            return None
        pixels = self._noisy
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)

    @property
    def _noisy(self) -> Array | _native.Resident:
        maps = self.placed
        if maps.noise is None:
            return maps.source
        return _native.add_noise(maps.source, maps.noise, **self.where)

    @property
    def _is_filtered(self) -> bool:
        return self.taps is not None or self.weights is not None

    @_kept
    def area(self) -> Array:
        """The number of valid pixels in each map."""
        invalid = np.isnan(self.data).reshape(len(self), -1)
        return invalid.shape[1] - np.array([np.count_nonzero(row) for row in invalid], int)

    @_kept
    def centred(self) -> tuple[Any, Any]:
        """Each map less its mean, with 0 where there are no data; and its `area`."""
        return self._less_means(0.0)

    def without_means(self) -> "Maps":
        maps = self.holding(self._less_means(np.nan)[0])
        # The CPU smooths faster if it knows that the holes are those of a shared mask.
        return replace(maps, mask=self.mask) if self.gpu is None else maps

    def _less_means(self, fill: float) -> tuple[Any, Any]:
        maps = (self.settled() if self._is_filtered else self).placed
        threads = self.where["threads"]
        return _native.centre(maps.source, fill, mask=maps.mask, noise=maps.noise, threads=threads)

    @_kept
    def modes(self) -> Array | _native.Resident:
        """(n, ny, nx // 2 + 1): half of the Fourier transform of `centred`."""
        return (fourier if self.gpu is None else _native.gpu_fourier).rfft2(self.centred[0])

    @_kept
    def memo(self) -> dict[Any, Any]:
        """Where one reader of these maps may leave something for the next."""
        return {}

    def holding(self, pixels: Array | _native.Resident) -> "Maps":
        """Other pixels on the same grid and device, with NaN where there are no data."""
        return Maps(pixels, self.grid, self.where, has_blanks=False, shear=self.shear)

    def settled(self) -> "Maps":
        """The same maps with nothing costly left to apply, for when they are read more than once."""
        if self._is_filtered:
            return self.holding(self.pixels)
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
