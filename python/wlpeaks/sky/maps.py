"""A map with its pixel scale."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wlpeaks._native.arrays import dense, host_array
from wlpeaks._types import Array
from wlpeaks.errors import InputError

# Pixel scales within this fraction are the same: users type 0.82 for 0.8203.
SCALE_TOLERANCE = 0.005


@dataclass(frozen=True, eq=False)
class Map:
    """A convergence map. It is accepted wherever an array is.

    Attributes
    ----------
    data
        The pixels, indexed by (row, column). NaN marks those with no data.
    pixel_arcmin
        The side of a pixel, or None if it is not known.
    name
        Where the map came from, for messages.
    smoothing_arcmin
        The Gaussian that a mass map has been smoothed with.
    noise
        A mass map's `MassMap.noise`, which the simulations must share.
    mock_redshifts
        For one of the built-in mocks, the source redshift of each plane.
    shear
        For a mass map, the complex shear whose E mode it is. For a B map, that is -i times the real one.
    """

    data: Array
    pixel_arcmin: float | None = None
    name: str = "the map"
    smoothing_arcmin: float = 0.0
    noise: Array | None = None
    mock_redshifts: tuple[float, ...] = ()
    shear: Array | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.data, dtype) if copy else np.asarray(self.data, dtype)

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __len__(self) -> int:
        return len(self.data)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def ndim(self) -> int:
        return self.data.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype


def known_scale(maps: Any, pixel_arcmin: float | None, purpose: str) -> float:
    """The given pixel scale, or else the map's own. It is never guessed."""
    scale = getattr(maps, "pixel_arcmin", None) if pixel_arcmin is None else pixel_arcmin
    if scale is None:
        name = maps.name if isinstance(maps, Map) else "the map"
        raise InputError(
            f"{name} has no pixel scale, which {purpose} needs; give it with `pixel_arcmin=`"
        )
    return scale


def same_scale(a: float | None, b: float | None) -> bool:
    return a == b if a is None or b is None else math.isclose(a, b, rel_tol=SCALE_TOLERANCE)


def describe_geometry(shape: tuple[int, ...], pixel_arcmin: float | None) -> str:
    scale = "unknown size" if pixel_arcmin is None else f"{pixel_arcmin:.4g} arcmin"
    return f"{' x '.join(map(str, shape))} pixels of {scale}"


def as_maps(
    maps: Any, pixel_arcmin: float | None, axes: int = 2
) -> tuple[list[Map], tuple[int, ...]]:
    """Single maps from a `Map`, an array or a list of either, and the shape that they came in.

    A stack of redshift bins is a single map with three axes.
    """
    if isinstance(maps, list | tuple) and all(np.ndim(item) >= axes for item in maps):
        listed = [kappa for item in maps for kappa in as_maps(item, pixel_arcmin, axes)[0]]
        return listed, (len(listed),)
    whole = maps if isinstance(maps, Map) else Map(maps)
    whole = replace(
        whole, data=host_array(whole.data), pixel_arcmin=pixel_arcmin or whole.pixel_arcmin
    )
    leading = whole.shape[:-axes]
    return [
        replace(
            whole,
            data=dense(whole.data[index]),
            name=whole.name + (str(list(index)) if index else ""),
        )
        for index in np.ndindex(leading)
    ], leading
