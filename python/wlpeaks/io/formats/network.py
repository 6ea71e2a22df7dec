"""The HDF5 file of a trained network: plain arrays and JSON."""

import json
from typing import Any, NamedTuple

from wlpeaks._types import Array, PathLike
from wlpeaks.forward.survey import Survey
from wlpeaks.io import hdf5
from wlpeaks.io.formats import survey as survey_format

FORMAT = hdf5.Format("wlpeaks network", 2, "wlpeaks train")


class StoredNetwork(NamedTuple):
    settings: dict[str, Any]
    history: list[dict[str, Any]]
    survey: Survey
    weights: dict[str, Array]
    split: dict[str, Array]
    resume: dict[str, Array]
    test: Array | None  # (true or predicted, parameters, maps)


def write(path: PathLike, stored: StoredNetwork, overwrite: bool) -> None:
    with hdf5.writing(path, FORMAT, overwrite) as file:
        file["settings"] = json.dumps(stored.settings)
        file["history"] = json.dumps(stored.history)
        survey_format.write(file.create_group("survey"), stored.survey)
        file.create_group("weights").update(stored.weights)
        file.create_group("split").update(stored.split)
        file.create_group("resume").update(stored.resume)
        if stored.test is not None:
            file["test"] = stored.test


def read(file: hdf5.Contents) -> StoredNetwork:
    return StoredNetwork(
        settings=json.loads(file["settings"]),
        history=json.loads(file["history"]),
        survey=survey_format.read(file["survey"]),
        weights=file["weights"],
        split=file["split"],
        resume=file["resume"],
        test=file.get("test"),
    )
