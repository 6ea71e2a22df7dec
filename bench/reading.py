"""Reading users' files. Usage: python bench/reading.py EARLIER_PYTHON [SECTION...]

The earlier version and this one each run in a process of their own, in turn. The sections `archives`
and `signs` need no earlier version: give - for it.
"""

import gzip
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from astropy.io import fits
from astropy.table import Table

import wlpeaks as wl
from timing import best_times, heading, make_maps, row, run_sections

TIMED = """
import sys, time, warnings, wlpeaks as wl
warnings.simplefilter("ignore")
path, times = sys.argv[1], []
for _ in range(4):
    start = time.perf_counter()
    {}
    times.append(time.perf_counter() - start)
print(min(times))
"""
READ_SUITE = "[kappa.shape for model in wl.open_suite(path{}) for kappa in model]"
MEASURE = "wl.measure(wl.open_suite(path), {}, threads=1)"


def _compare(label: str, code: str, path: Path) -> None:
    def seconds(python: str) -> float:
        return float(subprocess.check_output([python, "-c", TIMED.format(code), path]))

    old, new = np.min(
        [[seconds(p) for p in (sys.argv[1], sys.executable)] for _ in range(2)], axis=0
    )
    row(label, 1000 * old, 1000 * new, old / new)


def _heading(title: str) -> None:
    heading(title, "Input", "Earlier, ms", "Now", "Speed-up")


def catalogues() -> None:
    _heading("A catalogue to a mass map:")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for count, names in [
            (3000, ["a.fits"]),
            (300_000, ["a.csv", "a.ecsv"]),
            (3_000_000, ["a.fits", "a.h5"]),
        ]:
            side = np.sqrt(count / 20) / 60
            table = Table(
                {"ra": rng.uniform(30, 30 + side, count), "dec": rng.uniform(0, side, count)}
            )
            for name in ("e1", "e2", "weight"):
                table[name] = rng.normal(2 * (name == "weight"), 0.2, count).astype("f4")
            for path in (Path(folder, name) for name in names):
                if path.suffix == ".h5":
                    with h5py.File(path, "w") as file:
                        file.update(table.columns)
                else:
                    table.write(path, overwrite=True)
                _compare(
                    f"{count:,} rows, {path.suffix}", "wl.mass_map(path, 1, flip_e2=False)", path
                )


def _write_suite(folder: Path, maps: np.ndarray, suffix: str = ".fits", ours: bool = False) -> Path:
    for i, kappa in enumerate(maps):
        path = folder / f"Om0.{200 + i // 100}_si0.800" / f"WLconv_z1.00_{i % 100:04d}r{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if ours:
            wl.write_map(path, kappa, 1.0)
        else:
            fits.writeto(path, kappa, fits.Header({"ANGLE": len(kappa) / 60}))
    return folder


def maps() -> None:
    _heading("Suites and summaries, on one core:")
    for side, count, suffix, ours in [
        (128, 2000, ".fits", False),
        (1024, 100, ".fits", False),
        (1024, 100, ".fits", True),
        (512, 50, ".fits.gz", False),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            suite = _write_suite(Path(folder), make_maps(count, side, side), suffix, ours)
            label = f"{count:,} {suffix} of {side}²{' with checksums' * ours}"
            _compare(f"{label}: read", READ_SUITE.format(""), suite)
            _compare(
                f"{label}: `height`, `roberts`", MEASURE.format("bins=[0, 0.02, 0.05, 0.1]"), suite
            )
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "kappa.npy"), make_maps(1000, 128, 128))
        Path(folder, "t.csv").write_text(
            "Om,si\n" + "".join(f"0.{i % 9 + 1},0.8\n" for i in range(1000))
        )
        code = READ_SUITE.format(" + '/kappa.npy', labels=path + '/t.csv'")
        _compare("1,000 maps of 128² in one .npy: read", code, Path(folder))
        values = np.ones((100, 500, 200))
        wl.Summaries.from_arrays(values, {"a": range(100)}).save(path := Path(folder, "a.h5"))
        _compare("Summaries of 50,000 maps", "wl.Summaries.load(path)", path)


