"""Checks that every estimator makes of its inputs."""

from typing import Any

import numpy as np

from wlpeaks._native import gpu_of
from wlpeaks._types import Array
from wlpeaks.errors import InputError, expect
from wlpeaks.statistics.summaries import Summaries

BAD_FIT = 1e-6  # Counts have heavier tails than a Gaussian, so only a tiny p-value is an alarm.


def check_summaries(summaries: Summaries) -> None:
    expect(summaries, Summaries, "wl.Summaries.load(path)")
    if not summaries.parameters:
        raise InputError(
            "these maps have no parameters to infer; measure a suite with folders named like "
            "Om0.260_si0.800, or a table with a path column and one for each parameter"
        )
    summaries.check_coverage()


def data_vectors(y: Any, bins: int, *, gpu_allowed: bool = False) -> tuple[Any, tuple[int, ...]]:
    """`y` as rows (n, bins), and its leading shape."""
    on_gpu = gpu_of(y) is not None
    if on_gpu and not gpu_allowed:
        raise InputError("the data are on a GPU, but this step runs on the host; copy them there")
    y = y if on_gpu else np.asarray(y, float)
    shape = tuple(y.shape)
    if shape[-1:] != (bins,):
        raise InputError(f"the data have the shape {shape}, but the summaries have {bins} bins")
    if not on_gpu:
        check_finite(y)
    return y.reshape((-1, bins)), shape[:-1]


def check_finite(values: Array) -> None:
    if not np.isfinite(values).all():
        raise InputError("the data hold NaN or infinity")


def equivalent_chi2(p_value: Any, dof: Any) -> Any:
    """The value that a chi-squared variable exceeds with this probability, or with 1e-300."""
    from scipy.special import chdtri

    return chdtri(dof, np.maximum(p_value, 1e-300))


def mock_remarks(redshifts: tuple[float, ...]) -> list[str]:
    listed = ", ".join(f"{z:g}" for z in redshifts)
    return [f"from the built-in mock maps, with sources at z = {listed}"] if redshifts else []
