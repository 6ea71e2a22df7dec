"""Tables of parameters."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.io.tables import Rows, Search, tables_in
from wlpeaks.io.tables.table import is_numeric
from wlpeaks.parameters import CORE
from wlpeaks.suites.naming import check_counters, column_name, meanings

_MAX_BYTES = 2**30
_ROW_NUMBER = re.compile(r"((map|row|array)_?)?(index|idx)|row|#?|unnamed:_0")
_MAYBE_ROW_NUMBER = re.compile(
    r"((run|sim|simulation|model|cosmo|cosmology|map)_?)?(id|no|number|index|idx)?"
)


@dataclass(frozen=True)
class Labels:
    path: Path
    rows: Rows

    def find(self, *meanings: str) -> str | None:
        """The table's own name of the column that has the first of these meanings."""
        for meaning in meanings:
            if len(found := [own for own in self.rows.columns if column_name(own) == meaning]) > 1:
                raise InputError(f"{self.path} has two columns that mean {meaning}; rename one")
            if found:
                return found[0]
        return None

    def take(self, rows: Array) -> "Labels":
        columns = {name: cells[rows] for name, cells in self.rows.columns.items()}
        places = np.asarray(self.rows.places)[rows].tolist()
        return Labels(self.path, self.rows._replace(columns=columns, places=places))

    def numbers(self, name: str) -> Array:
        values = self.rows.numbers(name)
        if not (is_finite := np.isfinite(values)).all():
            raise self.rows.refusal(int(is_finite.argmin()), name)
        # A float32 0.3 is meant as 0.3, which is the key of the noise.
        return values.astype(str).astype(float) if values.itemsize == 4 else values.astype(float)

    def _is_text(self, name: str) -> bool:
        """Whether no cell of the column is a number, as in a column of notes."""
        return not any(map(is_numeric, self.rows.columns[name].astype(str).tolist()))

    def _is_index(self, name: str) -> bool:
        """Whether it is one like snapshot_index, and not like spectral_index."""
        return column_name(name).endswith("_index") and not (self.numbers(name) % 1).any()

    def parameters(self, names: Sequence[str] | None) -> tuple[dict[str, Array], list[str]]:
        """The parameters' values, and a note for each of the other columns."""
        present = [own for own in self.rows.columns if own.strip()]
        usable = [
            own
            for own in present
            if names or column_name(own) in CORE or not (self._is_text(own) or self._is_index(own))
        ]
        chosen = meanings(usable, names, str(self.path))
        if not chosen:
            raise InputError(f"{self.path} has no column of numbers to use as a parameter")
        values = {name: self.numbers(own) for own, name in chosen.items()}
        if names is None:
            check_counters(values, str(self.path))
        others = (own for own in present if own not in chosen)
        used = ("path", "realisation", "seed", "group")
        return values, [
            f"column {own}: not a parameter" for own in others if column_name(own) not in used
        ]

    @property
    def realisations(self) -> Array | None:
        name = self.find("realisation", "seed")
        return None if name is None else self.numbers(name)

    @property
    def groups(self) -> Array | None:
        """A number for each value, or name, in the column `group`."""
        if (name := self.find("group")) is None:
            return None
        cells = np.char.strip(self.rows.columns[name].astype(str))
        if (is_empty := np.isin(cells, ["", "nan"])).any():
            raise InputError(
                f"{self.rows.where(int(is_empty.argmax()))}: {name} is empty; give every map one"
            )
        return np.unique(
            cells
            if self._is_text(name) or not all(map(is_numeric, cells.tolist()))
            else self.numbers(name),
            return_inverse=True,
        )[1]

    def in_order(self) -> "Labels":
        """The rows in the order of an array's maps, which an index gives if the table was sorted."""
        jumbled = []
        for own in self.rows.columns:
            is_index = _ROW_NUMBER.fullmatch(column_name(own))
            if self._is_text(own) or not (
                is_index or _MAYBE_ROW_NUMBER.fullmatch(column_name(own))
            ):
                continue
            try:
                numbers = self.numbers(own)
            except InputError:
                continue
            order = np.argsort(numbers)
            counts = numbers.min() in (0, 1) and (np.diff(numbers[order]) == 1).all()
            if counts and is_index:
                return self.take(order)
            if (counts or is_index) and (np.diff(numbers) < 0).any():
                jumbled.append(own)
        if jumbled:
            raise InputError(
                f"{self.path} is not in the order of its column {jumbled[0] or 'with no name'}. If that is "
                "each map's place in the array, call it index and count from 0; if not, remove it"
            )
        return self


def read_labels(path: Path, is_header: Callable[[list[str]], bool], needs: str) -> Labels:
    """The table whose names, in our spelling, `is_header` accepts. `needs` says what that is."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over the limit of 1 GiB for a table")
    search = Search(lambda cells: is_header(list(map(column_name, cells))), needs, verbatim=True)
    with tables_in(path, search) as tables:
        if len(found := [table for table in tables if search.is_header(list(table.units))]) != 1:
            raise InputError(f"{path} needs one table with {needs}, and has {len(found)}")
        parts = list(found[0].parts(list(found[0].units)))
        places = [place for part in parts for place in part.places]
        if not places:
            raise InputError(f"{path} has a header but no rows")
        columns = {
            name: np.concatenate([part.columns[name] for part in parts])
            for name, cells in parts[0].columns.items()
            if cells.ndim == 1
        }
    # astropy stores a masked column as its values and a second column, NAME.mask.
    for name in [name for name in columns if f"{name}.mask" in columns]:
        cells, is_masked = columns[name], columns.pop(f"{name}.mask")
        is_masked = np.isin(np.char.lower(is_masked.astype(str)), ["true", "1"])
        if is_masked.any():
            columns[name] = np.where(is_masked, "", cells.astype(str))
    return Labels(path, parts[0]._replace(columns=columns, places=places))


def read_parameters(path: Path, names: Sequence[str] | None) -> Labels:
    wanted = [column_name(part) for name in names or () for part in name.split("=")] or CORE
    needs = f"a column for each parameter, among them {' or '.join(wanted)}"
    return read_labels(path, lambda found: bool(set(found) & set(wanted)), needs)
