"""Two-dimensional Fourier transforms of batches, with the conventions of SciPy's.

The native kernel puts a row in each vector lane, which is several times as fast as SciPy for maps.
"""

from functools import lru_cache

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array

CACHED_PIXELS = 2**16


@lru_cache(maxsize=64)
def _has_small_factors(length: int) -> bool:
    for radix in range(2, _native.MAX_RADIX + 1):
        while length % radix == 0:
            length //= radix
    return length == 1


def is_native(shape: tuple[int, ...]) -> bool:
    """A side with a large prime factor needs Bluestein's algorithm, which SciPy has."""
    return all(map(_has_small_factors, shape[-2:]))


def _transform(
    maps: Array, shape: tuple[int, ...], kept: tuple[int, ...], inverse: bool = False
) -> Array:
    if is_native(shape):
        return _native.fourier(maps, shape, kept, inverse)
    from scipy import fft

    is_half = not np.iscomplexobj(maps) and kept[1] <= shape[1] // 2 + 1
    transform = fft.ifft2 if inverse else fft.rfft2 if is_half else fft.fft2
    return transform(maps, shape)[:, : kept[0], : kept[1]]


def rfft2(maps: Array) -> Array:
    ny, nx = maps.shape[1:]
    return _transform(maps, (ny, nx), (ny, nx // 2 + 1))


def fft2(maps: Array, inverse: bool = False) -> Array:
    return _transform(maps, maps.shape[1:], maps.shape[1:], inverse)


class _OnCpu(_native.Transforms):
    def rfft2(self, maps: Array, shape: tuple[int, ...]) -> Array:
        return _transform(maps, shape, (shape[0], shape[1] // 2 + 1))

    def moduli(self, modes: Array, filters: Array, shape: tuple[int, ...]) -> Array:
        return (_native.moduli if is_native(shape) else super().moduli)(modes, filters, shape)

    def total(self, maps: Array) -> Array:
        # Rows are short enough for single precision, and each is summed alike in any batch.
        return super().total(np.einsum("...x->...", maps))


ON_CPU = _OnCpu(np)


def convolved(maps: Array, response: Array, shape: tuple[int, ...]) -> Array:
    """ifft2(fft2(maps, response.shape) * response), cut to `shape` from its first corner."""
    flat = maps.reshape(-1, *maps.shape[-2:])
    result = np.empty((len(flat), *shape), np.result_type(maps, np.complex64))
    step = max(CACHED_PIXELS // response.size, 1)
    for first in range(0, len(flat), step):
        modes = _transform(flat[first : first + step], response.shape, response.shape)
        modes *= response
        result[first : first + step] = _transform(modes, response.shape, shape, inverse=True)
    return result.reshape(*maps.shape[:-2], *shape)


def fast_length(least: int) -> int:
    from scipy import fft

    return int(fft.next_fast_len(least, real=True))


def room_for(kernel: Array, shape: tuple[int, ...], boundary: str) -> tuple[int, int]:
    """The grid on which a square kernel joins a map's opposite edges only if it is periodic."""
    ny, nx = (
        n if boundary == "periodic" else fast_length(n + len(kernel) // 2) for n in shape[-2:]
    )
    return ny, nx


def response_of(kernel: Array, shape: tuple[int, int]) -> Array:
    """The transform of a square kernel with a middle pixel, wrapped around a periodic grid."""
    offsets = np.arange(len(kernel)) - len(kernel) // 2
    wrapped = np.zeros(shape, complex)
    np.add.at(wrapped, (offsets[:, None] % shape[0], offsets % shape[1]), kernel)
    return np.ascontiguousarray(fft2(wrapped[None])[0])


def with_kernel(maps: Array, kernel: Array, boundary: str) -> Array:
    """The convolution of maps (..., ny, nx) with such a kernel, as complex numbers."""
    response = response_of(kernel, room_for(kernel, maps.shape, boundary))
    precision = np.result_type(maps, np.complex64)
    return convolved(maps.astype(precision), response.astype(precision), maps.shape[-2:])
