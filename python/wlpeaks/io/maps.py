"""Reading and writing one map."""

import io
import math
import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._native.arrays import boolean_mask, check_size, host_array, precision
from wlpeaks._runtime import npy
from wlpeaks._types import Array, PathLike
from wlpeaks.errors import InputError, parsing, positive_number
from wlpeaks.io import fits, packed, wcs
from wlpeaks.io.kinds import kind_of
from wlpeaks.io.sources import MapSource
from wlpeaks.sky.maps import Map

MAP_SUFFIXES = (*fits.SUFFIXES, ".npy", ".npz", ".hdf5", ".h5")
SHEAR_IMAGES = ("GAMMA1", "GAMMA2")  # In the file of a mass map.

# What each layer of an observation is usually called, in a file that holds several.
_NAMES = {
    "map": ("kappa", "convergence", "map"),
    "mask": ("mask", "footprint"),
    "noise": ("noise", "std_noise", "noise_std", "sigma_noise", "noise_map", "sigma", "std", "rms"),
}


def is_map_file(name: str) -> bool:
    return name.lower().endswith(MAP_SUFFIXES) and not name.startswith(".")


def _the_one(names: Sequence[str], layer: str) -> str:
    """Of a file's images: the one that is named like the layer, or else the only one that may be it."""
    plain = {name: name.rpartition("/")[2].lower() for name in names}
    others = {name for other, usual in _NAMES.items() if other != layer for name in usual}
    found = (
        [name for name in names if plain[name] in _NAMES[layer]]
        or [name for name in names if plain[name] not in others]
        or names
    )
    if len(found) != 1:
        listed = ", ".join(found if len(found) < 5 else [*found[:2], "...", found[-1]])
        cure = "choose one with `key=`" if layer == "map" else f"call one {layer}"
        raise InputError(f"it holds {len(found)} maps ({listed}); {cure}")
    return found[0]


def _read_npz(file: BinaryIO, key: str | int | None, layer: str) -> tuple[Array, float | None]:
    with zipfile.ZipFile(file) as archive:
        members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}

        def read(name: str, reader: Any = npy.read_array) -> Any:
            with archive.open(members[name]) as member:
                return reader(member)

        if key is not None:
            if (chosen := str(key).lower()) not in members:
                raise InputError(f"it has no {key}, only {', '.join(list(members)[:50])}")
        elif len(named := [name for name in members if name in _NAMES[layer]] or [*members]) == 1:
            (chosen,) = named
        else:
            chosen = _the_one([n for n in named if len(read(n, npy.read_header).shape) > 1], layer)
        data = read(chosen)
        if "mask" in members and chosen != "mask":
            data = np.where(boolean_mask(read("mask")), data, np.float16(np.nan))
        scale = read("pixel_arcmin").item() if "pixel_arcmin" in members else None
    return data, None if scale is None else positive_number("pixel_arcmin", scale)


def _read_hdf5(file: BinaryIO, key: str | int | None, layer: str) -> Array:
    """The dataset that `key` names, or the layer in the group that it names or in the whole file."""
    import h5py

    from wlpeaks.io import hdf5

    # Links to other files are followed only from a file's name.
    with h5py.File(file, "r") if isinstance(file, io.BytesIO) else hdf5.opened(file.name) as root:
        if str(root.attrs.get("format", "")).startswith("wlpeaks"):
            raise InputError(f"it holds {root.attrs['format']}, not a map")
        item = root if key is None else root.get(str(key))
        if item is None:
            raise InputError(f"it has no {key}, only {', '.join(list(root)[:50])}")
        if isinstance(item, h5py.Group):
            images = {
                dataset: name for name, dataset in hdf5.datasets(item).items() if dataset.ndim > 1
            }
            item = item[_the_one(list(images.values()), layer)]
        check_size(item.shape, "the dataset")
        data = item[()]
        fill = item.attrs.get("_FillValue")
        return data if fill is None else np.where(data == fill, np.float16(np.nan), data)


