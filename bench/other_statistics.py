"""Each statistic beside its best code, on one core. Usage: python bench/other_statistics.py [SECTION...]"""

import sys
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import statistic_rivals as rivals
import wlpeaks as wl
from release_jobs import mock_arrays
from timing import best_times, heading, make_maps, row, run_sections
from wlpeaks._runtime.run import Run
from wlpeaks.statistics.recipes import at_scales
from wlpeaks.workflows.binning import prepared
from wlpeaks.workflows.measuring import make_pipeline, measure_many

EDGES = np.linspace(-0.04, 0.04, 21)
STARLETS = [*(f"l1@{scale}:starlet:snr" for scale in (2, 4, 8, 16)), "l1@16:coarse:snr"]
_RIVAL_PIXELS = 2**19  # Others take a map at a time, so a few are enough.


def codes() -> None:
    heading(
        "For 2²² pixels of smoothed noise in float32, and for one map a call:",
        *(
            "Statistic",
            "Beside",
            "Maps",
            "wlpeaks, ns a pixel",
            "Speed-up",
            "One map a call",
            "Target",
        ),
    )
    summarise = partial(wl.summarise, pixel_arcmin=1, threads=1)
    binned = partial(summarise, bins=EDGES)
    jobs = [
        ("`pdf`", "NumPy", 5, partial(binned, measures="pdf"), lambda _: rivals.numpy_pdfs(EDGES)),
        (
            "`minkowski`",
            "LensTools' estimator in NumPy",
            20,
            partial(binned, measures="minkowski"),
            lambda _: rivals.gradient_minkowski(EDGES),
        ),
        (
            "`l1` of five starlet maps",
            "wl-stats-torch",
            30,
            partial(summarise, measures=STARLETS, bins=100 * EDGES, noise=0.01),
            lambda side: rivals.torch_l1((side, side), 100 * EDGES, 4),
        ),
        (
            "aperture mass, θ = 4 pixels",
            "lenspack",
            3,
            partial(wl.smooth, scale_arcmin=4, pixel_arcmin=1, filter="aperture", threads=1),
            lambda _: rivals.lenspack_aperture(4),
        ),
        (
            "`betti`",
            "GUDHI",
            2,
            partial(binned, measures="betti"),
            lambda _: rivals.gudhi_persistence(),
        ),
        (
            "`scattering`",
            "kymatio",
            5,
            partial(summarise, measures="scattering", boundary="periodic"),
            rivals.kymatio_scattering,
        ),
    ]
    for title, rival, target, ours, theirs in jobs:
        for side in (128, 512, 2048):
            maps = make_maps(2**22 // side**2, side, side)
            few = maps[: max(_RIVAL_PIXELS // side**2, 1)]
            singly = [
                partial(lambda job, few: [job(m) for m in few], job, few)
                for job in (ours, *theirs(side))
            ]
            batch, one, *others = best_times(partial(ours, maps), *singly)
            each, best = batch / maps.size, min(others)
            row(title, rival, f"{side}²", 1e9 * each, best / few.size / each, best / one, target)


def costs() -> None:
    heading("`measure` with `lsst` noise:", "Maps", "Statistics", "ns a pixel", "÷ `multiscale`")
    run = Run(threads=1)
    for side in (102, 204, 1024):
        suite, maps = mock_arrays((side, side))
        scales = at_scales(make_pipeline(suite, None, "lsst").survey)
        pixels = [at(name) for at in scales for name in ("pdf", "l1", "moments", "minkowski")]
        choices = {
            "`multiscale`": "multiscale",
            "the default": None,
            "`pdf`, `l1`, `moments` and `minkowski` at its four scales": pixels,
            "those with a starlet, a top hat and an aperture": [
                *pixels,
                *(
                    f"{name}:snr"
                    for name in ("l1@4:starlet", "moments@4:tophat", "height@2:aperture")
                ),
            ],
            "those with `starlet_l1` and `aperture_peaks` instead": [
                *pixels,
                "starlet_l1",
                "aperture_peaks",
            ],
        }
        pipelines = {name: make_pipeline(suite, own, "lsst") for name, own in choices.items()}
        ready = prepared(suite, pipelines, None, run)
        times = best_times(*(partial(measure_many, suite, {"": p}, run) for p in ready.values()))
        for name, seconds in zip(ready, times, strict=True):
            row(f"{side}²", name, 1e9 * seconds / maps.size, seconds / times[0])


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1), torch.no_grad():
        run_sections([codes, costs], sys.argv[1:])
