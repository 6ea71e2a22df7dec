"""From galaxies on the sphere to mean shear on the pixels of a tangent plane."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.errors import InputError

MAX_RADIUS_DEG, MAX_GRID_PIXELS = 20.0, 2**28
_OVERVIEW_PIXELS = 2**15
GALAXY = np.dtype([("pixel", "i4"), ("amplitude", "f4")])


class Galaxies(NamedTuple):
    """Some of a catalogue. The shear is for x along increasing RA and y along increasing Dec."""

    ra: Array
    dec: Array
    shear: Array  # complex64
    weight: Array  # float32
    redshift_bin: Array | None


def project(ra: Array, dec: Array, centre: tuple[float, float]) -> tuple[Array, Array, Array]:
    """The gnomonic x and y in radians, and the spin-2 rotation of local shear to the plane's axes.

    Notes
    -----
    For a position (a, d) and the tangent point (a0, d0), an angle c apart::

        cos c = sin d0 sin d + cos d0 cos d cos(a - a0)
        x = cos d sin(a - a0) / cos c
        y = [cos d0 sin d - sin d0 cos d cos(a - a0)] / cos c

    This is the TAN projection of Calabretta & Greisen (2002). Local east, parallel-transported to
    the tangent point along the great circle, makes an angle psi with the x axis::

        tan psi = (sin d0 + sin d) sin(a - a0) / [(1 + sin d0 sin d) cos(a - a0) + cos d0 cos d]
        shear on the plane = exp(2 i psi) * local shear

    The code works in offsets from the centre, so that float32 is good to a millionth of the field.
    """
    d_ra = ra - centre[0]
    d_ra -= 360 * np.rint(d_ra / 360)
    d_ra = np.radians(d_ra.astype(np.float32))
    d_dec = np.radians((dec - centre[1]).astype(np.float32))
    sin0 = np.float32(math.sin(math.radians(centre[1])))
    cos0 = np.float32(math.cos(math.radians(centre[1])))
    sin_d = np.sin(d_dec)
    cos_d = np.cos(d_dec)
    sin_ra = np.sin(d_ra)
    versine = 2 * np.sin(d_ra / 2) ** 2  # 1 - cos(d_ra), without the cancellation.
    cos_dec = cos0 * cos_d - sin0 * sin_d
    sin_dec = sin0 * cos_d + cos0 * sin_d
    cos_c = cos_d - cos0 * cos_dec * versine
    if len(cos_c) and cos_c.min() < math.cos(math.radians(MAX_RADIUS_DEG)):
        raise InputError(
            f"a galaxy lies over {MAX_RADIUS_DEG:g} degrees from RA {centre[0]:.2f}, Dec {centre[1]:.2f}, "
            "too far for one flat map; split the catalogue into fields, "
            "or state the positions' unit with `unit=`"
        )
    x = cos_dec * sin_ra / cos_c
    y = (sin_d + sin0 * cos_dec * versine) / cos_c
    # These are cos(psi) and sin(psi), up to a common factor.
    along = (1 + sin0 * sin_dec) * (1 - versine) + cos0 * cos_dec
    across = (sin0 + sin_dec) * sin_ra
    norm = along**2 + across**2
    rotation = np.empty(len(ra), np.complex64)
    rotation.real = (along**2 - across**2) / norm
    rotation.imag = 2 * along * across / norm
    return x, y, rotation


def middle_of(catalogue: Sequence[Galaxies]) -> tuple[float, float]:
    """The (RA, Dec) of the galaxies' mean unit vector, in degrees."""
    # The rounding of many galaxies averages out, and their sines are far quicker in float32.
    precision = np.float32 if sum(len(part.ra) for part in catalogue) > 2**15 else np.float64
    x = y = z = 0.0
    for part in catalogue:
        ra, dec = ((angle * (np.pi / 180)).astype(precision) for angle in (part.ra, part.dec))
        ring = np.cos(dec)
        x += np.sum(ring * np.cos(ra), dtype=float)
        y += np.sum(ring * np.sin(ra), dtype=float)
        z += np.sum(np.sin(dec), dtype=float)
    mean_ra = math.degrees(math.atan2(y, x))
    mean_dec = math.degrees(math.atan2(z, math.hypot(x, y)))
    return round(mean_ra, 6) % 360, round(mean_dec, 6)


