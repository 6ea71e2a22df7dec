"""Suites that are one array of maps and one of labels, such as the FAIR Universe challenge's."""

import math
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._native.arrays import boolean_mask, check_size, dense, host_array
from wlpeaks._runtime import npy
from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.io import packed
from wlpeaks.io.maps import Files, is_map_file, read_layer
from wlpeaks.io.sources import MapSource
from wlpeaks.parameters import canonical_name
from wlpeaks.sky.maps import Map
from wlpeaks.suites.grouping import group_models
from wlpeaks.suites.labels import read_parameters
from wlpeaks.suites.naming import REDSHIFT_NAMES, check_s8
from wlpeaks.suites.request import Request
from wlpeaks.suites.suite import Model, Suite

# The challenge's second label is S8, not sigma_8. The other three change from map to map.
_FAIR_LABELS = ("omega_m", "S8", "nuisance_1", "nuisance_2", "nuisance_3")


@dataclass(frozen=True, eq=False)
class Rows(MapSource):
    """The source of maps along the leading axes of an array or a .npy file. An item is an index."""

    array: Any
    files: Files
    mask: Array | None = None  # If there is one, a map holds only the pixels that it marks.

    def name(self, item: tuple[int, ...]) -> str:
        return f"{self.array if isinstance(self.array, str) else 'maps'}{list(item)}"

    def stamp(self, item: tuple[int, ...]) -> Any:
        if isinstance(self.array, str):
            return self.files.stamp(self.array), item
        return zlib.crc32(self.load(item).data.tobytes()), self.files.pixel_arcmin

    def paths(self, items: Sequence[tuple[int, ...]]) -> Iterable[str]:
        owner = self.array
        while not isinstance(owner, str | np.memmap | None):
            owner = getattr(owner, "base", None)
        path = getattr(owner, "filename", owner)
        return [str(path)] if path else []

    def load(self, item: tuple[int, ...]) -> Map:
        pixels = (
            npy.read_part(self.array, item) if isinstance(self.array, str) else self.array[item]
        )
        pixels = pixels if self.mask is None else packed.unpacked(pixels, self.mask)
        return Map(dense(host_array(pixels)), self.files.pixel_arcmin, self.name(item))


