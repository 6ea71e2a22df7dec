"""One map, or a plain folder of maps, with no parameters."""

from pathlib import Path

import numpy as np

from wlpeaks.io.maps import is_map_file
from wlpeaks.suites.realisations import is_other_field
from wlpeaks.suites.request import Request
from wlpeaks.suites.suite import Model, Suite


def is_our_output(path: Path) -> bool:
    if path.suffix.lower() not in (".h5", ".hdf5"):
        return False
    from wlpeaks.io.hdf5 import format_of

    return str(format_of(path)).startswith("wlpeaks")


def open_loose_maps(request: Request) -> Suite | None:
    """Each map is a model of its own, so they may differ in shape."""
    root = request.root
    found = sorted(p for p in (root.iterdir() if root.is_dir() else [root]) if is_map_file(p.name))
    maps = [path for path in found if path == root or not is_our_output(path)]
    inputs = list(map(str, maps))
    maps = [path for path in maps if not is_other_field(path.name)] or maps
    skipped = [f"{path}: not a convergence map" for path in sorted(set(found) - set(maps))]
    models = [
        Model({}, np.array([number]), request.files, [str(path.absolute())])
        for number, path in enumerate(maps, 1)
    ]
    return Suite(models, str(root), skipped, inputs=inputs) if models else None
