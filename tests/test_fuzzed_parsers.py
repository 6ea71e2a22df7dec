"""Seeded fuzzing of the parsers that are our own, against other readers where there are any.

WLPEAKS_FUZZ_CASES sets how many inputs each gets.
"""

import io
import os
import re
import warnings
from contextlib import suppress

import numpy as np
import pytest
from astropy.io import fits as astropy_fits
from numpy.testing import assert_array_equal

import wlpeaks as wl
from wlpeaks._runtime import npy
from wlpeaks.io import fits, wcs
from wlpeaks.io.maps import Files
from wlpeaks.suites import realisations
from wlpeaks.suites.names import folder_numbers, is_cosmology

CASES = range(int(os.environ.get("WLPEAKS_FUZZ_CASES", 150)) * 5)
KAPPA = np.arange(48, dtype="f4").reshape(6, 8)
pytestmark = pytest.mark.filterwarnings("ignore")


def joined(rng, tokens, most):
    return "".join(tokens[i] for i in rng.integers(len(tokens), size=rng.integers(1, most)))


def mutated(rng, text, places, tokens):
    text = bytearray(text)
    for at in rng.choice(places, rng.integers(1, 3)):
        token = joined(rng, tokens, 3).encode("latin-1")[: len(text) - at]
        text[at : at + len(token)] = token
    return bytes(text)


def test_the_quick_fits_reader_agrees_with_astropy(rng):
    cards = {"CDELT1": -0.01, "CDELT2": 0.01, "CUNIT1": "deg", "CUNIT2": "deg", "BSCALE": 1}
    cards |= {"BZERO": 0, "OBJECT": "a field", "PC1_1": 1.0, "PC2_2": 1.0}
    astropy_fits.PrimaryHDU(KAPPA, astropy_fits.Header(cards)).writeto(buffer := io.BytesIO())
    intact, agreed = buffer.getvalue(), 0
    places = [card + column for card in range(0, 1200, 80) for column in range(32)]
    tokens = [
        *"0129-+.eED'/= TF_\0\t\xe9",
        "END",
        "BZERO   = ",
        "NAXIS1  = ",
        "cdelt1",
        "1e999",
        "   ",
    ]
    for _ in CASES:
        damaged = mutated(rng, intact, places, tokens)
        with suppress(wl.InputError):
            Files().parse(io.BytesIO(damaged), "a.fits")  # Any other error is a fault.
            if fits._plain_header(io.BytesIO(damaged)):
                data, header = fits.read_image(io.BytesIO(damaged))
                try:
                    expected, keys = fits.read_with_astropy(io.BytesIO(damaged))
                    scale = wcs.pixel_scale(keys, expected.shape)
                except Exception:
                    continue  # astropy is stopped by cards that do not matter here.
                assert_array_equal(data, expected, str(damaged[:1280]))
                assert wcs.pixel_scale(header, data.shape) == scale, damaged[:1280]
                agreed += 1
    assert agreed > len(CASES) / 20


def test_npy_files_agree_with_numpy(tmp_path, rng):
    tokens = [*"0128-,()'<>| fiuUVOSLj[]{}\n\0", "True", "False", "(),", "9" * 12, "\x01", "\x03"]
    path, agreed = tmp_path / "a.npy", 0
    for _ in CASES:
        np.save(buffer := io.BytesIO(), KAPPA.reshape(2, 3, 8).copy(rng.choice(["C", "F"])))
        path.write_bytes(damaged := mutated(rng, buffer.getvalue(), range(6, 80), tokens))
        with suppress(wl.InputError):
            shape, found = npy.shape_of(path), npy.read_file(path)
            expected = np.load(io.BytesIO(damaged))
            assert (shape, found.dtype) == (expected.shape, expected.dtype), damaged[:128]
            assert found.tobytes() == expected.tobytes()
            if found.size and found.ndim > 1:
                assert npy.read_part(path, (len(found) - 1,)).tobytes() == expected[-1].tobytes()
            agreed += 1
    assert agreed


