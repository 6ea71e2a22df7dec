"""Writing a suite of mock maps to disk."""

import shutil
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path

from wlpeaks._runtime import progress
from wlpeaks._runtime.outputs import exclusive, write_text
from wlpeaks._runtime.run import Run
from wlpeaks._types import PathLike
from wlpeaks.errors import InputError
from wlpeaks.io.maps import write_map
from wlpeaks.suites.mocks.halo_model import HaloModel
from wlpeaks.suites.names import UNFINISHED, folder_name, map_name
from wlpeaks.suites.suite import Model, Suite


def _write(root: Path, model: Model, _: object) -> int:
    assert isinstance(model.source, HaloModel)
    folder = root / folder_name(model.parameters)
    for index, number in enumerate(model.realisations):
        paths = [folder / map_name(z, number) for z in model.source.redshifts]
        if not all(path.exists() for path in paths):
            kappa = model.load(index)
            planes = kappa.data.reshape(-1, *kappa.shape[-2:])
            for path, plane, z in zip(paths, planes, kappa.mock_redshifts, strict=True):
                write_map(path, replace(kappa, data=plane, mock_redshifts=(z,)), overwrite=True)
    return len(model)


def _check_space(suite: Suite, root: Path) -> None:
    needed = suite.n_maps * suite.geometry.data.nbytes - sum(
        p.stat().st_size for p in root.glob("*/*.fits")
    )
    if needed > (free := shutil.disk_usage(root).free):
        raise InputError(
            f"the suite needs {needed / 1e9:.3g} GB but {root} has {free / 1e9:.3g} GB free; "
            "ask for fewer `models=`, `maps=` or `pixels=`"
        )


def simulate(
    suite: Suite, folder: PathLike, *, threads: int | None = None, executor: Executor | None = None
) -> None:
    """Write a mock suite in the Columbia layout, into a new or empty folder.

    If the folder holds the same suite unfinished, only its missing maps are written.
    """
    root = Path(folder).absolute()
    digest = suite.fingerprint()
    if not all(isinstance(model.source, HaloModel) for model in suite):
        raise InputError("simulate takes a suite from mock_suite")
    marker = root / UNFINISHED
    if marker.is_file() and marker.read_text() != digest:
        raise InputError(
            f"{folder} holds an unfinished suite with other settings; repeat its command"
        )
    in_use = root.exists() and (
        not root.is_dir() or any(not p.name.startswith(".") for p in root.iterdir())
    )
    if in_use and not marker.is_file():
        raise FileExistsError(f"{folder} exists and is not an empty folder; choose another name")
    run = Run(threads, executor=executor, map_bytes=suite.geometry.data.nbytes)
    with exclusive(root / "suite"), progress.stage("Simulating", suite.n_maps) as advance:
        _check_space(suite, root)
        write_text(marker, digest, overwrite=True)
        for done in run.map(partial(_write, root), (model for _, model in suite.chunks(8))):
            advance(done)
        for draft in root.glob("*/.*.fits"):  # What a killed run was writing.
            draft.unlink()
        marker.unlink()
