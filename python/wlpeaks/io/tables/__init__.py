"""The one way from any table, in a file or in memory, to its columns."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wlpeaks._runtime import npy
from wlpeaks.errors import InputError, parsing
from wlpeaks.io import kinds
from wlpeaks.io.tables import stored, text
from wlpeaks.io.tables.table import Rows, Table
from wlpeaks.io.tables.text import Search

__all__ = ["Rows", "Search", "Table", "tables_in"]


@contextmanager
def tables_in(source: Any, search: Search) -> Iterator[list[Table]]:
    """The tables of a file, whose content decides its format, or the one that is in memory."""
    if not isinstance(source, str | os.PathLike):
        yield [stored.in_memory(source, "the catalogue")]
        return
    path = os.fspath(source)
    with open(path, "rb") as file, parsing(path, "a table"):
        contents = kinds.decompressed(file)
        kind = kinds.kind_of(contents)
        if kind == "fits":
            with stored.in_fits(file, path) as tables:
                yield tables
        elif kind == "hdf5" and contents is not file:
            raise InputError(f"{path} is compressed HDF5; decompress it first")
        elif kind == "hdf5":
            with stored.in_hdf5(path) as tables:
                yield tables
        elif kind == "parquet":
            yield [stored.in_parquet(contents, path)]
        elif kind == "npy":
            yield [stored.in_memory(npy.read_array(contents), path)]
        elif kind == "zip":
            raise InputError(
                f"{path} is a spreadsheet, an archive or .npz; save it as CSV UTF-8 or FITS"
            )
        else:
            try:
                with io.TextIOWrapper(contents, encoding="utf-8-sig") as lines:
                    yield text.in_text(lines, path, search)
            except UnicodeDecodeError:
                raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
