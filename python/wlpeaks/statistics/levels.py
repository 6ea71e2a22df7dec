"""What the statistics of a field's pixels share: their bins, and the kernel that tallies them."""

from typing import Any, ClassVar, Self

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.grids import Grid
from wlpeaks.statistics.histograms import edges_from_values
from wlpeaks.statistics.statistic import Curve, NativeStatistic

MAX_BINS = 2**20
_SIGMAS = (-2.8, 3.8)  # Pixels outnumber peaks, so their bins can reach further into the tails.


def tally(field: Maps, thresholds: Array, tallied: _native.Tallied) -> Array | _native.Resident:
    maps = field.placed.settled()
    return _native.tally(
        maps.source, thresholds, tallied, mask=maps.mask, boundary=maps.grid.boundary, **maps.where
    )


def reaching(by_level: Array) -> Array:
    """From totals at each level to the totals at or above each threshold."""
    return np.cumsum(by_level[..., :0:-1], axis=-1)[..., ::-1]


class _OfPixels(NativeStatistic):
    takes_edges = True
    fewest_edges: ClassVar[int]

    def check(self) -> None:
        if self.minima or self.against is not None:
            raise InputError(f"{self.measure!s} takes no minima or second measure")
        if self.edges is None:
            return
        edges = np.array(self.edges)
        is_increasing = (
            edges.ndim == 1 and (edges[1:] > edges[:-1]).all() and not np.isnan(edges).any()
        )
        if not (is_increasing and self.fewest_edges <= len(edges) <= MAX_BINS):
            raise InputError(
                f"the bins of {self.name} must be a strictly increasing list of "
                f"{self.fewest_edges} to {MAX_BINS:,} numbers"
            )

    @property
    def pilot_maps(self) -> int | None:
        return 256 if self.edges is None else None

    def sample(self, *fields: Maps) -> list[Array]:
        """The pixels will be thinned, so the extremes come apart."""
        pixels = fields[0].data[0].ravel()
        pixels = pixels[~np.isnan(pixels)] if np.isnan(pixels.max()) else pixels
        return [pixels, np.array([pixels.min(), pixels.max()]) if len(pixels) else pixels]

    def _edges_from(self, pilot: list[Array], bins: int) -> Array:
        pixels, extremes = pilot
        values = np.append(pixels, [extremes.min(), extremes.max()] if len(extremes) else [])
        return edges_from_values(values, bins, self.name, "distinct values", _SIGMAS)


class InBins(_OfPixels):
    """A total over the valid pixels in each bin. As in `numpy.histogram`, the last bin is closed."""

    is_histogram = True
    fewest_edges = 2

    @property
    def size(self) -> int:
        return len(self.axes[0]) - 1

    @property
    def thresholds(self) -> Array:
        *edges, last = self.axes[0]
        return np.array([*edges, np.nextafter(last, np.inf)])

    @property
    def quantities(self) -> dict[str, tuple[Any, Any]]:
        edges = np.array(self.edges)
        return super().quantities | ({"snr": (edges[:-1], edges[1:])} if self.noise_units else {})

    def prepare(self, pilot: list[Array], grid: Grid | None, bins: int) -> dict[str, Any]:
        return {"edges": self._edges_from(pilot, bins).tolist()}


class AtThresholds(_OfPixels):
    """Curves of the excursion set, which is the valid pixels at or above a threshold, end to end."""

    fewest_edges = 1
    functions: ClassVar[tuple[str, ...]]

    @property
    def size(self) -> int:
        return len(self.functions) * len(self.axes[0])

    @property
    def quantities(self) -> dict[str, tuple[Any, Any]]:
        thresholds = np.tile(self.axes[0], len(self.functions))
        return super().quantities | ({"snr": (thresholds, thresholds)} if self.noise_units else {})

    @property
    def curves(self) -> list[Curve]:
        count = len(thresholds := self.axes[0])
        return [
            Curve(name, slice(i * count, (i + 1) * count), "threshold", thresholds)
            for i, name in enumerate(self.functions)
        ]

    def with_bins(self, kept: Array) -> Self:
        return self.changed(edges=np.array(self.edges)[kept[: len(kept) // len(self.functions)]])

    def prepare(self, pilot: list[Array], grid: Grid | None, bins: int) -> dict[str, Any]:
        return {"edges": self._edges_from(pilot, bins + 1)[1:-1].tolist()}
