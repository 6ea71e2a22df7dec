"""Images in FITS files, and the checksums of those that wlpeaks writes."""

import io
import math
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from wlpeaks import _native
from wlpeaks._native.arrays import check_size
from wlpeaks._runtime.outputs import atomic_output
from wlpeaks._types import Array, PathLike
from wlpeaks.errors import InputError
from wlpeaks.io import kinds, wcs
from wlpeaks.io.wcs import Header

SUFFIXES = tuple(a + b for a in (".fits", ".fit", ".fts") for b in ("", ".gz", ".bz2", ".fz"))
_BLOCK = 2880
_CARD = 80
_MAPPED_BYTES = 2**20  # Smaller images are quicker to copy.
_MAX_PLAIN_BLOCKS = 64
_KEYS = ("BITPIX", "NAXIS", "BSCALE", "BZERO", "SMOOTH", "WLPEAKS", "MOCKZ", *wcs.KEYS)
_WANTED = re.compile(rf"\s*({'|'.join(_KEYS)})".encode(), re.IGNORECASE)
_TYPES: dict[Any, np.dtype[Any]] = {-32: np.dtype(">f4"), -64: np.dtype(">f8")}
_END = b"END".ljust(_CARD)
_PLAIN_CARD = re.compile(
    rb"(?=.{8}= )([A-Z0-9_-]+) *= +(?:([-+]?\d+)|([-+]?(?:\d+\.?\d*|\.\d+)(?:[Ee][-+]?\d+)?)|'([ -%(-~]*)')"
    rb" *(?:/[ -~]*)?"
)
_STORAGE = re.compile(
    r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|[PG]COUNT|EXTEND|EXTNAME|BZERO|BSCALE|CHECKSUM|DATASUM"
)
# Other tools' checksums are often stale, since astropy keeps them when it saves a changed image.
_SIGNATURE = "checked by wlpeaks"


class _Plain(NamedTuple):
    header: Header
    raw: bytes


def _is_plain_image(header: Header) -> bool:
    unscaled = header.get("BSCALE", 1) == 1 and header.get("BZERO", 0) == 0
    numbers = [header.get(key) for key in ("BITPIX", "NAXIS", "NAXIS1", "NAXIS2")]
    is_whole = all(type(number) is int for number in numbers)
    return is_whole and unscaled and numbers[0] in _TYPES and numbers[1] == 2


@lru_cache(maxsize=16)
def _plain_keys(cards: tuple[bytes, ...]) -> Header | None:
    """A key that is not written just as the standard says leaves the file to astropy."""
    header: dict[str, Any] = {}
    for card in cards:
        if not (match := _PLAIN_CARD.fullmatch(card)) or (key := match[1].decode()) in header:
            return None
        _, whole, real, string = match.groups()
        header[key] = int(whole) if whole else float(real) if real else string.decode().rstrip()
    return header if _is_plain_image(header) else None


def _plain_header(file: BinaryIO) -> _Plain | None:
    """The keys that matter, if the file starts with an unscaled floating-point image."""
    raw = b""
    cards: list[bytes] = []
    for _ in range(_MAX_PLAIN_BLOCKS):
        raw += (block := file.read(_BLOCK))
        if len(block) < _BLOCK or not raw.startswith(b"SIMPLE  =                    T"):
            return None
        for at in range(0, _BLOCK, _CARD):
            if block.startswith(b"END     ", at):
                header = _plain_keys(tuple(cards)) if block.startswith(_END, at) else None
                return None if header is None else _Plain(header, raw)
            if _WANTED.match(block, at, at + 16):
                cards.append(block[at : at + _CARD])
    return None


def _is_signed(header: bytes) -> bool:
    return b"w" in header and _SIGNATURE.encode() in header  # One byte is far quicker to look for.


def _check_sums(header: bytes, data: Array | bytes) -> None:
    """With its CHECKSUM, the words of a whole HDU add up to a ones' complement zero."""
    total = sum(_native.fits_sum(np.frombuffer(part, np.uint8)) for part in (header, data))
    if total % (2**32 - 1):
        raise InputError(
            "it is damaged: it does not match its checksum. If you changed it on purpose, "
            "save it with astropy's checksum=True"
        )


def _read_plain(file: BinaryIO, plain: _Plain) -> Array:
    shape = (plain.header["NAXIS2"], plain.header["NAXIS1"])
    dtype = _TYPES[plain.header["BITPIX"]]
    check_size(shape, "the image")
    if min(shape) < 1:
        raise InputError("it holds no image")
    start = len(plain.raw)
    needed = present = math.prod(shape) * dtype.itemsize
    data = None
    if needed >= _MAPPED_BYTES:
        present = file.seek(0, os.SEEK_END) - start
        file.seek(start)
        if present >= needed and isinstance(getattr(file, "raw", None), io.FileIO):
            # The kernels then read the page cache itself. Some file systems refuse this.
            pages = _native.mapped_bytes(file.fileno(), start + needed)
            data = None if pages is None else pages[start:]
    if data is None and present >= needed:
        data = np.empty(needed, np.uint8)
        present = file.readinto(data)  # type: ignore[attr-defined]
    if data is None or present < needed:
        raise InputError(f"it is truncated: {present:,} of the image's {needed:,} bytes are there")
    if _is_signed(plain.raw):
        _check_sums(plain.raw, data)
    return np.ndarray(shape, dtype, data)


