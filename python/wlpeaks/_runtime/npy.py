"""Reading .npy arrays from several threads, with no pickles."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from wlpeaks._native.arrays import check_size
from wlpeaks._types import Array, PathLike
from wlpeaks.errors import InputError

# NumPy parses headers with the ast module, which in Python 3.11 can fail if two threads use it.
_parsing = threading.Lock()
_PIECE = 2**24


class Header(NamedTuple):
    shape: tuple[int, ...]
    order: Literal["C", "F"]
    dtype: np.dtype[Any]


def read_header(file: Any) -> Header:
    formats = np.lib.format
    version = formats.read_magic(file)
    if version not in ((1, 0), (2, 0), (3, 0)):
        raise InputError(f"its header is damaged: it gives the version {version}")
    parse = formats.read_array_header_1_0 if version == (1, 0) else formats.read_array_header_2_0
    try:
        with _parsing:
            shape, fortran, dtype = parse(file)
    except Exception as error:  # A damaged header is evaluated as Python, and may raise anything.
        raise InputError(f"it is truncated, or its header is damaged ({error})") from None
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which are never loaded; save a plain array")
    if dtype.shape or not dtype.itemsize or any(type(n) is not int or n < 0 for n in shape):
        raise InputError(f"its header is damaged: it gives the shape {shape} and the type {dtype}")
    check_size(shape, "the array")
    return Header(shape, "F" if fortran else "C", dtype)


def read_array(file: Any) -> Array:
    return _read_body(file, read_header(file))


def _read_body(file: Any, header: Header) -> Array:
    """Memory is touched only as data arrive, so a header that promises too much costs nothing."""
    raw = np.empty(math.prod(header.shape) * header.dtype.itemsize, np.uint8)
    for piece in (raw[at : at + _PIECE] for at in range(0, len(raw), _PIECE)):
        if file.readinto(piece.data) != len(piece):
            raise InputError("it is truncated: the array is incomplete")
    return raw.view(header.dtype).reshape(header.shape, order=header.order)


@contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    try:
        with open(path, "rb") as file:
            yield file
    except ValueError as error:
        raise InputError(f"cannot read {path} as a whole .npy array: {error}") from None


def read_file(path: PathLike) -> Array:
    with _opened(path) as file:
        return read_array(file)


def shape_of(path: PathLike) -> tuple[int, ...]:
    with _opened(path) as file:
        shape, _, dtype = read_header(file)
        if file.tell() + math.prod(shape) * dtype.itemsize > file.seek(0, os.SEEK_END):
            raise InputError("it is truncated")
        return shape


def read_part(path: PathLike, index: tuple[int, ...]) -> Array:
    """`array[index]`, without reading the rest."""
    with _opened(path) as file:
        shape, order, dtype = read_header(file)
        if order == "F":  # The part is spread over the whole file.
            start = file.tell()
            with suppress(OSError):  # Some file systems cannot be mapped.
                return np.array(np.memmap(file, dtype, "r", start, shape, order)[index])
            file.seek(start)
            return _read_body(file, Header(shape, order, dtype))[index].copy()
        leading, rest = shape[: len(index)], shape[len(index) :]
        before = int(np.ravel_multi_index(index, leading)) if index else 0
        file.seek(before * math.prod(rest) * dtype.itemsize, os.SEEK_CUR)
        return _read_body(file, Header(rest, order, dtype))
