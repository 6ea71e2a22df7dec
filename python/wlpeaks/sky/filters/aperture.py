"""Aperture mass, with the filter of Jarvis, Bernstein & Jain (2004)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks import _native
from wlpeaks._native.arrays import broadcast_mask
from wlpeaks._types import Array
from wlpeaks.errors import InputError, one_of, positive_number
from wlpeaks.sky import fourier
from wlpeaks.sky.filters.protocol import checked_scale
from wlpeaks.sky.filters.separable import SeparableFilter
from wlpeaks.sky.shear import as_pairs, filtered_shear, zero_filled

_REACH = 5  # In units of theta. Beyond it, both filters are under 2e-4 of their peaks.
_FINEST = 0.9  # In pixels. Below it, the pixels give U and Q different meanings.
_EPSILON = 1 / 16  # The largest power of two that leaves every weight positive.


@dataclass(frozen=True)
class _Aperture(SeparableFilter):
    pixels: float = 1.0
    _responses: dict[tuple[int, ...], Array] = field(default_factory=dict)

    @cached_property
    def kernel(self) -> Array:
        """-Q exp(-2 i phi), whose convolution with the shear has Q gamma_t as its real part."""
        offsets = np.arange(1 - len(self.terms[0]), len(self.terms[0])) / self.pixels
        y = offsets + 1j * offsets[:, None]
        return -(y.conj() ** 2) * np.exp(-(np.abs(y) ** 2) / 2) / (4 * np.pi * self.pixels**2)

    def of_shear(
        self, pairs: Array | _native.Resident, unobserved: Array | None, boundary: str
    ) -> Array | _native.Resident:
        shape = pairs.shape[-2], pairs.shape[-1] // 2
        padded = fourier.room_for(self.kernel, shape, boundary)
        if padded not in self._responses:
            response = fourier.response_of(self.kernel, padded).astype(np.complex64)
            self._responses[padded] = as_pairs(response)
        return filtered_shear(pairs, self._responses[padded], unobserved)

    def scatter_of_shear(self, sigma: Array, boundary: str) -> Array:
        """The square root of Q^2 * sigma^2 (Schneider 1996)."""
        variance = fourier.with_kernel(
            np.nan_to_num(sigma) ** 2, np.abs(self.kernel) ** 2, boundary
        )
        return np.where(np.isnan(sigma), np.nan, np.sqrt(np.maximum(variance.real, 0)))


def aperture(pixels: float) -> _Aperture:
    """The filter U of `aperture_mass`, for a theta of so many pixels.

    Notes
    -----
    With g = exp(-x^2 / 2 theta^2) and a = g (1 - x^2 / theta^2) / 2, U is in proportion to
    a(x) g(y) + g(x) a(y). For any epsilon, that is the difference of two separable means::

        U = [mean under (g + epsilon a) - mean under (g - epsilon a)] / (2 epsilon)

    Each mean is of the valid pixels, so U stays compensated beside a mask or an edge.
    """
    if pixels < _FINEST:
        raise InputError(f"an aperture needs a scale of {_FINEST} pixels or more, not {pixels:.3g}")
    squares = (np.arange(int(_REACH * pixels + 1e-6) + 1) / pixels) ** 2
    g = np.exp(-squares / 2)
    # This is 1 for a continuous filter. It makes the sum of a over the pixels zero.
    mean_square = 2 * (g @ squares) / (2 * g.sum() - 1)
    a = g * (mean_square - squares) / 2
    return _Aperture((g + _EPSILON * a, g - _EPSILON * a), 1 / (2 * _EPSILON), pixels)


def aperture_mass(
    shear: ArrayLike,
    scale_arcmin: float,
    pixel_arcmin: float,
    *,
    mask: ArrayLike | None = None,
    boundary: str = "drop",
) -> Array:
    """M_ap + i M_x, straight from the complex shear (..., ny, nx). Lensing makes only M_ap.

    An invalid or masked pixel counts as 0, and its own result is NaN. For convergence, use `smooth`
    with the filter ``aperture``.

    Notes
    -----
    With y = r / theta, and the tangential and cross shear about each pixel (Schneider 1996; Jarvis,
    Bernstein & Jain 2004)::

        M_ap + i M_x = sum Q (gamma_t + i gamma_x),   Q = y^2 exp(-y^2 / 2) / (4 pi theta^2)
        M_ap         = sum U kappa,                   U = (1 - y^2 / 2) exp(-y^2 / 2) / (2 pi theta^2)

    Both filters end 5 theta from their middle along each axis.
    """
    one_of("boundary", boundary, ("drop", "periodic"))
    if not np.iscomplexobj(shear) or np.ndim(shear) < 2:
        raise InputError(
            "shear must be complex maps, gamma1 + 1j * gamma2; "
            "for convergence, use wl.smooth with `filter='aperture'`"
        )
    scale = positive_number("scale_arcmin", scale_arcmin)
    kernel = aperture(checked_scale(scale / positive_number("pixel_arcmin", pixel_arcmin))).kernel
    if mask is not None:
        shear = np.ma.where(broadcast_mask(mask, np.shape(shear)), shear, np.ma.masked)
    values, invalid = zero_filled(shear)
    mass = fourier.with_kernel(values, kernel, boundary)
    mass[invalid] = complex(np.nan, np.nan)
    return mass
