"""Arrays that hold only the unmasked pixels of their maps, as the FAIR Universe challenge's do."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from wlpeaks._native.arrays import boolean_mask, precision
from wlpeaks._runtime import npy
from wlpeaks._types import Array, PathLike
from wlpeaks.errors import InputError

_MOST_MASKS = 8
_FAIR_SHAPE = (1424, 176)
_FAIR_PIXELS = 132_019
_FAIR_ARCMIN = 2.0


def known_scale(mask: Array) -> float | None:
    return _FAIR_ARCMIN if mask.shape == _FAIR_SHAPE else None


@lru_cache(maxsize=16)
def _masks_in(folder: Path, changed: int) -> list[Path]:
    """A folder of many maps is listed once, not for each of them."""
    return sorted(folder.glob("*[Mm][Aa][Ss][Kk]*.npy"))[:_MOST_MASKS]


def mask_beside(path: PathLike, shape: tuple[int, ...]) -> Path | None:
    """The .npy mask in the same folder that marks as many pixels as the array's last axis has."""
    if not shape or shape[-1:] == shape[-2:-1]:  # Square maps are the usual case.
        return None
    with suppress(OSError):  # A member of an archive has no folder.
        folder = Path(path).absolute().parent
        for candidate in _masks_in(folder, folder.stat().st_mtime_ns):
            with suppress(InputError):
                own = npy.shape_of(candidate)
                is_large_enough = len(own) == 2 and max(own) < shape[-1] <= own[0] * own[1]
                if is_large_enough and boolean_mask(npy.read_file(candidate)).sum() == shape[-1]:
                    return candidate
    if shape[-1] == _FAIR_PIXELS:
        raise InputError(
            f"{path} holds only the unmasked pixels of FAIR Universe maps; "
            "put the challenge's mask in its folder"
        )
    return None


def is_packed(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".npy" and bool(mask_beside(path, npy.shape_of(path)))


def unpacked(pixels: Array, mask: Array) -> Array:
    maps = np.full((*pixels.shape[:-1], *mask.shape), np.nan, precision(pixels.dtype))
    maps[..., mask] = pixels
    return maps
