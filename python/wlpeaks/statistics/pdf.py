"""The one-point distribution of a map."""

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.sky.batches import Maps
from wlpeaks.statistics.levels import InBins, tally
from wlpeaks.statistics.summary import Measured, Part, from_arrays


class PixelHistogram(InBins):
    """The number of valid pixels in each bin, which is the PDF but for its normalisation."""

    kind = "pdf"
    counted = "pixels"

    def measured(self, *fields: Maps) -> Part:
        return from_arrays(_histograms, tally(fields[0], self.thresholds, _native.Tallied.PIXELS))


def _histograms(by_level: Array) -> Measured:
    counts = by_level[:, 0].astype(np.int64)
    area = counts.sum(axis=1, keepdims=True)
    return Measured(counts[:, 1:-1], area, area)
