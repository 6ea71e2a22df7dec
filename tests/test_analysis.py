"""What an analysis needs around the emulator: unknown noise, cuts, joins and the commands."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wlpeaks as wl
from wlpeaks.workflows.forecasting import reuse_variance


@pytest.fixture(scope="module")
def noisy(grid_suite):
    return replace(wl.measure(grid_suite, "multiscale", "lsst"), mock_redshifts=(1.0,))


@pytest.fixture(scope="module")
def sky():
    return np.array(
        [m.data for m in wl.mock_suite([(0.3, 0.8)], 40, pixels=48, field_deg=0.8, seed=5)[0]]
    )


def test_a_mass_sheet_and_more_noise_move_nothing(noisy, sky):
    emulator = wl.Emulator(noisy)

    def fit(n_gal=26, sheet=0.0, **how):
        # In float32, adding the sheet would round the pixels, and take a rare peak over an edge.
        observed = wl.add_shape_noise(sky, 1.0, n_gal, seed=3).astype(float) + sheet
        return emulator.posterior(noisy.measure(observed, 1.0).mean(axis=0), 40, quiet=True, **how)

    usual, louder = fit(), fit(n_gal=26 / 1.02**2)
    assert fit(sheet=0.01).mean == pytest.approx(usual.mean, abs=1e-3)
    assert louder.mean["noise_level"] - usual.mean["noise_level"] == pytest.approx(0.02, abs=0.005)
    assert louder.mean["S8"] == pytest.approx(usual.mean["S8"], abs=0.5 * usual.std["S8"])
    assert "noise_level" not in fit(fixed={"noise_level": 1}).mean
    assert "mock maps, with sources at z = 1" in repr(usual)


def test_each_map_has_its_own_noise_level_on_any_device(device, grid_suite):
    suite = wl.Suite([grid_suite[0]], "one")
    for survey in (wl.Survey(1, 0.1), wl.Survey(1, noise=np.ones((48, 48)))):
        summaries = wl.measure(
            suite, lambda maps: maps.std(axis=(1, 2))[:, None], survey, device=device
        )
        levels = summaries.per_map("noise_level")
        assert levels.std() == pytest.approx(0.03, rel=0.3)
        assert np.polyfit(np.log(levels), np.log(summaries.values[0][:, 0]), 1)[0] == pytest.approx(
            1, abs=0.2
        )


def test_another_noise_map_is_refused(rng, tmp_path):
    ra, dec, e1, e2 = rng.uniform(0, 0.4, (4, 20_000))
    shallow, deep = (
        wl.mass_map(
            {"ra": ra, "dec": dec, "e1": k * (e1 - 0.2), "e2": k * (e2 - 0.2)}, flip_e2=False
        )
        for k in (1.2, 1)
    )
    model = wl.ForwardModel(deep.survey())
    wl.write_mass_map(tmp_path / "a.fits", shallow)
    assert len(model.accept(deep.e)) == 1
    for kappa in (shallow.e, wl.read_map(tmp_path / "a.fits")):
        with pytest.raises(wl.InputError, match="another noise map"):
            model.accept(kappa)


def test_cuts_are_kept_for_new_maps(noisy, sky):
    assert list(noisy.select("sobel@*").blocks) == ["sobel@1:snr", "sobel@2:snr", "sobel@4:snr"]
    cut = noisy.cut(scales=(2, None), multipoles=(None, 5000), snr=(-1, 3))
    *peaks, power = cut.pipeline.statistics
    assert min(s.smoothing_arcmin for s in peaks) == 2 and max(power.edges) <= 5000
    assert all(s.edges[0] >= -1 and s.edges[-1] <= 3 for s in peaks if s.measure == "height")
    whole = np.concatenate(noisy.values).T.tolist()
    columns = [whole.index(column) for column in np.concatenate(cut.values).T.tolist()]
    assert_allclose(cut.measure(sky[0], 1.0), noisy.measure(sky[0], 1.0)[columns], rtol=1e-5)
    with pytest.raises(wl.InputError, match="cuts nothing"):
        noisy.select("power").cut(snr=(0, 4))


def test_only_the_same_noisy_maps_are_joined():
    def measured(names, suite_seed=0, **how):
        suite = wl.mock_suite(2, 4, pixels=24, field_deg=0.4, seed=suite_seed)
        return wl.measure(replace(suite, name="a suite"), names, "lsst", **how)

    first = measured("height")
    assert_array_equal(
        wl.join(first, measured("power")).values, measured(["height", "power"]).values
    )
    for other, cause in [
        (measured("power", seed=1), "seeds"),
        (measured("power", 1), "different suites"),
        (first, "both"),
    ]:
        with pytest.raises(wl.InputError, match=cause):
            wl.join(first, other)
    theta, x = first.to_arrays()
    assert first.varying == ["omega_m", "sigma_8", "noise_level"]
    assert_array_equal(theta[4, :2], list(first.model(1).values()))
    assert_array_equal(x[4], first.values[1][0])


def test_groups_come_from_a_table_and_are_saved(tmp_path, rng):
    np.save(tmp_path / "maps.npy", rng.normal(size=(4, 16, 16)))
    (tmp_path / "t.csv").write_text("Om,si,Group\n.2,.9,b\n.2,.9,b\n.3,.8,a\n.3,.8,b\n")
    wl.measure(
        wl.open_suite(tmp_path / "maps.npy", labels=tmp_path / "t.csv"), output=tmp_path / "a.h5"
    )
    assert_array_equal(wl.Summaries.load(tmp_path / "a.h5").groups, [[1, 1], [0, 1]])


def test_the_error_of_a_forecast_allows_for_reused_maps(rng):
    squares, variances = [], []
    for _ in range(150):
        members = np.argsort(rng.random((300, 20)), axis=1)[:, :10]
        errors = rng.normal(size=20)[members].mean(axis=1) + rng.normal(0, 0.1, 300)
        squares.append(np.mean(errors**2))
        variances.append(reuse_variance(errors, members))
    assert 0.7 < np.sqrt(np.mean(variances)) / np.std(squares) < 2


@pytest.mark.filterwarnings("default::wlpeaks.errors.DataWarning")
def test_an_emulator_a_vector_and_priors_on_the_command_line(
    run, noisy, sky, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    noisy.save("a.h5")
    run(
        "measure",
        "mock:models=1,maps=40,pixels=48,field=0.8,seed=4",
        "--same-as=a.h5",
        "-o",
        "c.h5",
    )
    cuts = ["--measure=height*", "--scales=1:", "--covariance-set=c.h5"]
    run("emulate", "a.h5", *cuts, "-o", "e.h5")
    y = wl.Emulator.load("e.h5").summaries.measure(sky, 1.0, add_noise=True).mean(axis=0)
    np.savetxt("y.txt", y, header="counts")
    how = [
        "--vector=y.txt",
        "--n-maps=40",
        "--fix=noise_level=1",
        "--json",
        "--overwrite",
        "--chains=c",
    ]
    how += ["--prior=omega_m=0.27:0.33", "--prior=Om=0.3+-0.1", "--prior=omega_m=0.1:0.32"]
    saved, rebuilt = (
        json.loads(run("fit", *source, *how)[0])["fits"][0]
        for source in (["e.h5"], ["a.h5", *cuts])
    )
    assert (
        saved["S8"]
        == pytest.approx(rebuilt["S8"])
        == pytest.approx(0.8, abs=3 * saved["std"]["S8"])
    )
    assert saved["ranges"]["omega_m"] == [0.27, 0.32] and saved["mock_redshifts"] == [1]
    np.save("y.npy", 3 * y)
    assert "BAD FIT" in run("fit", "e.h5", "--vector=y.npy", "--chains=bad", status=3)[0]
    assert "# BAD FIT" in (tmp_path / "bad.txt").read_text()
    assert "wlpeaks emulate" in run("fit", "e.h5", "--vector=y.npy", "--snr=0:3", fails=True)[1]


def test_mocks_on_disk_are_known_as_mocks(suite_folder):
    assert wl.measure(wl.open_suite(suite_folder)).mock_redshifts == (1.0,)
