"""A second kind of mock, which shares no code with the halo model: shifted lognormal fields.

The power spectrum is pyccl's halofit, for sources at z = 1. The shift is that of Hilbert, Hartlap &
Schneider (2011) at omega_m = 0.25, and elsewhere is in proportion to the convergence of an empty beam.
No two maps share a seed.
"""

from dataclasses import dataclass

import numpy as np
import pyccl
from scipy import fft

import wlpeaks as wl
from wlpeaks.suites.mocks.cosmologies import COLUMBIA

SIDE, FIELD_DEG = 204, 3.5
_SHIFT, _SHIFT_OMEGA_M = 0.030, 0.25


def _cosmology(omega_m: float, sigma_8: float) -> pyccl.Cosmology:
    fixed = {"Omega_b": 0.046, "h": 0.72, "n_s": 0.96, "transfer_function": "eisenstein_hu"}
    return pyccl.Cosmology(Omega_c=omega_m - 0.046, sigma8=sigma_8, **fixed)


def _empty_beam(omega_m: float) -> float:
    a = np.linspace(1, 0.5, 200)
    chi = _cosmology(omega_m, 0.8).comoving_radial_distance(a)
    return omega_m * np.trapezoid(chi * (1 - chi / chi[-1]) / a, chi)


@dataclass(frozen=True, eq=False)
class Lognormal(wl.MapSource):
    """kappa = shift (exp(g - variance / 2) - 1), where g has the correlation ln(1 + xi / shift^2)."""

    shift: float
    amplitude: np.ndarray
    variance: float
    key: tuple[int, int]

    @classmethod
    def of(cls, omega_m: float, sigma_8: float, key: tuple[int, int]) -> "Lognormal":
        pixel = np.radians(FIELD_DEG) / SIDE
        fy, fx = fft.fftfreq(SIDE)[:, None], fft.rfftfreq(SIDE)
        cosmology, ell = _cosmology(omega_m, sigma_8), np.geomspace(50, 2e4, 80)
        sources = pyccl.CMBLensingTracer(cosmology, z_source=1)
        spectrum = np.log(pyccl.angular_cl(cosmology, sources, sources, ell))
        modes = np.maximum(2 * np.pi * np.hypot(fy, fx) / pixel, 1)
        power = np.exp(np.interp(np.log(modes), np.log(ell), spectrum))
        power *= (np.sinc(fy) * np.sinc(fx) / pixel) ** 2
        power[0, 0] = 0
        shift = _SHIFT * _empty_beam(omega_m) / _empty_beam(_SHIFT_OMEGA_M)
        power = np.maximum(fft.rfft2(np.log1p(fft.irfft2(power) / shift**2)).real, 0)
        return cls(float(shift), np.sqrt(power).astype("f4"), float(fft.irfft2(power)[0, 0]), key)

    def load(self, item: int) -> wl.Map:
        white = np.random.default_rng([*self.key, item]).standard_normal((SIDE, SIDE), "f4")
        gaussian = fft.irfft2(fft.rfft2(white) * self.amplitude)
        return wl.Map(self.shift * np.expm1(gaussian - self.variance / 2), 60 * FIELD_DEG / SIDE)


def lognormal_suite(maps: int, seed: int) -> wl.Suite:
    """The paper's cosmologies, but for those whose sigma_8 is too low for halofit."""
    numbers = range(1, maps + 1)
    models = [
        wl.Model(
            {"omega_m": m, "sigma_8": s}, np.array(numbers), Lognormal.of(m, s, (seed, i)), numbers
        )
        for i, (m, s) in enumerate(COLUMBIA)
        if s > 0.1
    ]
    return wl.Suite(models, "lognormal fields")
