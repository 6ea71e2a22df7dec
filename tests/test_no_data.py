"""No data is not sky: fill values, blanks, gaps and plateaus."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wlpeaks as wl
from helpers import BLANK, assert_same, cluster_field, mass_map
from wlpeaks.sky.fills import without_fills

KAPPA = np.random.default_rng(0).normal(0, 0.02, (48, 50))
HOLES = {
    "band": np.indices(KAPPA.shape)[0] > 20,
    "most": np.indices(KAPPA.shape)[1] > 9,
    "scattered": np.random.default_rng(1).random(KAPPA.shape) < 0.01,
    "last pixel": KAPPA[-1, -1] == KAPPA,
    "one pixel": KAPPA[7, 8] == KAPPA,
}


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8"])
def test_fill_values_are_masked(device, dtype):
    for name, hole in HOLES.items():
        for fill in [-9999, 99, -9, -999.9, 1e20, *[0, -0.0] * ("pixel" not in name)]:
            given = np.where(hole, fill, KAPPA).astype(dtype)
            assert_array_equal(without_fills(given), np.where(hole, np.nan, given))
            assert not np.isnan(given).any()


def test_other_fills_and_several_at_once():
    hole = HOLES["band"]
    zeros = np.where(hole, 0, KAPPA)
    several = np.where(hole, -9999, np.where(HOLES["one pixel"], 99, KAPPA))
    for filled in (zeros - zeros.mean(), np.where(hole, -1, KAPPA), np.round(zeros * 500)):
        assert_array_equal(np.isnan(without_fills(filled))[22:], True)
        assert not np.isnan(without_fills(filled))[:20].any()
    for flags in (-9999 + KAPPA, -99 - 0.9 * (KAPPA > 0)):
        assert_array_equal(np.isnan(without_fills(np.where(hole, flags, KAPPA))), hole)
    assert_array_equal(np.isnan(without_fills(np.where(hole, 0, 1 + KAPPA))), hole)
    assert_array_equal(np.isnan(without_fills(several)), hole | HOLES["one pixel"])
    assert_array_equal(np.isnan(without_fills(np.stack([0 * KAPPA, zeros]))), [0 * hole, hole])


@pytest.mark.parametrize(
    "sky",
    [
        np.zeros_like(KAPPA),
        np.full_like(KAPPA, 0.1),
        KAPPA * 1e4,
        np.exp(KAPPA * 40),
        np.round(KAPPA * 200).astype("i2"),
        KAPPA.astype("f2"),
        np.minimum(wl.smooth(KAPPA, 4, 1.0), 0.001),
        np.maximum(KAPPA, 0),
        np.exp(-(np.indices(KAPPA.shape, "f4") ** 2).sum(axis=0) / 9),
        100.0 * HOLES["one pixel"],
        np.kron(KAPPA, np.ones((8, 8))),
        np.where(HOLES["one pixel"], 3.0, KAPPA),
    ],
    ids=[
        "empty",
        "constant",
        "units",
        "lognormal",
        "integer",
        "half",
        "clipped",
        "positive",
        "lens",
        "point",
        "enlarged",
        "cluster",
    ],
)
def test_sky_is_not_taken_for_a_fill(sky):
    assert_array_equal(without_fills(sky), sky)


def test_real_maps_have_no_fills_until_they_are_masked(real_data):
    for path in (real_data / "maps").glob("*.fits"):
        assert not np.isnan(without_fills(wl.read_map(path).data)).any()
    kappa, mask = (
        wl.read_map(real_data / "maps" / f"cfht_like{n}_512.fit").data for n in ("", "_mask")
    )
    assert_array_equal(np.isnan(without_fills(kappa * mask)), mask == 0)


@pytest.mark.parametrize("survey", ["noiseless", "lsst", "des"])
@pytest.mark.parametrize("fill", [0, -9999])
def test_a_filled_suite_and_map_are_measured_like_masked_ones(grid_suite, survey, fill):
    maps = np.array([list(model)[:6] for model in grid_suite[:2]])
    outside = np.indices((48, 48))[0] < 10
    filled, masked = (
        wl.measure(
            wl.array_suite(np.where(outside, np.float32(x), maps), {"a": [1, 2]}, 1.0),
            ["height@2", "power"],
            survey,
        )
        for x in (fill, np.nan)
    )
    assert_same(filled, masked)
    observed = [np.where(outside, x, maps[0, 0]) for x in (fill, np.nan)]
    assert_array_equal(*masked.measure(observed, 1.0))
    with pytest.raises(wl.InputError, match="another mask"):
        wl.measure(wl.array_suite(maps, {"a": [1, 2]}, 1.0), "height", survey).measure(
            observed[0], 1.0
        )


def test_a_catalogue_of_peaks_masks_fills_but_the_kernels_do_not():
    filled, masked = (np.where(HOLES["most"], x, KAPPA) for x in (0, np.nan))
    found, expected = (wl.peak_catalogue(wl.Map(kappa, 1.0), 1.0)[0] for kappa in (filled, masked))
    assert len(found["snr"]) and all((found[name] == expected[name]).all() for name in expected)
    assert wl.find_peaks(filled)["col"].max() == 9 > wl.find_peaks(masked)["col"].max()


@pytest.mark.parametrize("blank", [np.nan, np.inf, BLANK, np.ma.masked])
def test_a_blank_pixel_counts_as_zero_in_the_shear_transforms(blank):
    hole = HOLES["one pixel"]
    for transform, field in [(wl.shear_of, KAPPA), (wl.kaiser_squires, wl.shear_of(KAPPA))]:
        holed = np.ma.array(field, copy=True)
        holed[hole] = blank
        expected = np.where(hole, np.nan, transform(np.where(hole, 0, field)))
        assert_allclose(transform(holed).real, expected.real)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("filter", ["gaussian", "starlet"])
def test_a_smoothed_plateau_stays_flat(device, dtype, filter, rng):
    mask = rng.random((70, 90)) > 0.05
    for value, scale in zip(
        rng.uniform(-1, 1, 6).astype(dtype), [0.6, 1, 2, 4, 9, 16], strict=True
    ):
        flat = np.full(mask.shape, value)
        smoothed = wl.smooth(flat, scale, 1.0, filter, mask=mask, device=device)
        assert_array_equal(smoothed[mask], value if filter == "gaussian" else 0)
        name = f"height@{scale}" + ":starlet" * (filter == "starlet")
        assert not wl.summarise(flat, name, [-9, 9], 1.0, device=device).any()


@pytest.mark.parametrize("smoothing", [0, 1.5])
@pytest.mark.parametrize("offset", [(0, 0), (0, 1), (-2, 2)])
def test_an_empty_pixel_does_not_hide_a_cluster(offset, smoothing):
    kappa = 0.05 * KAPPA + 0.3 * np.exp(-((np.indices(KAPPA.shape) - 20) ** 2).sum(axis=0) / 18)
    whole = wl.peak_catalogue(wl.Map(kappa, 1.0), smoothing, noise=0.01)[0]
    kappa[20 + offset[0], 20 + offset[1]] = kappa[40:] = np.nan
    holed, smoothed = wl.peak_catalogue(wl.Map(kappa, 1.0), smoothing, noise=0.01)
    assert np.hypot(holed["row"][0] - 20, holed["col"][0] - 20) <= 1
    assert holed["snr"][0] == pytest.approx(whole["snr"][0], rel=0.1)
    assert np.isnan(smoothed[40:]).all()


@pytest.mark.parametrize(
    ("density", "bins", "pixel"), [(1.4, 1, 2.5), (4, 1, 1.5), (9, 1, 1), (9, 4, 2)]
)
def test_the_default_pixel_follows_the_density(density, bins, pixel):
    galaxies = cluster_field(100, int(density * 1e4), 0.4, 4)
    inside = np.abs(galaxies["ra"] - 150 - galaxies["dec"] + 2) < 0.5  # A diagonal strip.
    galaxies = {name: values[inside] for name, values in galaxies.items()}
    stack = {"redshift": "weight", "redshift_edges": np.linspace(0.5, 2, bins + 1)}
    mass = mass_map(galaxies, **stack)
    assert mass.e.pixel_arcmin == pixel
    for size in (None, 1):
        peaks = wl.peak_catalogue(mass_map(galaxies, size), 3)[0]
        assert np.hypot(peaks["ra"][0] - 150, peaks["dec"][0] - 2) < 0.05 and peaks["snr"][0] > 5
