"""The JSON file of learned kernels."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wlpeaks._runtime.outputs import write_json
from wlpeaks._types import PathLike
from wlpeaks.errors import InputError, parsing

FORMAT = "wlpeaks kernels"
VERSION = 1


class StoredKernel(NamedTuple):
    name: str
    weights: list[list[float]]
    smoothing_arcmin: float
    noise_units: bool


def write(
    path: PathLike, kernels: Sequence[StoredKernel], errors: Mapping[str, float], overwrite: bool
) -> None:
    records = [kernel._asdict() for kernel in kernels]
    contents = {"format": FORMAT, "format_version": VERSION, "errors": errors, "kernels": records}
    write_json(path, contents, overwrite)


def read(path: PathLike) -> tuple[list[StoredKernel], dict[str, float]]:
    with parsing(path, "a file that wlpeaks learn-kernels wrote"):
        contents = json.loads(Path(path).read_bytes())
        if (found := contents["format_version"]) > VERSION:
            raise InputError(f"{path} has format version {found}; upgrade wlpeaks")
        return [StoredKernel(**record) for record in contents["kernels"]], contents["errors"]
