import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wlpeaks as wl
from helpers import listening
from wlpeaks import _native
from wlpeaks.workflows.evaluation import train_and_test

torch = pytest.importorskip("torch")
from wlpeaks.cnn import data, loop, recipes  # noqa: E402
from wlpeaks.cnn.tiles import Tiling  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:the network has learned nothing")
QUICK = {"survey": wl.Survey(1.9, 300), "epochs": 2, "threads": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def suite(suite_folder):
    return wl.open_suite(suite_folder)


@pytest.fixture(scope="module")
def checkpoint(suite, tmp_path_factory):
    path = tmp_path_factory.mktemp("cnn") / "net.h5"
    wl.cnn.train(suite, path, "interpretable", epochs=6, threads=1)
    return path


def weights(trained):
    return torch.cat([p.detach().cpu().flatten() for p in trained.network.parameters()])


@pytest.mark.parametrize(("name", "count"), [("ribli", 1_467_618), ("gupta", 2_649_088)])
def test_parameter_counts(name, count):
    assert sum(p.numel() for p in wl.cnn.build(name).parameters()) == count


@pytest.mark.parametrize("name", ["compact", "ribli", "gupta", "interpretable"])
@pytest.mark.parametrize("size", [10, 13, 33, 102, 256])
def test_any_size_and_number_of_outputs(name, size):
    assert wl.cnn.build(name, size, 5)(torch.zeros(2, 1, size, size)).shape == (2, 5)


def test_without_torch_the_message_names_the_extra():
    code = "import sys; sys.modules['torch'] = None; from wlpeaks.cli import main; main(['kernels', 'a.h5'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1 and "[cnn]" in done.stderr and "Traceback" not in done.stderr


def test_the_loss_falls_and_the_best_epoch_is_kept(checkpoint, suite):
    trained = wl.cnn.load(checkpoint)
    assert trained.history[-1]["loss"] < 0.8 * trained.history[0]["loss"]
    assert trained.test.rmse["S8"] < 0.6 * trained.test.true["S8"].std()
    validation = [m.take(np.isin(m.realisations, trained.split["validation"])) for m in suite]
    errors = [trained.predict(list(m))["sigma_8"] - m.parameters["sigma_8"] for m in validation]
    best = min(trained.history, key=lambda epoch: epoch["error"])
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(best["rmse"]["sigma_8"], rel=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "bfloat16"), ("cuda", "bfloat16"), ("cuda", "float32"), ("cuda", "compiled")],
)
@pytest.mark.parametrize("network", ["compact", "interpretable"])
def test_training_on_each_device_and_in_each_precision(
    suite, tmp_path, monkeypatch, device, precision, network
):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch has no GPU")
    monkeypatch.setattr(recipes.Recipe, "uses_bfloat16", lambda *_: precision != "float32")
    monkeypatch.setattr(loop, "_STEPS_TO_REPAY_COMPILING", 0 if precision == "compiled" else 10**9)
    path = tmp_path / "net.h5"
    trained = wl.cnn.train(suite, path, network, epochs=6, threads=1, device=device)
    assert trained.history[-1]["loss"] < 0.8 * trained.history[0]["loss"]
    assert trained.test.rmse["S8"] < 0.6 * trained.test.true["S8"].std()
    maps = list(suite[0].take(slice(4)))
    on_cpu = wl.cnn.load(path, device="cpu").predict(maps)
    assert_allclose(trained.predict(maps)["sigma_8"], on_cpu["sigma_8"], rtol=1e-3)
    if device == "cpu" or _native.cuda_devices():
        here, there = (wl.measure(suite, trained, device=name).values for name in ("cpu", device))
        assert_allclose(there, here, rtol=1e-4, atol=1e-4)


def test_no_map_leaks_between_the_splits(suite, summaries, monkeypatch):
    trained_on, observe = set(), data.MapStore.observe

    def spy(store, indices, draw, *signals):
        trained_on.update(store.realisations[indices] if draw else [])
        return observe(store, indices, draw, *signals)

    monkeypatch.setattr(data.MapStore, "observe", spy)
    split = wl.cnn.train(suite, **QUICK).split
    assert [len(split[part]) for part in ("train", "validation", "test")] == [24, 4, 12]
    assert len(np.unique(np.concatenate(list(split.values())))) == 40 and trained_on == set(
        split["train"]
    )
    assert_array_equal(split["test"], train_and_test(summaries, "held-out")[1].realisations[0])


