"""This version beside an earlier one. Usage: python bench/release.py ITS_PYTHON [SECTION...]

Each runs in its own process, and they take turns on one core. The real mask and the COSMOS catalogue
are in the folder that WLPEAKS_TEST_DATA names.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import wlpeaks as wl
from release_jobs import mock_arrays
from timing import best_times, command, heading, linked_suite, row, run_sections
from wlpeaks import _native
from wlpeaks._runtime.run import Run
from wlpeaks.workflows.binning import prepared
from wlpeaks.workflows.measuring import make_pipeline, measure_many

SETS = _native.instruction_sets()[:0:-1] or ["baseline"]
Results = list[dict[str, float]]


@contextmanager
def versions(instruction_set: str) -> Iterator[Callable[..., Results]]:
    """A function that gives a job's best times in the earlier version, and in this one."""
    settings = os.environ | {"WLPEAKS_SIMD": instruction_set, "OPENBLAS_NUM_THREADS": "1"}
    script = Path(__file__).with_name("release_jobs.py")
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}

    def ask(worker: Any, job: tuple[Any, ...]) -> dict[str, float]:
        print(json.dumps(job), file=worker.stdin)
        return json.loads(worker.stdout.readline())

    def best(*job: Any, rounds: int = 3) -> Results:
        replies = [[ask(worker, job) for worker in workers] for _ in range(rounds)]
        # Each map now has its own noise level, which changes its vector by a per cent or two.
        # A forecast's errors now include that level's, so they are not compared.
        sums = [reply["sum"] for reply in replies[0]]
        assert job[0] == "forecast" or math.isclose(*sums, rel_tol=0.03), replies[0]
        return [
            {key: min(r[key] for r in own) for key in own[0]} for own in zip(*replies, strict=True)
        ]

    with ExitStack() as stack:
        workers = [
            stack.enter_context(subprocess.Popen([python, script], env=settings, **pipes))
            for python in (sys.argv[1], sys.executable)
        ]
        yield best


def _measuring(title: str, jobs: dict[str, tuple[Any, ...]], rounds: int) -> None:
    heading(title, "Set", "Maps", "Earlier, ns a pixel", "Now", "Speed-up", "× one read")
    for name in SETS:
        with versions(name) as best:
            for label, job in jobs.items():
                old, new = best(*job, rounds=rounds)
                each = (1e9 * times["seconds"] / times["pixels"] for times in (old, new))
                row(
                    name,
                    label,
                    *each,
                    old["seconds"] / new["seconds"],
                    new["seconds"] / new["read"],
                )


def default() -> None:
    jobs = {f"{side}²": ("lsst", side) for side in (102, 204, 350, 512, 1024)}
    _measuring("`multiscale` with `lsst` noise:", jobs, 4)


def surveys() -> None:
    jobs = {
        "512², the CFHTLenS-like mask": ("masked",),
        "128², like COSMOS at 1′": ("like", 128, 1.0),
        "420², like COSMOS at 0.5′": ("like", 420, 0.5),
        "3 × 204², with pairs": ("stack", 204),
        "3 × 512², with pairs": ("stack", 512),
    }
    _measuring("`multiscale` for other surveys:", jobs, 2)


def bins() -> None:
    heading(
        "Choosing the bins of `multiscale`:", "Maps", "Seconds", "As long as measuring this many"
    )
    for side in (102, 204, 1024):
        suite, _ = mock_arrays((side, side))
        run = Run(threads=1)
        choose = partial(
            prepared, suite, {"": make_pipeline(suite, "multiscale", "lsst")}, None, run
        )
        choosing, measuring = best_times(
            choose, partial(measure_many, suite, choose(), run), rounds=2
        )
        row(f"{side}²", choosing, round(suite.n_maps * choosing / measuring))


def others() -> None:
    names = ("height", "laplace1", "roberts", "sobel", "degrade", "add_shape_noise", "smooth")
    jobs: dict[str, tuple[Any, ...]] = {f"`{n}`": ("kernel", n) for n in (*names, "power_spectrum")}
    jobs |= {
        "1,000 calls on a 128² map": ("small_call", "height", 1000),
        "a forecast with `height` and `sobel`": ("forecast", ["height", "sobel"], 200),
        "a forecast with `multiscale`": ("forecast", "multiscale", 20),
        "`wlpeaks --help`": ("command", "--help"),
    }
    heading("Other jobs:", "Set", "Job", "Earlier, ms", "Now", "Speed-up")
    for name in SETS:
        with versions(name) as best:
            for label, job in jobs.items():
                old, new = (r["seconds"] for r in best(*job, rounds=4 if "forecast" in job else 12))
                row(name, label, 1e3 * old, 1e3 * new, old / new)


def mocks() -> None:
    heading(
        "Mock maps, at three cosmologies:", "Set", "Maps", "Earlier, ms a map", "Now", "Speed-up"
    )
    for name in SETS:
        with versions(name) as best:
            for side, field in [(204, 3.5), (60, 1), (1024, 3.5)]:
                old, new = (r["seconds"] / 30 for r in best("mocks", side, field, rounds=6))
                row(name, f"{side}² of {60 * field / side:.2g}′", 1e3 * old, 1e3 * new, old / new)


def commands() -> None:
    heading(
        "`wlpeaks measure --survey lsst` on cached FITS files, with its start and its choice of bins:",
        *("Files", "Earlier, s", "Now", "Speed-up", "Earlier, peak MB", "Now"),
    )
    for count, side, field in [
        (40, 204, 3.4),
        (2000, 204, 3.4),
        (20_000, 204, 3.4),
        (4000, 1024, 3.5),
    ]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            wl.simulate(wl.mock_suite(1, 64, pixels=side, field_deg=field), folder / "mocks")
            suite = linked_suite(folder / "mocks", folder / "suite", count)
            line = ("measure", suite, "--survey=lsst", "-o", folder / "a.h5", "--overwrite")
            old, new = (command(*line, python=python) for python in (sys.argv[1], sys.executable))
        row(f"{count:,} of {side}²", old[0], new[0], old[0] / new[0], old[1], new[1])


if __name__ == "__main__":
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    run_sections([default, surveys, bins, others, mocks, commands], sys.argv[2:])
