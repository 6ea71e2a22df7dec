"""What a FITS header says of the size of its pixels and of their places on the sky."""

import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.sky.maps import SCALE_TOLERANCE, same_scale

Header = Mapping[str, Any]

# The starts of the keys that are read.
KEYS = (
    "ANGLE",
    "CD",
    "PC",
    "PV",
    "CTYPE",
    "CUNIT",
    "CRVAL",
    "CRPIX",
    "CROTA",
    "LONPOLE",
    "LATPOLE",
)
_STEPS = {"CDELT1", "CDELT2", "CD1_1", "CD1_2", "PC1_1", "PC1_2"}
_ZENITHAL = ("TAN", "SIN", "ARC", "ZEA", "STG")
_TRUE_TO_SCALE_ARCMIN = 120  # So near their reference point, those are good to 0.1%.
_MOST_STRETCH = 0.1  # From the middle of a map to its edges.
_CURE = "resample it, or give the scale with `pixel_arcmin=`"


@lru_cache(maxsize=64)
def arcmin_per(unit: str) -> float | None:
    """The size of a unit of angle, as it is variously written, or None if it is not one."""
    name = re.sub(r"decimal |,? *(j2000|icrs)", "", unit.lower()).strip(" \"'[]()")
    if name in (
        "deg",
        "degree",
        "degrees",
        "d:m:s",
        "dd:mm:ss",
        "dms",
    ):  # These spare astropy's slow import.
        return 60.0
    if name == "arcmin":
        return 1.0
    if name in ("h", "hr", "hrs", "hour", "hours", "h:m:s", "hh:mm:ss", "hms"):
        return 900.0
    from astropy import units

    for spelling in (name, name.removesuffix("s")):
        found = units.Unit(spelling, parse_strict="silent")
        if found.is_equivalent(units.arcmin):
            return float(found.to(units.arcmin))
    return None


def _is_on_sky(header: Header) -> bool:
    kind = str(header.get("CTYPE1", "")).strip().lower()
    return kind.partition("-")[0] in ("ra", "dec") or kind[1:4] in ("lon", "lat")


def _mended(header: Header) -> dict[str, Any]:
    """Without two faults that wcslib would read wrongly: numbers in quotes, and a unit PC beside CD."""
    cards = dict(header)
    for key, value in header.items():
        if isinstance(value, str) and key.startswith(("CD", "PC", "CRVAL", "CRPIX", "CROTA")):
            with suppress(ValueError):
                cards[key] = float(value)
    if "CD1_1" in cards and cards.get("CDELT1", 1) == 1 == cards.get("PC1_1"):
        return {key: value for key, value in cards.items() if not key.startswith(("PC", "CDELT"))}
    return cards


def _linear_matrix(header: Header) -> Array | None:
    """Arcminutes on the plane of projection per pixel, or None if the header does not say."""
    axes = (1, 2)
    has_pc, has_cd = (
        any(f"{form}{i}_{j}" in header for i in axes for j in axes) for form in ("PC", "CD")
    )
    if has_cd and not has_pc:  # Where there are both, wcslib takes PC too.
        matrix = np.array([[header.get(f"CD{i}_{j}", 0) for j in axes] for i in axes], float)
    elif has_pc or "CDELT1" in header or "CDELT2" in header:
        either = header.get("CDELT1", header.get("CDELT2", 1))
        steps = np.array([[header.get(f"CDELT{i}", either)] for i in axes], float)
        matrix = steps * [[float(header.get(f"PC{i}_{j}", i == j)) for j in axes] for i in axes]
    else:
        return None
    first, second = (str(header.get(f"CUNIT{i}", "")).strip() for i in axes)
    # Degrees are the standard's unit on the sky, and there is none elsewhere. A step of 1 is a placeholder.
    usual = "deg" if _is_on_sky(header) and np.abs(matrix).max() != 1 else ""
    units = first or usual or second, second or first or usual
    factors = [arcmin_per(unit) if unit else None for unit in units]
    if not all(factors) or not np.isfinite(matrix).all() or not matrix.any():
        return None
    return matrix * np.array(factors)[:, None]


