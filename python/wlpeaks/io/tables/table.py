"""What every kind of table is reduced to, and how its cells become numbers."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError

PART_ROWS = 2**15
_MISSING = ("", "na", "n/a", "<na>", "null", "none", "--", "---", "-", "?")
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z]+(/0)?[!?])", re.IGNORECASE)
_WORDS = dict.fromkeys(_MISSING, np.nan) | {"true": 1.0, "false": 0.0}
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}


def is_numeric(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+\u2212]?[.,]?\d[\d.,]*([eEdD][-+]?\d+)?", cell))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in (*_MISSING, "nan")


def as_number(cell: str, decimal_commas: bool) -> float:
    """A point or a comma is a decimal mark, unless it could be this table's mark of thousands."""
    text = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in _WORDS or SPREADSHEET_ERROR.fullmatch(text):
        return _WORDS.get(text, np.nan)
    if "_" in text or _THOUSANDS["." if decimal_commas else ","].fullmatch(text):
        raise ValueError(cell)
    return float(text.replace(",", ".").replace("d", "e"))  # Fortran writes 1.0D-3.


class Rows(NamedTuple):
    """Some consecutive rows. A column holds numbers, with NaN where masked, or text."""

    columns: dict[str, Array]
    source: str  # Such as "runs.csv, line".
    places: Sequence[int]
    decimal_commas: bool = False

    def where(self, row: int) -> str:
        return f"{self.source} {self.places[row]:,}"

    def numbers(self, name: str) -> Array:
        """The column, with NaN where it is empty."""
        cells = self.columns[name]
        if cells.dtype.kind in "fiub":
            return cells
        texts = cells.astype(str).tolist()
        with suppress(ValueError):
            if not self.decimal_commas and "_" not in "".join(texts):
                return np.array([text or "nan" for text in texts], float)
        values = np.empty(len(texts))
        for row, cell in enumerate(texts):
            try:
                values[row] = as_number(cell, self.decimal_commas)
            except ValueError:
                raise self.refusal(row, name) from None
        return values

    def refusal(self, row: int, name: str) -> InputError:
        return InputError(
            f"{self.where(row)}: {name} is {str(self.columns[name][row])!r}; write a finite number, "
            "with a decimal point and no mark of thousands"
        )


class Table(NamedTuple):
    name: str  # Within its file: an HDU or a group.
    units: dict[str, str]  # Every column, with its unit or "".
    parts: Callable[[Sequence[str]], Iterator[Rows]]  # The rows of some columns, a part at a time.
    length: int | None = None
    identity: Hashable = None  # The same for every link to one table.


def yaml_units(lines: Sequence[str]) -> dict[str, str]:
    """The units in the header that astropy gives to ECSV, HDF5 and Parquet tables."""
    from astropy.table.meta import get_header_from_yaml

    columns = get_header_from_yaml(lines)["datatype"]
    return {column["name"]: str(column.get("unit") or "") for column in columns}