def test_copies_of_one_sky_stay_on_one_side(suite):
    grouped = wl.Suite([replace(m, groups=100 + np.arange(40) // 4) for m in suite], "copies")
    trained = wl.cnn.train(grouped, **QUICK)
    assert [len(trained.split[part]) for part in ("train", "validation", "test")] == [6, 1, 3]
    assert len(trained.test) == 3 * 4 * len(suite)


def test_every_tile_comes_once_an_epoch_with_new_noise(suite, monkeypatch):
    monkeypatch.setattr(data, "_GROUP_BYTES", 2**17)
    monkeypatch.setattr(data, "_CACHE_BYTES", 2**16)

    def tiles(survey):
        store = data.MapStore(suite, survey.for_maps_like(suite[0].load(0)), ["omega_m"], 0, 2)
        streams = [
            data.TileStream(store, np.arange(30), Tiling(32), 14, 8, rank, 2) for rank in (0, 1)
        ]
        batches = [list(stream.batches(0, 2)) for stream in streams]
        assert len(batches[0]) == len(batches[1]) == 2 * streams[0].steps_per_epoch
        return np.concatenate([batch.tiles for batch in batches[0] + batches[1]]).reshape(240, -1)

    assert set(np.unique(np.sort(tiles(wl.Survey())), axis=0, return_counts=True)[1]) == {2}
    assert len(np.unique(tiles(wl.Survey(n_gal=1e-6)).max(axis=1))) == 240


@pytest.mark.parametrize(
    ("network", "recipe"), [("compact", "default"), ("ribli", "default"), ("gupta", "paper")]
)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_resumed_run_equals_an_unbroken_one(
    suite, tmp_path, monkeypatch, network, recipe, device
):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch has no GPU")
    how = {"network": network, "recipe": recipe, **QUICK, "device": device}
    unbroken, learn = wl.cnn.train(suite, **how), loop.Trainer._learn
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    for stop in (2, 4):

        def dying(trainer, batch, stop=stop):
            if trainer.step == stop:
                raise KeyboardInterrupt
            learn(trainer, batch)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(loop.Trainer, "_learn", dying)
            wl.cnn.train(suite, tmp_path / "a.h5", **how)
    with pytest.raises(wl.InputError, match="unfinished run with another seed"):
        wl.cnn.train(suite, tmp_path / "a.h5", seed=1, **how)
    resumed = wl.cnn.train(suite, tmp_path / "a.h5", **how)
    assert (
        torch.equal(weights(resumed), weights(unbroken)) and resumed.test.rmse == unbroken.test.rmse
    )
    assert [e["loss"] for e in resumed.history] == [e["loss"] for e in unbroken.history]
    with pytest.raises(FileExistsError):
        wl.cnn.train(suite, tmp_path / "a.h5", **how)
    assert not torch.equal(weights(wl.cnn.train(suite, seed=1, **how)), weights(unbroken))


def test_predictions_average_the_usable_tiles(checkpoint, suite):
    trained, kappa = wl.cnn.load(checkpoint), suite[0].load(0).data.astype("f4")
    tiles = [kappa[y : y + 32, x : x + 32] for y in (0, 32) for x in (0, 32)]
    each = trained.predict([np.tile(tile, (2, 2)) for tile in tiles], 30 / 64)["omega_m"]
    assert_allclose(trained.predict(kappa, 30 / 64)["omega_m"], each.mean(), rtol=1e-5)
    kappa[:9, :9] = -1.6375e30
    assert_allclose(trained.predict(kappa, 30 / 64)["omega_m"], each[1:].mean(), rtol=1e-5)
    with pytest.raises(wl.InputError, match="another pixel scale"):
        trained.predict(kappa, 0.6)


def test_kernels_are_matched_over_shifts_signs_and_rotations(rng):
    kernels = rng.normal(0, 0.1, (32, 7, 7))
    kernels[5, 4:, :3] -= 3 * np.array([[1, 2, 1], [0, 0, 0], [-1, -2, -1]])
    kernels[9, 1:3, 5:] += [[4, 0], [0, -4]]
    first, second, *rest = wl.cnn.inspect_kernels(kernels)
    assert [(m.index, m.template) for m in (first, second)] == [(5, "sobel"), (9, "roberts")]
    assert wl.cnn.chance_match(7, 32) < second.shuffled < 0.75
    assert_allclose(second.centred, [[-1, 0, -1], [0, 4, 0], [-1, 0, -1]], atol=0.1)
    assert second.match > 0.98 and second.chance < 0.01 < min(match.chance for match in rest)
    assert np.median([m.match for m in rest]) == pytest.approx(wl.cnn.chance_match(7), abs=0.03)


@pytest.mark.parametrize(
    ("shape", "side"), [((32, 56), 32), ((100, 250), 50), ((70, 90), 16), ((9, 9), 9)]
)
def test_tiles_cover_the_map(shape, side):
    pixels = np.arange(2 * np.prod(shape)).reshape(1, 2, *shape)
    tiles = Tiling(side).cut(pixels)
    assert tiles.shape[3:] == (2, side, side) and np.prod(tiles.shape[1:3]) == Tiling(side).count(
        shape
    )
    assert_array_equal(tiles[0, 0, 0], pixels[0, :, :side, :side])
    assert len(np.unique(tiles)) > 0.9 * pixels.size


def test_dead_channels_are_no_finding(rng):
    kernels = rng.normal(0, 0.1, (4, 7, 7))
    kernels[2] = np.pad([[0, -1, 0], [-1, 4, -1], [0, -1, 0]], 2) * 1e-27
    assert {match.index for match in wl.cnn.inspect_kernels(kernels)} == {0, 1, 3}
    assert wl.cnn.inspect_kernels(kernels[2:3]) == []
    for match in wl.cnn.inspect_kernels(kernels):
        assert len(match.centred) <= 7 and np.allclose(match.centred, np.rot90(match.centred))


def test_the_route_from_a_network_to_a_peak_statistic(run, checkpoint, suite_folder, tmp_path):
    strongest = json.loads(run("kernels", checkpoint, "-o", tmp_path, "--json")[0])["kernels"][0][
        "index"
    ]
    run(
        "measure",
        suite_folder,
        "-o",
        tmp_path / "a.h5",
        "--measure",
        tmp_path / f"kernel_{strongest}.npy",
    )
    assert f"kernel_{strongest}" in run("evaluate", tmp_path / "a.h5", "--estimator=template")[0]
    assert "omega_m" in run("predict", checkpoint, next(suite_folder.glob("*/*.fits")))[0]
    results = json.loads(run("evaluate", checkpoint, "--json")[0])["results"]
    assert results["interpretable"]["rmse"] == wl.cnn.load(checkpoint).test.rmse
    assert json.loads(run("info", checkpoint, "--json")[0])["finished"]
    assert (
        "a file that wlpeaks train wrote"
        in run("predict", tmp_path / "a.h5", "a.fits", fails=True)[1]
    )


def test_a_finished_network_lasts_until_the_next_is_complete(
    suite, checkpoint, tmp_path, monkeypatch
):
    path = tmp_path / "net.h5"
    path.write_bytes(checkpoint.read_bytes())
    save, notes = loop.Trainer._save, []
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(loop.Trainer, "_save", lambda trainer: save(trainer) or sys.exit(1))
        wl.cnn.train(suite, path, overwrite=True, **QUICK)
    assert path.read_bytes() == checkpoint.read_bytes()
    with pytest.raises(FileExistsError):
        wl.cnn.train(suite, path, **QUICK)
    with listening(notes):
        wl.cnn.train(suite, path, overwrite=True, **QUICK)
    assert notes[0] == f"Carrying on with {path}.partial" and list(tmp_path.iterdir()) == [path]
    assert torch.equal(weights(wl.cnn.load(path)), weights(wl.cnn.train(suite, **QUICK)))


def test_a_pickle_is_never_loaded(tmp_path):
    torch.save({"a": torch.zeros(1)}, tmp_path / "a.pt")
    with pytest.raises(wl.InputError, match="train did not write it"):
        wl.cnn.load(tmp_path / "a.pt")


@pytest.mark.slow
def test_two_processes_learn_what_one_does(suite, suite_folder, tmp_path):
    """With the whole training set as one batch, the two differ only in symmetries and rounding."""
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
    ]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "wlpeaks", "train"]
    options = ["--resolution=1.9", "--epochs=12", "--batch-size=96", "--device=cpu", "--json"]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [*launch, suite_folder, "-o", tmp_path / "a.h5", *options],
        env=env,
        capture_output=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr.decode()
    two = wl.cnn.load(tmp_path / "a.h5")
    one = wl.cnn.train(suite, survey=wl.Survey(1.9), epochs=12, batch_size=96, device="cpu")
    assert (
        json.loads(done.stdout)["results"]["compact"]["n"] == 48 and two.settings["processes"] == 2
    )
    assert np.corrcoef(two.test.predicted["S8"], one.test.predicted["S8"])[0, 1] > 0.9
