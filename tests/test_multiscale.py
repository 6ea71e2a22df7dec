"""Filters, minima, joint histograms, noise units, power spectra and redshift bins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import wlpeaks as wl
from helpers import BLANK, assert_same, noise_seen_by, observed_by_hand
from wlpeaks import reference

EDGES = np.linspace(-0.1, 0.2, 13)


def test_the_gaussian_is_scipys(device, rng):
    kappa = rng.normal(size=(40, 53))
    smoothed = wl.smooth(kappa, 1.2, 0.5, boundary="periodic", device=device)
    assert_allclose(smoothed, ndimage.gaussian_filter(kappa, 2.4, mode="wrap"), atol=1e-14)


def test_starlets_follow_the_a_trous_cascade(rng):
    kappa = coarse = rng.normal(size=(64, 70))
    for step in (1, 2, 4):
        kernel = np.zeros(4 * step + 1)
        kernel[::step] = np.array([1, 4, 6, 4, 1]) / 16
        finer, coarse = coarse, ndimage.correlate(coarse, np.outer(kernel, kernel), mode="wrap")
        assert_allclose(
            wl.smooth(kappa, 2 * step, 1, "starlet", boundary="periodic"),
            finer - coarse,
            atol=1e-14,
        )


@pytest.mark.parametrize(("kind", "level"), [("gaussian", 3), ("starlet", 0)])
def test_a_constant_map_with_a_hole_stays_constant(kind, level):
    mask = np.ones((30, 30), bool)
    mask[5:12, 8:20] = False
    results = [
        wl.smooth(np.where(mask, 3.0, under), 4, 1, kind, mask=mask) for under in (0, 1e9, np.nan)
    ]
    results.append(wl.smooth(np.where(mask, 3.0, BLANK), 4, 1, kind))
    assert_allclose(results[0], np.where(mask, level, np.nan), atol=1e-14)
    assert_array_equal(results[1:], [results[0]] * 3)


@pytest.mark.parametrize(
    "name",
    ["height:snr", "height@1:snr", "height@5:snr", "height@2:starlet:snr", "height@8:starlet:snr"],
)
def test_white_noise_has_unit_variance_at_every_pixel(rng, name):
    mask = np.ones((24, 28), bool)
    mask[5:12, 8:20] = False
    survey = wl.Survey(1.0, mask=mask, noise=rng.uniform(0.5, 2, mask.shape), shape=mask.shape)
    field = noise_seen_by(wl.Statistic.parse(name), survey.as_in_paper(), 4000, seed=1)
    assert_allclose(field.var(axis=0)[mask], 1, atol=5 * np.sqrt(2 / 4000))


def test_each_statistic_is_what_its_name_says(device, grid_suite):
    names = ["sobel@2", "height:minima", "height*roberts@1.5", "power", "laplace2@4:starlet:minima"]
    suite = wl.Suite([grid_suite[4].take(slice(8))], "one")
    summaries = wl.measure(suite, names, "lsst", bins=9, seed=3, device=device)
    assert list(summaries.blocks) == names
    sobel, minima, joint, power, starlet = summaries.pipeline.statistics
    noisy = observed_by_hand(summaries, suite[0], 0, 5, suite[0].load(5))
    noisy -= noisy.mean()
    ell, spectrum = wl.power_spectrum(noisy, 1.0, power.edges)
    expected = [
        reference.peak_counts(wl.smooth(noisy, 2, 1), "sobel", sobel.edges),
        reference.peak_counts(-noisy, "height", minima.edges),
        np.histogram2d(
            *reference.find_peaks(wl.smooth(noisy, 1.5, 1), joint.measures)[2:], joint.axes
        )[0].ravel(),
        1e6 * ell**2 * spectrum / (2 * np.pi),
        reference.peak_counts(-wl.smooth(noisy, 4, 1, "starlet"), "laplace2", starlet.edges),
    ]
    assert_allclose(summaries.values[0][5], np.concatenate(expected), rtol=1e-5)
    assert_allclose(summaries.measure(noisy, 1.0), summaries.values[0][5], rtol=1e-5)


@pytest.mark.parametrize("shape", [(64, 64), (45, 81)])
def test_the_power_of_white_noise_and_of_a_wave(rng, shape):
    pixel = np.radians(2 / 60)
    mask = np.arange(shape[1]) < np.full((shape[0], 1), 40)
    for observed in (None, mask):
        power = wl.power_spectrum(5 + rng.normal(0, 0.1, (3000, *shape)), 2, 6, mask=observed)[1]
        assert_allclose(power.mean(axis=0), (0.1 * pixel) ** 2, rtol=0.03)
    wave = np.cos(2 * np.pi * 9 * np.arange(shape[1]) / shape[1]) * np.ones(shape)
    ell = 2 * np.pi * 9 / (shape[1] * pixel)
    power = wl.power_spectrum(wave, 2, ell * np.array([0.3, 0.9, 1.1, 2]))[1]
    assert power[1] > 1e10 * max(power[0], power[2])


@pytest.mark.parametrize("shape", [(32, 48), (31, 131)])
@pytest.mark.parametrize("hole", [np.s_[3, 4], np.s_[::2], np.s_[:]])
@pytest.mark.parametrize("invalid", [np.nan, np.inf, BLANK])
def test_power_is_that_of_the_valid_pixels_less_their_mean(rng, shape, hole, invalid):
    kappa = rng.normal(3, 1, shape)
    kappa[hole] = invalid
    valid = np.abs(kappa) < 1e9
    pixel = np.radians(1 / 60)
    edges = np.array([2000, 4000, 9000])
    modes = np.fft.fft2(np.where(valid, kappa - (kappa[valid].mean() if valid.any() else 0), 0))
    ell = 2 * np.pi * np.hypot(*np.meshgrid(*(np.fft.fftfreq(n, pixel) for n in shape[::-1])))
    mean = np.histogram(ell, edges, weights=np.abs(modes) ** 2)[0] / np.histogram(ell, edges)[0]
    for dtype in ("f4", ">f8"):
        power = wl.power_spectrum(kappa.astype(dtype), 1, edges)[1]
        assert_allclose(power, mean * pixel**2 / max(valid.sum(), 1), rtol=1e-5)


@pytest.mark.parametrize(
    ("preset", "names"),
    [
        (None, {"pdf:snr", "pdf@0.6:snr", "pdf@4:snr", "power"}),
        ("multiscale", {"height:snr", "sobel@2:snr", "power"}),
        ("Starlet-L1", {"l1@2:starlet:snr", "l1@8:starlet:snr", "l1@8:coarse:snr"}),
        ("aperture_peaks", {"height@1:aperture:snr", "height@4:aperture:snr"}),
    ],
)
def test_presets_ignore_what_is_masked(grid_suite, tmp_path, preset, names):
    mask = np.ones((48, 48), bool)
    mask[10:20, 30:] = False
    maps = np.array([kappa.data for kappa in grid_suite[4]])
    first, second = (
        wl.measure(
            wl.array_suite(np.where(mask, maps, under), {"omega_m": [0.3] * 60}, 1),
            preset,
            survey=wl.Survey(1, 26, mask=mask),
        )
        for under in (np.float32(0), np.float32(99))
    )
    assert_same(first, second)
    assert names <= set(first.blocks)
    first.save(tmp_path / "a.h5")
    assert wl.Summaries.load(tmp_path / "a.h5").pipeline.statistics == first.pipeline.statistics


def test_redshift_bins_have_their_own_noise_and_pair_up():
    suite = wl.array_suite(np.zeros((1, 200, 2, 32, 32), "f4"), {"omega_m": [0.3]}, 1.0)
    survey = wl.Survey(1, (10, 30))
    summaries = wl.measure(
        suite,
        ["power", wl.Statistic("height", [-9, 0, 9], noise_units=True)],
        survey,
        bins=3,
        pairs=True,
    )
    assert list(summaries.blocks) == [
        f"{name}[{bins}]" for name in ("power", "height:snr") for bins in ("0", "1", "0+1")
    ]
    low, high, cross = (
        summaries.select(f"power[{bins}]").values[0].mean(axis=0) for bins in ("0", "1", "0+1")
    )
    assert_allclose(low / high, 3, rtol=0.1)
    assert_allclose(cross / high, 0, atol=0.1)
    pair = noise_seen_by(wl.Statistic(redshift_bins=(0, 1)), summaries.pipeline.survey, 200)
    assert pair.std() == pytest.approx(0.4 / np.sqrt(2 * 40), rel=0.01)
    with pytest.raises(wl.InputError, match="`redshift_bins=`"):
        wl.measure(suite)


def test_mock_stacks_share_their_lenses(tmp_path):
    suite = wl.mock_suite(1, 2, pixels=64, field_deg=0.5, redshift=[0.7, 1.2])
    near, far = stack = suite[0].load(1).data
    assert np.corrcoef(near.ravel(), far.ravel())[0, 1] > 0.6 and far.std() > 1.3 * near.std()
    wl.simulate(suite, tmp_path)
    assert_array_equal(wl.open_suite(tmp_path, redshift=[0.7, 1.2])[0].load(1), stack)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sobel@x", "write it like"),
        ("power@2", "no filter"),
        ("height:starlet", "needs a scale"),
        ("height:snr", "with noise"),
        ("height@9999", "at most"),
    ],
)
def test_bad_statistics_are_named(grid_suite, name, message):
    with pytest.raises(wl.InputError, match=message):
        wl.measure(grid_suite, name)
