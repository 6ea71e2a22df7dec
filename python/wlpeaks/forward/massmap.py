"""A convergence map made from galaxies, and the survey that observes simulations like it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.forward.survey import Survey
from wlpeaks.sky.filters import smooth
from wlpeaks.sky.gridding import Gridded
from wlpeaks.sky.maps import Map
from wlpeaks.sky.shear import kaiser_squires


@dataclass(frozen=True, eq=False)
class MassMap:
    """Kaiser-Squires maps (ny, nx), or stacks of them.

    Attributes
    ----------
    e, b
        The E and B modes, NaN where masked. Lensing makes only E, so B is a null test. `e.shear`
        is each pixel's mean shear.
    mask
        True where every redshift bin has galaxies.
    noise
        The scatter of each component of a pixel's mean shear, before any smoothing.
    header
        The WCS, and how the map was made.
    galaxies
        Each galaxy's pixel and its share of that pixel's shear, if they were kept.
    """

    e: Map
    b: Map
    mask: Array
    noise: Array
    header: dict[str, Any]
    galaxies: Array | None = None

    @classmethod
    def of(cls, gridded: Gridded, smoothing_arcmin: float, cards: dict[str, Any]) -> "MassMap":
        grid = gridded.grid
        mask = gridded.weight.reshape(-1, *grid.shape).min(axis=0) > 0
        if not mask.any():
            raise InputError(
                "no pixel has galaxies in every redshift bin; use larger pixels or fewer bins"
            )
        modes = kaiser_squires(gridded.shear * mask)
        shear = np.where(mask, gridded.shear, complex(np.nan, np.nan)).astype(np.complex64)
        noise = np.where(mask, gridded.noise, np.float32(np.nan))
        e, b = (
            Map(
                smooth(part, smoothing_arcmin, grid.pixel_arcmin, mask=mask),
                grid.pixel_arcmin,
                f"the {name} map",
                smoothing_arcmin,
                noise,
                shear=shear * turn,
            )
            for name, part, turn in [("E", modes.real, 1), ("B", modes.imag, -1j)]
        )
        header = grid.header() | {"SMOOTH": smoothing_arcmin} | cards
        return cls(e, b, mask, noise, header, gridded.galaxies)

    def survey(self, *, rotate_galaxies: bool = False) -> Survey:
        """The survey with this map's pixels, mask, noise, inversion and smoothing.

        Its noise is Gaussian with this map's scatter, or that of its galaxies rotated at random.
        """
        if rotate_galaxies and self.galaxies is None:
            raise InputError(
                "this map does not hold its galaxies; make it again with `keep_galaxies=True`"
            )
        return Survey(
            self.e.pixel_arcmin,
            mask=self.mask,
            redshift_bins=len(self.e) if self.e.ndim == 3 else None,
            noise=self.noise,
            from_shear=True,
            galaxies=self.galaxies if rotate_galaxies else None,
            smoothing_arcmin=self.e.smoothing_arcmin,
            shape=self.e.shape,
        )
