import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wlpeaks as wl

torch = pytest.importorskip("torch")
from wlpeaks.cnn.discovery import random_kernel  # noqa: E402
from wlpeaks.cnn.information import Information, Peaks, rings  # noqa: E402


@pytest.fixture(scope="module")
def planted():
    """Only how a peak's sides stand above its corners depends on the parameter."""
    rng = np.random.default_rng(0)
    amounts = np.linspace(-0.1, 0.1, 9)
    shape = np.array([[-1, 1, -1], [1, 0, 1], [-1, 1, -1]])
    cells = rng.normal(0, 0.3, (9, 60, 8, 8, 3, 3)) + amounts.reshape(-1, 1, 1, 1, 1, 1) * shape
    cells[..., 1, 1] += 3
    return wl.array_suite(cells.swapaxes(3, 4).reshape(9, 60, 24, 24), {"amount": amounts}, 1.0)


@pytest.fixture(scope="module")
def found(planted):
    return wl.cnn.learn_kernels(planted, "noiseless", scales=[0], per_scale=1, threads=1)


def test_the_planted_kernel_is_found(found, planted):
    (kernel,) = found.kernels
    wanted = np.array([[-1, 1, -1], [1, 0, 1], [-1, 1, -1]]) / 8**0.5
    assert abs((kernel * wanted).sum()) / np.linalg.norm(kernel) > 0.97
    assert_array_equal(kernel, np.rot90(kernel))
    assert_array_equal(kernel, kernel.T)
    assert not found.rivals_ahead and found.errors["height"] == 1
    summaries = wl.measure(planted, [found, ["height", "laplace2"]])
    learned, *others = (wl.evaluate(summaries.select(n)).rmse["amount"] for n in summaries.blocks)
    assert learned < 0.5 * min(others)


def test_kernels_that_beat_no_baseline_are_no_discovery(planted):
    with pytest.warns(wl.DataWarning, match="no discovery.*random"):
        wl.cnn.learn_kernels(planted, "noiseless", scales=[0], per_scale=1, steps=1)


def test_the_information_is_fishers(rng):
    labels = np.repeat(np.linspace(-1, 1, 20), 500)[:, None]
    others = torch.tensor(labels * [3, 4] + rng.normal(size=(len(labels), 2)))
    found = Information(labels)(range(len(labels)), torch.zeros(len(labels), 1), others)
    assert found.item() == pytest.approx(np.log(1 + 25 * labels.var()), abs=0.05)


def test_soft_counts_hold_every_peak_once(rng):
    peaks = Peaks.of([rng.standard_cauchy((count, 3)) for count in (50, 0, 7)])
    counts = peaks.histograms([2, 1, 0], torch.randn(2, 3)).reshape(3, 2, -1)
    assert_allclose(counts.sum(dim=2), [[7, 7], [0, 0], [50, 50]], atol=1e-4)


@pytest.mark.parametrize(("side", "count"), [(3, 3), (5, 6), (9, 15)])
def test_rings_and_random_kernels_are_symmetric(side, count, rng):
    kernel = random_kernel(side, rng)
    assert (
        len(rings(side)) == count and (rings(side) > 0).sum(axis=0).tolist() == [[1] * side] * side
    )
    assert (
        abs(kernel.sum()) < 1e-12
        and np.allclose(kernel, np.rot90(kernel))
        and np.allclose(kernel, kernel.T)
    )


def test_their_file_needs_no_torch(found, suite_folder, tmp_path):
    found.save(tmp_path / "k.json")
    assert wl.LearnedKernels.load(tmp_path / "k.json") == found
    code = (
        "import sys; sys.modules['torch'] = None; from wlpeaks.cli import main; main(sys.argv[1:])"
    )
    line = ["measure", suite_folder, "-o", tmp_path / "a.h5", "--measure", tmp_path / "k.json"]
    assert subprocess.run([sys.executable, "-c", code, *line], capture_output=True).returncode == 0
    assert list(wl.Summaries.load(tmp_path / "a.h5").blocks) == ["learned"]
    (tmp_path / "k.json").write_text("{}")
    with pytest.raises(wl.InputError, match="learn-kernels wrote"):
        wl.LearnedKernels.load(tmp_path / "k.json")


@pytest.mark.parametrize(
    ("how", "message"),
    [({"side": 4}, "odd"), ({"per_scale": 3}, "per_scale"), ({"scales": range(9)}, "maps or more")],
)
def test_refusals(planted, how, message):
    with pytest.raises(wl.InputError, match=message):
        wl.cnn.learn_kernels(planted, "noiseless", **how)


@pytest.mark.slow
@pytest.mark.filterwarnings("default::wlpeaks.errors.DataWarning")
def test_the_command_with_a_mask_stacks_and_a_fixed_statistic(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("mask.npy", np.arange(32 * 32).reshape(32, 32) > 200)
    line = [
        "mock:models=16,maps=40,pixels=32,field=0.55,redshift=0.5+1",
        "--n-gal=200",
        "--n-gal=300",
    ]
    line += ["--mask=mask.npy"]
    how = ["--scales=0", "--scales=1", "--beside=power", "--plot=k.png", "--json"]
    result = json.loads(run("learn-kernels", *line, "-o", "k.json", *how)[0])
    assert len(result["kernels"]) == 4 and result["errors"]["learned"] < 1.02
    run("measure", *line, "-o", "a.h5", "--measure=k.json")
    assert len(wl.Summaries.load("a.h5").blocks) == 8 and (tmp_path / "k.png").exists()
    assert "exists" in run("learn-kernels", *line, "-o", "k.json", fails=True)[1]
