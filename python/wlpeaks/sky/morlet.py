"""Morlet wavelets in Fourier space, each on no more modes than its scale needs."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from wlpeaks._native.transforms import harmonics
from wlpeaks._types import Array

WIDTH = 0.8  # In units of the scale.
_WAVENUMBER = 3 * np.pi / 4
_REACH = 6


def slant(orientations: int) -> float:
    return 4 / orientations


def _envelope(ky: Array, kx: Array, scale: float, angle: float, slant: float, k: float) -> Array:
    """The transform of the Gaussian times exp(i k x), with the aliases that pixels give it."""
    sigma = WIDTH * scale
    cos, sin = math.cos(angle), math.sin(angle)
    aliases = 2 * np.pi * np.array([[-1], [0], [1]])
    ys, xs = sigma * (ky + aliases - k * sin), sigma * (kx + aliases - k * cos)
    if slant == 1:
        return np.outer(*(np.exp(-(own**2) / 2).sum(axis=0) for own in (ys, xs)))
    total = np.zeros((len(ky), len(kx)))
    for y, x in product(ys, xs):
        rows, columns = (np.abs(own) < _REACH for own in (y, x))
        y, x = y[rows, None], x[columns]
        along, across = x * cos + y * sin, (y * cos - x * sin) / slant
        total[np.ix_(rows, columns)] += np.exp(-(along**2 + across**2) / 2)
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
        wavenumbers, are_known = [], []
        for side, known, wanted in zip(field, source, shape, strict=True):
            k = harmonics(wanted if wanted >= known else 2 * wanted)
            wavenumbers.append(2 * np.pi * k / side)
            are_known.append((-known <= 2 * k) & (2 * k < known))
        wavelets = morlet(wavenumbers[0], wavenumbers[1], scale, orientations)
        wavelets *= np.outer(*are_known) * (math.prod(shape) / math.prod(source))
        wavelets[np.abs(wavelets) < 1e-12] = 0  # Products that underflow are slow.
        return cls(wavelets.astype(dtype), shape)
