"""What version 0.1.0 stored opens whole, and its jobs still give its numbers."""

import gzip
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jobs
import wlpeaks as wl
from helpers import listening

FOLDER = Path(__file__).with_name("0.1.0")
NUMBERS = json.loads((FOLDER / "numbers.json").read_text())


def as_released(settings):
    """The keywords, with the upgrade step that keeps the noise level exact and the maps' means."""
    return settings | {"survey": wl.Survey.of(settings.get("survey", "noiseless")).as_in_paper()}


MEASUREMENTS = {
    k: (suite, as_released(how)) for k, (suite, how) in jobs.measurements(FOLDER).items()
}
JOURNALLED = as_released(jobs.JOURNALLED)
ROUNDING = 2e-5  # Of float32, after a few Fourier transforms.


def contents(path):
    """Every dataset of an HDF5 file, with JSON parsed."""
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset):
            value = item[()]
            found[name] = json.loads(value) if isinstance(value, bytes) else str(value.tolist())

    with h5py.File(path) as file:
        file.visititems(note)
    return found


def unpacked(name, folder):
    (folder / name).write_bytes(gzip.decompress((FOLDER / f"{name}.gz").read_bytes()))
    return folder / name


@pytest.mark.parametrize("name", [*MEASUREMENTS, "foreign", "loose"])
def test_summaries_open_whole(name, tmp_path):
    wl.Summaries.load(FOLDER / f"{name}.h5").save(tmp_path / "again.h5")
    assert contents(tmp_path / "again.h5") == contents(FOLDER / f"{name}.h5")


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_stored_summaries_measure_a_new_map_as_they_did(name, device):
    kappa = jobs.new_map(MEASUREMENTS[name][0])
    found = wl.Summaries.load(FOLDER / f"{name}.h5").measure(kappa, add_noise=True, device=device)
    assert_allclose(found, NUMBERS[name], rtol=ROUNDING, atol=1e-4)


def test_an_observed_map_is_measured_as_it_was(device):
    kappa = wl.read_map(FOLDER / "mass_map.fits")
    found = wl.Summaries.load(FOLDER / "like.h5").measure(kappa, device=device)
    assert_allclose(found, NUMBERS["observed"], rtol=ROUNDING)


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_a_suite_gives_the_same_bins_and_vectors(name, device):
    suite, settings = MEASUREMENTS[name]
    stored = wl.Summaries.load(FOLDER / f"{name}.h5")
    found = wl.measure(suite, **settings, device=device)
    assert (found.blocks, found.area) == (stored.blocks, stored.area)
    assert found.coverage == stored.coverage
    for ours, theirs in zip(found.pipeline.statistics, stored.pipeline.statistics, strict=True):
        assert_allclose(ours.edges, theirs.edges, rtol=ROUNDING, atol=ROUNDING)
    assert_allclose(found.values, stored.values, rtol=ROUNDING, atol=1e-4)
    assert found.values[0].dtype == stored.values[0].dtype


@pytest.mark.filterwarnings("ignore:the fiducial has only")
@pytest.mark.parametrize(
    ("name", "estimator"), [("forecast_templates", "paper"), ("forecast_emulator", "emulator")]
)
def test_a_forecast_writes_all_that_it_did(name, estimator, tmp_path):
    settings = as_released(jobs.forecasts()[name] | {"survey": "lsst"})
    wl.forecast(**settings, estimator=estimator, protocol="held-out", output=tmp_path / "a.json")
    found = json.loads((tmp_path / "a.json").read_text())
    stored = json.loads((FOLDER / f"{name}.json").read_text())
    results = found.pop("results")
    for method, scores in stored.pop("results").items():
        assert scores.keys() <= results[method].keys()
        if estimator == "paper":
            for score in ("n", "rmse", "bias"):
                assert results[method][score] == pytest.approx(scores[score], abs=1e-4)
        else:  # It has another model now, which must do no worse.
            assert results[method]["rmse"]["S8"] < 1.1 * scores["rmse"]["S8"]
    assert found == stored | {"estimator": estimator}


@pytest.mark.parametrize("name", jobs.MASS_MAPS)
def test_mass_maps_open_whole(name):
    stored = wl.read_mass_map(FOLDER / f"{name}.fits")
    made = wl.mass_map(jobs.catalogue(), flip_e2=False, **jobs.MASS_MAPS[name])
    for part in ("e", "b", "mask", "noise"):
        assert_allclose(getattr(stored, part), getattr(made, part), atol=1e-6)
    assert stored.header == pytest.approx(made.header)
    assert stored.e.smoothing_arcmin == made.e.smoothing_arcmin
    if made.galaxies is not None:
        assert_array_equal(stored.galaxies["pixel"], made.galaxies["pixel"])
        assert_allclose(stored.galaxies["amplitude"], made.galaxies["amplitude"], rtol=ROUNDING)


def test_a_chain_opens_in_getdist_and_is_still_written_so(tmp_path):
    getdist = pytest.importorskip("getdist")
    chain = getdist.loadMCSamples(str(FOLDER / "chain"), no_cache=True)
    assert {name: chain.mean(name) for name in NUMBERS["chain"]} == pytest.approx(NUMBERS["chain"])
    weights, minus_log, *columns = np.loadtxt(FOLDER / "chain.txt").T
    samples = dict(zip(NUMBERS["chain"], columns, strict=True))
    wl.Posterior(samples, weights, -minus_log, ("S8",), 0, 0, 1, 0).save_chains(tmp_path / "chain")
    for name in ("chain.txt", "chain.paramnames"):
        assert (tmp_path / name).read_text() == (FOLDER / name).read_text()


@pytest.mark.parametrize(
    ("name", "suite", "expected"),
    [
        (
            "journal_of_arrays.h5",
            jobs.suite(16, 16, maps=10),
            ["Carrying on: 1 of 2 parts are already done"],
        ),
        # The mocks now round otherwise, and so do their bins. No part with the old ones may be used.
        ("journal.h5", jobs.training_suite(), []),
    ],
)
def test_a_stopped_run_carries_on(tmp_path, name, suite, expected):
    shutil.copy(FOLDER / f"{name}.partial", tmp_path)
    notes = []
    with listening(notes):
        resumed = wl.measure(suite, **JOURNALLED, output=tmp_path / name)
    assert notes == expected
    assert_allclose(resumed.values, wl.measure(suite, **JOURNALLED).values, rtol=ROUNDING)


@pytest.mark.parametrize("name", ["network_finished.h5", "network_unfinished.h5"])
def test_checkpoints_open_whole(name, tmp_path):
    pytest.importorskip("torch")
    wl.cnn.load(unpacked(name, tmp_path)).save(tmp_path / "again.h5")
    assert contents(tmp_path / "again.h5") == contents(tmp_path / name)


@pytest.mark.filterwarnings("ignore:the network has learned nothing")
def test_a_network_predicts_as_it_did_and_an_unfinished_one_trains_on(tmp_path):
    pytest.importorskip("torch")
    network = wl.cnn.load(unpacked("network_finished.h5", tmp_path))
    predicted = network.predict(jobs.sky((16, 16)), 1.0, add_noise=True)
    assert predicted == pytest.approx(NUMBERS["network"], rel=1e-6)
    path = unpacked("network_unfinished.h5", tmp_path)
    (first_epoch,) = wl.cnn.load(path).history
    finished = wl.cnn.train(jobs.training_suite(), path, **as_released(jobs.TRAINING))
    assert finished.history[0] == first_epoch and len(finished.history) == 2
