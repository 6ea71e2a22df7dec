"""wlpeaks beside the alternatives, on the CPU. Usage: python bench/compare.py [SECTION...]"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from threadpoolctl import threadpool_limits

import rivals
import wlpeaks as wl
from timing import EDGES, best_times, command, heading, linked_suite, make_maps, row, run_sections
from wlpeaks import _native, reference
from wlpeaks._runtime.run import Run
from wlpeaks.workflows.forecasting import draw_surveys

MEASURES = ("height", "laplace1", "roberts", "sobel")


def kernels() -> None:
    single = make_maps(64, 1024, 1024)
    heading(
        f"One core, 64 maps of 1024² with peaks on {rivals.numpy_peaks(single[0]).mean():.1%} of the pixels:",
        *(
            "Set",
            "Type",
            "Measure",
            "ms per map",
            "× `max()`",
            "Numba ÷ wlpeaks",
            "NumPy ÷ wlpeaks",
        ),
    )
    sets = _native.instruction_sets()[::-1]
    for name, maps in [*((s, single) for s in sets), (sets[0], single.astype(float))]:
        _native.cap_instruction_set(name)
        for measure in MEASURES:
            ours = partial(wl.peak_counts, maps, measure, EDGES, threads=1)
            numba = partial(rivals.numba_counts, maps, measure, EDGES)
            numpy = partial(rivals.numpy_counts, maps[0], measure, EDGES)
            assert np.abs(ours() - numba()).max() < 20 and np.abs(ours()[0] - numpy()).max() < 20
            t, limit, t_numba, t_numpy = best_times(
                ours, maps.max, numba, numpy, rounds=9, seconds=0.6
            )
            row(
                name,
                maps.dtype.name,
                measure,
                t / 64 * 1e3,
                t / limit,
                t_numba / t,
                64 * t_numpy / t,
            )


def packages() -> None:
    import torch
    from lenspack.peaks import find_peaks2d
    from wl_stats_torch.peaks import find_peaks_2d

    np.lib.pad = np.pad  # lenspack calls a name that NumPy 2 removed.
    torch.set_num_threads(1)
    kappa = make_maps(1, 1024, 1024)[0]
    heading("Finding the peaks of one 1024² map, on one core:", "Package", "ms", "÷ wlpeaks")
    times = best_times(
        lambda: wl.find_peaks(kappa, threads=1),
        lambda: find_peaks2d(kappa, ordered=False),
        lambda: find_peaks_2d(torch.from_numpy(kappa), ordered=False),
    )
    for name, t in zip(["wlpeaks", "lenspack", "wl-stats-torch"], times, strict=True):
        row(name, t * 1e3, t / times[0])


def threads() -> None:
    maps = make_maps(64, 1024, 1024)
    heading("Speed-up on two threads:", "Input", *MEASURES)
    for name, data in [("64 maps of 1024²", maps), ("one map of 8192²", maps.reshape(8192, 8192))]:
        pairs = [
            best_times(*(partial(wl.peak_counts, data, m, EDGES, threads=n) for n in (1, 2)))
            for m in MEASURES
        ]
        row(name, *(one / two for one, two in pairs))


def targets() -> None:
    heading("Other jobs, on one core:", "Job", "wlpeaks, ms", "Alternative", "Its time ÷ wlpeaks")
    small = make_maps(1, 128, 128)[0]
    for measure in ("height", "roberts"):
        calls = (partial(f, small, measure, EDGES) for f in (wl.peak_counts, rivals.numpy_counts))
        t, other = best_times(*calls, rounds=2000)
        row(f"one call on a 128² map, {measure}", t * 1e3, "NumPy", other / t)

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "Om0.260_si0.800", f"WLconv_z1.00_{i:04d}r.fits") for i in range(128)]
        for path, kappa in zip(paths, make_maps(128, 1024, 1024), strict=True):
            wl.write_map(path, kappa, 0.2)
        t, double, plain, quick = best_times(
            lambda: wl.measure(wl.open_suite(folder), "roberts", bins=EDGES, threads=1),
            lambda: [
                rivals.plain_roberts_counts(fits.getdata(p).astype(float), EDGES) for p in paths
            ],
            lambda: [rivals.plain_roberts_counts(fits.getdata(p), EDGES) for p in paths],
            lambda: [
                rivals.numpy_counts(fits.getdata(p).astype("f4"), "roberts", EDGES) for p in paths
            ],
        )
        row(
            "a cached 1024² FITS file to Roberts counts",
            t / 128 * 1e3,
            "astropy and plain NumPy",
            plain / t,
        )
        row("the same", t / 128 * 1e3, "that script in float64, as published", double / t)
        row("the same", t / 128 * 1e3, "astropy and tuned NumPy", quick / t)

    values = (
        np.random.default_rng(0).poisson(np.geomspace(3000, 5, 22), (96, 512, 22)).astype(float)
    )
    fit = wl.TemplateFit(wl.Summaries.from_arrays(values, {"a": np.arange(96)}), threads=1)
    y, covariances = values.reshape(-1, 22), [np.cov(v.T) for v in values]
    t, other = best_times(
        lambda: fit.predict(y), lambda: reference.chi2(y, fit.means, covariances).argmin(axis=1)
    )
    row("χ² of 49,152 histograms against 96 templates", t * 1e3, "NumPy matrix products", other / t)
    model = wl.mock_suite(1, 16)[0]
    row(
        "a 1024² mock map at the fiducial",
        best_times(lambda: list(model))[0] / 16 * 1e3,
        None,
        None,
    )


def surveys() -> None:
    heading(
        "Noisy `lsst` maps of 204², on one core:",
        "Job",
        "wlpeaks, µs per map",
        "Alternative",
        "Its time ÷ wlpeaks",
    )
    suite, rng = wl.mock_suite(1, 128, pixels=204), np.random.default_rng(0)
    model, maps = suite[0], np.array([kappa.data for kappa in suite[0]])
    suite = wl.array_suite(maps[None], suite.parameters, suite.geometry.pixel_arcmin)

    def draw(pipeline: wl.Pipeline, count: int, threads: int = 1) -> np.ndarray:
        return draw_surveys(
            pipeline, model, maps, model.realisations, 37, count, Run(threads)
        ).vectors

    paper = wl.measure(suite, ["height", "sobel"], "lsst", bins=4 * EDGES - 0.1).pipeline
    t, other = best_times(
        partial(draw, paper, 200),
        partial(rivals.numpy_survey, maps, paper.survey.sigma, EDGES, rng),
    )
    row("noise, height and Sobel", t / 7400 * 1e6, "NumPy", other / 128 / (t / 7400))
    many = wl.measure(suite, "multiscale", "lsst")
    peaks = many.select(*list(many.blocks)[:-1]).pipeline
    noisy = wl.add_shape_noise(maps, peaks.survey.pixel_arcmin, seed=1)
    how = peaks.statistics, peaks.survey.pixel_arcmin
    t, plain, tuned = best_times(
        lambda: peaks.summarise(noisy, threads=1),
        lambda: [rivals.scipy_filters_multiscale(kappa, *how) for kappa in noisy],
        lambda: [rivals.scipy_multiscale(kappa, *how) for kappa in noisy],
    )
    row("the `multiscale` peak statistics", t / 128 * 1e6, "SciPy filters", plain / t)
    row("the same", t / 128 * 1e6, "SciPy smoothing and tuned NumPy", tuned / t)
    row(
        "those with noise and the power spectrum",
        best_times(partial(draw, many.pipeline, 30))[0] / 1110 * 1e6,
        None,
        None,
    )

    heading("10,000 surveys of 37 of those maps, on two cores:", "Measures", "Seconds")
    for steepness in ("sobel", "sobel_published"):
        pipeline = wl.measure(suite, ["height", steepness], "lsst").pipeline
        start = time.perf_counter()
        draw(pipeline, 10_000, 2)
        row(f"`height` and `{steepness}`", time.perf_counter() - start)


def catalogues() -> None:
    from lenspack.image.inversion import ks93
    from lenspack.utils import bin2d

    rng, count = np.random.default_rng(0), 10**7
    table = {"ra": rng.uniform(30, 40, count), "dec": rng.uniform(-5, 5, count)}
    table |= {name: rng.normal(0, 0.3, count).astype("f4") for name in ("e1", "e2")}
    table["weight"] = rng.uniform(0.5, 1, count).astype("f4")
    t, other = best_times(
        lambda: wl.mass_map(table, flip_e2=False),
        lambda: ks93(
            *bin2d(
                table["ra"], table["dec"], v=(table["e1"], table["e2"]), w=table["weight"], npix=600
            )
        ),
    )
    heading("10 million galaxies to a 600² map:", "Way", "Seconds", "lenspack ÷ wlpeaks", "Peak MB")
    row("`mass_map`, from memory", t, other / t, None)
    with tempfile.TemporaryDirectory() as folder:
        Table(table).write(f"{folder}/a.fits")
        seconds, memory = command(
            "massmap", f"{folder}/a.fits", "-o", f"{folder}/map.fits", "--no-flip-e2"
        )
        row("`wlpeaks massmap`, from FITS", seconds, None, memory)


def commands() -> None:
    heading(
        f"The command line, on {_native.available_cores()} cores:", "Command", "Seconds", "Peak MB"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        row("`--help`", *command("--help"))
        row("`demo`", *command("demo", "-o", folder / "demo"))
        row(
            "`simulate`, 128 maps of 1024²",
            *command("simulate", "-o", folder / "a", "--models", 1, "--maps", 128),
        )
        for count in (1000, 10_000):
            suite = linked_suite(folder / "a", folder / str(count), count)
            row(
                f"`measure`, {count:,} cached files",
                *command("measure", suite, "-o", folder / f"{count}.h5"),
            )
        row("`evaluate` of those", *command("evaluate", folder / "10000.h5"))
        row(
            "`fit` of one map",
            *command("fit", folder / "10000.h5", next((folder / "a").glob("*/*"))),
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        run_sections(
            [kernels, packages, threads, targets, surveys, catalogues, commands], sys.argv[1:]
        )
