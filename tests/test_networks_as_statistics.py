"""A trained network in `measure`, `fit`, `evaluate` and `compare`."""

import json
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import wlpeaks as wl
from wlpeaks._runtime.run import Run
from wlpeaks.inference.scores import Evaluation
from wlpeaks.workflows.unseen import unseen

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore:the emulator leaves out")
QUICK = {"epochs": 1, "batch_size": 16, "threads": 1, "device": "cpu"}
SURVEY = wl.Survey(1.0, 300)
untaught = pytest.mark.filterwarnings("ignore:the network has learned nothing")


def maps_of(suite):
    return np.array([[kappa.data for kappa in model] for model in suite])


@pytest.fixture(scope="module")
def network(grid_suite):
    return wl.cnn.train(grid_suite, survey=SURVEY, **QUICK | {"epochs": 12})


@pytest.fixture(scope="module")
def measured(grid_suite, network):
    return wl.measure(grid_suite, ["power", network], SURVEY)


def test_the_vector_is_the_modules_output_for_the_forward_models_map(grid_suite, network, measured):
    model = grid_suite[3].take(np.isin(grid_suite[3].realisations, network.split["test"]))
    pipeline = measured.pipeline
    noisy = pipeline.model.simulate(
        maps_of([model])[0], pipeline.draws(model.key, model.realisations)
    )
    with torch.no_grad():
        by_hand = network.network(
            torch.tensor(noisy.data)[:, None] / network.settings["input_scale"]
        )
    assert_allclose(measured.select("network").values[3], by_hand, atol=1e-4)


def test_the_training_realisations_are_left_out(grid_suite, network, measured):
    for numbers in measured.realisations:
        assert_array_equal(numbers, network.split["test"])
    alone = wl.measure(grid_suite, "height", SURVEY).with_realisations(network.split["test"])
    assert wl.join(measured, alone).n_maps == measured.n_maps == 12 * 18


def test_they_are_known_after_renumbering_rounding_and_a_change_of_cosmology(grid_suite, network):
    order = np.random.default_rng(0).permutation(60)
    shuffled = wl.array_suite(
        maps_of(grid_suite)[:, order].astype("f2"), grid_suite.parameters, 1.0
    )
    kept = wl.measure(shuffled, network, SURVEY).realisations[0]
    originals = grid_suite[0].realisations[order[np.isin(shuffled[0].realisations, kept)]]
    assert len(kept) and np.isin(originals, network.split["test"]).all()

    def others(seed):
        mocks = wl.mock_suite([(0.3, 0.7), (0.22, 0.9)], 60, pixels=48, field_deg=0.8, seed=seed)
        return wl.array_suite(maps_of(mocks), mocks.parameters, 1.0)

    assert_array_equal(
        wl.measure(others(0), network, SURVEY).realisations[0], network.split["test"]
    )
    assert wl.measure(others(1), network, SURVEY).n_maps == 120
    is_test = np.isin(grid_suite[0].realisations, network.split["test"])
    with pytest.raises(wl.InputError, match="every realisation"):
        wl.measure(wl.Suite([grid_suite[0].take(~is_test)], "seen"), network, SURVEY)


ORDERS = {
    "shuffled": np.random.default_rng(0).permutation(720),
    "one missing": np.arange(1, 720),
    "several missing": np.delete(np.arange(720), np.arange(360, 720, 60)),
}


@pytest.mark.parametrize("order", ORDERS)
def test_each_cosmology_may_be_numbered_in_its_own_way(grid_suite, network, order):
    rows = ORDERS[order]
    maps = maps_of(grid_suite).reshape(720, 48, 48)
    suite = wl.array_suite(
        maps[rows], {k: grid_suite.labels(k)[rows] for k in grid_suite.parameters}, 1
    )
    kept = unseen(suite, wl.measure(grid_suite, network, SURVEY).pipeline, Run())
    is_test = np.isin(np.concatenate(grid_suite.skies), network.split["test"])
    wanted = {kappa.tobytes() for kappa in maps[rows][is_test[rows]]}
    assert {kappa.data.tobytes() for model in kept for kappa in model} == wanted