def _archive(path: Path, count: int, side: int) -> Path:
    rng = np.random.default_rng(0)
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for i in range(count):
            kappa = rng.normal(0, 0.02, (side, side)).astype("f4")
            fits.writeto(buffer := io.BytesIO(), kappa, fits.Header({"ANGLE": side / 60}))
            info = tarfile.TarInfo(f"Om0.{200 + i // 50}_si0.800/WLconv_z1.00_{i % 50:04d}r.fits")
            info.size = buffer.tell()
            archive.addfile(info, io.BytesIO(buffer.getvalue()))
    return path


def _decompress(path: Path) -> None:
    with gzip.open(path) as stream:
        stream.seek(0, os.SEEK_END)


def _measure(path: Path, survey: str) -> None:
    wl.measure(wl.open_suite(path), survey=survey)


def archives() -> None:
    columns = [
        "Maps",
        "zlib once, s",
        "`noiseless` ÷ that",
        "`lsst` ÷ that",
        "`noiseless` ÷ the row above",
    ]
    heading("Opening and measuring one .tar.gz, with bins chosen:", *columns)
    for side, count in [(64, 1000), (256, 200)]:
        with tempfile.TemporaryDirectory() as folder:
            paths = [_archive(Path(folder, f"{n}.tar.gz"), n, side) for n in (count, 10 * count)]
            jobs = [
                _decompress,
                partial(_measure, survey="noiseless"),
                partial(_measure, survey="lsst"),
            ]
            times = best_times(*(partial(job, path) for path in paths for job in jobs), rounds=3)
            for n, (once, plain, noisy) in zip(
                (count, 10 * count), (times[:3], times[3:]), strict=True
            ):
                row(
                    f"{n:,} of {side}²",
                    once,
                    plain / once,
                    noisy / once,
                    plain / times[1] if n > count else None,
                )


def signs() -> None:
    """How often a catalogue that states no convention is accepted."""
    heading("Share accepted, of 100 mock catalogues:", "Field", "Right signs", "Wrong signs")
    rng = np.random.default_rng(2)
    skies = [
        wl.shear_of(k.data)
        for k in wl.mock_suite([(0.3, 0.8)], 20, pixels=360, field_deg=3, seed=2)[0]
    ]

    def lens(height: float, z: np.ndarray) -> np.ndarray:
        u = np.abs(z - 3 - 3j) ** 2 / 0.5
        return -height * (-np.expm1(-u) / u - np.exp(-u)) * np.exp(2j * np.angle(z - 3 - 3j))

    def cosmic(z: np.ndarray) -> np.ndarray:
        return skies[rng.integers(len(skies))][(2 * z.imag).astype(int), (2 * z.real).astype(int)]

    for label, side, count, shear in [
        ("6′, 2,800 galaxies, no lens", 6, 2800, partial(lens, 0)),
        ("The same, κ = 0.25 and σ = 0.5′", 6, 2800, partial(lens, 0.25)),
        ("The same, κ = 0.5", 6, 2800, partial(lens, 0.5)),
        ("9 deg², 6 galaxies per arcmin²", 180, 194_400, cosmic),
    ]:
        accepted: Counter[bool] = Counter()
        for _ in range(100):
            z = rng.uniform(0, side, (count, 2)) @ [1, 1j]
            e = shear(z) + rng.normal(0, 0.28, (count, 2)) @ [1, 1j]
            for a, b in [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
                table = {
                    "ra": 150 + z.real / 60,
                    "dec": z.imag / 60,
                    "e1": a * e.real,
                    "e2": b * e.imag,
                }
                try:
                    wl.mass_map(table)
                    accepted[a == b == 1] += 1
                except wl.InputError:
                    pass
        row(label, accepted[True] / 100, accepted[False] / 300)


if __name__ == "__main__":
    run_sections([catalogues, maps, archives, signs], sys.argv[2:])
