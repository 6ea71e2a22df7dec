"""The paper's bin edges."""

import numpy as np

from wlpeaks.errors import InputError, one_of
from wlpeaks.maps import Array
from wlpeaks.survey.survey import PRESETS

_HEIGHT, _STEEPNESS = (-0.03, 0.19), (0.0, 0.22)
_RANGES = {
    "noiseless": {"height": _HEIGHT}
    | dict.fromkeys(["laplace1", "laplace2", "roberts"], _STEEPNESS),
    "des": {"height": _HEIGHT, "sobel_published": (0.3, 1.1)},
    "lsst": {"height": _HEIGHT, "sobel_published": (0.4, 1.1)},
}


def paper_edges(measure: str, setup: str = "noiseless") -> Array:
    """The 23 edges that the paper uses for a measure in a set-up (noiseless, des or lsst)."""
    ranges = _RANGES[one_of("setup", setup, PRESETS)]
    if measure not in ranges:
        raise InputError(
            f"the paper has {setup} bins for {', '.join(ranges)}, but not for {measure}; "
            "leave out --bins to take them from the data"
        )
    return np.linspace(*ranges[measure], 23)