def _flat(data: Array) -> Array:
    """The array as a map or a stack of maps, without spare axes of length 1."""
    while data.ndim > 2 and 1 in data.shape:
        data = data.squeeze(data.shape.index(1))
    if data.ndim == 1 and data.size >= 12 and 12 * math.isqrt(data.size // 12) ** 2 == data.size:
        raise InputError("it looks like a HEALPix map; project it onto flat patches first")
    if data.dtype.names:
        raise InputError("it holds a table, not a flat map")
    if data.ndim not in (2, 3):
        raise InputError(f"it holds an array of shape {data.shape}, not a flat map")
    return host_array(data)


def _layers_in(path: str) -> dict[str, Array]:
    """The noise and shear of a mass map, unless one of its images was saved alone."""
    if not os.path.isfile(path):
        return {}
    with open(path, "rb") as file, fits.opened(file) as hdus:
        present = [name for name in ("NOISE", *SHEAR_IMAGES) if name in hdus]
    return {name: Files(1.0, name).load(path).data for name in present}


def _with_layers(kappa: Map, mode: object) -> Map:
    """One of a mass map's images, with what the simulations must share of the others."""
    layers = {k: v for k, v in _layers_in(kappa.name).items() if v.shape == kappa.shape}
    shear = None
    if mode in ("E", "B") and layers.keys() >= set(SHEAR_IMAGES):
        first, second = (layers[name] for name in SHEAR_IMAGES)
        shear = (first + 1j * second) * (1 if mode == "E" else -1j)
    return replace(kappa, noise=layers.get("NOISE"), shear=shear)


def _parse(file: BinaryIO, name: str, how: "Files") -> Map:
    scale = None
    header: wcs.Header = {}
    kind = kind_of(file)
    if kind == "npy":
        data = npy.read_array(file)
        if how.layer == "map" and data.ndim and (beside := packed.mask_beside(name, data.shape)):
            mask = boolean_mask(npy.read_file(beside))
            data, scale = packed.unpacked(data, mask), packed.known_scale(mask)
    elif kind == "zip":
        data, scale = _read_npz(file, how.key, how.layer)
    elif kind == "hdf5":
        data = _read_hdf5(file, how.key, how.layer)
    else:
        data, header = fits.read_image(file, how.key, _NAMES[how.layer] * (how.layer != "map"))
    data = _flat(data)
    scale = how.pixel_arcmin or scale or wcs.pixel_scale(header, data.shape)
    if "WLPEAKS" not in header:
        redshifts = tuple(map(float, str(header.get("MOCKZ", "")).split()))
        return Map(data, scale, name, mock_redshifts=redshifts)
    kappa = Map(data, scale, name, float(header.get("SMOOTH", 0)))
    mode = "E" if how.key in (None, 0) else header.get("EXTNAME")
    return kappa if how.key in ("NOISE", *SHEAR_IMAGES) else _with_layers(kappa, mode)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Whatever is wrong with a map's file is reported with its name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot read {name}: {error}") from None
    except Exception:
        with parsing(name, "a FITS, NumPy or HDF5 map"):
            raise


@dataclass(frozen=True)
class Files(MapSource):
    """The source of maps that are one to a file."""

    pixel_arcmin: float | None = None
    key: str | int | None = None
    layer: str = "map"

    def __post_init__(self) -> None:
        if self.pixel_arcmin is not None:
            positive_number("pixel_arcmin", self.pixel_arcmin)

    def load(self, item: str) -> Map:
        with open(item, "rb") as file:
            return self.parse(file, item)

    def parse(self, file: BinaryIO, name: str) -> Map:
        """The map in an open file, in the file's own type and byte order."""
        with reading(name):
            return _parse(file, name, self)

    def paths(self, items: Sequence[str]) -> Iterable[str]:
        return items

    def name(self, item: str) -> str:
        return item

    def stamp(self, item: str) -> tuple[object, ...]:
        status = os.stat(item)
        return (
            os.path.basename(item),
            status.st_size,
            status.st_mtime_ns,
            self.pixel_arcmin,
            self.key,
        )


def read_map(
    path: PathLike, pixel_arcmin: float | None = None, *, key: str | int | None = None
) -> Map:
    """Read a map from a FITS, .npy, .npz or HDF5 file.

    Parameters
    ----------
    pixel_arcmin
        The side of a pixel. It replaces what the file says.
    key
        The FITS HDU, the .npz array, or the HDF5 dataset or group. By default, the first image or
        the only map.
    """
    found = Files(pixel_arcmin, key).load(str(path))
    if found.dtype.isnative:
        return found
    return replace(found, data=found.data.astype(found.dtype.newbyteorder("=")))


def read_layer(path: PathLike, layer: str) -> Array:
    """The ``mask`` or the ``noise`` in a file, which may hold both."""
    return Files(1.0, layer=layer).load(str(path)).data


def read_header(path: PathLike, key: str | int | None = None) -> dict[str, Any]:
    """The keys of the image that `read_map` reads, and none if the file is not FITS."""
    with open(path, "rb") as file, reading(path):
        is_fits = kind_of(file) not in ("npy", "zip", "hdf5")
        return fits.read_header(file, key) if is_fits else {}


def write_map(
    path: PathLike,
    kappa: ArrayLike,
    pixel_arcmin: float | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write a map as FITS, with its pixel scale and checksums in the header."""
    from astropy.io import fits as astropy_fits

    scale = pixel_arcmin or getattr(kappa, "pixel_arcmin", None)
    data = host_array(kappa)
    hdu = astropy_fits.PrimaryHDU(np.ma.filled(data.astype(precision(data.dtype)), np.nan))
    if scale and data.shape[-1] == data.shape[-2]:
        hdu.header["ANGLE"] = scale * data.shape[-1] / 60, "side of the map in degrees"
    elif scale:
        hdu.header.update(CDELT1=scale, CDELT2=scale, CUNIT1="arcmin", CUNIT2="arcmin")
    if redshifts := getattr(kappa, "mock_redshifts", ()):
        hdu.header["MOCKZ"] = (
            " ".join(f"{z:g}" for z in redshifts),
            "source redshift of a wlpeaks mock",
        )
    fits.write(path, [hdu], overwrite, sync=False)
