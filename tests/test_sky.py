"""From a shear catalogue to peaks, and simulations observed like it."""

import json

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import wlpeaks as wl
from helpers import cluster_field, mass_map, noise_seen_by


def lens_catalogue(ra, dec, count=200_000, radius=30, noise=0.0):
    """Galaxies around a Gaussian lens of kappa 0.2 and sigma 3', which is 10' from their middle."""
    rng = np.random.default_rng(0)
    middle = SkyCoord(ra, dec, unit="deg")
    lens = middle.directional_offset_by(1 * units.rad, 10 * units.arcmin)
    sky = middle.directional_offset_by(
        rng.uniform(0, 360, count) * units.deg, radius * np.sqrt(rng.random(count)) * units.arcmin
    )
    x2 = (sky.separation(lens).arcmin / 3) ** 2 / 2
    tangential = 0.2 * ((1 - np.exp(-x2)) / x2 - np.exp(-x2))
    shear = -tangential * np.exp(2j * (np.pi / 2 - sky.position_angle(lens).rad))
    shear += noise * (rng.normal(size=count) + 1j * rng.normal(size=count))
    return {
        "ra": sky.ra.deg,
        "dec": sky.dec.deg,
        "e1": shear.real,
        "e2": shear.imag,
        "weight": rng.uniform(0.5, 1, count),
    }, lens


@pytest.mark.parametrize(("ra", "dec"), [(150, 2), (0.05, -30), (200, 85), (10, -89.8)])
def test_an_analytic_lens_comes_back_in_place(ra, dec):
    catalogue, lens = lens_catalogue(ra, dec)
    mass = wl.mass_map(catalogue)
    peaks, _ = wl.peak_catalogue(mass)
    top = peaks["height"].argmax()
    assert SkyCoord(peaks["ra"][top], peaks["dec"][top], unit="deg").separation(lens).arcmin < 0.75
    distance = (
        WCS(mass.header).pixel_to_world(*np.indices(mass.e.shape)[::-1]).separation(lens).arcmin
    )
    near = distance < 12
    assert np.std((mass.e.data - 0.2 * np.exp(-((distance / 3) ** 2) / 2))[near]) < 0.002
    assert np.abs(mass.b[near]).max() < 0.005


@pytest.mark.parametrize("dec", [2, 89.9])
@pytest.mark.parametrize(
    ("signs", "advice"),
    [
        ((1, -1), "`flip_e2=True`"),
        ((-1, 1), "`flip_e1=True`"),
        ((-1, -1), "`flip_e1=True` `flip_e2=True`"),
    ],
)
def test_a_wrong_sign_is_named(dec, signs, advice):
    catalogue = lens_catalogue(40, dec, noise=0.2)[0]
    wrong = catalogue | {"e1": signs[0] * catalogue["e1"], "e2": signs[1] * catalogue["e2"]}
    with pytest.raises(wl.InputError, match=f"use {advice}$"):
        wl.mass_map(wrong)
    with pytest.warns(wl.DataWarning, match=f"use {advice}$"):
        assert not wl.mass_map(wrong, flip_e2=False).header["FLIPE2"]
    assert_array_equal(
        wl.mass_map(wrong, flip_e1=signs[0] < 0, flip_e2=signs[1] < 0).e, wl.mass_map(catalogue).e
    )


@pytest.mark.filterwarnings("default::wlpeaks.errors.DataWarning")
def test_cosmos_peaks_are_clusters(run, real_data, tmp_path):
    command = [
        "massmap",
        real_data / "catalogues" / "cosmos_shear.fits",
        "--pixel-arcmin",
        0.5,
        "-o",
    ]
    assert "use --flip-e2\n" in run(*command, tmp_path / "wrong.fits", fails=True)[1]
    assert "warning" in run(*command, tmp_path / "wrong.fits", "--no-flip-e2")[1]
    assert "warning" not in run(*command, tmp_path / "map.fits", "--flip-e2")[1]
    run("peaks", tmp_path / "map.fits", "-o", tmp_path / "peaks.csv")
    peaks = Table.read(tmp_path / "peaks.csv")
    clusters = SkyCoord(
        np.loadtxt(real_data / "catalogues" / "cosmos_xray_clusters.txt", usecols=(1, 2)),
        unit="deg",
    )
    sky = SkyCoord(peaks["ra"][:10], peaks["dec"][:10], unit="deg")
    assert sky[0].separation(SkyCoord(149.93, 2.52, unit="deg")).arcmin < 1
    assert (sky.match_to_catalog_sky(clusters)[1].arcmin < 2).sum() >= 7
    b_scatter = np.nanstd(wl.smooth(wl.read_mass_map(tmp_path / "map.fits").b, 1.5))
    assert peaks["height"][0] / b_scatter == pytest.approx(6.5, abs=0.3)
    assert 6.5 < peaks["snr"][0] < 8 and (tmp_path / "peaks.png").exists()


