"""Opening HDF5 files; and what wlpeaks's own have in common: a format, a version and checksums."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from isal.isal_zlib import crc32

from wlpeaks._runtime.outputs import atomic_output
from wlpeaks._types import PathLike
from wlpeaks.errors import InputError

Contents = dict[str, Any]  # Each dataset's value and each group's contents, by name.
_SLAB = 2**20


class Format(NamedTuple):
    name: str
    version: int  # The highest that can be read.
    writer: str  # The command that makes such files.


def opened(path: PathLike) -> h5py.File:
    """The file for reading, even if a notebook holds it open or the file system has no locks."""
    try:
        return h5py.File(path, "r", locking=False)
    except OSError:  # Within a process, HDF5 wants the locking that the file was first opened with.
        return h5py.File(path, "r")


def datasets(group: h5py.Group, above: tuple[h5py.Group, ...] = ()) -> dict[str, h5py.Dataset]:
    """Every dataset under a group, by each name that its links give it."""
    found = {}
    for name in group:
        item = group.get(name)  # None for a broken link.
        if isinstance(item, h5py.Dataset):
            found[name] = item
        elif isinstance(item, h5py.Group) and item not in (*above, group):
            found |= {f"{name}/{k}": v for k, v in datasets(item, (*above, group)).items()}
    return found


def text(strings: Any) -> Any:
    return np.array([s.encode(errors="backslashreplace") for s in strings], h5py.string_dtype())


def format_of(path: PathLike) -> str | None:
    """The name of the file's format, if wlpeaks wrote it."""
    try:
        with opened(path) as file:
            return str(file.attrs["format"])
    except (OSError, KeyError):
        return None


def _checksum(value: Any, before: int = 0) -> int:
    """The CRC-32 of an array's bytes, or of its strings, each with a zero byte after it."""
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    if array.dtype == object:
        return crc32(b"".join(string + b"\0" for string in array.flat), before)
    return crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8), before)


def _add_checksum(_: str, item: Any) -> None:
    if isinstance(item, h5py.Dataset):
        rows = max(_SLAB * len(item) // max(item.size, 1), 1) if item.ndim else 0
        slabs = (item[at : at + rows] for at in range(0, len(item), rows)) if rows else [item[()]]
        total = 0
        for slab in slabs:
            total = _checksum(slab, total)
        item.attrs["crc32"] = np.uint32(total)


@contextmanager
def writing(path: PathLike, kind: Format, overwrite: bool) -> Iterator[h5py.File]:
    # Through a Python file, a full disk is an ordinary OSError. From HDF5 1.8's layout on, the
    # library itself checks names, shapes and attributes.
    with (
        atomic_output(path, overwrite) as draft,
        open(draft, "w+b") as raw,
        h5py.File(raw, "w", libver=("v108", "v108")) as file,
    ):
        file.attrs.update(format=kind.name, format_version=1, wlpeaks_version=version("wlpeaks"))
        yield file
        file.visititems(_add_checksum)


def needs_version(group: h5py.Group, least: int) -> None:
    """A file has the lowest version that can hold it, so that more installations open it."""
    group.file.attrs["format_version"] = max(group.file.attrs["format_version"], least)


def _contents(item: Any) -> Any:
    if isinstance(item, h5py.Group):
        return {name: _contents(item[name]) for name in item}
    value = item[()]
    if "crc32" in item.attrs and item.attrs["crc32"] != _checksum(value):
        raise InputError(f"it is damaged: {item.name[1:]} does not match its checksum")
    return value


@contextmanager
def reading(path: PathLike, kind: Format) -> Iterator[Contents]:
    """Whatever turns out to be wrong with the contents is reported with the file's name."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} is not a file; give one that {kind.writer} wrote")
    try:
        with opened(path) as file:
            if (name := str(file.attrs.get("format"))) != kind.name:
                if re.fullmatch("wlpeaks [a-z]+", name):
                    raise InputError(f"its format is {name}; give a file that {kind.writer} wrote")
                raise InputError(f"it is damaged, or {kind.writer} did not write it")
            if (found := file.attrs["format_version"]) > kind.version:
                raise InputError(f"it has format version {found}; upgrade wlpeaks")
            contents = _contents(file)
        yield contents
    except PermissionError:
        raise
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"cannot read {path}: it is damaged, or {kind.writer} did not write it ({error})"
        ) from None
