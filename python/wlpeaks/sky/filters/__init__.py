"""Filters that ignore masked pixels. A new one is a file in this folder, and a line here."""

from collections.abc import Callable

from wlpeaks._types import Array, MapsLike
from wlpeaks.errors import one_of, positive_number
from wlpeaks.sky.filters.aperture import aperture
from wlpeaks.sky.filters.protocol import Filter, ShearFilter, checked_scale
from wlpeaks.sky.filters.separable import gaussian
from wlpeaks.sky.filters.starlet import coarse, starlet
from wlpeaks.sky.filters.tophat import TopHat
from wlpeaks.sky.maps import known_scale

__all__ = ["FILTERS", "Filter", "ShearFilter", "make_filter", "reads_shear", "smooth"]

FILTERS: dict[str, Callable[[float], Filter]] = {
    "gaussian": gaussian,
    "starlet": starlet,
    "coarse": coarse,
    "tophat": TopHat,
    "aperture": aperture,
}


def make_filter(kind: str, pixels: float) -> Filter:
    return FILTERS[one_of("filter", kind, FILTERS)](checked_scale(pixels))


def reads_shear(kind: str) -> bool:
    return isinstance(FILTERS[kind](1), ShearFilter)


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
        the wavelet level j is the one whose 2^j pixels come nearest to it, and ``coarse`` is what
        that level leaves. For ``tophat`` it is the radius, and for ``aperture`` the theta of
        `aperture_mass`.
    mask
        True where observed. The values elsewhere change nothing.
    boundary
        With ``drop``, what is beyond the edge counts as masked. With ``periodic``, the map wraps.
    """
    pixel = positive_number("pixel_arcmin", known_scale(maps, pixel_arcmin, "smoothing"))
    pixels = positive_number("scale_arcmin", scale_arcmin, or_zero=True) / pixel
    return make_filter(filter, pixels)(maps, mask, boundary, threads=threads, device=device)
