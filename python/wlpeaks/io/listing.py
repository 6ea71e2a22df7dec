"""Suites given as a table with a `path` column and a column for each parameter."""

import os
from pathlib import Path

import numpy as np

from wlpeaks.errors import InputError
from wlpeaks.io.maps import Files
from wlpeaks.io.names import realisation_number
from wlpeaks.io.tables import Table, read_table
from wlpeaks.maps import Array
from wlpeaks.parameters import canonical_name
from wlpeaks.suite import Model, Suite

_SPELLINGS = {
    "file": "path",
    "filename": "path",
    "realization": "realisation",
    "seed": "realisation",
}
_NOT_PARAMETERS = ("path", "realisation", "id", "index")


def _rename(cell: str) -> str:
    name = canonical_name(cell)
    return _SPELLINGS.get(name, name)


def _paths(table: Table) -> list[str]:
    paths: dict[str, int] = {}
    for line, cell in zip(table.lines, table.columns["path"], strict=True):
        path = os.path.join(table.path.parent, os.path.expanduser(cell.replace("\\", "/")))
        if not os.path.isfile(path):
            raise InputError(
                f"{table.path}, line {line}: there is no file {cell!r}; "
                "paths are relative to the table's folder"
            )
        if paths.setdefault(os.path.abspath(path), line) != line:
            raise InputError(f"{table.path}, line {line}: {cell} is listed twice; remove one row")
    return list(paths)


def _realisations(table: Table, paths: list[str], rows: Array, given: Array | None) -> Array:
    """A model's realisation numbers: from the table, else from the file names, else by order."""
    if given is None:
        numbers = [realisation_number(os.path.basename(paths[row])) for row in rows]
        distinct = None not in numbers and len(set(numbers)) == len(rows)
        return np.array(numbers) if distinct else np.arange(1, len(rows) + 1)
    seen: set[float] = set()
    for row in rows:
        if given[row] in seen or given[row] % 1 or not 0 <= given[row] < 2**32:
            raise InputError(
                f"{table.path}, line {table.lines[row]}: realisation numbers must be whole, "
                "not negative, and different within a cosmology"
            )
        seen.add(given[row])
    return given[rows].astype(int)


def open_listing(path: Path, files: Files) -> Suite:
    table = read_table(
        path, _rename, lambda names: "path" in names, "a path column and one for each parameter"
    )
    paths = _paths(table)
    others = [name for name in table.columns if name not in _NOT_PARAMETERS]
    names = [n for n in others if n in ("omega_m", "sigma_8", "S8") or not table.is_text(n)]
    if not names:
        raise InputError(f"{path} has no column of numbers to use as a parameter")
    labels = np.stack([table.numbers(name) for name in names], axis=1)
    given = table.numbers("realisation") if "realisation" in table.columns else None
    groups: dict[tuple[float, ...], list[int]] = {}
    for row, values in enumerate(labels.tolist()):
        groups.setdefault(tuple(values), []).append(row)
    models = []
    for values, rows in groups.items():
        numbers = _realisations(table, paths, np.array(rows), given)
        model = Model(
            dict(zip(names, values, strict=True)), numbers, files, [paths[r] for r in rows]
        )
        models.append(model.take(np.argsort(numbers)))
    skipped = [f"column {name}: it holds no numbers" for name in others if name not in names]
    return Suite(models, str(path), skipped)