def test_the_simulated_catalogue_gives_its_true_convergence(real_data):
    path, columns = (
        real_data / "catalogues" / "simulated_shear.fits",
        {"e1": "gamma1", "e2": "gamma2"},
    )
    with pytest.raises(wl.InputError, match="`flip_e1=True` `flip_e2=True`"):
        wl.mass_map(path, **columns)
    mass, galaxies = (
        wl.mass_map(path, smoothing_arcmin=1, flip_e1=True, flip_e2=True, **columns),
        fits.getdata(path),
    )
    x, y = WCS(mass.header).wcs_world2pix(galaxies["ra"], galaxies["dec"], 0)
    true = stats.binned_statistic_2d(
        y, x, galaxies["kappa"], bins=[np.arange(n + 1) - 0.5 for n in mass.e.shape]
    )[0]
    assert (
        np.corrcoef(wl.smooth(true, 1, 1)[5:-5, 5:-5].ravel(), mass.e[5:-5, 5:-5].ravel())[0, 1]
        >= 0.95
    )


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
@pytest.mark.parametrize(("height", "width"), [(0.6, 0.4), (0.5, 1.2), (0, 1)])
def test_the_signs_of_a_small_cluster_field(signs, height, width):
    galaxies = cluster_field(6, 3000, height, width, noise=0.28)
    galaxies |= {"e1": signs[0] * galaxies["e1"], "e2": signs[1] * galaxies["e2"]}
    if height and signs == (1, 1):
        assert np.nanmax(wl.mass_map(galaxies, 0.4, smoothing_arcmin=0.4).e) > 0.2
        return
    advice = f"use {' '.join(f'`flip_e{i}=True`' for i in (1, 2) if signs[i - 1] < 0)}$"
    with pytest.raises(wl.InputError, match=advice if height else "too faint.*flip_e2=False"):
        wl.mass_map(galaxies)


def test_noise_never_confirms_the_signs(run, tmp_path):
    for seed in range(60):
        with pytest.raises(wl.InputError, match="flip_e2"):
            wl.mass_map(cluster_field(6, 1000, 0, seed=seed))
    Table(cluster_field(6, 1000, 0)).write(tmp_path / "a.fits")
    command = ["massmap", tmp_path / "a.fits", "-o", tmp_path / "m.fits"]
    assert "--no-flip-e2 if x" in run(*command, fails=True)[1]
    assert "warning" not in run(*command, "--no-flip-e2")[1]


def test_redshift_bins_and_the_file(run, tmp_path):
    catalogue = lens_catalogue(30, 40, 40_000, 12, 0.05)[0]
    catalogue["z"] = np.tile([0.3, 0.9], 20_000)
    catalogue["e1"][::2] = catalogue["e2"][::2] = 0
    Table(catalogue).write(tmp_path / "a.fits")
    run(
        "massmap",
        tmp_path / "a.fits",
        "-o",
        tmp_path / "m.fits",
        "--redshift",
        "z",
        "--redshift-edges",
        "0,0.5,0.9",
        "--keep-galaxies",
    )
    mass = wl.read_mass_map(tmp_path / "m.fits")
    assert np.nanmax(mass.e[0]) == 0 and np.nanmax(mass.e[1]) > 0.1 and len(mass.galaxies) == 40_000
    assert mass.survey().redshift_bins == 2 and mass.e.pixel_arcmin == pytest.approx(1)
    assert [hdu.name for hdu in fits.HDUList.fromstring((tmp_path / "m.fits").read_bytes())] == [
        "E",
        "B",
        "MASK",
        "NOISE",
        "GALAXIES",
        "GAMMA1",
        "GAMMA2",
    ]
    assert (
        "ra"
        in json.loads(run("peaks", tmp_path / "m.fits", "--redshift-bin", 1, "--json")[0])["peaks"][
            0
        ]
    )
    assert "--redshift-bin" in run("peaks", tmp_path / "m.fits", fails=True)[1]


