"""The columns of a catalogue as numbers, a part at a time; and writing small tables."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wlpeaks._runtime.outputs import atomic_output
from wlpeaks._types import Array, PathLike
from wlpeaks.errors import InputError
from wlpeaks.io import fits
from wlpeaks.io.tables import Rows, Search, tables_in
from wlpeaks.io.tables.columns import Column, find_columns, named
from wlpeaks.io.tables.table import is_missing
from wlpeaks.io.wcs import arcmin_per

_SEXAGESIMAL = re.compile(r"\s*[-+]?\d+([:hd°]\s*|\s+)\d")
_NO_UNIT = ("", "-", "--", "---", "none", "null", "n/a", "unknown", "j2000", "icrs")


class Part(NamedTuple):
    """Some rows of a catalogue, with NaN where a cell is masked or empty."""

    columns: dict[str, Array]  # The positions are in degrees.
    states_units: bool  # Whether that is known, and not just assumed.


def _cells(rows: Rows, column: Column) -> Array:
    cells = rows.columns[column.name]
    if column.component is not None and cells.ndim == 1 and cells.dtype.kind in "OU":
        cells = np.array(
            [json.loads(c) if isinstance(c, str) else c for c in cells.tolist()], float
        )
    width = cells.shape[1] if cells.ndim == 2 else 0
    if cells.ndim == 1 and column.component is None:
        return cells
    if width > (column.component or 0) and (width == 1 or column.component is not None):
        return cells[:, column.component or 0]
    cure = f"; choose one like {column.name}[0], from 0 to {width - 1}" if width else ""
    raise InputError(f"{rows.where(0)}: {column} holds {cells[0].size} number(s) a row{cure}")


def _numbers(rows: Rows, column: Column) -> Array:
    """astropy stores a masked column as its values and a second column, NAME.mask."""
    values = rows._replace(columns={column.name: _cells(rows, column)}).numbers(column.name)
    if (mask := f"{column.name}.mask") in rows.columns:
        return np.where(_numbers(rows, column._replace(name=mask)), np.nan, values)
    return values


def _degrees(rows: Rows, column: Column, unit: str, is_ra: bool) -> tuple[Array, bool]:
    """A position, and whether its unit was stated."""
    cells = _cells(rows, column)
    texts = cells.astype(str) if cells.dtype.kind in "OSU" else np.array([], str)
    is_sexagesimal = any(map(_SEXAGESIMAL.match, texts[:100]))
    if unit.strip(" []()").lower() in _NO_UNIT:
        if not is_sexagesimal:
            return _numbers(rows, column), False
        unit = "h" if is_ra else "deg"
    if (arcmin := arcmin_per(unit)) is None:
        raise InputError(
            f"{rows.where(0)}: {column} is in {unit!r}, which is not an angle; "
            "name another column, or say what it is in with `unit=`"
        )
    if not is_sexagesimal:
        values = _numbers(rows, column)
        return values if arcmin == 60 else values.astype(float) * (arcmin / 60), True
    from astropy.coordinates import Angle

    degrees = np.full(len(texts), np.nan)
    given = np.array([not is_missing(text) for text in texts.tolist()])
    degrees[given] = Angle(texts[given], "hourangle" if arcmin == 900 else "deg").deg
    return degrees, arcmin == 900 or not is_ra  # Hours are often labelled as degrees.


def _aligned(source: str, columns: Mapping[str, Column]) -> Iterator[dict[str, Rows]]:
    """The same rows of each table that holds one of the columns, by the names that are wanted."""
    tables = {id(column.table): column.table for column in columns.values()}
    readers = []
    for table in tables.values():
        own = [c.name for c in columns.values() if c.table is table]
        masks = [f"{name}.mask" for name in own if f"{name}.mask" in table.units]
        readers.append(table.parts(list(dict.fromkeys(own + masks))))
    for parts in zip_longest(*readers):
        if len({rows and len(next(iter(rows.columns.values()))) for rows in parts}) > 1:
            raise InputError(f"the columns of {source} differ in length")
        by_table = dict(zip(tables, parts, strict=True))
        if len(parts[0].columns[next(iter(columns.values())).name]):
            yield {wanted: by_table[id(column.table)] for wanted, column in columns.items()}


def read_catalogue(
    source: Any, required: Sequence[str], optional: Sequence[str], units: Sequence[str]
) -> Iterator[Part]:
    """The required columns, of which the first two are RA and Dec, and the optional that there are.

    `units` replace those that the table gives for the positions, unless they are empty.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the catalogue"
    search = Search(
        lambda cells: sum(bool(named(cells, wanted.partition("[")[0])) for wanted in required) > 1,
        f"the columns {', '.join(required)}",
    )
    with tables_in(source, search) as tables:
        firsts: dict[float, str] = {}
        for columns in find_columns(name, tables, required, optional):
            for number, rows in enumerate(_aligned(name, columns)):
                angles = {
                    key: _degrees(
                        rows[key], columns[key], unit or columns[key].unit, key == required[0]
                    )
                    for key, unit in zip(required, units, strict=False)
                }
                values = {key: degrees for key, (degrees, _) in angles.items()}
                values |= {k: _numbers(rows[k], c) for k, c in columns.items() if k not in angles}
                if number == 0:
                    _check_new(name, columns[required[0]], values[required[0]], firsts)
                yield Part(values, all(is_stated for _, is_stated in angles.values()))


def _check_new(source: str, column: Column, ra: Array, earlier: dict[float, str]) -> None:
    """Tables that hold the same galaxies, as metacalibration's do, are not parts of one catalogue."""
    start = set(ra[:200].tolist())
    if len(shared := start & earlier.keys()) > max(len(start) // 2, 10):
        raise InputError(
            f"{source} has the same galaxies in {earlier[shared.pop()]} and {column}; "
            f"choose one like `ra='{column}'`"
        )
    earlier |= dict.fromkeys(start, str(column))


def write_columns(path: PathLike, columns: Mapping[str, Array], overwrite: bool = False) -> None:
    """Write a table as FITS or CSV, by the end of its name."""
    from astropy.io.fits import PrimaryHDU, table_to_hdu
    from astropy.table import Table

    table = Table(dict(columns), units={name: "deg" for name in ("ra", "dec") if name in columns})
    if Path(path).name.lower().endswith(fits.SUFFIXES):
        return fits.write(path, [PrimaryHDU(), table_to_hdu(table)], overwrite)
    if Path(path).suffix.lower() != ".csv":
        raise InputError(f"{path} must end in .fits or .csv")
    with atomic_output(path, overwrite) as draft:
        table.write(draft, format="ascii.csv")
