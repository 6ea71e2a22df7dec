"""The top hat, aperture mass and the coarse starlet map."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import wlpeaks as wl
from helpers import awkward_maps, boundaries, cluster_field, mass_map, noise_seen_by
from wlpeaks import reference

SHAPE = (40, 52)
MASK = np.hypot(*(np.indices(SHAPE) - 15)) > 5
NOISE = 0.02 + 0.001 * np.indices(SHAPE)[1]


def jarvis(theta):
    r = np.hypot(*np.mgrid[-40:41, -40:41]) / theta
    return (1 - r**2 / 2) * np.exp(-(r**2) / 2) / (2 * np.pi * theta**2)


@settings(max_examples=40)
@given(awkward_maps(max_side=50), st.sampled_from([0.4, 1, 1.5, 3, 5, 7.3]), boundaries)
def test_the_top_hat_is_the_references(device, sample, radius, boundary):
    kappa, mask = sample
    found = wl.smooth(kappa, radius, 1, "tophat", mask=mask, boundary=boundary, device=device)
    assert_array_equal(found, reference.disc_means(kappa, radius, mask, boundary))


def test_the_top_hat_is_the_mean_within_its_radius(rng):
    kappa = rng.normal(size=(700, 900))
    disc = np.hypot(*np.mgrid[-5:6, -5:6]) <= 5
    expected = ndimage.convolve(kappa, disc / 81, mode="wrap")
    assert_allclose(
        wl.smooth(kappa, 5 * 0.82, 0.82, "tophat", boundary="periodic"), expected, atol=1e-14
    )


@pytest.mark.parametrize("theta", [1, 2.5, 7])
def test_aperture_mass_is_the_convolution_with_its_filter(rng, theta):
    kappa = rng.normal(size=(90, 101)).astype("f4")
    expected = ndimage.convolve(kappa.astype(float), jarvis(theta), mode="wrap")
    found = wl.smooth(kappa, theta, 1, "aperture", boundary="periodic")
    assert_allclose(found, expected, atol=1e-3 * expected.std())


@pytest.mark.parametrize(("name", "value"), [("tophat", 0.37), ("coarse", 0.37), ("aperture", 0)])
@pytest.mark.parametrize("scale", [2, 16])
def test_a_constant_with_holes_has_no_structure(name, value, scale):
    kappa = np.where(MASK, np.float32(0.37), np.float32(99))
    found = wl.smooth(kappa, scale, 1, name, mask=MASK)
    assert_array_equal(found, np.where(MASK, np.float32(value), np.nan))


def test_the_starlet_levels_and_the_coarse_map_add_up_to_the_map(rng):
    kappa = rng.normal(size=SHAPE)
    levels = [wl.smooth(kappa, scale, 1, "starlet") for scale in (2, 4, 8)]
    assert_allclose(sum(levels) + wl.smooth(kappa, 8, 1, "coarse"), kappa, atol=1e-13)


def test_a_gaussian_lens_has_its_aperture_mass_from_either_field():
    """For a unit mass of width s, M_ap = theta^2 U(r; t) / t^2 with t^2 = theta^2 + s^2."""
    x, y = np.meshgrid(*[np.arange(-40.0, 41)] * 2)
    r2 = x**2 + y**2 + 1e-6
    kappa = np.exp(-r2 / 8) / (8 * np.pi)
    tangential = -np.expm1(-r2 / 8) / (np.pi * r2) - kappa
    shear = -tangential * (x + 1j * y) ** 2 / r2
    expected = jarvis(np.sqrt(13)) * 9 / 13
    assert_allclose(wl.smooth(kappa, 1.5, 0.5, "aperture"), expected, atol=2e-4 * expected.max())
    found = wl.aperture_mass(shear, 1.5, 0.5)
    assert_allclose(found[15:-15, 15:-15], expected[15:-15, 15:-15], atol=2e-4 * expected.max())
    assert_allclose(wl.aperture_mass(1j * shear, 1.5, 0.5), 1j * found, atol=1e-12)


def test_aperture_mass_of_shear_is_local(rng):
    shear = rng.normal(size=(2, *SHAPE, 2)) @ [1, 1j]
    whole, masked = wl.aperture_mass(shear, 1, 1), wl.aperture_mass(shear, 1, 1, mask=MASK)
    assert np.isnan(masked[:, ~MASK]).all()
    assert_allclose(masked[:, 26:], whole[:, 26:], atol=1e-14)
    assert_allclose(masked, wl.aperture_mass(np.where(MASK, shear, np.nan), 1, 1))
    with pytest.raises(wl.InputError, match="for convergence"):
        wl.aperture_mass(shear.real, 1, 1)
    with pytest.raises(wl.InputError, match="0.9 pixels"):
        wl.smooth(shear.real, 0.2, 1, "aperture")


@pytest.mark.parametrize("name", ["tophat", "aperture", "coarse"])
@pytest.mark.parametrize("from_shear", [False, True])
def test_noise_in_its_own_units_has_unit_scatter(name, from_shear):
    survey = wl.Survey(
        1.0, mask=MASK, noise=NOISE, from_shear=from_shear, shape=SHAPE
    ).as_in_paper()
    scatter = noise_seen_by(wl.Statistic.parse(f"height@2:{name}:snr"), survey, 3000).std(axis=0)
    # The inversion's noise is known exactly only away from edges.
    tolerance = 0.3 if from_shear and name != "aperture" else 0.06
    assert np.abs(scatter[MASK] - 1).max() < tolerance and abs(np.median(scatter[MASK]) - 1) < 0.02


def test_a_survey_of_shear_takes_aperture_mass_straight_from_it(tmp_path, run):
    mass = mass_map(cluster_field(30, 30_000), 1.0, smoothing_arcmin=1)
    wl.write_mass_map(tmp_path / "m.fits", mass)
    suite = wl.mock_suite([(0.3, 0.8)], 3, pixels=48, field_deg=0.8)
    survey = mass.survey().as_in_paper()
    summaries = wl.measure(suite, "moments@2:aperture", survey)
    direct = wl.aperture_mass(mass.e.shear, 2, 1.0)
    for key, kappa, expected in [("E", mass.e, direct.real), ("B", mass.b, direct.imag)]:
        for given_ in (
            kappa,
            wl.read_map(tmp_path / "m.fits", key=key),
            getattr(wl.read_mass_map(tmp_path / "m.fits"), key.lower()),
        ):
            assert_allclose(summaries.measure(given_), wl.summarise(expected, "moments"), 1e-3)
    assert direct.real.max() > 3 * np.abs(direct.imag).max()
    with pytest.raises(wl.InputError, match="does not hold"):
        summaries.measure(wl.Map(mass.e.data, 1.0, smoothing_arcmin=1))
    wl.measure(suite, "aperture_peaks", survey)
    with pytest.raises(wl.InputError, match="smoothed already"):
        wl.measure(suite, "starlet_l1", survey)


def test_aperture_peaks_from_a_catalogue_to_a_posterior(tmp_path, run):
    wl.write_mass_map(tmp_path / "m.fits", mass_map(cluster_field(30, 30_000, height=0.1), 1.0))
    suite = "mock:models=12,maps=30,pixels=36,field=0.6"
    run(
        "measure",
        suite,
        "-o",
        tmp_path / "a.h5",
        "--like",
        tmp_path / "m.fits",
        "--measure=aperture_peaks",
    )
    assert "S8" in run("fit", tmp_path / "a.h5", tmp_path / "m.fits")[0]


def test_simulations_give_the_same_aperture_mass_through_shear():
    maps = np.array(
        [[kappa.data for kappa in wl.mock_suite([(0.3, 0.8)], 2, pixels=64, field_deg=64 / 60)[0]]]
    )
    survey = wl.Survey(
        1.0, noise=np.full((2, 64, 64), 1e-9), redshift_bins=2, from_shear=True, shape=(2, 64, 64)
    )
    suite = wl.array_suite(maps[None], {"omega_m": [0.3]}, 1.0)
    found = wl.measure(suite, "moments@2:aperture", survey, pairs=True, boundary="periodic")
    planes = np.array([*maps[0], maps[0].mean(axis=0)])
    expected = wl.summarise(planes, "moments@2:aperture", pixel_arcmin=1, boundary="periodic")
    assert_allclose(found.values[0][0], expected.ravel(), 2e-3)
