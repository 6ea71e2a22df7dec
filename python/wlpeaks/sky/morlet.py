"""Morlet wavelets in Fourier space, each on no more modes than its scale needs."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from wlpeaks._types import Array

WIDTH = 0.8  # In units of the scale.
_WAVENUMBER = 3 * np.pi / 4


def slant(orientations: int) -> float:
    return 4 / orientations


def _envelope(ky: Array, kx: Array, scale: float, angle: float, slant: float, k: float) -> Array:
    """The transform of the Gaussian times exp(i k x), with the aliases that pixels give it."""
    sigma = WIDTH * scale
    cos, sin = math.cos(angle), math.sin(angle)
    total = np.zeros((len(ky), len(kx)))
    reach = k + 6 * max(slant, 1) / sigma
    for turns in product((-1, 0, 1), repeat=2):
        y, x = (own + 2 * np.pi * n for own, n in zip((ky, kx), turns, strict=True))
        rows, columns = np.abs(y) < reach, np.abs(x) < reach
        y, x = y[rows, None] - k * sin, x[columns] - k * cos
        if slant == 1:
            values = np.exp(-((sigma * y) ** 2) / 2) * np.exp(-((sigma * x) ** 2) / 2)
        else:
            along, across = x * cos + y * sin, (y * cos - x * sin) / slant
            values = np.exp(-(sigma**2) * (along**2 + across**2) / 2)
        total[np.ix_(rows, columns)] += values
    return total


def morlet(ky: Array, kx: Array, scale: float, orientations: int) -> Array:
    """The wavelets' transforms (orientations, ky, kx), at wavenumbers in radians a pixel.

    Notes
    -----
    For the scale 2^j and L orientations, with x along the angle pi l / L and y across it (Bruna &
    Mallat 2013)::

        psi = (exp(i k x) - beta) exp(-(x^2 + s^2 y^2) / (2 sigma^2)) s / (2 pi sigma^2)

    Here sigma = 0.8 2^j, k = 3 pi / (4 2^j), the slant s is 4 / L, and beta makes the sum zero.
    """
    wavelets = []
    origin = np.zeros(1)
    for angle in np.arange(orientations) * np.pi / orientations:
        how = scale, angle, slant(orientations)
        k = _WAVENUMBER / scale
        beta = _envelope(origin, origin, *how, k) / _envelope(origin, origin, *how, 0)
        wavelets.append(_envelope(ky, kx, *how, k) - beta * _envelope(ky, kx, *how, 0))
    return np.array(wavelets)


class Band(NamedTuple):
    """What turns the modes of one grid into a wavelet's response on a coarser one.

    The modes are cropped to twice the coarse grid's, and multiplied by the wavelets. Adding the
    aliases together then gives the samples of the response.
    """

    rows: Array  # Which modes, in the order of a transform of the cropped size.
    columns: Array
    wavelets: Array  # (orientations, rows, columns), scaled for an inverse transform of `shape`.
    shape: tuple[int, ...]

    @classmethod
    def of(
        cls,
        field: tuple[int, ...],
        source: tuple[int, ...],
        shape: tuple[int, ...],
        scale: float,
        orientations: int,
        dtype: Any,
    ) -> "Band":
        """For a periodic `field` of pixels, whose modes are known on the grid `source`."""
        places, wavenumbers, are_known = [], [], []
        for side, known, wanted in zip(field, source, shape, strict=True):
            size = wanted if wanted >= known else 2 * wanted
            harmonics = (np.arange(size) + size // 2) % size - size // 2
            places.append(harmonics % known)
            wavenumbers.append(2 * np.pi * harmonics / side)
            are_known.append((-known <= 2 * harmonics) & (2 * harmonics < known))
        wavelets = morlet(wavenumbers[0], wavenumbers[1], scale, orientations)
        wavelets *= np.outer(*are_known) * (math.prod(shape) / math.prod(source))
        return cls(places[0], places[1], wavelets.astype(dtype), shape)
