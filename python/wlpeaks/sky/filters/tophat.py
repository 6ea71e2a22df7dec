"""The top hat, as in the moments of DES (Gatti et al. 2020)."""

from typing import Unpack

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array, MapsLike
from wlpeaks.sky import fourier
from wlpeaks.sky.filters.protocol import Filter

_ROUNDING = 1e-6  # A radius of whole pixels stays one after its trip through arcminutes.


class TopHat(Filter):
    """The mean of the valid pixels whose centres are within a radius, or on it.

    Notes
    -----
    For the disc d and the indicator v of the valid pixels, with * for convolution::

        mean     = (d * v kappa) / (d * v)
        variance = (d * v sigma^2) / (d * v)^2
    """

    def __init__(self, pixels: float) -> None:
        radius = pixels * (1 + _ROUNDING)
        self._heights = np.sqrt(radius**2 - np.arange(int(radius) + 1) ** 2).astype(np.int32)

    @property
    def _disc(self) -> Array:
        distances = np.abs(np.arange(1 - len(self._heights), len(self._heights)))
        return (distances[:, None] <= self._heights[distances]).astype(float)

    def __call__(
        self, maps: MapsLike, mask: MapsLike | None, boundary: str, **where: Unpack[_native.Where]
    ) -> Array:
        return _native.disc_means(maps, self._heights, mask=mask, boundary=boundary, **where)

    def scatter(self, sigma: Array, boundary: str) -> Array:
        valid = np.isfinite(sigma)
        images = np.array([np.where(valid, sigma, 0) ** 2, valid], float)
        variance, count = fourier.with_kernel(images, self._disc, boundary).real
        return np.sqrt(np.maximum(variance, 0)) / np.where(valid, count, np.nan)

    def response(self, shape: tuple[int, int]) -> Array:
        return fourier.response_of(self._disc / self._disc.sum(), shape).real
