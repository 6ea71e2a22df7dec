"""What unpacking a tar or zip archive would give, found without unpacking it."""

import os
import posixpath
import stat
import struct
import tarfile
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from wlpeaks.errors import InputError, parsing
from wlpeaks.io import kinds
from wlpeaks.io.maps import is_map_file

MAX_MEMBERS = 2_000_000
MAX_MEMBER_BYTES = 2**33
_BLOCK = tarfile.BLOCKSIZE
_USUAL_PADDING = 2 * _BLOCK + tarfile.RECORDSIZE
_MAX_LINKS = 40  # In one path, as in Linux.


class Member(NamedTuple):
    archive: str
    offset: int
    size: int  # As it is stored.
    name: str
    is_compressed: bool = False  # Whether the archive as a whole is, and can only be read forwards.
    packing: Any = None  # A zip member's record, or that of a sparse tar member.
    contents: bytes | None = None  # Once it has been fetched.
    broken_link: str | None = None


class _Link(NamedTuple):
    name: str
    target: str
    is_hard: bool = False


class _Rereadable:
    """A stream whose last read can be repeated, since going back would decompress it all again."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._last = b""
        self._end = self._at = 0

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int) -> None:
        self._at = offset

    def read(self, size: int) -> bytes:
        if (self._at, size) != (self._end - len(self._last), len(self._last)):
            if self._at != self._end:
                self._stream.seek(self._at)
            self._last = self._stream.read(size)
            self._end = self._at + len(self._last)
        self._at = self._end
        return self._last


def _check_padding(file: BinaryIO, end: int, zeros: int) -> None:
    """Where a download has not reached, a preallocated file holds zeros, which look like tar's end."""
    if zeros <= _USUAL_PADDING:
        return
    records = (1 << (zeros - 2 * _BLOCK).bit_length(), 126 * _BLOCK)  # The usual ones of tar -b.
    is_whole_record = any(size >= zeros - _BLOCK and (end + zeros) % size == 0 for size in records)
    if not (is_whole_record and any(os.pread(file.fileno(), 7 * _BLOCK, max(end - 7 * _BLOCK, 0)))):
        raise EOFError(
            f"{zeros:,} bytes are blank, as in an unfinished download; if it is whole, unpack it"
        )


def _tar_entries(path: str, file: BinaryIO) -> Iterator[Member | _Link | None]:
    contents = kinds.decompressed(file)
    stream: Any = _Rereadable(contents)
    while True:  # Archives may be joined end to end.
        archive = tarfile.TarFile(fileobj=stream)
        while info := archive.next():
            if info.islnk() or info.issym():
                yield _Link(info.name, info.linkname, info.islnk())
            elif info.isfile():
                pieces: Any = info.sparse
                size = info.size if pieces is None else sum(length for _, length in pieces)
                packing = None if pieces is None else info
                yield Member(path, info.offset_data, size, info.name, contents is not file, packing)
            else:
                yield None
        # tarfile takes a cut or a damaged header for the end, which in truth is a block of zeros.
        stream.seek(archive.offset)
        zeros = 0
        while (block := stream.read(_BLOCK)) and not block.strip(b"\0"):
            zeros += len(block)
        if zeros < _BLOCK:
            raise EOFError("a member's header is damaged" if block else "it has no end mark")
        if contents is file:  # A compressed one has a checksum.
            _check_padding(file, archive.offset, zeros)
        if not block:
            return
        stream.seek(archive.offset + zeros)


def _zip_entries(path: str, file: BinaryIO) -> Iterator[Member | _Link | None]:
    with zipfile.ZipFile(file) as archive:
        if min((info.header_offset for info in archive.infolist()), default=0):
            raise InputError(f"{path} is several zip archives joined; give each its own file")
        for info in archive.infolist():
            if info.flag_bits & 1:
                raise InputError(f"{path} is encrypted; unpack it first")
            name = info.filename.replace("\\", "/")
            if stat.S_ISLNK(info.external_attr >> 16):
                yield _Link(name, os.fsdecode(archive.open(info).read(4096)))
            else:
                yield (
                    None
                    if info.is_dir()
                    else Member(path, info.header_offset, info.file_size, name, packing=info)
                )


def _normal(name: str) -> str:
    return posixpath.normpath(name.lstrip("/"))


def _followed(name: str, links: dict[str, _Link]) -> str:
    for _ in range(_MAX_LINKS):
        parts = name.split("/")
        ends = (i for i in range(1, len(parts) + 1) if "/".join(parts[:i]) in links)
        if (end := next(ends, None)) is None:
            break
        target = links["/".join(parts[:end])].target
        name = posixpath.normpath(posixpath.join(*parts[: end - 1], target, *parts[end:]))
    return name


def _with_links(path: str, files: dict[str, Member], links: dict[str, _Link]) -> dict[str, Member]:
    names = sorted([*files, *links]) if links else []
    found = dict(files)
    for name, link in links.items():
        target = _followed(name, links)
        inside = names[bisect_left(names, f"{target}/") : bisect_left(names, f"{target}0")]
        for alias in [name + each[len(target) :] for each in inside] or [name]:
            broken = Member(path, 0, 0, alias, broken_link=link.target)
            found[alias] = files.get(_followed(alias, links), broken)._replace(name=alias)
        if len(found) > MAX_MEMBERS:
            raise InputError(f"{path} is past the limit of {MAX_MEMBERS:,} members")
    return found


def list_maps(path: str) -> dict[str, Member]:
    """The map files by their paths. A compressed tar archive must be read through to find them."""
    files: dict[str, Member] = {}
    links: dict[str, _Link] = {}
    with open(path, "rb") as file, parsing(path, "a tar or zip archive"):
        entries = _zip_entries if kinds.kind_of(file) == "zip" else _tar_entries
        for count, entry in enumerate(entries(path, file), 1):
            size = max(getattr(entry, "size", 0), getattr(getattr(entry, "packing", 0), "size", 0))
            if count > MAX_MEMBERS or size > MAX_MEMBER_BYTES:
                raise InputError(
                    f"{path} is past the limits of {MAX_MEMBERS:,} members and 8 GiB each"
                )
            if entry is None:
                continue
            if isinstance(entry, _Link) and entry.is_hard:  # It is to what has that name by now.
                broken = Member(path, 0, 0, entry.name, broken_link=entry.target)
                earlier = links.get(_normal(entry.target)) or files.get(
                    _normal(entry.target), broken
                )
                entry = earlier._replace(name=entry.name)
            name = _normal(entry.name)  # A later member replaces an earlier one.
            if isinstance(entry, _Link):
                files.pop(name, None)
                links[name] = entry
            else:
                links.pop(name, None)
                files[name] = entry
    found = _with_links(path, files, links)
    return {name: member for name, member in found.items() if is_map_file(posixpath.basename(name))}


def stored_bytes(stream: BinaryIO, member: Member) -> bytes:
    """A member's contents, from the archive's decompressed stream."""
    stream.seek(member.offset)
    if isinstance(member.packing, zipfile.ZipInfo):
        # ZipFile would read the archive's whole directory again for each few maps.
        lengths = struct.unpack("<26x2H", stream.read(30))
        stream.seek(sum(lengths), os.SEEK_CUR)
        return zipfile.ZipExtFile(stream, "r", member.packing).read()
    data = stream.read(member.size)
    if member.packing is None:
        return data
    whole = bytearray(member.packing.size)
    at = 0
    for offset, length in member.packing.sparse:
        whole[offset : offset + length] = data[at : at + length]
        at += length
    return bytes(whole)