def _suite(source: Rows, shape: tuple[int, ...], labels: Mapping[str, Any], name: str) -> Suite:
    """Maps are (maps, ...) or (cosmologies, realisations, ...), and labels cover one or both axes."""
    check_s8(list(labels), f"the labels of {name}", "call it one or the other")
    columns = {canonical_name(key): np.asarray(values, float) for key, values in labels.items()}
    map_axes = 2 if source.mask is None else 1
    leading = shape[: min(len(shape) - map_axes, 2)]
    check_size(shape, name)
    for key, values in columns.items():
        if (
            not leading
            or values.shape not in (leading, leading[:1])
            or not np.isfinite(values).all()
        ):
            cure = "; if it holds only unmasked pixels, give `pixel_mask=`" * (source.mask is None)
            raise InputError(
                f"{name} has the shape {shape}, which needs finite labels {leading}, but "
                f"{key} is {values.shape}{cure}"
            )
    if len(columns) < max(len(labels), 1):
        raise InputError("give each label once, and at least one")
    flat = {
        key: np.broadcast_to(values.T, leading[::-1]).T.ravel() for key, values in columns.items()
    }

    given = flat.pop("realisation", None)
    groups = np.unique(flat.pop("group"), return_inverse=True)[1] if "group" in flat else None

    def numbers(rows: Array) -> Array:
        if given is not None:
            if len(set(given[rows])) < len(rows) or (given[rows] % 2**32 // 1 != given[rows]).any():
                raise InputError(
                    "realisation numbers must be whole, not negative, and different within a cosmology"
                )
            return given[rows].astype(int)
        found = rows % leading[1] if len(leading) == 2 else np.arange(len(rows))
        if len(set(found.tolist())) < len(rows):
            raise InputError(
                f"{name} is read as (cosmologies, realisations, ...), but two of its cosmologies are the same"
            )
        return found + 1

    return Suite(
        group_models(flat, source, list(np.ndindex(leading)), numbers, groups),
        name,
        mask=source.mask,
    )


def array_suite(
    maps: ArrayLike, labels: Mapping[str, ArrayLike], pixel_arcmin: float | None = None
) -> Suite:
    """A suite of maps that are in memory, or memory-mapped.

    Parameters
    ----------
    maps
        An array (maps, ny, nx), (cosmologies, realisations, ny, nx), or the latter with an axis of
        redshift bins before ny.
    labels
        For each parameter, an array over the first axis, or over the first two. The label
        ``realisation`` numbers the maps; by default they are numbered in order. The label ``group`` is
        equal for maps that are not independent, such as rotated copies and patches of one sky.
    """
    maps = host_array(maps)
    return _suite(Rows(maps, Files(pixel_arcmin)), maps.shape, labels, "the array")


def _labels(
    path: Path, names: Sequence[str] | None, is_packed: bool
) -> tuple[dict[str, Array], list[str]]:
    """The labels' values, and what was passed over."""
    if path.suffix.lower() != ".npy":
        table = read_parameters(path, names).in_order()
        redshift = table.find(*REDSHIFT_NAMES)
        if redshift and redshift not in (names or ()) and np.ptp(table.numbers(redshift)):
            raise InputError(
                f"the maps of {path} differ in {redshift}; save each redshift's in an array of its "
                "own, or list it in `names=` to fit it"
            )
        columns, skipped = table.parameters(names)
        numbers = {"realisation": table.realisations, "group": table.groups}
        return columns | {name: own for name, own in numbers.items() if own is not None}, skipped
    values = npy.read_file(path)
    names = names or (_FAIR_LABELS if is_packed and values.shape[2:] == (5,) else ())
    if values.ndim < 2 or len(set(names)) != values.shape[-1]:
        raise InputError(
            f"{path} has the shape {values.shape}; name each of its columns with `names=`"
        )
    meant = (name.rpartition("=")[2] for name in names)
    return dict(zip(meant, np.moveaxis(values, -1, 0), strict=True)), []


def _open_files(
    request: Request, path: Path, labels: Path | None, pixel_mask: Path | None
) -> Suite:
    if path.suffix.lower() != ".npy":
        raise InputError(f"{path} must be a .npy file, so that it can be read one map at a time")
    if math.prod(shape := npy.shape_of(path)) == 0:
        raise InputError(f"{path} holds no maps")
    mask = None if pixel_mask is None else boolean_mask(read_layer(pixel_mask, "mask"))
    if mask is not None and shape[-1:] != (mask.sum(),):
        raise InputError(f"{path} has the shape {shape}, but its mask marks {mask.sum():,} pixels")
    scale = request.files.pixel_arcmin or (None if mask is None else packed.known_scale(mask))
    source = Rows(str(path.absolute()), Files(scale), mask)
    inputs = [str(file) for file in (labels, pixel_mask) if file]
    if labels is None:
        items = list(np.ndindex(shape[:-1]))
        model = Model({}, np.arange(1, len(items) + 1), source, items)
        return Suite([model], str(path), mask=mask, inputs=inputs)
    columns, skipped = _labels(labels, request.use("names"), mask is not None)
    return replace(_suite(source, shape, columns, str(path)), skipped=skipped, inputs=inputs)


def _words(path: Path) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", path.stem.lower())) - {"label", "labels"}


def _own_labels(maps: Path, candidates: Sequence[Path]) -> Path | None:
    """Those of the right shape whose name has the most of the maps' words, and no others."""
    leading = npy.shape_of(maps)[:2]
    fitting = [path for path in candidates if npy.shape_of(path)[:-1] in (leading, leading[:1])]
    named = [path for path in fitting if _words(path) <= _words(maps)]
    return max(named, key=lambda path: len(_words(path)), default=None)


def _find_files(folder: Path) -> tuple[Path, Path] | None:
    """The maps and the labels in a folder. Beside a whole set, a sample of it is passed over."""
    arrays = [
        p for p in sorted(folder.iterdir()) if p.suffix.lower() == ".npy" and is_map_file(p.name)
    ]
    labels = [path for path in arrays if "label" in path.name.lower()]
    maps = [path for path in arrays if not re.search("label|mask|test", path.name.lower())]
    if not labels:
        return None
    if len(maps) == len(labels) == 1:
        return maps[0], labels[0]
    pairs = [(path, own) for path in maps if (own := _own_labels(path, labels))]
    pairs = [pair for pair in pairs if not _words(pair[0]) & {"sample", "sampled"}] or pairs
    if len(pairs) != 1:
        example = pairs[0][1] if pairs else labels[0]
        raise InputError(
            f"{folder} holds {len(pairs) or 'no'} arrays of maps that match a file of labels; "
            f"give one, with its labels like `labels='{example}'`"
        )
    return pairs[0]


def open_arrays(request: Request) -> Suite | None:
    """The suite in a folder of such arrays, or in an array that has labels or is packed."""
    maps, labels = request.root, request.labels
    if maps.is_dir():
        if (found := _find_files(maps)) is None:
            return None
        maps, labels = found[0], labels or found[1]
    mask = request.pixel_mask
    if mask is None and maps.suffix.lower() == ".npy":
        mask = packed.mask_beside(maps, npy.shape_of(maps))
    if not is_map_file(maps.name) or not (labels or mask):
        return None
    request.used.update(["labels", "pixel_mask"])
    return _open_files(request, maps, labels, mask)
