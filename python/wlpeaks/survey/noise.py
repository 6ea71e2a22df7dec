"""Shape noise."""

import math
import secrets
from typing import Any

import numpy as np

from wlpeaks import backend
from wlpeaks.errors import positive_number, valid_seed, whole_number
from wlpeaks.maps import Array, known_scale


def noise_sigma(pixel_arcmin: float, n_gal: float, sigma_e: float) -> float:
    """The scatter of a pixel, sigma_e / sqrt(2 A n_gal): eq. 6 of the paper."""
    area = positive_number("pixel_arcmin", pixel_arcmin) ** 2
    galaxies = area * positive_number("n_gal", n_gal)
    return positive_number("sigma_e", sigma_e, or_zero=True) / math.sqrt(2 * galaxies)


def draw_keys(maps: Any, model: Any, realisations: Any, numbers: Any = 0) -> Array:
    """Rows of (index in the batch, model key, realisation, draw number), which broadcast."""
    keys = np.empty((len(maps), 4), np.uint32)
    keys[:, 0], keys[:, 1], keys[:, 2], keys[:, 3] = maps, model, realisations, numbers
    return keys


def add_shape_noise(
    maps: Any,
    pixel_arcmin: float | None = None,
    n_gal: float = 26,
    sigma_e: float = 0.4,
    seed: int | None = None,
    *,
    model: int = 0,
    realisation: int = 0,
    draw: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> Any:
    """Return the maps with Gaussian noise of sigma_e / sqrt(2 A n_gal) in each pixel of area A.

    Parameters
    ----------
    maps
        An array (..., ny, nx). It is not changed.
    pixel_arcmin
        The side of a pixel. A `Map` may supply it.
    n_gal
        Galaxies per square arcminute.
    sigma_e
        The scatter of their ellipticities, both components together.
    seed
        Fixes the noise. Without one, each call gives new noise.
    model, realisation, draw
        The rest of the noise's key. Map i of the batch has the realisation ``realisation + i``.
    """
    sigma = noise_sigma(known_scale(maps, pixel_arcmin, "shape noise"), n_gal, sigma_e)
    shape = tuple(np.shape(maps))
    index = np.arange(math.prod(shape[:-2]))
    keys = draw_keys(
        index,
        whole_number("model", model, 0),
        whole_number("realisation", realisation, 0, 2**32 - len(index)) + index,
        whole_number("draw", draw, 0, 2**32 - 1),
    )
    noise = backend.Noise(keys, secrets.randbits(64) if seed is None else valid_seed(seed), sigma)
    return backend.add_noise(maps, noise, threads=threads, device=device).reshape(shape)