def test_a_group_goes_with_any_of_its_maps(grid_suite, network):
    maps = maps_of(grid_suite)
    labels = grid_suite.parameters | {"group": np.tile(np.arange(60), (12, 2))}
    suite = wl.array_suite(np.concatenate([np.rot90(maps, 1, (2, 3)), maps], 1), labels, 1.0)
    assert wl.measure(suite, network, SURVEY).n_maps == 2 * 12 * 18


@untaught
def test_one_map_of_each_cosmology_and_a_small_footprint(rng):
    labels = {"omega_m": rng.uniform(0.2, 0.4, 200), "sigma_8": rng.uniform(0.6, 1, 200)}

    def new_suite():
        maps = np.full((200, 32, 32), np.nan)
        maps[:, 5:15, 5:15] = rng.normal(0, 0.02, (200, 10, 10))
        return wl.array_suite(maps, labels, 1.0)

    suite = new_suite()
    survey = wl.Survey(mask=~np.isnan(suite[0].load(0).data))
    trained = wl.cnn.train(suite, survey=survey, **QUICK)
    assert len(trained.test) == wl.measure(suite, trained, survey).n_maps == 60
    assert wl.measure(replace(suite, models=suite.models[::-1]), trained, survey).n_maps == 60
    assert wl.measure(new_suite(), trained, survey).n_maps == 200


def test_maps_with_no_parameters_and_common_slips(network, tmp_path):
    for i, kappa in enumerate(wl.mock_suite([(0.3, 0.8)], 3, pixels=48, field_deg=0.8, seed=4)[0]):
        wl.write_map(tmp_path / f"map_{i}.fits", kappa)
    suite = wl.open_suite(tmp_path)
    assert wl.measure(suite, network, SURVEY).n_maps == 3
    assert network.predict(suite, add_noise=True)["omega_m"].shape == (3,)
    for slip, message in [("net.h5", "wl.cnn.load"), (network.network, "wl.cnn.train")]:
        with pytest.raises(wl.InputError, match=message):
            wl.measure(suite, slip, SURVEY)


def test_it_gets_a_posterior_from_the_summaries_file_alone(measured, tmp_path):
    measured.select("network").save(tmp_path / "a.h5")
    fresh = wl.mock_suite([(0.26, 0.8)], 12, pixels=48, field_deg=0.8, seed=5)[0]
    posterior = wl.fit(wl.Summaries.load(tmp_path / "a.h5"), list(fresh), add_noise=True)
    truth = 0.8 * (0.26 / 0.3) ** 0.5
    assert abs(posterior.mean["S8"] - truth) < 3 * posterior.std["S8"] < 0.2
    code = "import sys; import wlpeaks as wl; "
    code += "wl.Emulator(wl.Summaries.load(sys.argv[1])); assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.h5"]).returncode == 0


def test_another_survey_or_a_filter_is_refused(grid_suite, network, measured):
    for survey in (
        "lsst",
        "noiseless",
        replace(SURVEY, mask=np.arange(48**2).reshape(48, 48) > 99),
    ):
        with pytest.raises(wl.InputError, match="give the survey that it was trained with"):
            wl.measure(grid_suite, network, survey)
    assert wl.measure(grid_suite, network, replace(SURVEY, noise_uncertainty=0.01)).n_bins == 16
    with pytest.raises(wl.InputError, match="no filter"):
        network.as_statistic().changed(smoothing_arcmin=2)
    assert list(measured.cut(scales=(2, None)).blocks) == ["power"]


def _scattered(kappa, value):
    kappa = kappa.copy()
    kappa.flat[[100, 1200]] = value
    return kappa


UNLIKE = {
    "noise": lambda kappa: wl.add_shape_noise(kappa, 1.0, 26, seed=1),
    "smoothing": lambda kappa: ndimage.gaussian_filter(kappa, 2),
    "sign": np.negative,
    "units": lambda kappa: 100 * kappa,
    "offset": lambda kappa: kappa + 1,
    "fill": lambda kappa: _scattered(kappa, -1),
}


@pytest.fixture(scope="module")
def noiseless(grid_suite):
    return wl.cnn.train(grid_suite, **QUICK | {"epochs": 4})


