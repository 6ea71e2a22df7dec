"""Every public function on inputs that it was not tuned to, on one core, beside the best alternative.

Usage: python bench/sweep.py [SECTION...]
"""

import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from scipy import ndimage
from threadpoolctl import threadpool_limits

import rivals
import wlpeaks as wl
from timing import EDGES, best_times, heading, make_maps, row, run_sections

COLUMNS = ("Job", "wlpeaks, ms", "Best alternative", "Its time ÷ wlpeaks")


def race(job: str, ours: Callable[[], Any], **others: Callable[[], Any]) -> None:
    t, *times = best_times(ours, *others.values(), rounds=5, seconds=0.5)
    row(job, t * 1e3, list(others)[int(np.argmin(times))], min(times) / t)


def counting() -> None:
    heading("`peak_counts`:", *COLUMNS)
    usual, uneven = (
        make_maps(32, 1024, 1024),
        np.sort(np.random.default_rng(0).uniform(0, 0.2, 1001)),
    )
    cases = {
        "odd shape, 1021 × 997": lambda: make_maps(32, 1021, 997),
        "narrow, 1424 × 176": lambda: make_maps(128, 1424, 176),
        "wide, 37 × 20,011": lambda: make_maps(40, 37, 20_011),
        "one map of 16,384²": lambda: np.tile(usual[:1], (1, 16, 16)),
        "100,000 maps of 32²": lambda: np.tile(make_maps(1000, 32, 32), (100, 1, 1)),
        "smooth maps": lambda: make_maps(32, 1024, 1024, blur=4),
        "pure noise": lambda: make_maps(32, 1024, 1024, blur=0),
        "float64": lambda: usual.astype(float),
        "float16": lambda: usual.astype("f2"),
        "big-endian": lambda: usual.astype(">f4"),
        "transposed": lambda: usual.transpose(0, 2, 1),
        "1,000 uneven bins": lambda: usual,
    }
    for title, make in cases.items():
        maps, edges = make(), uneven if "uneven" in title else EDGES
        kind = float if maps.dtype == float else np.float32
        for measure in ("height", "sobel"):
            race(
                f"{title}, {measure}",
                partial(wl.peak_counts, maps, measure, edges, threads=1),
                Numba=lambda m=maps, k=kind, n=measure, e=edges: rivals.numba_counts(
                    np.ascontiguousarray(m, k), n, e
                ),
            )
    mask = ndimage.gaussian_filter(usual[0], 8) > -0.0008
    heading(
        f"A mask that hides {1 - mask.mean():.0%}, as a multiple of the time with none:",
        "Measure",
        "As a mask",
        "As NaN",
        "Periodic instead",
    )
    holed = np.where(mask, usual, np.float32(np.nan))
    for measure in ("height", "roberts", "sobel"):
        count = partial(wl.peak_counts, measure=measure, bins=EDGES, threads=1)
        plain, *times = best_times(
            partial(count, usual),
            partial(count, usual, mask=mask),
            partial(count, holed),
            partial(count, usual, boundary="periodic"),
        )
        row(measure, *(t / plain for t in times))


