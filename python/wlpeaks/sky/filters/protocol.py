"""What the pipeline asks of a filter."""

from typing import Protocol, Unpack, runtime_checkable

from wlpeaks import _native
from wlpeaks._types import Array, MapsLike
from wlpeaks.errors import InputError
from wlpeaks.sky.batches import Maps

MAX_SCALE_PIXELS = 512


def checked_scale(pixels: float) -> float:
    if pixels > MAX_SCALE_PIXELS:
        raise InputError(
            f"a smoothing scale may be at most {MAX_SCALE_PIXELS} pixels, not {pixels:.4g}"
        )
    return pixels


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


@runtime_checkable
class ShearFilter(Protocol):
    """A filter that can be applied straight to the shear, and is for a survey that has it."""

    def of_shear(
        self, pairs: Array | _native.Resident, unobserved: Array | None, boundary: str
    ) -> Array | _native.Resident:
        """The filtered convergence, from shear `as_pairs`. It is NaN where there are no galaxies."""

    def scatter_of_shear(self, sigma: Array, boundary: str) -> Array:
        """As `Filter.scatter`, for the noise `sigma` in each component of the shear."""
