"""A data vector that another tool wrote."""

import re
from pathlib import Path

import numpy as np

from wlpeaks._runtime import npy
from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.io.tables.table import as_number

_MAX_BYTES = 2**24


def read_vector(path: Path) -> Array:
    """One row or one column of numbers, as .npy or as UTF-8 text with # before any comment."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over the limit of 16 MiB for a data vector")
    if path.suffix.lower() == ".npy":
        values = np.squeeze(npy.read_file(path))
    else:
        try:
            lines = [
                line.partition("#")[0].strip(" \t,;")
                for line in path.read_text("utf-8-sig").splitlines()
            ]
            # Commas beside another separator would be decimal commas.
            separator = (
                r"\s*;\s*|\s+" if re.search(r";|\d[ \t]+[-+\d]", "\n".join(lines)) else r"\s*,\s*"
            )
            rows = [re.split(separator, line) for line in lines if line]
            values = np.squeeze(
                [[as_number(cell, decimal_commas=False) for cell in row] for row in rows]
            )
        except ValueError:
            raise InputError(
                f"{path} must be UTF-8 text with one row or one column of numbers, with decimal points, "
                "and with # before any header"
            ) from None
    if values.ndim > 1:
        raise InputError(
            f"{path} has {len(values)} rows of {values.shape[1]} numbers; "
            "give one row or one column, with decimal points"
        )
    return np.atleast_1d(values)