def _block_means(maps: np.ndarray, factor: int) -> np.ndarray:
    ny, nx = (n // factor * factor for n in maps.shape[1:])
    rows = maps[:, :ny, :nx].reshape(len(maps), -1, factor, nx).sum(axis=2)
    return sum(rows[:, :, i::factor] for i in range(factor)) / factor**2


def _numpy_power(maps: np.ndarray, band: np.ndarray) -> list[np.ndarray]:
    return [np.bincount(band, np.abs(np.fft.rfft2(kappa)).ravel() ** 2) for kappa in maps]


def transforms() -> None:
    heading("Other functions:", *COLUMNS)
    rng, one = np.random.default_rng(0), {"threads": 1}
    for title, maps in [
        ("16 of 1021 × 997", make_maps(16, 1021, 997)),
        ("4,000 of 33²", make_maps(4000, 33, 33)),
    ]:
        for factor in (2, 5):
            race(
                f"`degrade` by {factor}, {title}",
                partial(wl.degrade, maps, factor, **one),
                NumPy=partial(_block_means, maps, factor),
            )
        race(
            f"`add_shape_noise`, {title}",
            partial(wl.add_shape_noise, maps, 1.0, **one),
            NumPy=lambda m=maps: m + np.float32(0.05) * rng.standard_normal(m.shape, np.float32),
        )
        for scale in (1, 8):
            race(
                f"`smooth` by {scale} pixels, {title}",
                partial(wl.smooth, maps, scale, 1.0, **one),
                SciPy=partial(ndimage.gaussian_filter, maps, (0, scale, scale)),
            )
        ell = np.hypot(np.fft.fftfreq(maps.shape[1])[:, None], np.fft.rfftfreq(maps.shape[2]))
        race(
            f"`power_spectrum`, {title}",
            partial(wl.power_spectrum, maps, 1.0),
            NumPy=partial(_numpy_power, maps, (20 * ell).astype(int).ravel()),
        )
    for side in (33, 3001):
        kappa = make_maps(1, side, side)[0]
        race(
            f"`find_peaks` with Roberts, {side}²",
            partial(wl.find_peaks, kappa, "roberts", **one),
            NumPy=lambda k=kappa: (
                np.divmod(p := np.flatnonzero(rivals.numpy_peaks(k)), len(k)),
                rivals.numpy_values(k, "roberts", p),
            ),
        )
        with tempfile.TemporaryDirectory() as folder:
            wl.write_map(path := Path(folder, "a.fits"), kappa, 1.0)
            race(
                f"`read_map`, {side}² FITS",
                partial(wl.read_map, path),
                astropy=lambda p=path: fits.getdata(p).astype("f4"),
            )
    for models, bins, count in [(10, 5, 100), (200, 150, 2000)]:
        values = rng.normal(size=(models, 2 * bins, bins))
        fit, y = (
            wl.TemplateFit(wl.Summaries.from_arrays(values, {"a": np.arange(models)}), **one),
            rng.normal(size=(count, bins)),
        )
        inverses = np.linalg.inv([np.cov(v.T) for v in values])
        race(
            f"`TemplateFit.predict`, {count:,} × {models} templates × {bins} bins",
            partial(fit.predict, y),
            NumPy=lambda y=y, f=fit, c=inverses: np.argmin(
                [
                    np.einsum("ij,ij->i", (y - m) @ p, y - m)
                    for m, p in zip(f.means, c, strict=True)
                ],
                0,
            ),
        )


def _plain_measure(paths: list[Path]) -> list[np.ndarray]:
    return [
        rivals.numpy_counts(fits.getdata(path).astype("f4"), "roberts", EDGES) for path in paths
    ]


def suites() -> None:
    heading("`measure`:", *COLUMNS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "Om0.300_si0.800")
        paths = [folder / f"map_{i}.fits" for i in range(3000)]
        wl.write_map(paths[0], make_maps(1, 33, 33)[0], 1.0)
        for path in paths[1:]:
            path.write_bytes(paths[0].read_bytes())
        race(
            "3,000 FITS files of 33²",
            lambda: wl.measure(wl.open_suite(name), "roberts", bins=EDGES, threads=1),
            astropy=partial(_plain_measure, paths),
        )
    heading("Scaling of `measure` on streamed mocks:", "Ratio", "Value")
    small, large = (wl.mock_suite(4, n, pixels=256, field_deg=0.9) for n in (50, 500))
    run = partial(wl.measure, measures="height", bins=EDGES - 0.05, threads=1)
    few, many = best_times(partial(run, small), partial(run, large), rounds=2)
    row("the time of ten times the maps", many / few)
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as one,
        ProcessPoolExecutor(2, get_context("spawn")) as two,
    ):
        alone, together = best_times(
            partial(run, large, executor=one),
            partial(run, large, executor=two),
            rounds=3,
            seconds=30,
        )
    row("the speed of two one-thread workers over one", alone / together)


if __name__ == "__main__":
    with threadpool_limits(1):
        run_sections([counting, transforms, suites], sys.argv[1:])