@pytest.mark.parametrize("change", UNLIKE)
def test_maps_unlike_the_training_maps_are_refused(grid_suite, noiseless, change):
    maps = maps_of(grid_suite)
    odd = UNLIKE[change](maps[4, 0])
    with pytest.raises(wl.InputError, match="unlike the maps"):
        noiseless.predict(odd, 1.0)
    with pytest.raises(wl.InputError, match="unlike the maps"):
        wl.measure(grid_suite, noiseless).measure(odd, 1.0)
    changed = [[UNLIKE[change](kappa) for kappa in own[:6]] for own in maps]
    with pytest.raises(wl.InputError, match="unlike the maps"):
        wl.measure(wl.array_suite(changed, grid_suite.parameters, 1.0), noiseless)


def test_new_maps_of_the_same_kind_are_not(noiseless, network):
    mocks = wl.mock_suite(
        [(0.2, 0.6), (0.3, 0.8), (0.4, 0.85)], 100, pixels=48, field_deg=0.8, seed=9
    )
    maps = maps_of(mocks)
    assert noiseless.predict(maps, 1.0)["omega_m"].shape == (3, 100)
    assert np.isfinite(network.predict(maps, 1.0, add_noise=True)["sigma_8"]).all()
    with pytest.raises(wl.InputError, match="add_noise"):
        network.predict(maps[0, 0], 1.0)


def test_predict_takes_a_suite(grid_suite, network):
    with pytest.warns(wl.DataWarning, match="504 of these 720 maps"):
        found = network.predict(grid_suite)
    is_test = np.isin(np.concatenate([m.realisations for m in grid_suite]), network.split["test"])
    assert_allclose(found["sigma_8"][is_test], network.test.predicted["sigma_8"], atol=1e-5)


def test_scores_say_whether_the_cosmologies_were_hidden_from_the_network(grid_suite, measured):
    assert "trained on other maps of the hidden" in "".join(wl.evaluate(measured).remarks)
    suite = wl.mock_suite(30, 20, pixels=32, field_deg=0.55)
    trained = wl.cnn.train(suite, hidden_fraction=0.2, test_fraction=0.5, **QUICK | {"epochs": 12})
    hidden = {
        m.parameters["omega_m"] * m.parameters["sigma_8"]
        for m in suite
        if m.key in trained.settings["hidden"]
    }
    assert len(hidden) == 6 and not hidden & set(np.multiply(*trained.seen.cosmologies.values()))
    compared = wl.compare(suite, {"net": trained, "peaks": "height"}, "noiseless")
    for row in compared.values():
        assert set(row.scores.true["omega_m"] * row.scores.true["sigma_8"]) == hidden
    assert compared.summaries.n_maps == 300 and "hidden from the training too" in repr(compared)


def test_a_hybrid_adds_what_its_statistic_lacks(grid_suite, tmp_path):
    def corner(maps):
        return maps[:, :8, :8].std(axis=(1, 2))

    path = tmp_path / "a.h5"
    trained = wl.cnn.train(grid_suite, path, survey=SURVEY, beside=corner, **QUICK | {"epochs": 12})
    summaries = wl.measure(grid_suite, trained, SURVEY)
    assert list(summaries.blocks) == list(wl.measure(grid_suite, [corner, trained], SURVEY).blocks)
    both, alone = (
        wl.evaluate(own, protocol="held-out", parameters=["S8"]).rmse["S8"]
        for own in (summaries, summaries.select("corner"))
    )
    assert list(summaries.blocks) == ["corner", "network"] and both < 0.7 * alone
    kappa = grid_suite[0].load(0)
    with pytest.raises(wl.InputError, match="needs your function corner"):
        wl.cnn.load(path).predict(kappa, add_noise=True)
    with pytest.raises(wl.InputError, match="trained beside your function corner"):
        wl.measure(grid_suite, wl.cnn.load(path), SURVEY)
    assert len(wl.cnn.train(grid_suite, start=path, beside=corner, **QUICK).history) == 13
    again = wl.cnn.load(path, functions=corner)
    assert again.predict(kappa, add_noise=True) == trained.predict(kappa, add_noise=True)


