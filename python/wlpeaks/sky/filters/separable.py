"""Filters that are made of means along each axis in turn, such as the Gaussian."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array, MapsLike
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.filters.protocol import Filter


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
    """A weighted mean of the valid pixels, or `gain` times the difference of two.

    Notes
    -----
    For a kernel w and the indicator v of the valid pixels, a mean and the covariance of two means
    of white noise are::

        mean = (w * v kappa) / (w * v)
        cov  = (w1 w2 * v sigma^2) / ((w1 * v) (w2 * v))

    where * is convolution. The noise therefore rises near masks and edges.
    """

    terms: tuple[Array, ...]  # Each mean's weights at distances of 0, 1, 2, ... pixels.
    gain: float = 1.0

    def __call__(
        self, maps: MapsLike, mask: MapsLike | None, boundary: str, **where: Unpack[_native.Where]
    ) -> Array:
        means = [
            _native.smooth(maps, taps, mask=mask, boundary=boundary, **where) for taps in self.terms
        ]
        return self.combined(*means)

    def combined(self, first: Any, second: Any = None) -> Any:
        if second is None:
            return first
        if _native.is_resident(first):
            return _native.mixed(_native.Term(first, self.gain), _native.Term(second, -self.gain))
        difference = first - second
        if self.gain != 1:  # It is a power of two, so this rounds as a GPU does.
            difference *= self.gain
        return difference

    def of(self, maps: Maps) -> Maps:
        means = [maps.smoothed(taps) for taps in self.terms]
        if len(means) == 1:
            return means[0]
        return maps.holding(self.combined(*(mean.pixels for mean in means)))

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
        return self.gain * np.sqrt(np.maximum(total, 0))

    def response(self, shape: tuple[int, int]) -> Array:
        total = np.zeros(shape)
        for sign, taps in zip((1, -1), self.terms, strict=False):
            offsets = np.arange(1 - len(taps), len(taps))
            kernel = _mirrored(taps) / _mirrored(taps).sum()
            along = [np.fft.fft(np.bincount(offsets % n, kernel, n)).real for n in shape]
            total += sign * np.outer(*along)
        return self.gain * total


def gaussian(pixels: float) -> Filter:
    """exp(-r^2 / 2 sigma^2) for a sigma of so many pixels, cut at 4 sigma."""
    distances = np.arange(int(4 * pixels + 0.5) + 1)
    return SeparableFilter((np.exp(-0.5 * (distances / max(pixels, 0.1)) ** 2),))