def _whole(file: BinaryIO) -> BinaryIO:
    """All of a compressed file, because only its end has the checksum."""
    if kinds.kind_of(file) not in kinds.COMPRESSIONS:
        return file
    with kinds.decompressed(file) as stream:
        if kinds.kind_of(stream) != "fits":
            raise InputError("it is compressed, but is not FITS; decompress it first")
        if plain := _plain_header(stream):
            check_size((plain.header["NAXIS2"], plain.header["NAXIS1"]), "the image")
            return io.BytesIO(plain.raw + stream.read())
        stream.seek(0)
        return io.BytesIO(stream.read())


@contextmanager
def quietly() -> Iterator[None]:
    """Without astropy's warnings of what it mends."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="astropy")
        yield


@contextmanager
def opened(file: BinaryIO, memmap: bool = False) -> Iterator[Any]:
    """astropy's list of HDUs, which it reads as they are asked for."""
    from astropy.io import fits

    with quietly(), fits.open(_whole(file), memmap=memmap) as hdus:
        yield hdus


def check_hdu(hdu: Any) -> None:
    place = hdu.fileinfo()
    file = place["file"]
    file.seek(place["hdrLoc"])
    header = file.read(place["datLoc"] - place["hdrLoc"])
    if _is_signed(header):
        _check_sums(header, file.read(place["datSpan"]).ljust(place["datSpan"], b"\0"))


def check_end(last: Any) -> None:
    """astropy passes over an HDU whose header is cut or blank, and any that follow it."""
    place = last.fileinfo()
    place["file"].seek(place["datLoc"] + place["datSpan"])
    rest = place["file"].read(_BLOCK)
    if len(rest) == _BLOCK or rest.strip(b" \0\r\n"):
        raise EOFError("what follows its last whole HDU is cut, blank or damaged")


def _keys(hdu: Any) -> dict[str, Any]:
    """The cards, mended where astropy can."""
    hdu.verify("silentfix+ignore")
    return {key: hdu.header[key] for key in hdu.header if key not in ("", "COMMENT", "HISTORY")}


def _header(hdus: Any, hdu: Any) -> Header:
    """An HDU's own keys. With INHERIT and no scale of its own, it has the primary's too."""
    own = _keys(hdu)
    inherits = own.get("INHERIT") is True and not any(k.startswith(("ANGLE", "CD")) for k in own)
    return _keys(hdus[0]) | own if inherits else own


def _image(hdus: Any, key: str | int | None, preferred: Sequence[str]) -> Any:
    candidates = hdus
    if key is not None:
        try:
            candidates = [hdus[int(key) if str(key).isdecimal() else key]]
        except LookupError:
            names = ", ".join(hdu.name or str(i) for i, hdu in enumerate(hdus[:50]))
            raise InputError(f"it has no {key}, only {names}") from None
    elif preferred:
        candidates = sorted(hdus, key=lambda hdu: hdu.name.lower() not in preferred)
    for hdu in candidates:
        if hdu.is_image and len(hdu.shape) > 0:
            check_size(hdu.shape, "the image")
            return hdu
    if any(hdu.header.get("PIXTYPE") == "HEALPIX" for hdu in hdus):
        raise InputError("it is a HEALPix map; project it onto flat patches first")
    if any(not hdu.is_image for hdu in hdus):
        raise InputError("it holds a table, not the image of a flat map")
    raise InputError("it holds no image, or is truncated")


def read_with_astropy(
    file: BinaryIO, key: str | int | None = None, preferred: Sequence[str] = ()
) -> tuple[Array, Header]:
    """The first image, the one that `key` names or one of a preferred name; and all of its header."""
    with opened(file) as hdus:
        hdu = _image(hdus, key, preferred)
        check_hdu(hdu)
        header = _header(hdus, hdu)
        try:
            return hdu.data, header
        except (TypeError, ValueError, EOFError):
            raise InputError("it is truncated: the image is incomplete") from None


def read_header(file: BinaryIO, key: str | int | None = None) -> dict[str, Any]:
    """What an image's header says besides how it is stored."""
    with opened(file) as hdus:
        header = _header(hdus, _image(hdus, key, ()))
    return {key: value for key, value in header.items() if not _STORAGE.fullmatch(key)}


def read_image(
    file: BinaryIO, key: str | int | None = None, preferred: Sequence[str] = ()
) -> tuple[Array, Header]:
    """Like `read_with_astropy`, with at least the keys of the pixel scale.

    Opening a file with astropy takes longer than counting its peaks, so the plain images that
    simulations write are read directly.
    """
    if key is None and not preferred and (plain := _plain_header(file)):
        return _read_plain(file, plain), plain.header
    file.seek(0)
    if (whole := _whole(file)) is not file:
        return read_image(whole, key, preferred)
    return read_with_astropy(file, key, preferred)


def write(path: PathLike, hdus: Sequence[Any], overwrite: bool, *, sync: bool = True) -> None:
    """Write astropy's HDUs, each with its checksums."""
    from astropy.io import fits

    if not Path(path).name.lower().endswith(SUFFIXES):
        raise InputError(f"{path} must end in .fits")
    whole = fits.HDUList(list(hdus))
    whole.update_extend()
    for hdu in whole:
        hdu.add_checksum(when=_SIGNATURE)
    with atomic_output(path, overwrite, sync=sync) as draft:
        whole.writeto(draft)