@pytest.mark.parametrize("odd", [b"(True, 48), }", b"(-6, -8), }  "])
def test_npy_shapes_that_numpy_parses_but_cannot_be(tmp_path, odd):
    np.save(path := tmp_path / "a.npy", KAPPA)
    path.write_bytes(path.read_bytes().replace(b"(6, 8), }    ", odd))
    with pytest.raises(wl.InputError, match="a.npy.*header is damaged"):
        wl.open_suite(path)


def test_a_folder_name_is_read_whole_or_refused(rng):
    tokens = [
        "Om0.3",
        "_si0.8",
        "Om",
        "si",
        "s8",
        "w0",
        "AIA",
        "v",
        "z",
        "e",
        "p",
        "0.25",
        *"_-=., ()1089٣",
    ]
    read = 0
    for _ in CASES:
        name = joined(rng, tokens, 9)
        with suppress(wl.InputError):
            if is_cosmology(name):
                values = folder_numbers(name)
                assert all(0 < v <= 1.5 for key, v in values.items() if key == "Om"), name
                decimals = re.findall(r"(?<![\d.])\d+\.\d+(?![\d.]|e-?\d)", name, re.ASCII)
                assert len(values) >= len(decimals) and np.isfinite(list(values.values())).all(), (
                    name
                )
                read += 1
    assert read


def test_folder_names_that_are_written_in_any_style_come_back(rng):
    for _ in CASES:
        keys = ["Om", *rng.choice(["si", "w", "h", "mnv", "AIA", "n_s", "logT"], 3, replace=False)]
        values = {
            key: round(rng.uniform(0.1, 1), rng.integers(1, 6)) for key in rng.permutation(keys)
        }
        values |= {"w": -values["w"]} if "w" in values else {}
        equals, between, point = (
            rng.choice(marks) for marks in (["", "=", "_"], [*"_- ,"], [*".p"])
        )
        name = between.join(f"{k}{equals}{v}".replace(".", point) for k, v in values.items())
        name = rng.choice(["", "run3_", "sims-"]) + name + rng.choice(["", "_v2", " (1)", ".bak"])
        assert is_cosmology(name) and folder_numbers(name) == values, name


def test_file_names_get_different_numbers_or_are_refused(rng):
    tokens = ["k", "kappa", "z", "bin", "mask", "r", "maps/", "{}", "{}", "1.5", "9" * 11, *"_.01٣"]
    for _ in CASES:
        patterns = [joined(rng, tokens, 6) + ".npy" for _ in range(rng.integers(1, 3))]
        names = sorted({p.replace("{}", str(number)) for p in patterns for number in (1, 2, 30)})
        with suppress(wl.InputError):
            maps = realisations.convergence_maps(names, "a folder")
            places = realisations.at_redshift(list(map(realisations.redshift_in, maps)), None, "it")
            found = realisations.numbered(maps, "a folder")
            assert sorted(found.values()) == maps and len(places) == len(maps), names
            assert all(0 <= number < 2**32 for number in found)


def test_a_measure_is_refused_or_runs(rng):
    tokens = ["height", "sobel", "power", "moments", ":starlet", ":snr", ":minima", "@2", "@1.5"]
    tokens += ["nan", "inf", "1e9", "e-9", *"@*:. -_0٣"]
    kappa, ran = rng.normal(size=(16, 16)), 0
    for _ in CASES:
        text = rng.choice(tokens[:4]) + joined(rng, tokens, 4)
        with suppress(wl.InputError), warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            statistic = wl.Statistic.parse(text)
            # A name has its scale to three digits.
            assert wl.Statistic.parse(statistic.name).name == statistic.name, text
            bins = [-9, 0, 9] if statistic.is_histogram else None
            assert np.isfinite(wl.summarise(kappa, statistic, bins, 1.0, noise=1.0)).all(), text
            ran += 1
    assert ran
