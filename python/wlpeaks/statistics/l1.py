"""The l1-norm (Ajani, Starck & Pettorino 2021)."""

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.sky.batches import Maps
from wlpeaks.statistics.levels import InBins, tally
from wlpeaks.statistics.summary import Measured, Part, from_arrays


class L1Norm(InBins):
    """The sum of the absolute values of the valid pixels in each bin, in float64.

    Notes
    -----
    For the bin from B_i to B_(i+1) of a field S, which is usually a starlet level in units of its
    noise (Ajani, Starck & Pettorino 2021)::

        l1_i = sum |S| over B_i <= S < B_(i+1)
    """

    kind = "l1"
    counted = "l1-norm"

    def measured(self, *fields: Maps) -> Part:
        return from_arrays(_norms, tally(fields[0], self.thresholds, _native.Tallied.MAGNITUDES))


def _norms(tallies: Array) -> Measured:
    by_level, area = tallies[:, 0, :-1], tallies[:, 0, -1:].astype(np.int64)
    return Measured(by_level[:, 1:-1], by_level.sum(axis=1, keepdims=True), area)
