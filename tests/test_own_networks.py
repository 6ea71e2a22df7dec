"""Users' own modules and loops, and the settings of a run."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wlpeaks as wl

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402

from wlpeaks.cnn import loop  # noqa: E402
from wlpeaks.cnn.density import DensityHead  # noqa: E402
from wlpeaks.cnn.soap import Soap  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:the network has learned nothing")
QUICK = {"epochs": 2, "batch_size": 16, "threads": 1, "device": "cpu"}


class Mine(nn.Module):
    def __init__(self, outputs=3, activation=torch.relu):
        super().__init__()
        self.conv = nn.Conv2d(1, 6, 3)
        self.norm = nn.BatchNorm1d(6)
        self.last = nn.Linear(6, outputs)
        self.activation = activation

    def forward(self, tiles):
        features = self.activation(self.conv(tiles)).view(len(tiles), 6, -1).mean(dim=2)
        return self.last(self.norm(features))


def weights(trained):
    return torch.cat([values.flatten() for values in trained.network.state_dict().values()])


def test_a_module_trains_and_loads_only_with_its_like(grid_suite, tmp_path):
    module, path = Mine(), tmp_path / "a.h5"
    before = module.conv.weight.clone()
    trained = wl.cnn.train(grid_suite, path, module, **QUICK | {"epochs": 6})
    assert trained.learned["sigma_8"] and torch.equal(module.conv.weight, before)
    assert b"Mine" not in path.read_bytes()
    kappa = grid_suite[0].load(0)
    assert wl.cnn.load(path, module=Mine()).predict(kappa) == trained.predict(kappa)
    for other, message in [
        (None, "supply the module"),
        (Mine(4), "other layers"),
        (Mine(activation=torch.tanh), "other outputs"),
    ]:
        with pytest.raises(wl.InputError, match=message):
            wl.cnn.load(path, module=other)
    summaries = wl.measure(grid_suite, trained)
    summaries.save(tmp_path / "b.h5")
    with pytest.raises(wl.InputError, match="supply the module"):
        wl.Summaries.load(tmp_path / "b.h5").measure(kappa)
    again = wl.Summaries.load(tmp_path / "b.h5", wl.cnn.load(path, module=Mine()))
    assert_array_equal(again.measure(kappa), summaries.measure(kappa))


@pytest.mark.parametrize(
    ("module", "how", "message"),
    [
        (Mine, {}, "not its class"),
        (Mine(activation=nn.functional.dropout), {}, "random even after"),
        ("compact", {"output": wl.Survey()}, "the output file"),
        (nn.Flatten(), {}, "no weights"),
        (nn.Linear(5, 2), {}, r"tiles of the shape \(n, 1, 48, 48\)"),
        (nn.Conv2d(1, 2, 3), {}, "a row for each tile"),
        (Mine(), {"loss": "squared"}, "an output for each of omega_m, sigma_8"),
        ("compact", {"loss": "squared", "beside": "power"}, "needs the loss information"),
        ("compact", {"l2": -1}, "l2 must be"),
        ("compact", {"test_fraction": 0.95}, "test_fraction"),
        ("compact", {"hidden_fraction": 0.9}, "lie inside the others"),
    ],
)
def test_what_cannot_be_trained_is_refused(grid_suite, module, how, message):
    with pytest.raises(wl.InputError, match=message):
        wl.cnn.train(grid_suite, network=module, **how, **QUICK)


@pytest.mark.parametrize("how", [{"network": Mine()}, {"survey": "lsst", "beside": "default"}])
def test_a_resumed_run_equals_an_unbroken_one(grid_suite, tmp_path, monkeypatch, how):
    unbroken, learn = wl.cnn.train(grid_suite, **how, **QUICK), loop.Trainer._learn

    def dying(trainer, batch):
        if trainer.step == trainer.stream.steps_per_epoch + 3:
            trainer._save()
            raise KeyboardInterrupt
        learn(trainer, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Trainer, "_learn", dying)
        wl.cnn.train(grid_suite, tmp_path / "a.h5", **how, **QUICK)
    resumed = wl.cnn.train(grid_suite, tmp_path / "a.h5", **how, **QUICK)
    assert torch.equal(weights(resumed), weights(unbroken))
    assert resumed.test.rmse == unbroken.test.rmse


@pytest.mark.parametrize("names", [["S8"], ["omega_m", "sigma_8", "S8"]])
def test_s8_is_a_target(grid_suite, names):
    trained = wl.cnn.train(grid_suite, parameters=names, **QUICK | {"epochs": 6})
    assert list(trained.predict(grid_suite[0].load(0))) == names and trained.learned["S8"]
    assert_allclose(np.unique(trained.test.true["S8"].round(1)), [0.5, 0.7, 1.0])


def test_a_finished_run_is_taken_further(grid_suite, tmp_path):
    first = wl.cnn.train(
        grid_suite, tmp_path / "a.h5", survey=wl.Survey(1, 300), learning_rate=1e-4, **QUICK
    )
    more = wl.cnn.train(grid_suite, start=tmp_path / "a.h5", **QUICK | {"epochs": 8})
    assert more.history[:2] == first.history and len(more.history) == 10 and more.survey.is_noisy
    assert more.test.rmse["S8"] < first.test.rmse["S8"]
    assert_array_equal(more.split["test"], first.split["test"])
    spoiled = wl.cnn.train(grid_suite, start=more, l2=100, **QUICK)
    assert torch.equal(weights(spoiled), weights(more))
    for name, value in {
        "tile": 24,
        "test_fraction": 0.5,
        "recipe": "paper",
        "network": Mine(),
    }.items():
        with pytest.raises(wl.InputError, match=f"keeps its `{name}=`"):
            wl.cnn.train(grid_suite, start=first, **{name: value})


def test_a_renumbered_suite_puts_no_training_map_among_the_tests(grid_suite):
    first = wl.cnn.train(grid_suite, **QUICK)
    maps = np.array([[kappa.data for kappa in model] for model in grid_suite])
    turned = wl.array_suite(np.roll(maps, 1, axis=1), grid_suite.parameters, 1.0)
    more = wl.cnn.train(turned, start=first, **QUICK)
    originals = np.roll(grid_suite[0].realisations, 1)[np.isin(turned[0].skies, more.split["test"])]
    assert np.isin(originals, first.split["test"]).all()
    assert_array_equal(wl.measure(turned, more).realisations[0], more.split["test"])


def test_l2_shrinks_the_weights_and_leaves_no_denormals(grid_suite, monkeypatch):
    suite = wl.Suite([model.take(slice(10)) for model in grid_suite], "few")
    how = {"network": "interpretable", "tile": 12, "batch_size": 2, "learning_rate": 1e-2}
    how = QUICK | how
    states, save = [], loop.Trainer._save
    monkeypatch.setattr(
        loop.Trainer, "_save", lambda self: save(self) or states.append(self.result.resume)
    )
    free, decayed = (weights(wl.cnn.train(suite, l2=l2, **how)).abs() for l2 in (0, 1))
    assert decayed.median() < 1e-3 * free.median()
    values = np.abs(np.concatenate([v.ravel() for k, v in states[-1].items() if k != "clock"]))
    assert (values == 0).any() and not ((values > 0) & (values < np.finfo("f4").tiny)).any()


def test_the_density_estimator_reaches_a_gaussians_entropy():
    torch.manual_seed(0)
    head = DensityHead(1, 2, [0, 1])
    optimiser = Soap([{"params": list(head.parameters())}])
    factor = torch.tensor([[0.3, 0.0], [0.2, 0.1]])

    def loss(count):
        summary = torch.randn(count, 1)
        return head.loss(summary, summary + torch.randn(count, 2) @ factor.T).mean()

    for step in range(300):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / 300)
        optimiser.zero_grad()
        loss(128).backward()
        optimiser.step()
    entropy = np.log(2 * np.pi * np.e * 0.3 * 0.1)
    assert loss(20_000).item() == pytest.approx(entropy + (0.09 + 0.05) / 2, abs=0.04)


def test_the_dataset_gives_the_forward_models_maps(grid_suite):
    test, train = (wl.cnn.Dataset(grid_suite, "lsst", part, seed=4) for part in ("test", "train"))
    assert len(train) == 12 * 36 and not set(test.realisations) & set(train.realisations)
    summaries = wl.measure(grid_suite, "moments", "lsst", seed=4).with_realisations(
        test.realisations
    )
    observed, labels = next(iter(torch.utils.data.DataLoader(test, len(test))))
    assert observed.shape == (216, 1, 48, 48) and observed.dtype == labels.dtype == torch.float32
    assert_allclose(
        observed.var(dim=(1, 2, 3), correction=0), np.vstack(summaries.values)[:, 0], 1e-4
    )
    assert_allclose(labels[:, 1], summaries.per_map("sigma_8"), 1e-6)

    def epochs():
        torch.manual_seed(1)
        return [train[0][0] for _ in range(2)]

    first, second = epochs()
    assert (first - second).std() == pytest.approx(2**0.5 * 0.4 / 52**0.5, rel=0.12)
    assert torch.equal(first, epochs()[0])


def test_a_module_on_the_command_line(run, suite_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "import wlpeaks as wl\nfrom torch import nn\n"
        "def make(): return nn.Sequential(nn.Conv2d(1, 4, 3), nn.AdaptiveMaxPool2d(1), nn.Flatten())\n"
    )
    run(
        "train", suite_folder, "-o", "a.h5", "--module", "mine.py:make", "--epochs", 1, "--l2", 1e-3
    )
    kappa = next(suite_folder.glob("*/*.fits"))
    assert "--module" in run("predict", "a.h5", kappa, fails=True)[1]
    assert "sigma_8" in run("predict", "a.h5", kappa, "--module", "mine.py:make")[0]
    assert json.loads(run("info", "a.h5", "--json")[0])["l2"] == 1e-3
    with open("mine.py", "a") as file:
        file.write("net = wl.cnn.load('a.h5', module=make())\n")
    run("measure", suite_folder, "-o", "b.h5", "--measure", "mine.py:net")
    assert wl.Summaries.load("b.h5").blocks == {"net": slice(0, 4)}
