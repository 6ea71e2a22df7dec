"""The starlet: the isotropic, undecimated wavelet transform (Starck, Fadili & Murtagh 2007)."""

import math
from dataclasses import dataclass

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.filters.protocol import Filter
from wlpeaks.sky.filters.separable import SeparableFilter


def _spline_taps(level: int) -> Array:
    """The B3 spline, dilated and applied `level` times."""
    kernel = np.ones(1)
    for step in 2 ** np.arange(level):
        spline = np.zeros(4 * step + 1)
        spline[::step] = np.array([1, 4, 6, 4, 1]) / 16
        kernel = np.convolve(kernel, spline)
    return kernel[len(kernel) // 2 :]


@dataclass(frozen=True)
class _Splines(SeparableFilter):
    """Successive levels share a smoothing, so the maps keep their latest ones."""

    def of(self, maps: Maps) -> Maps:
        kept: dict[int, Array | _native.Resident] = maps.memo.get(_Splines, {})
        means = {
            len(taps): kept[len(taps)] if len(taps) in kept else maps.smoothed(taps).pixels
            for taps in self.terms
        }
        maps.memo[_Splines] = means
        return maps.holding(self.combined(*means.values()))


def _level(pixels: float) -> int:
    return max(round(math.log2(max(pixels, 1))), 1)


def starlet(pixels: float) -> Filter:
    """The level j whose 2^j pixels are nearest: w_j = c_(j-1) - c_j.

    c_j is c_(j-1) smoothed by [1, 4, 6, 4, 1] / 16 with holes of 2^(j-1), and c_0 is the map.
    """
    return _Splines((_spline_taps(_level(pixels) - 1), _spline_taps(_level(pixels))))


def coarse(pixels: float) -> Filter:
    """c_j, which is the map less its first j levels."""
    return _Splines((_spline_taps(_level(pixels)),))
