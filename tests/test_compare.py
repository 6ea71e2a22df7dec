"""Statistics side by side."""

import json
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wlpeaks as wl


def nothing(maps):
    """Noise alone: the finest checkerboard."""
    return maps[:, ::2, ::2].mean(axis=(1, 2)) - maps[:, 1::2, 1::2].mean(axis=(1, 2))


@pytest.fixture(scope="module")
def compared(grid_suite):
    rows = {"shapes": ["moments@1", "moments@2"], "$nothing$": nothing, "twice": "moments@2"}
    return wl.compare(grid_suite, rows, n_maps=6, seed=2)


def test_each_row_is_what_measure_and_evaluate_give(compared, grid_suite):
    assert list(compared) == ["shapes", "$nothing$", "twice", "all"]
    assert [row.bins for row in compared.values()] == [6, 1, 3, 7]
    alone = wl.measure(grid_suite, "moments@2", "lsst", seed=2)
    assert_array_equal(compared.summaries.select("moments@2").values, alone.values)
    assert compared["twice"].scores.rmse == pytest.approx(wl.evaluate(alone, n_maps=6).rmse)
    for row in compared.values():
        assert_array_equal(row.scores.true["S8"], compared["all"].scores.true["S8"])
        assert 0 < row.seconds < 1


def test_a_statistic_adds_only_what_the_others_lack(compared):
    assert compared["shapes"].adds["S8"] > 0.5
    assert abs(compared["$nothing$"].adds["S8"]) < 0.1
    assert abs(compared["twice"].adds["S8"]) < 0.2 and not compared["all"].adds


def test_the_table_and_the_figure_have_every_row(compared, tmp_path):
    assert f"{compared['twice'].scores.rmse['S8']:.4f}" in repr(compared)
    figure = wl.plots.comparison(compared)
    assert [bar.get_width() for bar in figure.axes[0].patches] == [
        row.scores.rmse["omega_m"] for row in compared.values()
    ]
    wl.plots.save(figure, tmp_path / "a.svg")
    assert "$nothing" in (tmp_path / "a.svg").read_text()


def test_the_suite_is_read_once_and_stacks_keep_their_rows(grid_suite):
    loads = Counter()

    class Counting(wl.MapSource):
        def load(self, item):
            loads[item] += 1
            kappa = grid_suite[item[0]].load(item[1]).data
            return wl.Map(np.array([kappa / 2, kappa]), 1.0)

    models = [
        wl.Model(model.parameters, np.arange(30), Counting(), [(i, j) for j in range(30)])
        for i, model in enumerate(grid_suite)
    ]
    survey = wl.Survey(1.0, (13, 13))
    compared = wl.compare(wl.Suite(models, "stacks"), ["power", ["moments"]], survey, pairs=True)
    assert compared["moments"].statistics == ("moments[0]", "moments[1]", "moments[0+1]")
    assert len(loads) == 360 and loads.total() <= 362


def test_the_command(run, tmp_path):
    suite = "mock:models=12,maps=24,pixels=32,field=0.5333"
    line = ["compare", suite, "--measure=power", "--measure=PDF@1 + moments@2:tophat", "--n-maps=4"]
    result = json.loads(
        run(*line, "--json", "-o", tmp_path / "a.h5", "--plot", tmp_path / "a.png")[0]
    )
    assert list(result["results"]) == ["power", "PDF@1 + moments@2:tophat", "all"]
    assert list(wl.Summaries.load(tmp_path / "a.h5").blocks) == [
        "power",
        "pdf@1",
        "moments@2:tophat",
    ]
    table = run(*line)[0]
    assert (
        f"{result['results']['all']['rmse']['S8']:.4f}" in table
        and "mock" in table.partition("#")[2]
    )
    assert "exists" in run(*line, "--plot", tmp_path / "a.png", fails=True)[1]
    error = run("compare", suite, "--measure=power", "--measure=betti", "--bins=5:9:4", fails=True)[
        1
    ]
    assert "cannot score betti: no bin varies" in error and "protocol" not in error
    assert "99 maps" in run(*line, "--n-maps=99", fails=True)[1]
    assert "hides cosmologies" in run("compare", "mock:models=2", fails=True)[1]


@pytest.mark.slow
def test_by_default_every_kind_is_compared(grid_suite):
    compared = wl.compare(grid_suite, n_maps=6)
    assert {"power", "steepness", "betti", "scattering", "starlet_l1", "multiscale_pdf"} < set(
        compared
    )
    assert all(row.scores.rmse["S8"] < 0.15 for row in compared.values())