@pytest.mark.parametrize("ratio", [1, 2, 1.5, 2.4])
def test_resampling_weights_by_area(rng, ratio):
    kappa, factor = rng.normal(size=(25, 31)), round(10 * ratio)
    assert_allclose(
        wl.resample(kappa, ratio), wl.degrade(np.kron(kappa, np.ones((10, 10))), factor), atol=1e-12
    )


def catalogue_of(kappa, rng, noise):
    """Twenty galaxies in each pixel of the corner 40' x 36' of a 1' map, with a hole."""
    rows, cols = np.repeat(np.indices((36, 40)).reshape(2, -1), 20, axis=1)
    rows, cols = (index[np.hypot(rows - 12, cols - 25) > 5] for index in (rows, cols))
    shear = wl.shear_of(kappa)[rows, cols] + noise * (1 + cols / 40) * (
        rng.normal(size=(len(rows), 2)) @ [1, 1j]
    )
    ra, dec = ((index + rng.uniform(-0.49, 0.49, len(rows))) / 60 for index in (cols, rows - 17.5))
    return {"ra": 50 + ra, "dec": dec, "e1": shear.real, "e2": shear.imag}


def test_a_simulation_is_observed_just_like_its_galaxies(grid_suite, rng):
    kappa = grid_suite[4].load(0)
    mass = mass_map(catalogue_of(kappa.data, rng, 0))
    finer = wl.Map(np.kron(kappa.data, np.ones((3, 3))), 1 / 3)
    assert_allclose(np.where(mass.mask, mass.survey().signal(finer), np.nan), mass.e, atol=1e-4)
    with pytest.raises(wl.InputError, match="too small"):
        mass.survey().signal(wl.Map(kappa[:30], 1.0))


@pytest.mark.parametrize("rotate", [False, True])
def test_simulated_noise_is_that_of_the_catalogue(rng, rotate):
    maps = [
        mass_map(catalogue_of(np.zeros((48, 48)), rng, 0.2), smoothing_arcmin=1, keep_galaxies=True)
        for _ in range(40)
    ]
    survey = maps[0].survey(rotate_galaxies=rotate)
    noise = noise_seen_by(wl.Statistic(), survey, 200)
    for part in (np.s_[..., :12], np.s_[..., 28:], np.s_[:, :2]):
        assert np.nanstd(noise[part]) == pytest.approx(
            np.nanstd(np.array([m.e for m in maps])[part]), rel=0.06
        )


@pytest.mark.parametrize("name", ["height:snr", "height@2:snr", "height@4:starlet:snr"])
def test_noise_units_allow_for_the_inversion(rng, name):
    noise = np.ones((48, 48))
    noise[20:28, 20:28] = 0.3
    survey = wl.Survey(1.0, mask=noise > 0, noise=noise, from_shear=True, shape=noise.shape)
    scatter = noise_seen_by(wl.Statistic.parse(name), survey, 2000).std(axis=0)
    assert_allclose(scatter[6:-6, 6:-6], 1, atol=0.08)


@pytest.mark.filterwarnings("default::wlpeaks.errors.DataWarning")
def test_fit_says_what_differs(run, grid_suite, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    catalogue = catalogue_of(grid_suite[4].load(0).data, rng, 0.1)
    holed = {
        name: values[np.hypot(catalogue["ra"] - 50.1, catalogue["dec"]) > 0.03]
        for name, values in catalogue.items()
    }
    cropped = {name: values[catalogue["ra"] < 50.5] for name, values in catalogue.items()}
    others = {
        "mask": mass_map(holed),
        "shape": mass_map(cropped),
        "pixel scale": mass_map(catalogue, 2),
    }
    others["smoothing"] = mass_map(catalogue, smoothing_arcmin=1)
    wl.write_mass_map("data.fits", mass_map(catalogue, keep_galaxies=True))
    run(
        "measure",
        "mock:models=8,maps=24,pixels=70,field=0.8",
        "-o",
        "a.h5",
        "--like",
        "data.fits",
        "--rotate-galaxies",
    )
    assert json.loads(run("fit", "a.h5", "data.fits", "--json")[0])["fits"][0]["good_fit"]
    assert run("fit", "a.h5", "data.fits", "--key", "B")[0] != run("fit", "a.h5", "data.fits")[0]
    for what, mass in others.items():
        wl.write_mass_map("other.fits", mass, overwrite=True)
        assert f"has another {what}" in run("fit", "a.h5", "other.fits", fails=True)[1]
