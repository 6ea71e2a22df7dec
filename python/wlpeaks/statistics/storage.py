"""The HDF5 file of `Summaries`. docs/formats.md describes it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from wlpeaks.errors import InputError
from wlpeaks.outputs import PathLike, atomic_output
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.survey.survey import Survey

FORMAT, FORMAT_VERSION = "wlpeaks summaries", 1
_TEXT = h5py.string_dtype()


def _text(strings: Any) -> Any:
    return np.array([s.encode(errors="backslashreplace") for s in strings], _TEXT)


def _write_pipeline(group: h5py.Group, pipeline: Pipeline) -> None:
    settings = asdict(pipeline)
    for name, value in list(settings["survey"].items()):
        if isinstance(value, np.ndarray):
            group.create_dataset(name, data=settings["survey"].pop(name), compression="gzip")
    group["settings"] = json.dumps(settings)


def _read_pipeline(group: h5py.Group) -> Pipeline:
    settings = json.loads(group["settings"][()])
    arrays = {name: group[name][()] for name in group if name != "settings"}
    survey = Survey(**settings.pop("survey"), **arrays)
    statistics = tuple(Statistic(**statistic) for statistic in settings.pop("statistics"))
    return Pipeline(survey, statistics, **settings)


def write(path: PathLike, fields: dict[str, Any], overwrite: bool) -> None:
    values, parameters = fields["values"], fields["parameters"]
    # Through a Python file, a full disk is an ordinary OSError.
    with (
        atomic_output(path, overwrite) as draft,
        open(draft, "w+b") as raw,
        h5py.File(raw, "w") as file,
    ):
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, area=fields["area"])
        file.attrs["wlpeaks_version"] = version("wlpeaks")
        counts = [len(rows) for rows in values]
        table = file.create_dataset("values", (sum(counts), values[0].shape[1]), values[0].dtype)
        for rows, end in zip(values, np.cumsum(counts), strict=True):
            table[end - len(rows) : end] = rows
        file["rows_per_model"] = counts
        file["realisations"] = np.concatenate(fields["realisations"])
        file["parameter_names"] = _text(parameters)
        file["parameters"] = np.reshape(list(parameters.values()), (-1, len(values))).T
        file["coverage"] = json.dumps(fields["coverage"])
        file["skipped"] = _text(fields["skipped"])
        file["source"] = _text([fields["source"]])
        if fields["pipeline"] is not None:
            _write_pipeline(file.create_group("pipeline"), fields["pipeline"])


@contextmanager
def reading(path: PathLike) -> Iterator[dict[str, Any]]:
    """Yield the fields of a file. Whatever is wrong with them is reported with the file's name."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} is not a file; give one that wlpeaks measure wrote")
    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs.get("format") != FORMAT:
                raise InputError("wlpeaks measure did not write it")
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {file.attrs['format_version']}; upgrade wlpeaks"
                )
            starts = np.cumsum(file["rows_per_model"][()])[:-1]
            names = file["parameter_names"].asstr()[()]
            yield {
                "values": np.split(file["values"][()], starts),
                "parameters": dict(zip(names, file["parameters"][()].T, strict=True)),
                "realisations": np.split(file["realisations"][()], starts),
                "pipeline": _read_pipeline(file["pipeline"]) if "pipeline" in file else None,
                "area": float(file.attrs["area"]),
                "coverage": json.loads(file["coverage"][()]),
                "skipped": tuple(file["skipped"].asstr()[()]),
                "source": file["source"].asstr()[0],
            }
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"cannot read {path}: it is damaged, or not a summaries file ({error})"
        ) from None
