"""Tables whose columns have types of their own: in memory, FITS, HDF5 and Parquet."""

import mmap
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.io import fits
from wlpeaks.io.tables.table import PART_ROWS, Rows, Table, yaml_units

_ASTROPY_META = ".__table_column_meta__"


def _plain(column: Any, is_null: Any = False) -> Array:
    """Part of a column of any library as an array, with NaN or no text where it is masked."""
    values = np.asarray(getattr(column, "unmasked", column))
    if isinstance(mask := getattr(column, "mask", None), np.ndarray):
        is_null = is_null | mask
    if not np.any(is_null):
        return values
    is_number = values.dtype.kind in "fiub"
    return (
        np.where(is_null, np.nan, values)
        if is_number
        else np.where(is_null, "", values.astype(str))
    )


def _sliced(
    source: str, length_of: Callable[[str], int], read: Callable[[str, slice], Array]
) -> Callable[[Sequence[str]], Iterator[Rows]]:
    def parts(names: Sequence[str]) -> Iterator[Rows]:
        length, *others = set(map(length_of, names))
        if others:
            raise InputError(f"the columns {', '.join(names)} of {source} differ in length")
        for first in range(0, length, PART_ROWS):
            rows = slice(first, min(first + PART_ROWS, length))
            columns = {name: read(name, rows) for name in names}
            yield Rows(columns, f"{source}, row", range(first + 1, rows.stop + 1))

    return parts


def _of_records(records: Any, source: str) -> Table:
    """astropy's FITS records. A null is that of the stored integers, before any scaling."""
    stored = records.view(np.ndarray)

    def read(column: str, rows: slice) -> Array:
        null = records.columns[column].null
        is_null = stored[column][rows] == null if isinstance(null, int) else False
        return _plain(records[column][rows], is_null)

    units = {column.name: column.unit or "" for column in records.columns}
    return Table("", units, _sliced(source, lambda _: len(records), read), len(records))


def _arrow_units(schema: Any) -> dict[str, str]:
    meta = (schema.metadata or {}).get(b"table_meta_yaml")
    stated = yaml_units(meta.decode().splitlines()) if meta else {}
    return {
        field.name: stated.get(field.name) or (field.metadata or {}).get(b"unit", b"").decode()
        for field in schema
    }


def in_memory(table: Any, source: str) -> Table:
    """A mapping, a structured array, or a table of astropy, pandas or Arrow."""
    if hasattr(table, "is_image"):
        table = table.data
    if hasattr(table, "formats"):
        return _of_records(table, source)
    if hasattr(table, "colnames"):
        from astropy.table import represent_mixins_as_columns

        table = represent_mixins_as_columns(table)  # A SkyCoord becomes NAME.ra and NAME.dec.
    names = (
        getattr(getattr(table, "dtype", None), "names", None)
        or getattr(table, "column_names", None)
        or (table if isinstance(table, Mapping) else getattr(table, "columns", None))
    )
    if names is None:
        raise InputError(
            f"{source} must be a table with named columns, not a {type(table).__name__}"
        )
    columns = {str(name): table[name] for name in names}
    units = {name: str(getattr(column, "unit", None) or "") for name, column in columns.items()}

    units |= _arrow_units(table.schema) if hasattr(table, "column_names") else {}

    def read(name: str, rows: slice) -> Array:
        return _plain(getattr(columns[name], "iloc", columns[name])[rows])

    return Table("", units, _sliced(source, lambda name: len(columns[name]), read))


def _can_be_mapped(file: BinaryIO) -> bool:
    try:
        mmap.mmap(file.fileno(), 1, access=mmap.ACCESS_READ).close()
    except OSError:
        return False
    return True


@contextmanager
def in_fits(file: BinaryIO, path: str) -> Iterator[list[Table]]:
    def table(number: int, hdu: Any) -> Table:
        name = hdu.name or str(number)

        def parts(names: Sequence[str]) -> Iterator[Rows]:
            fits.check_hdu(hdu)
            return _of_records(hdu.data, path).parts(names)

        units = {column.name: column.unit or "" for column in hdu.columns}
        return Table(name, units, parts, hdu.header["NAXIS2"])

    file.seek(0)
    with fits.opened(file, _can_be_mapped(file)) as hdus:
        tables = [table(number, hdu) for number, hdu in enumerate(hdus) if not hdu.is_image]
        fits.check_end(hdus[-1])
        yield tables


def _text(value: Any) -> str:
    """An attribute's one string, or none."""
    first = next(iter(np.ravel(value)), "")
    return first.decode() if isinstance(first, bytes) else first if isinstance(first, str) else ""


def _of_datasets(path: str, name: str, datasets: dict[str, Any]) -> Table:
    def read(column: str, rows: slice) -> Array:
        values = datasets[column][rows]
        null = datasets[column].attrs.get("_FillValue")
        return _plain(values, null is not None and values == null)

    units = {
        column: _text(dataset.attrs.get("unit", dataset.attrs.get("units", "")))
        for column, dataset in datasets.items()
    }
    parts = _sliced(path, lambda column: len(datasets[column]), read)
    return Table(name, units, parts, max(map(len, datasets.values())), frozenset(datasets.values()))


def _of_compound(path: str, name: str, dataset: Any, meta: Any) -> Table:
    def parts(names: Sequence[str]) -> Iterator[Rows]:
        for first in range(0, len(dataset), PART_ROWS):
            records = dataset.fields(list(names))[first : first + PART_ROWS]
            places = range(first + 1, first + len(records) + 1)
            yield Rows({column: records[column] for column in names}, f"{path}, row", places)

    stated = {} if meta is None else yaml_units([line.decode() for line in meta[()]])
    units = {column: stated.get(column, "") for column in dataset.dtype.names}
    return Table(name, units, parts, len(dataset), dataset)


@contextmanager
def in_hdf5(path: str) -> Iterator[list[Table]]:
    """A table is a dataset of records, or the datasets of one group."""
    from wlpeaks.io import hdf5

    with hdf5.opened(path) as file:
        found = hdf5.datasets(file)
        tables = []
        groups: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, dataset in found.items():
            if dataset.dtype.names and dataset.ndim == 1:
                tables.append(_of_compound(path, name, dataset, found.get(name + _ASTROPY_META)))
            elif dataset.ndim in (1, 2) and not name.endswith(_ASTROPY_META):
                group, _, column = name.rpartition("/")
                groups[group][column] = dataset
        yield tables + [_of_datasets(path, name, columns) for name, columns in groups.items()]


def in_parquet(file: BinaryIO, path: str) -> Table:
    try:
        from pyarrow import parquet
    except ModuleNotFoundError:
        raise InputError(
            f'{path} is Parquet, which needs an extra; run pip install ".[parquet]" in the wlpeaks folder'
        ) from None
    reader = parquet.ParquetFile(file)

    def parts(names: Sequence[str]) -> Iterator[Rows]:
        done = 0
        for batch in reader.iter_batches(PART_ROWS, columns=list(names)):
            columns = {name: batch[name].to_numpy(zero_copy_only=False) for name in names}
            yield Rows(columns, f"{path}, row", range(done + 1, done + len(batch) + 1))
            done += len(batch)

    return Table("", _arrow_units(reader.schema_arrow), parts)
