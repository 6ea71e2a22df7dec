"""Seeded fuzzing of every reader: a damaged file is read, or refused with a message.

WLPEAKS_FUZZ_CASES sets how many mutations each gets.
"""

import os
import tarfile
import warnings

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import wlpeaks as wl

KAPPA = np.random.default_rng(0).normal(size=(12, 12)).astype("f4")
GALAXIES = Table(np.random.default_rng(0).uniform(0, 0.1, (40, 4)), names=["ra", "dec", "e1", "e2"])
TOKENS = [
    b"-1",
    b"0",
    b"99999999999",
    b"1e999",
    b"nan",
    b"'",
    b'"',
    b",",
    b"\n",
    b"\0",
    b"T",
    b"(",
    b"\xff",
    b"    ",
]


def image(path, kind=fits.PrimaryHDU):
    hdu = kind(KAPPA, fits.Header({"ANGLE": 0.2, "CDELT1": 1, "CUNIT1": "arcmin", "PC1_1": 1}))
    fits.HDUList([hdu] if kind is fits.PrimaryHDU else [fits.PrimaryHDU(), hdu]).writeto(path)


def archive(path):
    image(path.with_name("a.fits"))
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as file:
        file.add(path.with_name("a.fits"), "Om0.300_si0.800/WLconv_z1.00_0001r.fits")


def listing(path):
    image(path.with_name("a.fits"))
    path.write_text("title\npath,omega_m,sigma_8,realisation\na.fits,0.3,0.8,1\n")


def read_suite(path):
    return [list(model) for model in wl.open_suite(path)]


CASES = {
    "map.fits": (image, wl.read_map),
    "extension.fits": (lambda path: image(path, fits.ImageHDU), wl.read_map),
    "map.npy": (lambda path: np.save(path, KAPPA), wl.read_map),
    "map.npz": (lambda path: np.savez(path, kappa=KAPPA, pixel_arcmin=1.0), wl.read_map),
    "suite.tar": (archive, read_suite),
    "suite.tar.gz": (archive, read_suite),
    "suite.csv": (listing, read_suite),
    "galaxies.csv": (GALAXIES.write, wl.mass_map),
    "galaxies.fits": (GALAXIES.write, wl.mass_map),
}


@pytest.mark.parametrize("name", CASES)
def test_a_damaged_file_never_gives_a_traceback(tmp_path, rng, name):
    (write, read), path = CASES[name], tmp_path / name
    write(path)
    intact, refused = path.read_bytes(), 0
    places = np.flatnonzero(~np.isin(np.frombuffer(intact, "u1"), [0, 32]))
    for _ in range(int(os.environ.get("WLPEAKS_FUZZ_CASES", 150))):
        damaged = bytearray(intact)
        for at in rng.choice(places[: rng.choice([150, 600, len(places)])], rng.integers(1, 4)):
            token = TOKENS[rng.integers(len(TOKENS))] if rng.random() < 0.7 else rng.bytes(1)
            damaged[at : at + len(token)] = token
        path.write_bytes(damaged[: rng.integers(len(intact)) if rng.random() < 0.1 else None])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                read(path)
        except wl.InputError:
            refused += 1
    assert refused