@dataclass(frozen=True)
class Grid:
    """Square pixels on the plane that touches the sphere at `centre`, which lies at `origin` (x, y)."""

    centre: tuple[float, float]
    origin: tuple[float, float]
    pixel_arcmin: float
    shape: tuple[int, int]

    @classmethod
    def around(cls, centre: tuple[float, float], bounds: Array, pixel_arcmin: float) -> "Grid":
        """The fewest pixels that hold the bounds (x or y, low or high), in radians."""
        bounds = np.degrees(bounds.astype(float)) * 60 / pixel_arcmin
        sizes = np.floor(np.ptp(bounds, axis=1) + 1e-3) + 1
        sizes = np.minimum(sizes, 2**31)
        x, y = ((sizes - 1) / 2 - bounds.mean(axis=1)).tolist()
        return cls(centre, (x, y), pixel_arcmin, (int(sizes[1]), int(sizes[0])))

    def pixels(self, x: Array, y: Array) -> Array:
        """The flat index of the pixel that holds each point of the plane, given in radians."""
        scale = np.float32(60 * 180 / math.pi / self.pixel_arcmin)

        def index(offset: Array, origin: float, size: int) -> Array:
            return np.clip(
                (offset * scale + np.float32(origin + 0.5)).astype(np.int32), 0, size - 1
            )

        ny, nx = self.shape
        col = index(x, self.origin[0], nx)
        row = index(y, self.origin[1], ny)
        return row * np.int32(nx) + col

    def header(self) -> dict[str, str | float]:
        cards: dict[str, str | float] = {"RADESYS": "ICRS", "LONPOLE": 180.0}
        for axis, kind in enumerate(["RA---TAN", "DEC--TAN"]):
            cards[f"CTYPE{axis + 1}"] = kind
            cards[f"CUNIT{axis + 1}"] = "deg"
            cards[f"CRVAL{axis + 1}"] = self.centre[axis]
            cards[f"CRPIX{axis + 1}"] = self.origin[axis] + 1
            cards[f"CDELT{axis + 1}"] = self.pixel_arcmin / 60
        return cards


class Gridded(NamedTuple):
    grid: Grid
    shear: Array  # The weighted mean, and 0 in empty pixels.
    noise: Array  # The scatter of one of its components if the galaxies were randomly rotated.
    weight: Array
    counts: Array
    galaxies: Array | None


class _OnPlane(NamedTuple):
    x: Array
    y: Array
    weighted: Array  # The shear on the plane's axes, times the weight.
    weight: Array
    redshift_bin: Array | None


class Field:
    """A catalogue on the plane that touches the sky at `centre`, which by default is its middle."""

    def __init__(self, parts: list[Galaxies], centre: tuple[float, float] | None) -> None:
        """It empties the list, to save memory."""
        parts[:] = [part for part in parts if len(part.ra)]
        self.centre = centre or middle_of(parts)
        self._parts = []
        corners = []
        while parts:  # Each part is freed as soon as it is projected.
            part = parts.pop(0)
            x, y, shear = project(part.ra, part.dec, self.centre)
            shear *= part.shear  # In place: the rotation becomes the rotated shear.
            self._parts.append(_OnPlane(x, y, shear * part.weight, part.weight, part.redshift_bin))
            corners += [[x.min(), y.min()], [x.max(), y.max()]]
        self._bounds = np.column_stack([np.min(corners, axis=0), np.max(corners, axis=0)])
        self.sides_arcmin = np.degrees(np.ptp(self._bounds.astype(float), axis=1)) * 60  # x, y

    def overview(self) -> Gridded:
        """All the galaxies on a grid that depends on them alone, for judging the catalogue."""
        sides = self.sides_arcmin
        if not sides.all():
            raise InputError("the galaxies all lie on one line; check the columns of RA and Dec")
        pixels = min(sum(len(part.x) for part in self._parts) / 2, _OVERVIEW_PIXELS)
        pixel = max(math.sqrt(sides.prod() / pixels), sides.max() / pixels)
        return self._averaged(Grid.around(self.centre, self._bounds, pixel), None, False)

    def gridded(self, pixel_arcmin: float, bins: int | None, keep: bool) -> Gridded:
        """The galaxies averaged in pixels: (ny, nx), or (bins, ny, nx). With `keep`, listed too.

        Notes
        -----
        Over a pixel's galaxies, with weights w and ellipticities e on the plane's axes::

            shear = sum(w e) / sum(w)
            noise = sqrt(sum(|w e|^2) / 2) / sum(w)
        """
        grid = Grid.around(self.centre, self._bounds, pixel_arcmin)
        if (bins or 1) * math.prod(grid.shape) > MAX_GRID_PIXELS or min(grid.shape) < 3:
            raise InputError(
                f"the map would have {grid.shape[0]} x {grid.shape[1]} pixels of {pixel_arcmin:g} "
                "arcmin; choose another `pixel_arcmin=`"
            )
        return self._averaged(grid, bins, keep)

    def _averaged(self, grid: Grid, bins: int | None, keep: bool) -> Gridded:
        shape = grid.shape if bins is None else (bins, *grid.shape)
        sums = np.zeros((math.prod(shape), 5))
        kept = []
        for part in self._parts:
            pixels = grid.pixels(part.x, part.y)
            if bins is not None and part.redshift_bin is not None:
                pixels += part.redshift_bin * np.int32(math.prod(grid.shape))
            _native.add_galaxies(sums, pixels, part.weighted, part.weight)
            if keep:
                kept.append(np.rec.fromarrays([pixels, np.abs(part.weighted)], GALAXY))
        sum_e1, sum_e2, sum_squares, sum_weights, counts = np.moveaxis(
            sums.reshape(*shape, 5), -1, 0
        )
        divisor = np.where(sum_weights > 0, sum_weights, 1)
        galaxies = None
        if keep:
            galaxies = np.concatenate(kept).view(np.ndarray).astype(GALAXY)
            galaxies["amplitude"] /= divisor.ravel()[galaxies["pixel"]]
        shear = ((sum_e1 + 1j * sum_e2) / divisor).astype(np.complex64)
        noise = (np.sqrt(sum_squares / 2) / divisor).astype(np.float32)
        return Gridded(grid, shear, noise, sum_weights, counts, galaxies)
