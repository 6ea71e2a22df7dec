"""`fit`, and that Python and the command line give the same numbers."""

import json
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wlpeaks as wl
from helpers import assert_same


@pytest.fixture(scope="module")
def files(grid_suite, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitting")
    wl.measure(grid_suite, survey="lsst", output=folder / "multiscale.h5")
    wl.measure(grid_suite, ["height", "roberts"], bins=4, output=folder / "peaks.h5")
    for i, kappa in enumerate(wl.mock_suite([(0.3, 0.75)], 4, pixels=48, field_deg=0.8, seed=9)[0]):
        wl.write_map(folder / f"{i}.fits", kappa)
    return folder


def test_fit_is_the_posterior_of_the_mean_vector(run, files):
    summaries = wl.Summaries.load(files / "multiscale.h5")
    paths = sorted(files.glob("?.fits"))
    maps = [wl.read_map(path) for path in paths]
    priors = {"omega_m": (0.2, 0.4)}
    y = summaries.measure(maps, add_noise=True).mean(axis=0)
    expected = wl.Emulator(summaries).posterior(y, 4, priors=priors).mean
    for given in (paths, maps, iter(maps), np.array(maps)):
        assert wl.fit(summaries, given, True, priors, pixel_arcmin=1).mean == pytest.approx(
            expected
        )
    out, _ = run(
        "fit", files / "multiscale.h5", *paths, "--add-noise", "--prior=omega_m=0.2:0.4", "--json"
    )
    (printed,) = json.loads(out)["fits"]
    assert printed["constrained"]["S8"]
    assert printed["mean"] == {
        k: pytest.approx(v) if printed["constrained"][k] else None for k, v in expected.items()
    }
    with pytest.raises(wl.InputError, match="True or False"):
        wl.fit(summaries, maps, priors)
    with pytest.raises(wl.InputError, match="within a file"):
        wl.fit(summaries, maps, key="B")
    with pytest.raises(wl.InputError, match="given twice"):
        wl.fit(summaries, [maps[0], paths[0]], add_noise=True)


@pytest.mark.parametrize("name", ["peaks.h5", "multiscale.h5"])
def test_evaluate_agrees(run, files, name):
    summaries = wl.Summaries.load(files / name)
    printed = json.loads(run("evaluate", files / name, "--n-maps=6", "--json")[0])["results"]
    *_, last = printed.values()
    assert last["rmse"] == pytest.approx(wl.evaluate(summaries, n_maps=6).rmse)
    for method, result in wl.evaluate_all(summaries, n_maps=6).items():
        assert printed[method]["rmse"] == pytest.approx(result.rmse)


def test_peaks_agree(run, files, rng, tmp_path):
    ra, dec = rng.uniform(0, 0.5, (2, 20_000))
    e1, e2 = rng.normal(0, 0.3, (2, 20_000))
    mass = wl.mass_map({"ra": ra, "dec": dec, "e1": e1, "e2": e2}, flip_e2=False)
    wl.write_mass_map(tmp_path / "mass.fits", mass)
    for source, arguments, keywords in [
        (mass, [tmp_path / "mass.fits"], {}),
        (mass, [tmp_path / "mass.fits", "--smoothing=0"], {"smoothing_arcmin": 0}),
        (mass, [tmp_path / "mass.fits", "--key=B"], {"key": "B"}),
        (
            wl.read_map(files / "0.fits").data,
            [files / "0.fits", "--smoothing=2"],
            {"smoothing_arcmin": 2, "pixel_arcmin": 1},
        ),
        (wl.read_map(files / "0.fits"), [files / "0.fits", "--n-gal=9"], {"n_gal": 9}),
    ]:
        printed = json.loads(run("peaks", *arguments, "--json")[0])["peaks"]
        for column, values in wl.peak_catalogue(source, **keywords)[0].items():
            assert_allclose([peak[column] for peak in printed], values, rtol=1e-6)


def test_n_body_maps_to_summaries(device, run, real_data, tmp_path):
    for name, scale in [("columbia_256", 0.82), ("massivenus_320", 0.41), ("kappatng_512", 0.29)]:
        table = tmp_path / f"{name}.csv"
        table.write_text(f"path,omega_m\n{real_data / 'maps' / name}.fits,0.3\n")
        suite = wl.open_suite(table, pixel_arcmin=scale)
        summaries = wl.measure(suite, survey="lsst", device=device)
        options = [f"--pixel-arcmin={scale}", "--survey=lsst", f"--device={device}"]
        run("measure", table, "-o", tmp_path / f"{name}.h5", *options)
        assert_same(wl.Summaries.load(tmp_path / f"{name}.h5"), summaries)
        assert_same(wl.measure(suite, survey="lsst"), summaries)
        # Haloes make the highest pixels far higher than the lowest are deep.
        *_, smoothest, _ = summaries.pipeline.statistics
        assert smoothest.edges[-1] > -1.5 * smoothest.edges[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("default::wlpeaks.errors.DataWarning")
def test_the_cosmos_catalogue_to_a_posterior(device, run, real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    catalogue = real_data / "catalogues" / "cosmos_shear.fits"
    suite = "mock:models=16,maps=24,pixels=64,field=2.1"
    run("massmap", catalogue, "-o", "map.fits", "--pixel-arcmin=2", "--flip-e2")
    run("measure", suite, "-o", "a.h5", "--like=map.fits", f"--device={device}")
    (printed,) = json.loads(run("fit", "a.h5", "map.fits", f"--device={device}", "--json")[0])[
        "fits"
    ]

    mass = wl.mass_map(catalogue, 2.0, flip_e2=True)
    summaries = wl.measure(wl.open_suite(suite), survey=mass.survey())
    with warnings.catch_warnings(action="ignore", category=wl.DataWarning):
        posterior, null = (wl.fit(summaries, kappa, device=device) for kappa in (mass, mass.b))
    assert printed["S8"] == pytest.approx(posterior.mean["S8"])
    assert printed["constrained"] == posterior.constrained
    # The mocks are rough, and their sources are not at COSMOS's redshifts.
    assert 0.5 < posterior.mean["S8"] < 1.1
    assert null.mean["S8"] < posterior.mean["S8"] - posterior.std["S8"]
