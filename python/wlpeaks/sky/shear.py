"""Between convergence and shear on a flat grid (Kaiser & Squires 1993).

Shear is complex, gamma1 + i gamma2, with x along the columns and y along the rows.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.sky import fourier
from wlpeaks.sky.maps import Map
from wlpeaks.sky.resolution import degrade

if TYPE_CHECKING:
    from wlpeaks.sky.filters import Filter

_NO_DATA = np.complex64(complex(np.nan, np.nan))
_PADDING = 1.25  # Zeros around the field keep one edge from feeling the opposite one.


@lru_cache(maxsize=4)
def spin2_phase(ny: int, nx: int, conjugate: bool = False) -> Array:
    """exp(2 i phi) of each wave vector, and 0 for the mean."""
    k = (fft.fftfreq(nx) + 1j * fft.fftfreq(ny)[:, None]).astype(np.complex64)
    k[0, 0] = 1
    phase = k / k.conj()
    phase[0, 0] = 0
    return phase.conj() if conjugate else phase


def _padded(shape: tuple[int, ...]) -> tuple[int, int]:
    ny, nx = (fft.next_fast_len(int(_PADDING * n)) for n in shape[-2:])
    return ny, nx


def as_pairs(shear: Array) -> Array:
    """A view (..., ny, 2 nx) with each pixel's two components side by side."""
    return shear.view(shear.real.dtype)


def as_complex(pairs: Array) -> Array:
    return pairs.view(np.result_type(pairs, np.complex64))


@lru_cache(maxsize=4)
def _phase_in_pairs(ny: int, nx: int, conjugate: bool) -> Array:
    return as_pairs(spin2_phase(ny, nx, conjugate))


def to_shear(kappa: Array | _native.Resident, shape: tuple[int, ...]) -> Array | _native.Resident:
    """`shear_of` for a batch of simulations, cut to `shape` and `as_pairs`. It agrees to rounding."""
    phase = _phase_in_pairs(*kappa.shape[-2:], False)
    if _native.is_resident(kappa):
        return _native.gpu_fourier.convolved(kappa, phase, shape, is_shear=False)
    invalid = np.isnan(kappa)
    if not invalid.any():
        return as_pairs(fourier.convolved(kappa, as_complex(phase), shape))
    # The transform would spread an invalid pixel everywhere, so it is put back afterwards.
    shear = fourier.convolved(np.where(invalid, 0, kappa), as_complex(phase), shape)
    shear[invalid[..., : shape[0], : shape[1]]] = np.nan
    return as_pairs(shear)


def to_convergence(
    pairs: Array | _native.Resident, unobserved: Array | None
) -> Array | _native.Resident:
    """The E mode of `kaiser_squires`, likewise. An unobserved pixel counts as an invalid one."""
    padded = _padded((pairs.shape[-2], pairs.shape[-1] // 2))
    return filtered_shear(pairs, _phase_in_pairs(*padded, True), unobserved)


def filtered_shear(
    pairs: Array | _native.Resident, response: Array, unobserved: Array | None
) -> Array | _native.Resident:
    """The real part of the shear times a response, which is in pairs and sets the padding."""
    shape = pairs.shape[-2], pairs.shape[-1] // 2
    if _native.is_resident(pairs):
        return _native.gpu_fourier.convolved(
            pairs, response, shape, is_shear=True, unobserved=unobserved
        )
    shear = as_complex(pairs).copy()
    missing = np.isnan(shear.real) | (unobserved is not None and unobserved)
    np.copyto(shear, 0, where=missing)
    kappa = fourier.convolved(shear, as_complex(response), shape).real.copy()
    np.copyto(kappa, np.nan, where=missing)
    return kappa


def zero_filled(field: ArrayLike) -> tuple[Array, Array]:
    """The field with 0 at its invalid pixels, which a transform would spread; and where those are."""
    values = np.asarray(field)
    invalid = np.ma.getmaskarray(np.asanyarray(field.data if isinstance(field, Map) else field))
    for part in (values.real, values.imag) if np.iscomplexobj(values) else (values,):
        invalid = invalid | np.isnan(degrade(part, 1))
    return np.where(invalid, 0, values) if invalid.any() else values, invalid


def shear_of(kappa: ArrayLike) -> Array:
    """The shear of periodic convergence maps (..., ny, nx).

    An invalid pixel counts as 0, and its own shear is NaN.

    Notes
    -----
    For a wave vector l at the angle phi from the x axis (Kaiser & Squires 1993)::

        gamma(l) = exp(2 i phi) kappa(l)
    """
    values, invalid = zero_filled(kappa)
    modes = fft.fft2(values)
    modes *= spin2_phase(*modes.shape[-2:])
    return np.where(invalid, _NO_DATA, fft.ifft2(modes))


def kaiser_squires(shear: ArrayLike) -> Array:
    """kappa_E + i kappa_B from shear (..., ny, nx), which is 0 where there are no galaxies.

    An invalid pixel counts as 0 too, and its own convergence is NaN.

    Notes
    -----
    For a wave vector l at the angle phi from the x axis (Kaiser & Squires 1993)::

        kappa_E(l) + i kappa_B(l) = exp(-2 i phi) gamma(l)

    The field is padded with zeros by a quarter. Shear does not fix the mean, which is set to zero.
    """
    values, invalid = zero_filled(shear)
    ny, nx = values.shape[-2:]
    modes = fft.fft2(values, _padded((ny, nx)))
    modes *= spin2_phase(*modes.shape[-2:], conjugate=True)
    return np.where(invalid, _NO_DATA, fft.ifft2(modes)[..., :ny, :nx])


def inverted_scatter(sigma: Array, filter: "Filter", boundary: str) -> Array:
    """`filter.scatter` for an E or B map, whose shear has the noise `sigma` in each component.

    Notes
    -----
    The inversion is not local: a pixel's noise comes from a ring around it. For the filter's kernel
    W, and the kernel K of the filter and the inversion together, the variance is that of white noise
    times::

        (sigma^2 * |K|^2) / (sigma^2 * |W|^2)

    This is exact away from the mask's edges.
    """
    ny, nx = sigma.shape
    padded = _padded(sigma.shape)
    variance = fft.rfft2(np.nan_to_num(sigma).astype(float) ** 2, padded)

    def convolved(response: Array) -> Array:
        squared_kernel = np.abs(fft.ifft2(response)) ** 2
        return fft.irfft2(variance * fft.rfft2(squared_kernel), padded)[:ny, :nx]

    response = filter.response(padded)
    local = convolved(response)
    spread = convolved(response * spin2_phase(*padded))
    ratio = np.divide(spread, local, out=np.ones(sigma.shape), where=(local > 0) & (spread > 0))
    return filter.scatter(sigma, boundary) * np.sqrt(ratio)
