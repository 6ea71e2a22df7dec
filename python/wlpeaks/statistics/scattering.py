"""The scattering transform (Mallat 2012; Cheng et al. 2020)."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.errors import InputError, whole_number
from wlpeaks.sky import fourier, morlet
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.grids import Grid
from wlpeaks.statistics.statistic import Curve, NativeStatistic
from wlpeaks.statistics.summary import Measured, Part, from_arrays

_SCALES = (1, 2, 4, 8)
_MAX_OCTAVE = 9
_ORIENTATIONS = (4, 16)  # With fewer, a wavelet is too narrow for the samples of its scale.


def _blocks(samples: int, side: int, pixels: int) -> tuple[Array, Array]:
    """For each sample that lies on the map: the first and the last pixel that it stands for."""
    places = np.arange(samples) * side // samples
    places = places[places < pixels]
    firsts = np.append(0, (places[:-1] + places[1:] + 1) // 2)
    return firsts, np.append(firsts[1:], pixels) - 1


def _valid_shares(on: _native.Transforms, valid: Any, blocks: list[tuple[Array, Array]]) -> Any:
    """(n, 1, ny, nx): how much of each sample's block of pixels is valid."""
    for ends in blocks:
        firsts, lasts = map(on.table, ends)
        valid = valid.swapaxes(1, 2)
        running = valid.cumsum(2, dtype=on.xp.float64)
        valid = (running[..., lasts] - running[..., firsts] + valid[..., firsts]) / (
            lasts - firsts + 1
        )
    return valid[:, None]


class _Wavelets:
    """For one grid: where each scale is sampled, and the bands that lead to it."""

    def __init__(
        self, grid: Grid, scales: tuple[float, ...], orientations: int, dtype: Any
    ) -> None:
        if scales[-1] > max(min(grid.shape) / 2, 1):
            raise InputError(
                f"a scattering scale of {scales[-1]:g} pixels needs maps twice as wide"
            )
        self.field = grid.shape
        if grid.boundary != "periodic":  # Zeros keep one edge from feeling the opposite one.
            reach = 3.5 * morlet.WIDTH / morlet.slant(orientations)
            step = math.ceil(scales[-1])
            self.field = tuple(
                step * fourier.fast_length(math.ceil(n / step + reach)) for n in grid.shape
            )
        shapes = [
            tuple(min(n, fourier.fast_length(math.ceil(n / scale))) for n in self.field)
            for scale in scales
        ]

        def band(source: tuple[int, ...], j: int) -> morlet.Band:
            return morlet.Band.of(self.field, source, shapes[j], scales[j], orientations, dtype)

        self.first = [band(self.field, j) for j in range(len(scales))]
        self.second = {
            (i, j): self.first[j] if shapes[i] == self.field else band(shapes[i], j)
            for i, j in combinations(range(len(scales)), 2)
        }
        self.blocks = [list(map(_blocks, shape, self.field, grid.shape)) for shape in shapes]


_wavelets = lru_cache(maxsize=4)(_Wavelets)


def _coefficients(on: _native.Transforms, centred: Any, valid: Any, wavelets: _Wavelets) -> Any:
    """(n, coefficients): S1, and then S2. `valid` may be None if every pixel is."""

    shares = [] if valid is None else [_valid_shares(on, valid, own) for own in wavelets.blocks]
    weights = [on.xp.asarray(own, dtype=centred.dtype) for own in shares]

    def mean(fields: Any, j: int) -> Any:
        """Over the orientations, and over the samples as far as they are valid."""
        (rows, _), (columns, _) = wavelets.blocks[j]
        fields = fields[..., : len(rows), : len(columns)]
        if valid is None:
            return on.total(fields) / math.prod(fields.shape[1:])
        return on.total(fields * weights[j]) / (fields.shape[1] * on.total(weights[j]).clip(1e-30))

    modes = on.rfft2(centred, wavelets.field)
    first, second = [], []
    for j, band in enumerate(wavelets.first):
        responses = on.moduli(modes, *band)
        first.append(mean(responses, j))
        later = range(j + 1, len(wavelets.first))
        totals = dict.fromkeys(later, 0)
        for orientation in range(responses.shape[1] if later else 0):
            own = on.rfft2(responses[:, orientation], band.shape)
            for k in later:
                totals[k] += mean(on.moduli(own, *wavelets.second[j, k]), k)
        second += [total / responses.shape[1] for total in totals.values()]
    return on.xp.stack(first + second, 1)


