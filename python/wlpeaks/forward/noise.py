"""Shape noise."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array, MapsLike
from wlpeaks.errors import positive_number, whole_number
from wlpeaks.forward.distributions import Gaussian
from wlpeaks.forward.draws import Draws
from wlpeaks.forward.steps import Step
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.maps import known_scale
from wlpeaks.sky.shear import as_complex, as_pairs

if TYPE_CHECKING:
    from wlpeaks.forward.survey import Survey

SIGMA_E = 0.4  # The paper's scatter of ellipticities, both components together.
NOISE_LEVEL = "noise_level"


def noise_sigma(pixel_arcmin: float, n_gal: float, sigma_e: float) -> float:
    """The scatter of a pixel of area A: sigma_e / sqrt(2 A n_gal), eq. 6 of Ribli et al. (2019)."""
    area = positive_number("pixel_arcmin", pixel_arcmin) ** 2
    galaxies = area * positive_number("n_gal", n_gal)
    return positive_number("sigma_e", sigma_e, or_zero=True) / math.sqrt(2 * galaxies)


@dataclass(frozen=True, eq=False)
class _Noise(Step):
    """Noise that is the survey's times the parameter ``noise_level``, which is 1 +- `uncertainty`."""

    uncertainty: float

    @property
    def parameters(self) -> Mapping[str, Gaussian]:
        return {NOISE_LEVEL: Gaussian(1.0, self.uncertainty)} if self.uncertainty else {}


def _noise(draws: Draws, sigma: float | Array) -> _native.Noise:
    return _native.Noise(draws.keys, draws.seed, sigma, draws.values.get(NOISE_LEVEL, 1))


@dataclass(frozen=True, eq=False)
class ShapeNoise(_Noise):
    """Gaussian noise in each pixel of the convergence, or in each component of the shear."""

    sigma: float | Array

    @classmethod
    def of(cls, survey: "Survey") -> Step | None:
        if not survey.is_noisy or RotatedGalaxies.of(survey):
            return None
        if survey.noise is None and survey.redshift_bins is None:
            return cls(survey.noise_uncertainty, survey.sigma)
        assert survey.shape is not None
        bins = (survey.redshift_bins,) if survey.redshift_bins else ()
        sigma = np.broadcast_to(np.float32(survey.sigma), (*bins, *survey.shape[-2:]))
        return cls(survey.noise_uncertainty, np.repeat(sigma, 1 + survey.from_shear, axis=-1))

    @property
    def only_notes(self) -> bool:
        return not np.ndim(self.sigma)

    def __call__(self, maps: Maps, draws: Draws) -> Maps:
        return maps.noisy(_noise(draws, self.sigma))


@dataclass(frozen=True, eq=False)
class RotatedGalaxies(_Noise):
    """The shear of real galaxies that keep their place and ellipticity, but are rotated at random."""

    galaxies: Array
    pixels: int

    @classmethod
    def of(cls, survey: "Survey") -> Step | None:
        if not survey.from_shear or survey.galaxies is None:
            return None
        return cls(survey.noise_uncertainty, survey.galaxies, math.prod(survey.shape or ()))

    @cached_property
    def _by_pixel(self) -> _native.Galaxies:
        return _native.Galaxies.of(self.galaxies["pixel"], self.galaxies["amplitude"], self.pixels)

    def __call__(self, maps: Maps, draws: Draws) -> Maps:
        if maps.gpu is not None:
            return maps.holding(self._by_pixel.added_to(maps.pixels, _noise(draws, 1.0)))
        signals = as_complex(maps.data)
        count = len(self.galaxies)
        zeros = np.zeros((math.ceil(count / 512), 1024), np.float32)
        noise = np.empty((len(draws), *signals.shape[1:]), np.complex64)
        for i, row in enumerate(noise.reshape(len(draws), -1)):
            # The direction of a pair of normals is uniform.
            normals = _native.Noise(draws.part(i, i + 1)[1].keys, draws.seed, 1.0)
            pairs = _native.add_noise(zeros, normals, threads=maps.where["threads"])
            rotated = pairs.view(np.complex64).ravel()[:count]
            rotated *= self.galaxies["amplitude"] / np.maximum(np.abs(rotated), np.float32(1e-20))
            row.real = np.bincount(self.galaxies["pixel"], rotated.real, len(row))
            row.imag = np.bincount(self.galaxies["pixel"], rotated.imag, len(row))
        shear = noise.astype(signals.dtype, copy=False)
        levels = np.broadcast_to(draws.values.get(NOISE_LEVEL, 1), len(draws))
        for row, level, signal in zip(shear, levels.tolist(), draws.signals, strict=True):
            row *= level
            row += signals[signal]
        return maps.holding(as_pairs(shear))


def add_shape_noise(
    maps: MapsLike,
    pixel_arcmin: float | None = None,
    n_gal: float = 26,
    sigma_e: float = SIGMA_E,
    seed: int | None = None,
    *,
    model: int = 0,
    realisation: int = 0,
    draw: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> Array:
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
    draws = Draws.of(
        secrets.randbits(64) if seed is None else seed,
        whole_number("model", model, 0),
        whole_number("realisation", realisation, 0, 2**32 - len(index)) + index,
        whole_number("draw", draw, 0, 2**32 - 1),
    )
    noise = _native.Noise(draws.keys, draws.seed, sigma)
    return _native.add_noise(maps, noise, threads=threads, device=device).reshape(shape)
