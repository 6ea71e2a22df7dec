"""Suites with a folder for each cosmology, such as Om0.260_si0.800/WLconv_z1.00_0001r.fits."""

import os
from pathlib import Path

import numpy as np

from wlpeaks.errors import InputError
from wlpeaks.io.maps import Files, is_map_file
from wlpeaks.io.names import choose_maps, folder_parameters
from wlpeaks.parameters import describe
from wlpeaks.suite import Model, Suite


def _model(folder: Path, files: Files, redshift: float | None, skipped: list[str]) -> Model:
    names = [name for name in os.listdir(folder) if is_map_file(name)]
    chosen = choose_maps(names, str(folder), redshift, skipped)
    paths = [os.path.join(folder, name) for name in chosen.values()]
    return Model(
        folder_parameters(folder.absolute().name), np.array(list(chosen), int), files, paths
    )


def open_folders(root: Path, files: Files, redshift: float | None) -> Suite | None:
    """The suite under `root`, or None if no folder there is named after a cosmology."""
    entries = sorted(path for path in root.iterdir() if not path.name.startswith("."))
    folders = [path for path in entries if path.is_dir() and folder_parameters(path.name)]
    if not folders and folder_parameters(root.absolute().name):
        entries = folders = [root]
    if not folders:
        return None
    skipped = [f"{path}: not a cosmology's folder" for path in entries if path not in folders]
    models: dict[tuple[float, ...], Model] = {}
    names = list(folder_parameters(folders[0].absolute().name))
    for folder in folders:
        model = _model(folder, files, redshift, skipped)
        if set(model.parameters) != set(names):
            raise InputError(f"{folder} and {folders[0]} name different parameters; use a table")
        values = tuple(model.parameters[name] for name in names)
        if values in models:
            raise InputError(f"{folder} is a second folder with {describe(model.parameters)}")
        if len(model):
            models[values] = model
        else:
            skipped.append(f"{folder}: holds no maps")
    return Suite(list(models.values()), str(root), skipped)
