"""What a catalogue's own signal says of its sign convention.

Lensing makes only E modes. A wrong sign of one component shares them out evenly between E and B. A
wrong sign of both keeps the power but turns clusters into voids, which skews E the wrong way.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from wlpeaks._types import Array
from wlpeaks.sky.gridding import Grid, Gridded, project
from wlpeaks.sky.shear import spin2_phase

_POWER_SIGMAS = 4.0
_SKEW_SIGMAS = 2.0
_LEAST_LEAD = 1.5  # How many times as significant the better handedness must be.


class Verdict(NamedTuple):
    """Each is None where the signal is too faint to tell."""

    mirrored: bool | None = None  # Whether e1 and e2 need opposite changes of sign.
    negated: bool | None = None  # Whether e1 needs one.

    @property
    def flips(self) -> tuple[bool, bool] | None:
        """Whether e1, and whether e2, should change sign."""
        if self.mirrored is None or self.negated is None:
            return None
        return self.negated, self.mirrored != self.negated


def _spin2_rotations(grid: Grid) -> Array:
    """At each pixel, the factor exp(2 i psi) that rotated local shear to the plane's axes."""
    step = math.radians(grid.pixel_arcmin / 60)
    ny, nx = grid.shape
    x, y = np.meshgrid(
        (np.arange(nx) - grid.origin[0]) * step, (np.arange(ny) - grid.origin[1]) * step
    )
    # The inverse gnomonic projection.
    sin0 = math.sin(math.radians(grid.centre[1]))
    cos0 = math.cos(math.radians(grid.centre[1]))
    d_ra = np.arctan2(x, cos0 - y * sin0)
    dec = np.arctan2(sin0 + y * cos0, np.hypot(x, cos0 - y * sin0))
    inside = np.hypot(x, y) < 0.36  # The corners of a wide map may lie past the projection's limit.
    ra = np.where(inside, np.degrees(d_ra), 0) + grid.centre[0]
    dec = np.where(inside, np.degrees(dec), grid.centre[1])
    _, _, rotation = project(ra.ravel(), dec.ravel(), grid.centre)
    return rotation.reshape(grid.shape)


def _offsets(shape: tuple[int, ...]) -> Array:
    """x + i y of each lag of a periodic grid."""
    y, x = (fft.fftfreq(n, 1 / n).astype(np.float32) for n in shape)
    return x + 1j * y[:, None]


def _e_excesses(versions: list[Array], padded: tuple[int, ...]) -> list[float]:
    """In sigmas: how far E's power exceeds B's in each version of the pixels' summed shear S.

    Notes
    -----
    The shear correlation xi_- measures P_E - P_B (Schneider, van Waerbeke & Mellier 2002), and shape
    noise adds nothing to it. Over the pairs of pixels at a separation r and an angle phi::

        T = sum r^-0.5 Re(S_i S_j exp(-4 i phi))
        variance of T if the pixels were rotated at random = sum r^-1 |S_i|^2 |S_j|^2

    The result is the highest T / sigma of any run of octaves in r.
    """
    lags = _offsets(padded).ravel()
    reach = min(np.subtract(padded, versions[0].shape))  # Beyond it, pairs would wrap around.
    used = np.flatnonzero((np.abs(lags) > 1.2) & (np.abs(lags) <= reach))
    if not len(used):
        return [0.0] * len(versions)
    r = np.abs(lags[used])
    kernel = (lags[used].conj() / r) ** 4 / np.sqrt(r)
    octaves = np.log2(r).astype(int)

    def runs(values: Array) -> Array:
        totals = np.append(0, np.bincount(octaves, values).cumsum())
        return (totals - totals[:, None])[np.triu_indices(len(totals), 1)]

    power = np.abs(fft.rfft2(np.abs(versions[0]) ** 2, padded)) ** 2
    variances = runs(fft.irfft2(power, padded).ravel()[used] / r)
    sigmas = np.sqrt(np.maximum(variances, 1e-5 * variances.max() + 1e-30))
    pairs = (fft.ifft2(fft.fft2(s, padded) * fft.fft2(s.conj(), padded).conj()) for s in versions)
    return [(runs((each.ravel()[used] * kernel).real) / sigmas).max() for each in pairs]


def _skews(summed: Array, variance: Array, padded: tuple[int, ...]) -> list[float]:
    """In sigmas: how far E is skewed towards high values, at each octave of smoothing.

    Notes
    -----
    For a Gaussian field of local variance v and correlation rho (Isserlis 1918)::

        variance of sum(E^3) = 6 sum(v^3) sum(rho^3)
    """
    k = _offsets(padded)
    k = 2 * np.pi * (k.real / padded[1] + 1j * k.imag / padded[0])
    half = np.s_[:, : padded[1] // 2 + 1]
    squared = np.abs(k) ** 2
    e_map = fft.ifft2(
        fft.fft2(summed, padded) * spin2_phase(padded[0], padded[1], conjugate=True)
    ).real
    e_modes, variance_modes = fft.rfft2(e_map), fft.rfft2(variance, padded)
    skews = []
    for octave in range(max(int(math.log2(min(summed.shape) / 5)), 0) + 1):
        window = np.exp(-squared[half] * 4.0**octave / 2)
        modes = e_modes * (window - window**16)  # Without its larger scales, it has more patches.
        e = fft.irfft2(modes, padded)
        covariance = fft.irfft2(np.abs(modes) ** 2, padded)
        local = fft.irfft2(variance_modes * window, padded)
        total = float(covariance[0, 0])
        if total > 0:
            e, rho, share = e / math.sqrt(total), covariance / total, local / local.sum()
            spread = 6 * np.sum(share * share * share) * np.sum(rho * rho * rho)
            skews.append(float(np.sum(e * e * e) / np.sqrt(spread)))
    return skews or [0.0]


def judge_signs(gridded: Gridded) -> Verdict:
    """What the data say, from pixels that are much finer than the field."""
    weight = (gridded.weight / gridded.weight.max()).astype(np.float32)
    scale = np.abs(gridded.shear * weight).max()
    if not scale:
        return Verdict()
    as_read = gridded.shear / scale
    with_other_e2 = as_read.conj() * _spin2_rotations(gridded.grid) ** 2
    # A constant shear is not lensing, and the footprint would give it a pattern.
    versions = [
        (weight * (shear - np.average(shear, weights=weight))).astype(np.complex64)
        for shear in (as_read, with_other_e2)
    ]
    reach = min(weight.shape) // 2
    padded = tuple(fft.next_fast_len(n + reach, real=True) for n in weight.shape)
    excesses = _e_excesses(versions, padded)
    if max(excesses) < max(_POWER_SIGMAS, _LEAST_LEAD * min(excesses)):
        return Verdict()
    mirrored = bool(excesses[1] > excesses[0])
    skews = _skews(versions[mirrored], (weight * gridded.noise / scale) ** 2, padded)
    high, low = max(skews), -min(skews)
    is_clear = max(high, low) > max(_SKEW_SIGMAS, _LEAST_LEAD * min(high, low))
    return Verdict(mirrored, low > high if is_clear else None)
