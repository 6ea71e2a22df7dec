"""Bridging the small gaps in a map, so that an empty pixel does not hide the peak beside it."""

import numpy as np

from wlpeaks._types import Array
from wlpeaks.sky.filters import smooth

_NARROWEST_PIXELS = 0.8


def bridged(smoothed: Array, raw: Array, pixels: float) -> Array:
    """`smoothed`, with the Gaussian mean of the valid pixels of `raw` in its small gaps.

    Notes
    -----
    For the Gaussian w of sigma `pixels` and the indicator v of the valid pixels, a gap takes::

        (w * v raw) / (w * v)

    where its coverage w * v is over half of that of a typical valid pixel. Beyond a straight edge
    of the footprint it is less, so the footprint does not grow.
    """
    valid = ~np.isnan(smoothed)
    if valid.all() or not valid.any():
        return smoothed
    parts = np.stack([np.where(valid, raw, 0), valid]).astype(smoothed.dtype)
    total, coverage = smooth(parts, max(pixels, _NARROWEST_PIXELS), 1.0)
    is_gap = ~valid & (coverage > 0.5 * np.median(coverage[valid]))
    return np.divide(total, coverage, out=smoothed.copy(), where=is_gap)
