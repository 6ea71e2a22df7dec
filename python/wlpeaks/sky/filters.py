"""Filters that ignore masked pixels, and the noise that is left after them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Unpack

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array, MapsLike
from wlpeaks.errors import InputError, one_of, positive_number
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.maps import known_scale

MAX_SCALE_PIXELS = 512


class Filter(Protocol):
    """A linear filter at one scale. `FILTERS` names each kind."""

    def __call__(
        self, maps: MapsLike, mask: MapsLike | None, boundary: str, **where: Unpack[_native.Where]
    ) -> Array:
        """Filter the valid pixels of maps (..., ny, nx). Invalid ones become NaN."""

    def of(self, maps: Maps) -> Maps:
        """The same for a batch, in which the work may be only noted."""
        return maps.holding(self(maps.pixels, None, maps.grid.boundary, **maps.where))

    def scatter(self, sigma: Array, boundary: str) -> Array:
        """The scatter at each pixel of filtered white noise. `sigma` is NaN where masked."""

    def response(self, shape: tuple[int, int]) -> Array:
        """The filter's Fourier transform on a periodic grid."""


def _mirrored(taps: Array) -> Array:
    return np.concatenate([taps[:0:-1], taps])


def _weighted_sum(image: Array, taps: Array, boundary: str) -> Array:
    """The kernels' weighted mean, times the weights that fall inside the map."""
    kernel = _mirrored(taps)
    inside = [
        np.convolve(np.ones(n), kernel)[len(taps) - 1 :][:n] if boundary == "drop" else kernel.sum()
        for n in image.shape
    ]
    return _native.smooth(image, taps, boundary=boundary, threads=1) * np.outer(*inside)


@dataclass(frozen=True)
class SeparableFilter(Filter):
    """A weighted mean of the valid pixels, or the difference of two.

    Notes
    -----
    For a kernel w and the indicator v of the valid pixels, a mean and the covariance of two means
    of white noise are::

        mean = (w * v kappa) / (w * v)
        cov  = (w1 w2 * v sigma^2) / ((w1 * v) (w2 * v))

    where * is convolution. The noise therefore rises near masks and edges.
    """

    terms: tuple[Array, ...]  # Each mean's weights at distances of 0, 1, 2, ... pixels.

    def __call__(
        self, maps: MapsLike, mask: MapsLike | None, boundary: str, **where: Unpack[_native.Where]
    ) -> Array:
        means = [
            _native.smooth(maps, taps, mask=mask, boundary=boundary, **where) for taps in self.terms
        ]
        if len(means) == 1:
            return means[0]
        if _native.is_resident(maps):
            return _native.mixed(_native.Term(means[0]), _native.Term(means[1], -1))
        return means[0] - means[1]

    def of(self, maps: Maps) -> Maps:
        return maps.smoothed(self.terms[0]) if len(self.terms) == 1 else super().of(maps)

    def scatter(self, sigma: Array, boundary: str) -> Array:
        valid = np.isfinite(sigma)
        variance = np.where(valid, sigma, 0).astype(float) ** 2
        indicator = valid.astype(float)
        norms = [
            np.where(valid, _weighted_sum(indicator, taps, boundary), np.nan) for taps in self.terms
        ]
        total = np.zeros(sigma.shape)
        for i, j in np.ndindex(len(norms), len(norms)):
            product = np.array([a * b for a, b in zip(self.terms[i], self.terms[j], strict=False)])
            covariance = _weighted_sum(variance, product, boundary) / (norms[i] * norms[j])
            total += covariance if i == j else -covariance
        return np.sqrt(np.maximum(total, 0))

    def response(self, shape: tuple[int, int]) -> Array:
        total = np.zeros(shape)
        for sign, taps in zip((1, -1), self.terms, strict=False):
            offsets = np.arange(1 - len(taps), len(taps))
            kernel = _mirrored(taps) / _mirrored(taps).sum()
            along = [np.fft.fft(np.bincount(offsets % n, kernel, n)).real for n in shape]
            total += sign * np.outer(*along)
        return total


def gaussian(pixels: float) -> Filter:
    """exp(-r^2 / 2 sigma^2) for a sigma of so many pixels, cut at 4 sigma."""
    distances = np.arange(int(4 * pixels + 0.5) + 1)
    return SeparableFilter((np.exp(-0.5 * (distances / max(pixels, 0.1)) ** 2),))


def _spline_taps(level: int) -> Array:
    """The B3 spline, dilated and applied `level` times."""
    kernel = np.ones(1)
    for step in 2 ** np.arange(level):
        spline = np.zeros(4 * step + 1)
        spline[::step] = np.array([1, 4, 6, 4, 1]) / 16
        kernel = np.convolve(kernel, spline)
    return kernel[len(kernel) // 2 :]


def starlet(pixels: float) -> Filter:
    """The starlet level j whose 2^j pixels are nearest: w_j = c_(j-1) - c_j.

    c_j is c_(j-1) smoothed by [1, 4, 6, 4, 1] / 16 with holes of 2^(j-1) (Starck, Fadili & Murtagh
    2007), and c_0 is the map.
    """
    level = max(round(math.log2(max(pixels, 1))), 1)
    return SeparableFilter((_spline_taps(level - 1), _spline_taps(level)))


FILTERS: dict[str, Callable[[float], Filter]] = {"gaussian": gaussian, "starlet": starlet}


def make_filter(kind: str, pixels: float) -> Filter:
    if pixels > MAX_SCALE_PIXELS:
        raise InputError(
            f"a smoothing scale may be at most {MAX_SCALE_PIXELS} pixels, not {pixels:.4g}"
        )
    return FILTERS[one_of("filter", kind, FILTERS)](pixels)


def smooth(
    maps: MapsLike,
    scale_arcmin: float,
    pixel_arcmin: float | None = None,
    filter: str = "gaussian",
    *,
    mask: MapsLike | None = None,
    boundary: str = "drop",
    threads: int | None = None,
    device: str | None = None,
) -> Array:
    """Filter maps (..., ny, nx), using only their valid pixels. Invalid ones become NaN.

    Parameters
    ----------
    scale_arcmin
        For ``gaussian``, the standard deviation; the kernel is cut at four of them. For ``starlet``,
        the wavelet level j is the one whose 2^j pixels come nearest to it.
    mask
        True where observed. The values elsewhere change nothing.
    boundary
        With ``drop``, what is beyond the edge counts as masked. With ``periodic``, the map wraps.
    """
    pixel = positive_number("pixel_arcmin", known_scale(maps, pixel_arcmin, "smoothing"))
    pixels = positive_number("scale_arcmin", scale_arcmin, or_zero=True) / pixel
    return make_filter(filter, pixels)(maps, mask, boundary, threads=threads, device=device)
