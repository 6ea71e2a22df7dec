"""Histograms of a measure over the peaks of a map (Ribli, Pataki & Csabai 2019)."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.grids import Grid
from wlpeaks.statistics import registry
from wlpeaks.statistics.statistic import NativeStatistic
from wlpeaks.statistics.summary import Measured, Part, from_arrays


def edges_from_values(
    values: Array,
    bins: int,
    name: str,
    of: str = "peaks",
    sigmas: tuple[float, float] = (-2.4, 3.0),
) -> Array:
    """Edges at the quantiles where a Gaussian would have evenly spaced ones.

    Bins are then even for noise and widen along a heavy tail, so that the rare high peaks keep bins
    of their own. The outer edges lie beyond every value seen.
    """
    values = np.sort(values[np.isfinite(values)]).astype(float)
    if len(values) < 2 or values[0] == values[-1]:
        raise InputError(f"the maps have too few {of} to choose bins for {name}; give the edges")
    from scipy.special import ndtr

    span = min(1.0, bins / 8)  # A few bins cannot spare any for the far tails.
    quantiles = ndtr(np.linspace(sigmas[0] * span, sigmas[1] * span, bins + 1)[1:-1])
    low, middle, high, *inner = np.quantile(values, [0, 0.5, 1, *quantiles])
    margin = 0.01 * (high - low)
    return np.array(
        [1.5 * low - middle / 2 - margin, *np.unique(inner), 1.5 * high - middle / 2 + margin]
    )


class PeakHistogram(NativeStatistic):
    """The number of peaks whose measure, or pair of measures, lies in each bin."""

    kind = "peaks"
    is_histogram = True
    takes_edges = True
    stores_no_maps = True

    def check(self) -> None:
        for measure, edges in zip(self.measures, self.axes, strict=True):
            if isinstance(measure, str) and measure not in _native.MEASURES:
                known = ", ".join(registry.built_in_names())
                raise InputError(
                    f"unknown measure {measure!r}; choose {known} or an odd-sized kernel. "
                    "A preset such as multiscale takes no scale or filter"
                )
            # The native code is the judge of kernels and edges.
            _native.count_peaks(np.empty((0, 3, 3)), [measure], [edges or [0, 1]])

    @property
    def size(self) -> int:
        return math.prod(len(edges) - 1 for edges in self.axes)

    @property
    def quantities(self) -> dict[str, tuple[Any, Any]]:
        edges = np.array(self.edges)
        starts, ends = np.repeat([edges[:-1], edges[1:]], self.size // (len(edges) - 1), axis=1)
        is_snr = self.noise_units and self.measure == "height"
        return super().quantities | ({"snr": (starts, ends)} if is_snr else {})

    @property
    def suits_templates(self) -> bool:
        return not (self.smoothing_arcmin or self.redshift_bins)

    @property
    def pilot_maps(self) -> int | None:
        return 256 if None in self.axes else None

    def sample(self, *fields: Maps) -> list[Array]:
        (maps,) = fields
        kappa = -maps.data[0] if self.minima else maps.data[0]
        return _native.find_peaks(kappa, self.measures, boundary=maps.grid.boundary, threads=1)[2:]

    def prepare(self, pilot: list[Array], grid: Grid | None, bins: int) -> dict[str, Any]:
        if self.against is not None:
            bins = max(math.isqrt(bins), 2)
        return {
            setting: edges_from_values(values, bins, self.name).tolist()
            for setting, edges, values in zip(
                ("edges", "against_edges"), self.axes, pilot, strict=False
            )
            if edges is None
        }

    @classmethod
    def together(cls, summaries: Sequence[Self]) -> Callable[..., list[Part]]:
        """One pass finds the maxima and the minima, and applies what is noted in the maps."""
        measures: list[Any] = []
        for s in summaries:
            measure = s.measure if s.against is None else _native.Joint(*s.measures)
            measures.append(_native.Minima(measure) if s.minima else measure)
        edges = [np.array(s.edges) if s.against is None else s.axes for s in summaries]

        def split(rows: Array) -> Measured:
            return Measured(*_native.split_counts(rows, len(measures)))

        def count(noted: Maps) -> list[Part]:
            maps = noted.placed
            rows = _native.count_peaks(
                maps.source,
                measures,
                edges,
                mask=maps.mask,
                boundary=maps.grid.boundary,
                noise=maps.noise,
                taps=maps.taps,
                weights=maps.weights,
                **maps.where,
            )
            return [from_arrays(split, rows)]

        return count
