"""The measures against analytic cases, SciPy, and the paper's own code on real maps."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

import wlpeaks as wl
from wlpeaks import reference

REAL_MAPS = ["columbia_256.fits", "ramses_350.fits", "kappatng_512.fits", "massivenus_320.fits"]


def test_a_single_spike(device):
    kappa = np.zeros((9, 14))
    kappa[3, 8] = 3
    expected = {"row": 3, "col": 8, "height": 3, "laplace1": 10, "laplace2": 12, "roberts": 12}
    expected["sobel"] = 3 * (4 * 2 + 4 * np.sqrt(2)) / 8
    peaks = wl.find_peaks(kappa, list(expected)[2:], device=device)
    assert {name: values.item() for name, values in peaks.items()} == pytest.approx(expected)


def test_against_scipy_filters(device, rng):
    kappa, kernel = rng.normal(size=(50, 61)), rng.normal(size=(3, 5))
    ring = np.ones((3, 3))
    ring[1, 1] = 0
    peaks = wl.find_peaks(kappa, {"g": "sobel", "k": kernel}, boundary="periodic", device=device)
    is_peak = kappa > ndimage.maximum_filter(kappa, footprint=ring, mode="wrap")
    assert_array_equal([peaks["row"], peaks["col"]], np.nonzero(is_peak))
    gradient = np.hypot(*(ndimage.sobel(kappa, axis, mode="wrap") for axis in (0, 1)))
    assert_allclose(peaks["g"], ndimage.correlate(gradient, ring / 8, mode="wrap")[is_peak])
    assert_allclose(peaks["k"], ndimage.correlate(kappa, kernel, mode="wrap")[is_peak])


@pytest.mark.parametrize("measure", ["height", "laplace1", "laplace2", "roberts", "sobel"])
def test_flips_and_transposes_change_nothing(rng, measure):
    kappa = rng.normal(size=(40, 57))
    expected = np.sort(wl.find_peaks(kappa, measure)[measure])
    for view in (kappa.T, kappa[::-1], kappa[:, ::-1]):
        assert_allclose(np.sort(wl.find_peaks(view, measure)[measure]), expected, rtol=1e-13)


@pytest.mark.parametrize("name", REAL_MAPS)
def test_counts_of_the_published_code(device, real_data, name):
    kappa = wl.read_map(real_data / "maps" / name)
    for key, expected in json.loads((real_data / "expected_counts.json").read_text())[name].items():
        measure, _, boundary = key.partition("_")
        how = (measure, wl.paper_edges(measure), None, boundary or "drop", None, device)
        assert wl.peak_counts(np.asarray(kappa, float), *how).tolist() == expected
        assert (
            np.abs(wl.peak_counts(kappa, *how) - expected).sum() <= 4
        )  # Two peaks may cross an edge.


def test_sobel_of_the_published_code(device, real_data):
    rows, cols, values = np.loadtxt(
        real_data / "expected_sobel_published.csv", delimiter=",", skiprows=1
    ).T
    kappa = np.asarray(wl.read_map(real_data / "maps" / "columbia_256.fits"), float)
    peaks = wl.find_peaks(kappa, "sobel_published", device=device)
    inside = (peaks["row"] <= rows.max()) & (peaks["col"] <= cols.max())
    assert_array_equal([peaks["row"][inside], peaks["col"][inside]], [rows, cols])
    assert_allclose(peaks["sobel_published"][inside], values, rtol=1e-7)  # The file has 9 decimals.


def test_degrade_is_the_block_mean(rng):
    maps = rng.normal(size=(2, 23, 31))
    assert_allclose(wl.degrade(maps, 5), maps[:, :20, :30].reshape(2, 4, 5, 6, 5).mean(axis=(2, 4)))


def test_philox_known_answer():
    """From the test vectors of Random123."""
    words = reference.philox([0, 0, 0, 0], 0)
    assert [int(word) for word in words] == [0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48]


def test_noise_has_the_variance_and_tails_of_a_gaussian():
    noise = wl.add_shape_noise(np.zeros((16, 1000, 1000), "f4"), pixel_arcmin=2, n_gal=8, seed=1)
    z = noise.ravel().astype(float) / (0.4 / np.sqrt(2 * 4 * 8))
    assert abs(z.mean()) < 4 / np.sqrt(z.size)
    assert abs(z.var() - 1) < 4 * np.sqrt(2 / z.size)
    edges = np.concatenate([[-np.inf], np.linspace(-4.75, 4.75, 77), [np.inf]])
    counts = np.histogram(z, edges)[0]
    assert stats.chisquare(counts, z.size * np.diff(stats.norm.cdf(edges))).pvalue > 1e-3


@pytest.mark.parametrize("power", [1, 2])
def test_noise_is_independent_between_pixels_maps_draws_and_seeds(power):
    def field(seed=0, **key):
        values = wl.add_shape_noise(np.zeros((512, 512)), 1.0, seed=seed, **key) ** power
        return (values - values.mean()) / values.std()

    first = field()
    others = [field(1), field(2**32), field(model=1), field(realisation=1), field(draw=1)]
    spectrum = np.fft.rfft2(first)
    lags = [
        np.fft.irfft2(spectrum * np.fft.rfft2(other).conj()).ravel() for other in [*others, first]
    ]
    lags[-1][0] = 0
    assert np.abs(lags).max() / first.size < 6 / 512  # The largest of 1.6 million unit normals.


def test_noise_without_a_seed_is_new_each_time():
    zeros = np.zeros((8, 8))
    assert not np.array_equal(wl.add_shape_noise(zeros, 1.0), wl.add_shape_noise(zeros, 1.0))
