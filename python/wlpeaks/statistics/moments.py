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
        centred, area = fields[0].centred
        return from_arrays(
            _central_moments, _native.power_sums(centred, fields[0].where["threads"]), area
        )


def _central_moments(sums: Array, area: Array) -> Measured:
    # The mean that was taken out is rounded to the maps' precision, which leaves this offset.
    offset, second, third, fourth = sums.sum(axis=1).T / np.maximum(area, 1)
    moments = second - offset**2, third - 3 * offset * second, fourth - 4 * offset * third
    return Measured.of(np.column_stack(moments), area)
