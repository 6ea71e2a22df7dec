"""The moments of a map's pixels."""

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.sky.batches import Maps
from wlpeaks.statistics.statistic import Curve, NativeStatistic
from wlpeaks.statistics.summary import Measured, Part, from_arrays


class Moments(NativeStatistic):
    """The second, third and fourth central moments of the valid pixels.

    Notes
    -----
    For N valid pixels with the mean m, as in `scipy.stats.moment`::

        mu_p = sum (kappa - m)^p / N,    p = 2, 3, 4

    They are neither normalised nor connected. The sums are in float64.
    """

    kind = "moments"

    @property
    def size(self) -> int:
        return 3

    @property
    def curves(self) -> list[Curve]:
        return [Curve("central moment", slice(3), "order", ["2", "3", "4"])]

    def measured(self, *fields: Maps) -> Part:
        maps = fields[0].placed.settled()
        sums = _native.power_sums(maps.source, mask=maps.mask, **maps.where)
        return from_arrays(_central_moments, sums)


def _central_moments(parts: Array) -> Measured:
    """Each part has its sums about an origin of its own. The binomial theorem moves them to the mean."""
    origins, *sums = np.moveaxis(parts, -1, 0)
    area = sums[0].sum(axis=1)
    pixels = np.maximum(area, 1)[:, None]
    shifts = origins - (origins * sums[0] + sums[1]).sum(axis=1, keepdims=True) / pixels
    for first in range(1, 5):
        for p in range(4, first - 1, -1):
            sums[p] = sums[p] + shifts * sums[p - 1]
    return Measured.of(np.sum(sums[2:], axis=2).T / pixels, area.astype(np.int64))