@dataclass(frozen=True)
class Scattering(NativeStatistic):
    """S1 at each scale, and then S2 / S1 for each pair of scales j1 < j2, in row-major order.

    Its `edges` are the scales in pixels, which by default are 1, 2, 4 and 8.

    Notes
    -----
    With the Morlet wavelets psi of `sky.morlet`, and a mean over the valid pixels and over all
    orientations (Cheng et al. 2020)::

        S1(j1)     = < |kappa * psi_j1| >
        S2(j1, j2) = < ||kappa * psi_j1| * psi_j2| >

    The map is taken less its mean, with zero where it has no data. A response at the scale 2^j is
    sampled every 2^j pixels, as in kymatio.
    """

    orientations: int = 4

    kind = "scattering"

    def check(self) -> None:
        if self.minima or self.against is not None:
            raise InputError("scattering takes no minima or second measure")
        whole_number("orientations", self.orientations, *_ORIENTATIONS)
        if self.edges is None:
            return
        scales = np.array(self.edges)
        is_increasing = scales.ndim == 1 and len(scales) and (np.diff(scales) > 0).all()
        if not (is_increasing and np.isin(scales, 2 ** np.arange(_MAX_OCTAVE + 1)).all()):
            raise InputError(
                f"the bins of {self.name} are its scales in pixels: increasing powers of two, "
                f"from 1 to {2**_MAX_OCTAVE}"
            )

    @property
    def size(self) -> int:
        return math.comb(len(self.axes[0]) + 1, 2)

    @property
    def quantities(self) -> dict[str, tuple[Any, Any]]:
        return {"scales": (self.smoothing_arcmin, math.inf)}

    @property
    def curves(self) -> list[Curve]:
        scales = [f"{scale:g}" for scale in self.axes[0]]
        pairs = list(map(",".join, combinations(scales, 2)))
        first = Curve("S1", slice(len(scales)), "pixels", scales)
        return [first] + [Curve("S2 / S1", slice(len(scales), None), "pixels", pairs)] * bool(pairs)

    @property
    def pilot_maps(self) -> int | None:
        return 0 if self.edges is None else None

    def prepare(self, pilot: list[Array], grid: Grid | None, bins: int) -> dict[str, Any]:
        side = math.inf if grid is None else min(grid.shape)
        return {"edges": [scale for scale in _SCALES if scale == 1 or 4 * scale <= side]}

    def measured(self, *fields: Maps) -> Part:
        (maps,) = fields
        if maps.gpu is not None and not _native.gpu_fourier.library(maps.gpu):
            return self.on_host(maps)
        centred, area = maps.centred
        if maps.gpu is None:
            return self._ratios(self._on_cpu(maps, centred, area), area)
        with _native.gpu_fourier.on_gpu(maps.gpu) as on:
            pixels = on.xp.from_dlpack(centred)
            wavelets = self._wavelets(maps.grid, pixels.itemsize)
            valid = ~on.xp.isnan(on.xp.from_dlpack(maps.pixels))
            coefficients = on.resident(_coefficients(on, pixels, valid, wavelets))
        return from_arrays(self._ratios, coefficients, area)

    def _wavelets(self, grid: Grid, itemsize: int) -> _Wavelets:
        return _wavelets(grid, self.axes[0], self.orientations, f"f{itemsize}")

    def _on_cpu(self, maps: Maps, centred: Array, area: Array) -> Array:
        wavelets = self._wavelets(maps.grid, centred.itemsize)
        valid = None if (area == centred[0].size).all() else ~np.isnan(maps.data)
        step = max(fourier.CACHED_PIXELS // centred[0].size, 1)
        parts = (np.s_[first : first + step] for first in range(0, len(centred), step))
        return np.vstack(
            [
                _coefficients(
                    fourier.ON_CPU, centred[part], None if valid is None else valid[part], wavelets
                )
                for part in parts
            ]
        )

    def _ratios(self, coefficients: Array, area: Array) -> Measured:
        scales = len(self.axes[0])
        first, second = np.hsplit(coefficients, [scales])
        below = first[:, np.triu_indices(scales, 1)[0]]
        ratios = np.divide(second, below, out=np.zeros_like(second), where=below > 0)
        return Measured.of(np.hstack([first, ratios]), area)
