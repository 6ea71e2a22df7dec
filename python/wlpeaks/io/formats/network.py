"""The HDF5 file of a trained network: plain arrays and JSON."""

import json
from typing import Any, NamedTuple

import h5py
import numpy as np

from wlpeaks._types import Array, PathLike
from wlpeaks.forward.survey import Survey
from wlpeaks.io import hdf5
from wlpeaks.io.formats import survey as survey_format

FORMAT = hdf5.Format("wlpeaks network", 2, "wlpeaks train")


class Seen(NamedTuple):
    """The maps that trained a network or chose its epoch."""

    skies: Array  # Each one's realisation number or group.
    signatures: Array
    cosmologies: dict[str, Array]
    centre: Array  # With `whitening`, their `Appearance`.
    whitening: Array


class StoredBeside(NamedTuple):
    """The statistics that a hybrid network complements, and their linear compression."""

    asked: list[dict[str, Any]]  # Each one's `config()`, as it was given.
    prepared: list[dict[str, Any]]  # With bins, and for each redshift bin.
    centre: Array
    axes: Array


class StoredNetwork(NamedTuple):
    settings: dict[str, Any]
    history: list[dict[str, Any]]
    survey: Survey
    weights: dict[str, Array]
    split: dict[str, Array]
    resume: dict[str, Array]
    test: Array | None  # (true or predicted, parameters, maps)
    # Version 1 has none of the rest.
    head: dict[str, Array]
    calibration: Array | None
    test_skies: Array | None
    probe: Array | None  # A user's module's outputs for a fixed tile.
    seen: Seen | None
    beside: StoredBeside | None


def fill(group: h5py.Group, stored: StoredNetwork) -> None:
    group["settings"] = json.dumps(stored.settings)
    group["history"] = json.dumps(stored.history)
    survey_format.write(group.create_group("survey"), stored.survey)
    group.create_group("weights").update(stored.weights)
    group.create_group("split").update(stored.split)
    group.create_group("resume").update(stored.resume)
    if stored.test is not None:
        group["test"] = stored.test
    later: dict[str, Any] = {f"head/{name}": values for name, values in stored.head.items()}
    later |= {name: getattr(stored, name) for name in ("calibration", "test_skies", "probe")}
    if seen := stored.seen:
        cosmologies = json.dumps({name: own.tolist() for name, own in seen.cosmologies.items()})
        later |= {
            f"seen/{k}": v for k, v in (seen._asdict() | {"cosmologies": cosmologies}).items()
        }
    if beside := stored.beside:
        later |= {f"beside/{k}": json.dumps(getattr(beside, k)) for k in ("asked", "prepared")}
        later |= {"beside/centre": beside.centre, "beside/axes": beside.axes}
    if later := {name: value for name, value in later.items() if value is not None}:
        group.update(later)
        hdf5.needs_version(group, 2)


def write(path: PathLike, stored: StoredNetwork, overwrite: bool) -> None:
    with hdf5.writing(path, FORMAT, overwrite) as file:
        fill(file, stored)


def _seen(group: hdf5.Contents) -> Seen:
    cosmologies = {name: np.array(own) for name, own in json.loads(group["cosmologies"]).items()}
    return Seen(
        group["skies"], group["signatures"], cosmologies, group["centre"], group["whitening"]
    )


def _beside(group: hdf5.Contents) -> StoredBeside:
    asked, prepared = (json.loads(group[name]) for name in ("asked", "prepared"))
    return StoredBeside(asked, prepared, group["centre"], group["axes"])


def read(file: hdf5.Contents) -> StoredNetwork:
    return StoredNetwork(
        settings=json.loads(file["settings"]),
        history=json.loads(file["history"]),
        survey=survey_format.read(file["survey"]),
        weights=file["weights"],
        split=file["split"],
        resume=file["resume"],
        test=file.get("test"),
        head=file.get("head", {}),
        calibration=file.get("calibration"),
        test_skies=file.get("test_skies"),
        probe=file.get("probe"),
        seen=_seen(file["seen"]) if "seen" in file else None,
        beside=_beside(file["beside"]) if "beside" in file else None,
    )


def load(path: PathLike) -> StoredNetwork:
    with hdf5.reading(path, FORMAT) as file:
        return read(file)
