"""Maps inside tar and zip archives, read where they lie."""

import io
import os
import re
import tarfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO

from wlpeaks.errors import InputError, parsing
from wlpeaks.io import kinds
from wlpeaks.io.maps import Files
from wlpeaks.io.sources import MapSource
from wlpeaks.sky.maps import Map
from wlpeaks.suites.members import Member, stored_bytes

_SUFFIX = re.compile(r"\.(tar|tar\.(gz|bz2|xz)|tgz|tbz2?|txz|zip)$", re.IGNORECASE)
_HELD_BYTES = 2**28  # Past this, maps that come before their turn wait in a temporary file.
_SLACK = tarfile.RECORDSIZE + 12 * tarfile.BLOCKSIZE  # An archive's end mark, and its folders.


def is_archive(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def stem(path: str) -> str:
    return _SUFFIX.sub("", os.path.basename(path))


def holds_just(path: str, sizes: Mapping[str, int]) -> bool:
    """Whether a .tar.gz holds only files of these names and sizes, by what needs no reading through.

    gzip ends with the length of its contents, modulo 2^32. In archives that are joined that is the
    last one's, but the whole is then larger than such files would compress to.
    """
    with open(path, "rb") as file, parsing(path, "a tar or zip archive"):
        if kinds.kind_of(file) != "gzip" or min(sizes.values(), default=0) < _SLACK:
            return False
        archive = tarfile.TarFile(fileobj=kinds.decompressed(file))
        first = next(filter(tarfile.TarInfo.isfile, archive))
        sample = archive.extractfile(first).read(2**20)  # type: ignore[union-attr]
        packed_size = file.seek(-4, os.SEEK_END)
        length = int.from_bytes(file.read(), "little")
    header = first.offset_data - first.offset
    expected = sum(header + size + -size % tarfile.BLOCKSIZE for size in sizes.values())
    return (
        any(f"/{first.name}".endswith(f"/{name}") for name in sizes)
        and (length - expected) % 2**32 < _SLACK
        and packed_size < 1.3 * expected * len(zlib.compress(sample)) / len(sample)
    )


def _in_one_pass(stream: BinaryIO, members: Sequence[Member]) -> Iterator[bytes]:
    """The members' contents in the order asked for, from a stream that only goes forwards."""
    ahead = iter(sorted({member.offset: member for member in members}.items()))
    uses = Counter(member.offset for member in members)
    held: dict[int, tuple[int, int]] = {}
    with SpooledTemporaryFile(_HELD_BYTES) as spool:
        for wanted in (member.offset for member in members):
            uses[wanted] -= 1
            if wanted in held:
                start, size = held[wanted] if uses[wanted] else held.pop(wanted)
                spool.seek(start)
                yield spool.read(size)
                continue
            spool.seek(0, os.SEEK_END if held else os.SEEK_SET)
            spool.truncate()
            for offset, member in ahead:
                contents = stored_bytes(stream, member)
                if uses[offset]:
                    held[offset] = spool.tell(), spool.write(contents)
                if offset == wanted:
                    yield contents
                    break


def _contents(path: str, members: Sequence[Member]) -> Generator[bytes, None, None]:
    with open(path, "rb") as file, parsing(path, "a tar or zip archive"):
        if members[0].is_compressed:
            yield from _in_one_pass(kinds.decompressed(file), members)
        else:
            yield from (stored_bytes(file, member) for member in members)


@dataclass(frozen=True)
class Archives(MapSource):
    """The source of maps that are archive members."""

    files: Files

    def name(self, item: Member) -> str:
        return f"{item.archive}/{item.name}"

    def stamp(self, item: Member) -> Any:
        return self.files.stamp(item.archive), (item.offset, item.size, item.name)

    def paths(self, items: Sequence[Member]) -> Iterable[str]:
        return {item.archive for item in items}

    def position(self, item: Member) -> tuple[str, int] | None:
        return (item.archive, item.offset) if item.is_compressed and item.contents is None else None

    def fetch(self, items: Sequence[Member]) -> Iterator[Member]:
        wanted = defaultdict(list)
        for item in filter(self.position, items):
            wanted[item.archive].append(item)
        with ExitStack() as stack:
            readers = {
                p: stack.enter_context(closing(_contents(p, own))) for p, own in wanted.items()
            }
            for item in items:
                yield (
                    item._replace(contents=next(readers[item.archive]))
                    if self.position(item)
                    else item
                )

    def load(self, item: Member) -> Map:
        if item.broken_link is not None:
            raise InputError(
                f"{self.name(item)} is a link to {item.broken_link}, which is not in the archive; "
                "pack the files themselves, with tar -h"
            )
        (contents,) = _contents(item.archive, [item]) if item.contents is None else [item.contents]
        return self.files.parse(io.BytesIO(contents), self.name(item))
