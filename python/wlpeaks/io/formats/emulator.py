"""The HDF5 file of an emulator: its summaries, its compression, and its length scales."""

import json
from typing import NamedTuple

from wlpeaks._types import Array, PathLike
from wlpeaks.io import hdf5
from wlpeaks.io.formats import summaries as summaries_format
from wlpeaks.io.formats.summaries import StoredSummaries

FORMAT = hdf5.Format(
    "wlpeaks emulator", 2, "wlpeaks emulate"
)  # It follows the summaries' versions.

_SETTINGS = ("names", "cosmological", "nuisances", "simulated", "outliers")
_ARRAYS = ("cosmologies", "maps", "nuisance", "centre", "axes", "components", "coordinates")


class StoredEmulator(NamedTuple):
    summaries: StoredSummaries
    covariance: StoredSummaries | None
    names: list[str]
    cosmological: list[str]
    nuisances: list[str]
    simulated: int  # The suite's cosmologies; a covariance set's follow them.
    outliers: list[dict[str, float]]
    cosmologies: Array
    maps: Array  # For each that is used: its row, cosmology, sky and seed.
    nuisance: Array
    centre: Array
    axes: Array
    components: Array  # Of each map, cross-fitted.
    coordinates: Array  # The powers, the centre, and then the matrix.


def write(path: PathLike, stored: StoredEmulator, overwrite: bool) -> None:
    with hdf5.writing(path, FORMAT, overwrite) as file:
        file["settings"] = json.dumps({name: getattr(stored, name) for name in _SETTINGS})
        for name in _ARRAYS:
            file[name] = getattr(stored, name)
        summaries_format.fill(file.create_group("summaries"), stored.summaries)
        if stored.covariance:
            summaries_format.fill(file.create_group("covariance"), stored.covariance)


def read(file: hdf5.Contents) -> StoredEmulator:
    return StoredEmulator(
        summaries=summaries_format.read(file["summaries"]),
        covariance=summaries_format.read(file["covariance"]) if "covariance" in file else None,
        **json.loads(file["settings"]),
        **{name: file[name] for name in _ARRAYS},
    )
