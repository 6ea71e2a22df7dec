"""The angular power spectrum of flat maps."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks import _native
from wlpeaks._native.arrays import batches, broadcast_mask, host_array
from wlpeaks._types import Array
from wlpeaks.errors import InputError, positive_number, whole_number
from wlpeaks.sky import fourier
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.grids import FlatGrid, Grid, radians
from wlpeaks.sky.maps import known_scale
from wlpeaks.statistics.fields import Field
from wlpeaks.statistics.statistic import Curve, NativeStatistic
from wlpeaks.statistics.summary import Measured, Part, from_arrays

_BATCH_PIXELS = 2**20
_LARGEST_SUM = 1e50


def default_multipoles(grid: Grid, bins: int) -> Array:
    """Logarithmic bands from the map's third harmonic to its Nyquist frequency, none of them empty."""
    side = min(grid.shape)
    harmonics = np.unique(np.geomspace(min(2, side / 4), side / 2, bins + 1).round()) + 0.5
    return harmonics * 2 * np.pi / (side * radians(grid.scale("power")))


def _checked(edges: ArrayLike) -> tuple[float, ...]:
    edges = np.asarray(edges, float)
    if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise InputError("bins needs at least two edges, strictly increasing")
    return tuple(edges.tolist())


class _Bands:
    """Averages over rings of modes. The quarter plane of positive frequencies stands for all."""

    def __init__(self, grid: Grid, edges: tuple[float, ...]) -> None:
        self._nx = grid.shape[-1]
        self._pixel = radians(grid.scale("power"))
        along_y, along_x = (np.fft.rfftfreq(n, self._pixel) for n in grid.shape)
        ell = 2 * np.pi * np.hypot(along_y[:, None], along_x).ravel()
        mirrors = (np.where(2 * np.arange(n // 2 + 1) % n == 0, 1, 2) for n in grid.shape)
        copies = np.outer(*mirrors).ravel()
        band = np.searchsorted(edges, ell, "right") - 1 - (ell == edges[-1])
        inside = np.flatnonzero((band >= 0) & (band < len(edges) - 1) & (ell > 0))
        self._counts = np.bincount(band[inside], copies[inside], len(edges) - 1)
        if not self._counts.all():
            low = edges[self._counts.argmin()]
            raise InputError(f"the band from l = {low:g} holds no mode of these maps; widen it")
        self.multipoles = np.bincount(band[inside], (copies * ell)[inside]) / self._counts
        # The mean comes first, as a band of its own.
        self._modes = np.append(0, inside[np.argsort(band[inside], kind="stable")]).astype(
            np.uint32
        )
        self._ends = np.cumsum([1, *np.bincount(band[inside])]).tolist()

    def _sums(self, first: Array, second: Array | None = None) -> Array:
        if second is None and not fourier.is_native(first.shape):
            first = second = fourier.rfft2(first)
        return _native.band_sums(first, second, self._nx, self._modes, self._ends)

    def _auto_sums(self, maps: Maps) -> tuple[Array, Array]:
        if (pixels := maps.unchecked) is None:
            centred, area = maps.centred
            return self._sums(centred), area
        sums = self._sums(pixels)
        # NaN, infinity or a blank anywhere shows in the mean.
        has_holes = ~(sums[:, 0] < _LARGEST_SUM)
        if not has_holes.any():
            return sums, np.full(len(maps), pixels[0].size)
        centred, area = maps.centred
        sums[has_holes] = self._sums(centred[has_holes])
        return sums, area

    @cached_property
    def _pieces(self) -> tuple[Array, Array]:
        """For a GPU: the ends of short pieces of the bands, and each band's first piece."""
        step = _native.gpu_fourier.MODES_A_SUM
        ends = np.union1d(self._ends, np.arange(step, self._ends[-1], step))
        return ends.astype(np.uint32), np.searchsorted(ends, [0, *self._ends[:-1]], "right")

    def sums(self, first: Maps, second: Maps | None = None) -> tuple[Any, Any]:
        """What `power` needs, on the maps' device. A pair's modes are kept for other spectra."""
        if first.gpu is not None:
            modes = first.modes, (first if second is None else second).modes
            sums = _native.gpu_fourier.band_sums(*modes, self._nx, self._modes, self._pieces[0])
            return sums, first.centred[1]
        if second is None:
            return self._auto_sums(first)
        return self._sums(first.modes, second.modes), first.centred[1]

    def power(self, sums: Array, area: Array) -> Array:
        """C_l (n, bands), given each map's number of valid pixels."""
        if sums.shape[1] > len(self._ends):
            sums = np.add.reduceat(sums, self._pieces[1], axis=1)
        return sums[:, 1:] / self._counts * self._pixel**2 / np.maximum(area, 1)[:, None]


_bands = lru_cache(maxsize=16)(_Bands)


class PowerSpectrum(NativeStatistic):
    """l^2 C_l / 2 pi in units of 1e-6, with C_l as in `power_spectrum`; or a pair's cross-spectrum."""

    kind = "power"

    def check(self) -> None:
        if self.smoothing_arcmin or self.noise_units or self.minima or self.against is not None:
            raise InputError("the power spectrum takes no filter, units, minima or second measure")
        if self.edges is not None:
            _checked(self.edges)

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(Field((index,)) for index in self.redshift_bins) or (Field(),)

    @property
    def size(self) -> int:
        return len(self.axes[0]) - 1

    @property
    def quantities(self) -> dict[str, tuple[Any, Any]]:
        edges = np.array(self.edges)
        return {"multipoles": (edges[:-1], edges[1:])}

    @property
    def curves(self) -> list[Curve]:
        middles = np.convolve(self.axes[0], [0.5, 0.5], "valid").tolist()
        return [Curve("l^2 C_l / 2 pi, in 1e-6", slice(None), "multipole", middles)]

    @property
    def pilot_maps(self) -> int | None:
        return 0 if self.edges is None else None

    def prepare(self, pilot: list[Array], grid: Grid | None, bins: int) -> dict[str, Any]:
        if grid is None:
            raise InputError(
                "power needs a suite with parameters and a pixel scale (`pixel_arcmin=`)"
            )
        return {"edges": default_multipoles(grid, bins).tolist()}

    def measured(self, *fields: Maps) -> Part:
        if fields[0].gpu is not None and not _native.gpu_fourier.library(fields[0].gpu):
            return self.on_host(*fields)
        bands = _bands(fields[0].grid, self.axes[0])

        def scaled(sums: Array, area: Array) -> Measured:
            return Measured.of(
                1e6 * bands.multipoles**2 * bands.power(sums, area) / (2 * np.pi), area
            )

        return from_arrays(scaled, *bands.sums(*fields))


def power_spectrum(
    maps: ArrayLike,
    pixel_arcmin: float | None = None,
    bins: int | ArrayLike = 12,
    *,
    mask: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """The mean multipole of each band, and C_l (..., bands) of maps (..., ny, nx).

    `bins` is a number of bands, or their edges in multipole.

    Notes
    -----
    For N valid pixels of solid angle A, and the discrete transform K of the map less its mean, with
    zero where it is invalid::

        C_l = A / N  <|K(l)|^2>

    where the mean is over the modes of a band. The coupling of modes by the mask and the pixel
    window are not undone.
    """
    scale = positive_number("pixel_arcmin", known_scale(maps, pixel_arcmin, "a power spectrum"))
    maps = host_array(maps)
    grid = FlatGrid(maps.shape[-2], maps.shape[-1], scale)
    if not np.ndim(bins):
        bins = default_multipoles(grid, whole_number("bins", bins, 1, 2**20))
    bands = _bands(grid, _checked(bins))
    mask = None if mask is None else broadcast_mask(mask, maps.shape)
    power = np.empty((*maps.shape[:-2], len(bands.multipoles)))
    rows = power.reshape(-1, power.shape[-1])
    for first, pixels, observed in batches(maps, mask, _BATCH_PIXELS) if power.size else ():
        batch = Maps(pixels, grid, _native.ANYWHERE, mask=observed)
        rows[first : first + len(batch)] = bands.power(*bands.sums(batch))
    return bands.multipoles.copy(), power
