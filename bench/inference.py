"""The emulator's calibration, accuracy and speed.

Usage: python bench/inference.py RELEASE_PYTHON [designs massivenus speed]

RELEASE_PYTHON is the interpreter of an environment that has version 0.1.0. `massivenus` needs the
histograms in the folder that WLPEAKS_TEST_DATA names.
"""

import json
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import heading, row, run_sections

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests"))

SEED = 2  # The model was developed on seed 1.
SUITES, TRUTHS = 40, 25


def _calibrated(name: str) -> list[object]:
    from threadpoolctl import threadpool_limits

    from designs import DESIGNS, calibration

    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        score, bad_fits, widths = calibration(DESIGNS[name], SUITES, TRUTHS, SEED)
    cells: list[object] = [name, f"{DESIGNS[name].n_maps:,}"]
    for level in (0.68, 0.95):
        shares = score.coverage(level).values()
        cells.append(f"{100 * min(shares):.0f} to {max(shares):.0%}")
    joint = f"{score.joint_coverage(0.68):.0%} / {score.joint_coverage(0.95):.0%}"
    return [*cells, joint, f"{bad_fits:.1%}", f"{max(widths.values()):.2f}" if widths else None]


def designs() -> None:
    from designs import DESIGNS

    columns = ["Design", "Maps observed", "In 68%", "In 95%", "TARP", "Bad fits", "Width ÷ exact"]
    heading(f"{SUITES} suites of each design, and {TRUTHS} truths for each:", *columns)
    with ProcessPoolExecutor() as pool:
        for cells in pool.map(_calibrated, DESIGNS):
            row(*cells)


def _output(python: str, *arguments: object) -> str:
    command = [python, str(HERE / str(arguments[0])), *map(str, arguments[1:])]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def massivenus() -> None:
    columns = ["Test", "Maps", "Version", "RMSE", "Bias", "Width", "In 68%", "In 95%", "Bad fits"]
    heading("S8 × 1000 on MassiveNuS:", *columns)
    pythons = {"0.1.0": sys.argv[1], "now": sys.executable}
    results = {k: json.loads(_output(python, "massivenus_job.py")) for k, python in pythons.items()}
    for key in results["now"]:
        for version, own in results.items():
            errors = (f"{1e3 * value:.1f}" for value in own[key][:3])
            row(*key.split("|"), version, *errors, *(f"{share:.0%}" for share in own[key][3:]))


def speed() -> None:
    columns = [
        "Job",
        "Cosmologies × maps",
        "Parameters",
        "Bins",
        "0.1.0, s",
        "Now",
        "Speed-up",
        "Peak GB",
    ]
    heading("Each in a process of its own:", *columns)
    for job, sizes, is_compared in [
        ("build", (100, 400, 2, 2500), True),
        ("build", (100, 100, 2, 2500), True),
        ("build", (90, 400, 2, 180), True),
        ("posterior", (100, 100, 2, 100), True),
        ("posterior", (100, 100, 5, 100), True),
        ("posterior", (200, 100, 8, 100), True),
        ("evaluate", (100, 100, 7, 100), False),
        ("build and fit", (2500, 1, 10, 3000), False),
        ("build and fit", (2500, 20, 10, 3000), False),
    ]:
        seconds, memory = map(
            float, _output(sys.executable, "emulator_jobs.py", job, *sizes).split()
        )
        before = (
            float(_output(sys.argv[1], "emulator_jobs.py", job, *sizes).split()[0])
            if is_compared
            else None
        )
        shape = f"{sizes[0]:,} × {sizes[1]}", sizes[2], f"{sizes[3]:,}"
        row(job, *shape, before, seconds, before and before / seconds, memory)


if __name__ == "__main__":
    run_sections([designs, massivenus, speed], sys.argv[2:])
