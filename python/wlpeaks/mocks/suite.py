"""Suites of mock maps: streamed, or written to disk."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from wlpeaks import progress
from wlpeaks.backend import thread_count
from wlpeaks.errors import InputError, positive_number, valid_seed, whole_number
from wlpeaks.io.maps import write_map
from wlpeaks.io.names import folder_name, map_name
from wlpeaks.mocks.cosmologies import COLUMBIA, columbia_subset
from wlpeaks.mocks.halo_model import HaloModel
from wlpeaks.outputs import PathLike
from wlpeaks.parallel import in_order
from wlpeaks.suite import Model, Suite


def _within(name: str, value: float, least: float, most: float) -> float:
    if not least <= positive_number(name, value) <= most:
        raise InputError(f"the mocks take {name} from {least:g} to {most:g}, not {value:g}")
    return float(value)


def mock_suite(
    models: int | Sequence[tuple[float, float]] = len(COLUMBIA),
    maps: int = 512,
    *,
    pixels: int = 1024,
    field_deg: float = 3.5,
    redshift: float = 1.0,
    seed: int = 0,
) -> Suite:
    """A suite of halo-model maps that are made when they are read, and never stored.

    The defaults are the cosmologies and geometry of the paper's suite. As there, realisation r has
    the same random numbers in every cosmology.

    Parameters
    ----------
    models
        How many of the paper's cosmologies to use, or pairs (omega_m, sigma_8).
    maps
        The number of realisations of each.
    pixels, field_deg
        The side of a map.
    redshift
        The redshift of the sources.
    """
    pairs = columbia_subset(models) if isinstance(models, int | np.integer) else list(models)
    if len({tuple(pair) for pair in pairs}) < len(pairs):
        raise InputError("the mock cosmologies must all differ")
    numbers = range(1, whole_number("maps", maps, 1, 10**7) + 1)
    source = partial(
        HaloModel,
        pixels=whole_number("pixels", pixels, 8, 2**15),
        field_deg=_within("field_deg", field_deg, 0.05, 30),
        redshifts=(_within("redshift", redshift, 0.05, 5),),
        seed=valid_seed(seed),
    )
    result = []
    for pair in pairs:
        values = {
            "omega_m": _within("omega_m", pair[0], 0.06, 1),
            "sigma_8": _within("sigma_8", pair[1], 0.02, 2),
        }
        result.append(
            Model(values, np.array(numbers), source(values["omega_m"], values["sigma_8"]), numbers)
        )
    name = (
        f"mock:models={len(pairs)},maps={len(numbers)},pixels={pixels},"
        f"field={field_deg:g},redshift={redshift:g},seed={seed}"
    )
    return Suite(result, name)


def _write(root: Path, task: tuple[int, Model]) -> int:
    model = task[1]
    assert isinstance(model.source, HaloModel)
    for number, kappa in zip(model.realisations, model, strict=True):
        name = map_name(model.source.redshifts[0], number)
        write_map(root / folder_name(model.parameters) / name, kappa)
    return len(model)


def simulate(suite: Suite, folder: PathLike, *, threads: int | None = None) -> None:
    """Write a mock suite in the Columbia layout, into a folder that is new or empty."""
    root = Path(folder)
    if not all(isinstance(model.source, HaloModel) for model in suite):
        raise InputError("simulate takes a suite from mock_suite")
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise FileExistsError(f"{root} exists and is not an empty folder; choose another name")
    root.mkdir(parents=True, exist_ok=True)
    needed = sum(4 * len(m) * getattr(m.source, "pixels", 0) ** 2 for m in suite)
    if needed > (free := shutil.disk_usage(root).free):
        raise InputError(
            f"the suite needs {needed / 1e9:.3g} GB but {root} has {free / 1e9:.3g} GB free; "
            "ask for fewer --models, --maps or --pixels"
        )
    with progress.stage("Simulating", suite.n_maps) as advance:
        for done in in_order(partial(_write, root), suite.chunks(8), thread_count(threads)):
            advance(done)
