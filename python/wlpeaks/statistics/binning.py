"""Bin edges from the data."""

import numpy as np
from scipy.special import ndtr

from wlpeaks.errors import InputError
from wlpeaks.maps import Array

_MOST_BINS = 20
_REALISATIONS_PER_BIN = 6


def default_bin_count(realisations: int) -> int:
    """As many bins as the realisations of one cosmology can give a covariance for."""
    if realisations < _REALISATIONS_PER_BIN:  # No covariance is possible, so nothing limits them.
        return _MOST_BINS
    return int(np.clip(realisations // _REALISATIONS_PER_BIN, 3, _MOST_BINS))


def edges_from_values(values: Array, bins: int, name: str) -> Array:
    """Edges at the quantiles where a Gaussian would have evenly spaced ones.

    Bins are then even for noise and widen along a heavy tail, so that the rare high peaks keep bins
    of their own. The outer edges lie beyond every value seen.
    """
    values = values[np.isfinite(values)].astype(float)
    if len(values) < 2 or np.ptp(values) == 0:
        raise InputError(f"the maps have too few peaks to choose bins for {name}; give the edges")
    span = min(1.0, bins / 8)  # A few bins cannot spare any for the far tails.
    quantiles = ndtr(np.linspace(-2.4 * span, 3.0 * span, bins + 1)[1:-1])
    inner = np.unique(np.quantile(values, quantiles))
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    margin = 0.01 * (high - low)
    return np.concatenate(
        [[1.5 * low - middle / 2 - margin], inner, [1.5 * high - middle / 2 + margin]]
    )
