"""Checks that every estimator makes of its inputs."""

from typing import Any

import numpy as np

from wlpeaks.errors import InputError
from wlpeaks.maps import Array
from wlpeaks.statistics.summaries import Summaries

BAD_FIT = 1e-6  # Counts have heavier tails than a Gaussian, so only a tiny p-value is an alarm.


def check_summaries(summaries: Summaries) -> None:
    if not summaries.parameters:
        raise InputError(
            "these maps have no parameters to infer; measure a suite with folders named like "
            "Om0.260_si0.800, or a table with a path column and one for each parameter"
        )
    summaries.check_coverage()


def data_vectors(y: Any, bins: int) -> tuple[Array, tuple[int, ...]]:
    """`y` as rows (n, bins), and its leading shape."""
    y = np.asarray(y, float)
    if y.shape[-1:] != (bins,):
        raise InputError(f"the data have the shape {y.shape}, but the summaries have {bins} bins")
    if not np.isfinite(y).all():
        raise InputError("the data hold NaN or infinity")
    return y.reshape(-1, bins), y.shape[:-1]
