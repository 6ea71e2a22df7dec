"""Opening a suite, whatever its layout."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from wlpeaks.errors import InputError
from wlpeaks.io.columbia import open_folders
from wlpeaks.io.listing import open_listing
from wlpeaks.io.maps import Files, is_map_file
from wlpeaks.outputs import PathLike
from wlpeaks.suite import Model, Suite


def _loose_maps(root: Path, files: Files) -> Suite:
    """Maps with no parameters. Each is a model of its own, so they may differ in shape."""
    paths = sorted(p for p in root.iterdir() if is_map_file(p.name)) if root.is_dir() else [root]
    if not paths:
        raise InputError(
            f"{root} holds neither maps nor folders named like Om0.260_si0.800; "
            "for another layout, give a table with a path column and one for each parameter"
        )
    models = [Model({}, np.array([i]), files, [str(path)]) for i, path in enumerate(paths, 1)]
    return Suite(models, str(root))


def open_suite(
    path: PathLike,
    *,
    pixel_arcmin: float | None = None,
    redshift: float | None = None,
    exclude: Iterable[Any] = (),
) -> Suite:
    """Find the maps of a suite, without reading them.

    Parameters
    ----------
    path
        A folder in the Columbia layout, or a table with a ``path`` column and a column for each
        parameter. One map, or a plain folder of maps, gives a suite with no parameters.
    pixel_arcmin
        The side of a pixel. It replaces what the files say.
    redshift
        The source redshift to use, where the folders hold several.
    exclude
        Cosmologies to leave out, each a pair (omega_m, sigma_8) or a mapping of names to values.
    """
    root, files = Path(path), Files(pixel_arcmin)
    if not root.exists():
        raise FileNotFoundError(f"{root} does not exist; give a suite's folder or table")
    if root.is_dir():
        suite = open_folders(root, files, redshift) or _loose_maps(root, files)
    elif is_map_file(root.name):
        suite = _loose_maps(root, files)
    else:
        suite = open_listing(root, files)
    return suite.without(*exclude)
