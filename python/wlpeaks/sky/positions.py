"""What the spread of a catalogue's galaxies says of their unit, and of the pixel that suits them."""

import math

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.sky.gridding import Gridded

# Galaxies per square arcminute. Lensing surveys have from 1 to a few hundred. Radians that are read
# as degrees make that 3,283 times as much, hours 15 times, and arcminutes 3,600 times less.
_DENSEST = 1000
_DEEP = 60
_SPARSEST = 0.05
_SPARSEST_AT_THE_ORIGIN = 0.2
_GALAXIES_A_PIXEL = 6  # So that one pixel in 400 is empty by chance.


def density(gridded: Gridded) -> float:
    """Galaxies per square arcminute where there are any, whatever the footprint.

    Notes
    -----
    For Poisson counts n in pixels of area A, a galaxy's mean number of companions gives::

        density = sum(n (n - 1)) / (A sum(n))
    """
    counts = gridded.counts
    pairs = max((counts * (counts - 1)).sum(), 1)
    return float(pairs / counts.sum() / gridded.grid.pixel_arcmin**2)


def suitable_pixel(per_arcmin2: float) -> float:
    """The least multiple of half an arcminute, from 1, at which few pixels are empty."""
    return max(math.ceil(2 * math.sqrt(_GALAXIES_A_PIXEL / per_arcmin2)) / 2, 1.0)


def check_degrees(ranges: Array, per_arcmin2: float, sides: Array) -> None:
    """Refuse positions with no unit if they are implausible as degrees.

    `ranges` is (RA or Dec, lowest or highest), and `sides` the field's width and height on the sky.
    """
    ra, dec = np.abs(ranges).max(axis=1)
    tallness = sides[1] / sides[0]
    is_at_the_origin = (np.abs(ranges).min(axis=1) < np.ptp(ranges, axis=1)).all() and ra < 180
    if per_arcmin2 > _DENSEST and ra <= 2 * np.pi and dec <= np.pi / 2:
        cause, unit = "as if they were radians", "rad"
    elif ra <= 24 and (
        per_arcmin2 > _DENSEST or tallness > (1.5 if per_arcmin2 > _DEEP else 15**0.5)
    ):
        cause, unit = f"and {tallness:.2g} times as tall as wide, as if RA were in hours", "h,deg"
    elif per_arcmin2 < (_SPARSEST_AT_THE_ORIGIN if is_at_the_origin else _SPARSEST):
        cause, unit = "as if they were arcminutes or pixels", "arcmin"
    else:
        return
    raise InputError(
        f"the positions state no unit, and as degrees they give a field of {per_arcmin2:.3g} galaxies "
        f"per square arcmin, {cause}; give `unit='{unit}'`, or `unit='deg'` if they are degrees"
    )
