"""The HDF5 file of summaries."""

import json
from typing import Any, NamedTuple

import h5py
import numpy as np

from wlpeaks._types import Array, PathLike
from wlpeaks.forward.survey import Survey
from wlpeaks.io import hdf5
from wlpeaks.io.formats import network as network_format
from wlpeaks.io.formats import survey as survey_format

FORMAT = hdf5.Format("wlpeaks summaries", 2, "wlpeaks measure")

# Every statistic has these keys. Version 1 has no others, and only the kinds and versions below.
_STATISTIC_KEYS = (
    "measure",
    "edges",
    "name",
    "smoothing_arcmin",
    "filter",
    "noise_units",
    "minima",
    "against",
    "against_edges",
    "redshift_bins",
)
_UNTAGGED = {("peaks", 1), ("power", 1)}


class StoredPipeline(NamedTuple):
    survey: Survey
    statistics: list[dict[str, Any]]  # Each one's `config()`.
    boundary: str
    seed: int


class StoredSummaries(NamedTuple):
    values: list[Array]
    parameters: dict[str, Array]
    realisations: list[Array]
    pipeline: StoredPipeline | None
    labels: dict[str, list[Array]]
    area: dict[str, float]
    coverage: dict[str, float]
    skipped: tuple[str, ...]
    source: str
    groups: list[Array] | None
    mock_redshifts: tuple[float, ...]
    first_map: str


def statistic_record(config: dict[str, Any]) -> dict[str, Any]:
    """What is stored of a statistic, and what the digests in journals are of."""
    record = {key: config[key] for key in _STATISTIC_KEYS}
    if (config["kind"], config["kind_version"]) in _UNTAGGED:
        return record
    return record | {key: value for key, value in config.items() if key != "trained"}


def _write_pipeline(file: h5py.Group, pipeline: StoredPipeline) -> None:
    records = [statistic_record(config) for config in pipeline.statistics]
    settings = {"statistics": records, "boundary": pipeline.boundary, "seed": pipeline.seed}
    file["pipeline/settings"] = json.dumps(settings)
    survey_format.write(file.create_group("pipeline/survey"), pipeline.survey)
    for place, config in enumerate(pipeline.statistics):
        if "trained" in config:
            network_format.fill(file.create_group(f"pipeline/trained/{place}"), config["trained"])
    if any("kind" in record for record in records):
        hdf5.needs_version(file, 2)


def _read_pipeline(group: hdf5.Contents) -> StoredPipeline:
    settings = json.loads(group["settings"])
    configs = [
        {"kind": "power" if record["measure"] == "power" else "peaks", "kind_version": 1} | record
        for record in settings["statistics"]
    ]
    for place, network in group.get("trained", {}).items():
        configs[int(place)]["trained"] = network_format.read(network)
    survey = survey_format.read(group["survey"])
    return StoredPipeline(survey, configs, settings["boundary"], settings["seed"])


def fill(file: h5py.Group, stored: StoredSummaries) -> None:
    counts = [len(rows) for rows in stored.values]
    labels = [np.concatenate(by_model) for by_model in stored.labels.values()]
    first = stored.values[0]
    table = file.create_dataset("values", (sum(counts), first.shape[1]), first.dtype)
    for rows, end in zip(stored.values, np.cumsum(counts), strict=True):
        table[end - len(rows) : end] = rows
    file["rows_per_model"] = counts
    file["realisations"] = np.concatenate(stored.realisations)
    file["parameter_names"] = hdf5.text(stored.parameters)
    file["parameters"] = np.reshape(list(stored.parameters.values()), (-1, len(counts))).T
    file["label_names"] = hdf5.text(stored.labels)
    file["labels"] = np.reshape(labels, (-1, sum(counts))).T
    file["area"] = json.dumps(stored.area)
    file["coverage"] = json.dumps(stored.coverage)
    file["skipped"] = hdf5.text(stored.skipped)
    file["source"] = hdf5.text([stored.source])
    if stored.pipeline is not None:
        _write_pipeline(file, stored.pipeline)
    if stored.groups is not None:
        file["groups"] = np.concatenate(stored.groups)
        hdf5.needs_version(file, 2)
    if stored.mock_redshifts:
        file["mock_redshifts"] = stored.mock_redshifts
    if stored.first_map:
        file["first_map"] = hdf5.text([stored.first_map])


def write(path: PathLike, stored: StoredSummaries, overwrite: bool) -> None:
    with hdf5.writing(path, FORMAT, overwrite) as file:
        fill(file, stored)


def read(file: hdf5.Contents) -> StoredSummaries:
    starts = np.cumsum(file["rows_per_model"])[:-1]
    parameters = zip(map(bytes.decode, file["parameter_names"]), file["parameters"].T, strict=True)
    labels = zip(map(bytes.decode, file["label_names"]), file["labels"].T, strict=True)
    return StoredSummaries(
        values=np.split(file["values"], starts),
        parameters=dict(parameters),
        realisations=np.split(file["realisations"], starts),
        pipeline=_read_pipeline(file["pipeline"]) if "pipeline" in file else None,
        labels={name: np.split(column, starts) for name, column in labels},
        area=json.loads(file["area"]),
        coverage=json.loads(file["coverage"]),
        skipped=tuple(map(bytes.decode, file["skipped"])),
        source=file["source"][0].decode(),
        groups=np.split(file["groups"], starts) if "groups" in file else None,
        mock_redshifts=tuple(np.ravel(file.get("mock_redshifts", [])).tolist()),
        first_map=file.get("first_map", [b""])[0].decode(),
    )