def _frame(header: Header) -> Any:
    from astropy import wcs

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wcs.FITSFixedWarning)
        return wcs.WCS(dict(header))


@lru_cache(maxsize=64)
def _projected_matrix(cards: tuple[tuple[str, Any], ...], ny: int, nx: int) -> Array:
    """The sides of the middle pixel, as vectors in space in arcminutes."""
    frame = _frame(dict(cards)).celestial
    places = np.array([[0.5, 0.5], [0.5, 0], [0.5, 1], [0, 0.5], [1, 0.5]]) * [nx - 1, ny - 1]
    sides = []
    for step in np.eye(2) / 2:
        before, after = (
            np.radians(frame.wcs_pix2world(places + sign * step, 0)).T[
                [frame.wcs.lng, frame.wcs.lat]
            ]
            for sign in (-1, 1)
        )
        sides.append(_unit_vectors(*after) - _unit_vectors(*before))
    matrices = np.degrees(np.stack(sides, axis=-1)) * 60  # (3, places, 2)
    lengths = np.linalg.norm(matrices, axis=0)
    if not (np.abs(lengths / lengths[0] - 1) < _MOST_STRETCH).all():
        raise InputError(f"its projection makes the pixels differ in size by over 10%; {_CURE}")
    return matrices[:, 0]


def _unit_vectors(longitude: Array, latitude: Array) -> Array:
    ring = np.cos(latitude)
    return np.array([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def _sky_matrix(header: Header, shape: tuple[int, ...]) -> Array | None:
    matrix = _linear_matrix(header)
    projection = str(header.get("CTYPE1", ""))[5:8].strip().upper()
    # A mass map's pixels are squares of its tangent plane, by definition.
    if matrix is None or not (projection and _is_on_sky(header)) or "WLPEAKS" in header:
        return matrix
    ny, nx = shape[-2:]
    offset = [(n + 1) / 2 - header.get(f"CRPIX{i}", 0) for i, n in [(1, nx), (2, ny)]]
    is_centred = "CRPIX1" not in header or np.hypot(*matrix @ offset) < _TRUE_TO_SCALE_ARCMIN
    if projection in _ZENITHAL and is_centred:
        return matrix
    cards = {key: value for key, value in header.items() if key.startswith(KEYS)}
    return _projected_matrix(tuple(cards.items()), ny, nx)


def pixel_scale(header: Header, shape: tuple[int, ...]) -> float | None:
    """The side of a pixel in arcminutes, from WCS keys or from ANGLE, a square map's side in degrees.

    The WCS gives the size on the sky at the map's middle, which in CAR, for one, is not CDELT.
    """
    angle = header.get("ANGLE")
    from_angle = None
    if type(angle) in (int, float) and 0 < header["ANGLE"] < math.inf and shape[-1] == shape[-2]:
        from_angle = 60 * header["ANGLE"] / shape[-1]
    has_wcs = not _STEPS.isdisjoint(header)
    if not has_wcs or (matrix := _sky_matrix(_mended(header), shape)) is None:
        return from_angle
    across, up = matrix.T.tolist()
    width, height = math.hypot(*across), math.hypot(*up)
    if not same_scale(width, height):
        raise InputError(f"its pixels are not square ({width:.4g} by {height:.4g} arcmin); {_CURE}")
    if abs(np.dot(across, up)) > 2 * SCALE_TOLERANCE * width * height:
        raise InputError(f"its pixels are not square, but skewed; {_CURE}")
    if from_angle is not None and not same_scale(from_angle, width):
        raise InputError(
            f"ANGLE gives {from_angle:.4g} arcmin pixels but the WCS {width:.4g}; {_CURE}"
        )
    return from_angle or math.sqrt(width * height)


def sky_positions(header: Header, rows: Array, cols: Array) -> dict[str, Array]:
    """The ``ra`` and ``dec`` of pixels in degrees, or nothing if the header has no sky axes."""
    is_placed = "CTYPE1" in header and ("CRVAL1" in header or "CRPIX1" in header)
    if not is_placed or not (frame := _frame(_mended(header))).has_celestial:
        return {}
    sky = frame.celestial.pixel_to_world(cols, rows).icrs
    return {"ra": sky.ra.deg, "dec": sky.dec.deg}