@untaught
@pytest.mark.parametrize("name", ["compact", "ribli"])
def test_masks_and_redshift_stacks(name, tmp_path):
    suite = wl.mock_suite(5, 12, pixels=32, field_deg=0.55, redshift=[0.5, 1])
    mask = np.ones((32, 32), bool)
    mask[:12, :16] = False
    survey = wl.Survey(n_gal=[200, 300], mask=mask)
    wl.cnn.train(suite, tmp_path / "a.h5", name, survey, tile=16, **QUICK)
    trained = wl.cnn.load(tmp_path / "a.h5")
    summaries = wl.measure(suite, ["moments", trained], survey)
    assert list(summaries.blocks) == ["moments[0]", "moments[1]", "network"]
    stack = summaries.pipeline.model.stand_in(suite[2].load(0), 0).data[0]
    scale = summaries.pipeline.survey.pixel_arcmin

    def outputs(pixels):
        return summaries.select("network").measure(pixels, scale)

    assert_array_equal(outputs(np.where(mask, stack, np.float32(0.3))), outputs(stack))
    for i in range(2):
        flipped = stack.copy()
        flipped[i, 16:] = stack[i, 16:, ::-1]
        assert not np.allclose(outputs(flipped), outputs(stack), rtol=1e-6, atol=0)
    assert trained.predict(stack, scale)["omega_m"].shape == ()


def test_a_network_that_has_learned_nothing_says_so(grid_suite, tmp_path, run):
    noise = np.random.default_rng(0).normal(0, 0.02, (12, 30, 16, 16))
    suite = wl.array_suite(noise, grid_suite.parameters, 1.0)
    with pytest.warns(wl.DataWarning, match="has learned nothing: its RMSE"):
        trained = wl.cnn.train(suite, tmp_path / "a.h5", **QUICK)
    assert trained.learned == {"omega_m": False, "sigma_8": False}
    assert "learned nothing" in run("evaluate", tmp_path / "a.h5")[0]
    for use in (lambda: wl.measure(suite, trained), lambda: trained.predict(noise[0, 0], 1.0)):
        with pytest.warns(wl.DataWarning, match="learned nothing"):
            use()


def test_beating_the_scatter_takes_a_clear_gain(rng):
    true = {"a": rng.normal(size=4000)}
    verdicts = [
        Evaluation.of(true, {"a": slope * true["a"] + offset}).beats_scatter["a"]
        for slope, offset in [(0, 0), (0.02, 0), (0.2, 0), (1, 1.5)]
    ]
    assert verdicts == [False, False, True, False]


@pytest.mark.slow
def test_workers_and_a_covariance_set(grid_suite, network, measured):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        remote = wl.measure(grid_suite, ["power", network], SURVEY, executor=pool)
    assert_allclose(remote.values, measured.values, rtol=1e-4, atol=1e-5)
    extra = wl.measure(
        wl.mock_suite([(0.26, 0.8)], 50, pixels=48, field_deg=0.8, seed=3), same_as=measured
    )
    assert wl.Emulator(measured, covariance=extra).covariance_set.n_maps == 50


@pytest.mark.slow
@pytest.mark.filterwarnings("default::wlpeaks.errors.DataWarning")
def test_the_commands(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("simulate", "-o", "suite", "--models", 12, "--maps", 40, "--pixels", 32, "--field", 0.55)
    survey = ["--n-gal", 300]
    trained = json.loads(
        run("train", "suite", "-o", "net.h5", *survey, "--beside=power", "--epochs=12", "--json")[0]
    )
    assert trained["learned"]["sigma_8"]
    run("train", "suite", "-o", "net.h5", "--start", "net.h5", "--epochs", 1, fails=True)
    run("train", "suite", "-o", "more.h5", "--start", "net.h5", "--epochs", 1)
    assert (
        "trained with" in run("measure", "suite", "-o", "a.h5", "--measure=net.h5", fails=True)[1]
    )
    assert "336 maps" in run("measure", "suite", "-o", "a.h5", "--measure=net.h5", *survey)[1]
    assert list(wl.Summaries.load("a.h5").blocks) == ["power", "net"]
    assert "in 68%" in run("evaluate", "a.h5")[0]
    kappa = "suite/Om0.260_si0.800/WLconv_z1.00_0001r.fits"
    assert "S8" in run("fit", "a.h5", kappa, "--add-noise")[0]
    assert "net.h5" in run("compare", "suite", "--measure=net.h5", "--measure=height", *survey)[0]
    assert (
        "S8"
        in run("forecast", "suite", "--measure=net.h5", *survey, "--n-maps=2", "--surveys=9")[0]
    )
    rows = json.loads(run("predict", "net.h5", "suite", "--json")[0])["predictions"]
    assert len(rows) == 480 and {"map", "omega_m", "true_omega_m"} <= set(rows[0])
