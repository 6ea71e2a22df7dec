"""A file's format, from its first bytes and not from its name."""

from typing import Any, BinaryIO

_SIGNATURES = {
    b"SIMPLE  =": "fits",
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"PAR1": "parquet",
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
}
_HDF5 = b"\x89HDF\r\n\x1a\n"
COMPRESSIONS = ("gzip", "bzip2", "xz")


def kind_of(file: BinaryIO) -> str | None:
    """The format of a file that is at its start, and is left there. Text and tar have no mark."""
    start = file.read(512 + len(_HDF5))
    file.seek(0)
    if start.startswith(_HDF5) or start[512:] == _HDF5:  # MATLAB puts a block of its own first.
        return "hdf5"
    for mark, kind in _SIGNATURES.items():
        if start.startswith(mark):
            return kind
    return None


def decompressed(file: BinaryIO) -> BinaryIO:
    """A stream of what a compressed file holds, or else the file itself."""
    import bz2
    import lzma

    from isal import igzip

    openers: dict[str | None, Any] = {"gzip": igzip.open, "bzip2": bz2.open, "xz": lzma.open}
    return openers.get(kind_of(file), lambda plain: plain)(file)
