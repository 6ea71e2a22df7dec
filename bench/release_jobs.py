"""The jobs of release.py, in calls that every version has. Each returns what to time, and its maps.

As a program, it reads a job from each line of its input, runs it once, and prints the result.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import wlpeaks as wl
from timing import EDGES, make_maps

Job = tuple[Callable[[], Any], np.ndarray | None]
SUITE_PIXELS = 2**26
MODELS = 4


def mock_arrays(shape: tuple[int, ...], pixel_arcmin: float = 1.0) -> tuple[Any, np.ndarray]:
    """Copies of a few mock maps, each rolled. Every one gets its own noise."""
    redshifts = np.linspace(0.5, 1.5, shape[0]) if len(shape) == 3 else 1.0
    field = shape[-1] * pixel_arcmin / 60
    mocks = wl.mock_suite(MODELS, 1, pixels=shape[-1], field_deg=field, redshift=redshifts)
    firsts = [model.load(0).data for model in mocks]
    copies = range(SUITE_PIXELS // (MODELS * firsts[0].size))
    maps = np.array([[np.roll(kappa, i, -1) for i in copies] for kappa in firsts])
    return wl.array_suite(maps, mocks.parameters, pixel_arcmin), maps


def _measuring(suite: Any, maps: np.ndarray, survey: Any, pairs: bool = False) -> Job:
    few = wl.Suite([model.take(slice(1)) for model in suite], "few")
    statistics = wl.measure(few, "multiscale", survey, pairs=pairs).pipeline.statistics
    return lambda: wl.measure(suite, statistics, survey, threads=1).values[0], maps


def lsst(side: int) -> Job:
    return _measuring(*mock_arrays((side, side)), "lsst")


def stack(side: int) -> Job:
    return _measuring(*mock_arrays((3, side, side)), wl.Survey(1.0, (8, 9, 9)), pairs=True)


def masked() -> Job:
    mask = wl.read_map(Path(os.environ["WLPEAKS_TEST_DATA"], "maps/cfht_like_mask_512.fit"))
    return _measuring(*mock_arrays(mask.shape), wl.Survey(1.0, 26, mask=mask))


def like(side: int, pixel_arcmin: float) -> Job:
    catalogue = Path(os.environ["WLPEAKS_TEST_DATA"], "catalogues/cosmos_shear.fits")
    survey = wl.mass_map(catalogue, pixel_arcmin, flip_e2=True).survey()
    return _measuring(*mock_arrays((side, side), pixel_arcmin), survey)


def kernel(name: str) -> Job:
    maps = make_maps(32, 1024, 1024)
    calls: dict[str, Callable[[], Any]] = {
        "degrade": partial(wl.degrade, maps, 5, threads=1),
        "add_shape_noise": partial(wl.add_shape_noise, maps, 1.0, seed=1, threads=1),
        "smooth": partial(wl.smooth, maps, 2.0, 1.0, threads=1),
        "power_spectrum": lambda: wl.power_spectrum(maps, 1.0)[1],
    }
    return calls.get(name, partial(wl.peak_counts, maps, name, EDGES, threads=1)), maps


def small_call(measure: str, times: int) -> Job:
    kappa = make_maps(1, 128, 128)[0]
    return lambda: [wl.peak_counts(kappa, measure, EDGES) for _ in range(times)][-1], None


def mocks(side: int, field: float) -> Job:
    suite = wl.mock_suite([(0.26, 0.8), (0.4, 0.9), (0.3, 0.6)], 10, pixels=side, field_deg=field)
    return lambda: [kappa.data[0].max() for model in suite for kappa in model], None


def forecast(measures: list[str] | str, surveys: int) -> Job:
    mocks = wl.mock_suite(8, 160, pixels=204)
    maps = [[kappa.data for kappa in model] for model in mocks]
    suite = wl.array_suite(maps, mocks.parameters, mocks.geometry.pixel_arcmin)
    how = {"estimator": "template" if measures else "emulator", "protocol": "held-out"}
    run = partial(wl.forecast, suite, measures, surveys=surveys, threads=1, **how)
    return lambda: [result.rmse["S8"] for result in run().values()], None


def command(*arguments: str) -> Job:
    line = [sys.executable, "-m", "wlpeaks", *arguments]
    return lambda: subprocess.run(line, check=True, capture_output=True).returncode, None


def _timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


@cache
def _job(line: str) -> Job:
    _job.cache_clear()
    name, *arguments = json.loads(line)
    return globals()[name](*arguments)


if __name__ == "__main__":
    warnings.simplefilter("ignore", wl.DataWarning)
    for line in sys.stdin:
        work, maps = _job(line)
        seconds, result = _timed(work)
        reply = {"seconds": seconds, "sum": float(np.sum(result, dtype=float))}
        if maps is not None:
            reply |= {"pixels": maps.size, "read": _timed(maps.max)[0]}
        print(json.dumps(reply), flush=True)
