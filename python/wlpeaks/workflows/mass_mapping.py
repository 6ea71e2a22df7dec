"""From a shear catalogue to a mass map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._runtime import progress
from wlpeaks._types import Array, PathLike
from wlpeaks.errors import InputError, positive_number, warn
from wlpeaks.forward.draws import MAX_REDSHIFT_BINS
from wlpeaks.forward.massmap import MassMap
from wlpeaks.io.catalogues import Part, read_catalogue
from wlpeaks.io.wcs import arcmin_per
from wlpeaks.sky import positions
from wlpeaks.sky.gridding import Field, Galaxies
from wlpeaks.sky.signs import Verdict, judge_signs

_LARGEST_SHAPE = 2  # Catalogues mark failed measurements with values such as -9.
_FLAGGED_WEIGHT = 1e15
_FAULTS = (
    f"an empty cell, NaN, a negative or huge weight, or an ellipticity beyond {_LARGEST_SHAPE}"
)
_CONVENTIONS = (
    "`flip_e2=False` if x is along increasing RA, or `flip_e2=True` if it is along decreasing RA"
)


@dataclass
class _Reader:
    """Turns parts of a table into galaxies, and keeps count of what it sees and drops."""

    columns: list[str]
    weight: str
    signs: tuple[int, int]
    redshift: str | None
    edges: Array
    rows: int = 0
    used: Array = field(default_factory=lambda: np.zeros((), int))  # In each redshift bin.
    invalid: int = 0
    too_large: int = 0  # The shapes that are too large, and yet are no round flags.
    unweighted: bool = False
    unitless: list[list[float]] = field(default_factory=list)  # The extremes of such RA and Dec.

    def galaxies(self, part: Part) -> Galaxies:
        ra, dec = (np.asarray(part.columns[name], float) for name in self.columns[:2])
        self.unweighted = self.weight not in part.columns
        shear = np.empty(len(ra), np.complex64)
        with np.errstate(over="ignore", invalid="ignore"):
            weight = np.ones(len(ra)) if self.unweighted else part.columns[self.weight]
            weight = weight.astype(np.float32)
            e1, e2 = (part.columns[name].astype(np.float32) for name in self.columns[2:])
            shear.real, shear.imag = e1 * self.signs[0], e2 * self.signs[1]
            failed = e1 * e1 + e2 * e2 > _LARGEST_SHAPE**2
            valid = (
                np.isfinite(ra + dec + (e1 + e2 + weight))
                & ~failed
                & (weight >= 0)
                & (weight < _FLAGGED_WEIGHT)
            )
        self.too_large += len(np.unique(np.maximum(np.abs(e1[failed]), np.abs(e2[failed]))))
        if self.redshift:
            valid &= np.isfinite(part.columns[self.redshift])
        self.invalid += len(ra) - int(np.count_nonzero(valid))
        valid &= weight > 0
        if (impossible := valid & ((np.abs(dec) > 90) | (np.abs(ra) > 720))).any():
            row = int(impossible.argmax())
            raise InputError(
                f"row {self.rows + row + 1:,} has RA {ra[row]:g} and Dec {dec[row]:g}, which is not "
                "in degrees; state the unit with `unit=`, or remove such rows"
            )
        self.rows += len(ra)
        bins = None
        if self.redshift:
            redshift = part.columns[self.redshift]
            bins = np.searchsorted(self.edges, redshift, "right") - 1
            bins[redshift == self.edges[-1]] -= 1  # The last bin is closed.
            valid &= (bins >= 0) & (bins < len(self.edges) - 1)
        kept = slice(None) if valid.all() else valid  # A slice copies nothing.
        ra, dec = ra[kept], dec[kept]
        if bins is not None:
            bins = bins[kept].astype(np.uint8)
        self.used = self.used + (
            len(ra) if bins is None else np.bincount(bins, None, len(self.edges) - 1)
        )
        if len(ra) and not part.states_units:
            self.unitless += [[ra.min(), dec.min()], [ra.max(), dec.max()]]
        return Galaxies(ra, dec, shear[kept], weight[kept], bins)

    def report(self) -> None:
        if self.too_large > max(self.rows / 10, 10):
            raise InputError(
                f"many ellipticities are beyond {_LARGEST_SHAPE}, and are not flags; check that "
                f"{' and '.join(self.columns[2:])} are the shear, and not in per cent"
            )
        if not self.used.any():
            raise InputError(
                f"the catalogue has no usable galaxies: of its {self.rows:,} rows, {self.invalid:,} have "
                f"{_FAULTS}, and any others no weight or no redshift bin"
            )
        if not self.used.all():
            raise InputError(
                f"redshift bin {self.used.argmin()} has no galaxies; choose other edges"
            )
        if self.unweighted:
            progress.note(
                "There is no column weight, so all galaxies count alike; name another with `weight=`"
            )
        if self.invalid:
            warn(f"left out {self.invalid:,} row(s) with {_FAULTS}")


def _are_redshift_edges(edges: Array) -> bool:
    return 2 <= len(edges) <= MAX_REDSHIFT_BINS and bool((np.diff(edges) > 0).all())


def _position_units(unit: str | None) -> list[str]:
    names = [""] if unit is None else str(unit).split(",")
    if unit is not None and (len(names) > 2 or None in map(arcmin_per, names)):
        raise InputError(f"`unit=` is one like deg, rad or arcmin, or two like h,deg; not {unit!r}")
    # No declination is in hours.
    return [names[0], "deg" if names[0] and arcmin_per(names[-1]) == 900 else names[-1]]


def _check_signs(flips: tuple[bool | None, bool | None], verdict: Verdict) -> None:
    """A stated convention is used. With none, the data must confirm ours."""
    is_stated = flips != (None, None)
    if verdict.flips and any(verdict.flips):
        e1, e2 = (bool(given) != wrong for given, wrong in zip(flips, verdict.flips, strict=True))
        why = "gives clearly more E than B" if verdict.mirrored else "makes peaks of deep voids"
        cure = " ".join(["`flip_e1=True`"] * e1 + [f"`flip_e2={e2}`"] * (e2 or not e1))
        problem = f"another sign convention {why}; use {cure}"
    elif verdict.mirrored:
        e1, e2 = map(bool, flips)
        problem = (
            f"another sign convention gives clearly more E than B; it is most likely `flip_e1={e1}` "
            f"`flip_e2={not e2}`, but may be `flip_e1={not e1}` `flip_e2={e2}`"
        )
    elif verdict.flips or is_stated:
        return
    else:
        problem = (
            f"the signal is too faint to confirm the sign of the shear; state it: {_CONVENTIONS}"
        )
    if not is_stated:
        raise InputError(problem)
    warn(problem)


def mass_map(
    catalogue: PathLike | Mapping[str, ArrayLike],
    pixel_arcmin: float | None = None,
    *,
    smoothing_arcmin: float = 0.0,
    ra: str = "ra",
    dec: str = "dec",
    e1: str = "e1",
    e2: str = "e2",
    weight: str | None = None,
    unit: str | None = None,
    flip_e1: bool | None = None,
    flip_e2: bool | None = None,
    redshift: str | None = None,
    redshift_edges: Sequence[float] = (),
    centre: tuple[float, float] | None = None,
    keep_galaxies: bool = False,
) -> MassMap:
    """Grid a shear catalogue on a tangent plane, and invert it by Kaiser and Squires.

    Shear is for x along increasing RA and y along increasing Dec, and must be calibrated already.

    Parameters
    ----------
    catalogue
        A FITS, HDF5, Parquet or text table, or a table or a mapping of columns in memory.
    pixel_arcmin
        By default, the least of 1, 1.5, 2, ... that has six galaxies a pixel in every redshift bin.
    smoothing_arcmin
        A Gaussian for the E and B maps. Statistics do their own smoothing, so this is for looking.
    ra, dec, e1, e2, weight
        The columns. A name may say its table and component, as in ``shear/g[0]``. By default, the
        weights are ``weight`` if there is one.
    unit
        That of the positions, such as ``rad`` or ``h,deg``. It replaces the table's. With neither,
        they are degrees if that is plausible.
    flip_e1, flip_e2
        Whether to change a component's sign. Giving either, even as False, states the convention.
        With neither, the catalogue is refused unless its own signal confirms the signs.
    redshift, redshift_edges
        A column and its bin edges, for a stack.
    centre
        The (RA, Dec) at which the plane touches the sky. By default, the galaxies' mean.
    keep_galaxies
        Whether to keep what `MassMap.survey` needs to rotate them.
    """
    edges = np.asarray(redshift_edges, float)
    wants_stack = redshift is not None or len(edges) > 0
    if wants_stack and not (redshift and _are_redshift_edges(edges)):
        raise InputError(
            f"a stack needs a redshift column and from 2 to {MAX_REDSHIFT_BINS} increasing edges"
        )
    pixel = None if pixel_arcmin is None else positive_number("pixel_arcmin", pixel_arcmin)
    smoothing = positive_number("smoothing_arcmin", smoothing_arcmin, or_zero=True)
    signs = (-1 if flip_e1 else 1, -1 if flip_e2 else 1)
    reader = _Reader([ra, dec, e1, e2], weight or "weight", signs, redshift, edges)
    required = [*reader.columns, *filter(None, [weight, redshift])]
    optional = [] if weight else ["weight"]
    parts = read_catalogue(catalogue, required, optional, _position_units(unit))
    galaxies = list(map(reader.galaxies, parts))
    reader.report()
    sky = Field(galaxies, centre)
    overview = sky.overview()
    density = positions.density(overview)
    if reader.unitless:
        ranges = np.column_stack([np.min(reader.unitless, axis=0), np.max(reader.unitless, axis=0)])
        positions.check_degrees(ranges, density, sky.sides_arcmin)
    _check_signs((flip_e1, flip_e2), judge_signs(overview))
    if pixel is None:
        pixel = positions.suitable_pixel(density * reader.used.min() / reader.used.sum())
        if pixel > 1:
            progress.note(
                f"For {density:.2g} galaxies per square arcmin, pixels are {pixel:g} arcmin"
            )
    gridded = sky.gridded(pixel, len(edges) - 1 if redshift else None, keep_galaxies)
    cards = {
        "NGAL": int(reader.used.sum()),
        "NINVALID": reader.invalid,
        "FLIPE1": bool(flip_e1),
        "FLIPE2": bool(flip_e2),
    }
    return MassMap.of(
        gridded, smoothing, cards | {f"ZEDGE{i}": float(edge) for i, edge in enumerate(edges)}
    )
