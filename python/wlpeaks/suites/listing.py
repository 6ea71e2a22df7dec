"""Suites given as a table with a `path` column and a column for each parameter."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.io.maps import Files, is_map_file
from wlpeaks.suites.grouping import group_models
from wlpeaks.suites.labels import Labels, read_labels
from wlpeaks.suites.naming import REDSHIFT_NAMES
from wlpeaks.suites.realisations import at_redshift, realisation_number
from wlpeaks.suites.request import Request
from wlpeaks.suites.stacks import stack_suites
from wlpeaks.suites.suite import Suite


def _listed(table: Labels) -> list[str]:
    cells = table.rows.columns[str(table.find("path"))].astype(str).tolist()
    paths = (os.path.expanduser(cell.strip().replace("\\", "/")) for cell in cells)
    return [os.path.join(table.path.parent, path) for path in paths]


def _paths(table: Labels) -> list[str]:
    paths: dict[str, int] = {}
    for row, path in enumerate(_listed(table)):
        if not os.path.isfile(path):
            raise InputError(
                f"{table.rows.where(row)}: there is no file {path!r}; "
                "paths are relative to the table's folder"
            )
        if paths.setdefault(os.path.abspath(path), row) != row:
            raise InputError(f"{table.rows.where(row)}: {path} is listed twice; remove one row")
    return list(paths)


def _realisations(table: Labels, paths: list[str], rows: Array, given: Array | None) -> Array:
    """A model's realisation numbers: from the table, else from the file names, else by order."""
    if given is None:
        numbers = [realisation_number(os.path.basename(paths[row])) for row in rows]
        distinct = None not in numbers and len(set(numbers)) == len(rows)
        return np.array(numbers) if distinct else np.arange(1, len(rows) + 1)
    seen: set[float] = set()
    for row in rows:
        if given[row] in seen or given[row] % 1 or not 0 <= given[row] < 2**32:
            raise InputError(
                f"{table.rows.where(row)}: the column {table.find('realisation', 'seed')} numbers the "
                "realisations, so it must be whole, not negative, and different within a cosmology"
            )
        seen.add(given[row])
    return given[rows].astype(int)


def _suite(table: Labels, request: Request) -> Suite:
    paths = _paths(table)
    labels, skipped = table.parameters(request.use("names"))
    given = table.realisations
    models = group_models(
        labels,
        request.files,
        paths,
        lambda rows: _realisations(table, paths, rows, given),
        table.groups,
    )
    return Suite(models, str(table.path), skipped, inputs=[str(table.path)])


def _read(path: Path) -> Labels:
    return read_labels(
        path, lambda names: "path" in names, "a path column and one for each parameter"
    )


def is_listing(path: Path) -> bool:
    """Whether a file lists maps. FITS and HDF5 may hold either a map or such a table."""
    if not is_map_file(path.name):
        return not path.is_dir()
    with suppress(InputError, IsADirectoryError):
        try:
            Files(1.0).load(str(path))
        except InputError:
            _read(path)
            return True
    return False


def open_listing(request: Request) -> Suite | None:
    if not is_listing(request.root):
        return None
    table = _read(request.root)
    column = table.find(*REDSHIFT_NAMES)
    if column is None or column in (request.names or ()):
        return _suite(table, request)
    redshifts = table.numbers(column).tolist()
    if len(set(redshifts)) > 1:  # Maps of other redshifts are not of other models.
        del table.rows.columns[column]
    chosen = (
        at_redshift(redshifts, z, str(table.path)) for z in request.use("redshifts") or [None]
    )
    suite = stack_suites([_suite(table.take(np.array(rows)), request) for rows in chosen])
    return replace(suite, inputs=[*suite.inputs, *_listed(table)])
