"""Forecasts and the paper's experiments."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wlpeaks as wl
from wlpeaks._runtime.run import Run
from wlpeaks.paper.claims import ratio_verdict
from wlpeaks.paper.setups import TABLE_1
from wlpeaks.paper.trends import one_at_a_time
from wlpeaks.suites.arrays import Rows
from wlpeaks.workflows.forecasting import draw_surveys

QUICK = {"n_maps": 4, "surveys": 60}


def test_fused_surveys_equal_noise_added_by_hand(device, grid_suite):
    model, edges = grid_suite[4], np.linspace(0, 0.5, 9)
    survey = wl.Survey.of("lsst").as_in_paper().for_maps_like(grid_suite.geometry)
    pipeline = wl.Pipeline(
        survey, (wl.Statistic("height", edges), wl.Statistic("sobel", edges)), seed=8
    )
    signals = np.array([kappa.data for kappa in model])
    with pytest.warns(wl.DataWarning, match="only 5 test maps"):
        y = draw_surveys(pipeline, model, signals, model.realisations[10:15], 5, 3, Run(2, device))
    for draw, row in enumerate(y.vectors, 1):
        noisy = wl.add_shape_noise(
            signals[10:15], 1, 26, seed=8, model=model.key, realisation=11, draw=draw
        )
        assert_allclose(row, wl.peak_counts(noisy, ["height", "sobel"], edges).mean(axis=0))


def test_errors_fall_with_area_and_depth(grid_suite):
    def error(n_gal, **size):
        result = wl.forecast(grid_suite, survey=wl.Survey(1, n_gal), surveys=100, **size)[
            "combined"
        ]
        assert len(result) == 100
        return result.rmse["S8"]

    assert error(26, n_maps=1) > 1.5 * error(26, n_maps=9) > 1.5 * error(400, n_maps=9)
    assert error(26, area_deg2=9 * 0.64, threads=1) == error(26, n_maps=9)


def test_a_fiducial_on_the_edge_draws_a_warning(grid_suite):
    with pytest.warns(wl.DataWarning, match="edge of the simulated region"):
        wl.forecast(grid_suite, "power", fiducial=(0.26, 0.5), n_maps=2, surveys=5)


def test_forecast_on_the_command_line(run, suite_folder, tmp_path):
    arguments = [
        "forecast",
        suite_folder,
        "--measure",
        "height",
        "--measure",
        "sobel",
        "--n-maps",
        5,
        "--surveys",
        200,
        "--estimator=template",
        "--protocol=held-out",
    ]
    results = json.loads(run(*arguments, "--json", "-o", tmp_path / "a.json")[0])["results"]
    assert set(results) == {"height", "sobel"} and results["height"]["n"] == 200
    assert json.loads((tmp_path / "a.json").read_text())["results"] == results
    assert "nearest has" in run(*arguments, "--exclude", "0.26,0.8", fails=True)[1]
    assert "surveys" in run(*arguments, "--surveys", 10**9, fails=True)[1]


def scored(rng, error, count=400):
    true = {"omega_m": 0.26, "sigma_8": 0.8}
    return wl.Evaluation.of(true, {k: v + rng.normal(0, error, count) for k, v in true.items()})


def test_a_verdict_takes_two_standard_errors(rng):
    half, whole = scored(rng, 0.5), scored(rng, 1)
    assert ratio_verdict([(half, whole)]).startswith("Holds: ratio 0.")
    assert ratio_verdict([(half, whole), (whole, half)]).startswith("Does not hold")
    assert ratio_verdict([(whole, whole)]) == "Undecided: ratio 1.00 / 1.00"
    assert ratio_verdict([(half, whole)], 0.3).startswith("Does not hold")
    assert ratio_verdict([(half, "too few maps")]) == "Not run"


def test_the_repaired_estimator_adds_a_count_to_the_covariance(rng):
    counts = [rng.poisson([50, 2, 0], (40, 3)), rng.poisson([45, 9, 0.1], (40, 3))]
    summaries = wl.Summaries.from_arrays(counts, {"a": [0, 1]})
    y = np.array([48, 3, 7])
    by_hand = [
        (y - own.mean(0)) @ np.linalg.solve(np.cov(own.T) + np.eye(3), y - own.mean(0))
        for own in counts
    ]
    assert_allclose(wl.TemplateFit(summaries, inverse="repaired").chi2(y), by_hand)
    with pytest.raises(wl.InputError, match="only counts"):
        wl.TemplateFit(replace(summaries, values=[own / 7 for own in counts]), inverse="repaired")


def test_figure_3_varies_one_parameter_at_a_time(rng):
    parameters = wl.mock_suite(30, 1).parameters
    means = 1000 * np.column_stack([*parameters.values(), np.ones(30)])
    survey = wl.Survey(1.0, shape=(8, 8))
    summaries = replace(
        wl.Summaries.from_arrays(means[:, None] + rng.normal(0, 5, (30, 40, 3)), parameters),
        pipeline=wl.Pipeline(survey, (wl.Statistic("height", [0, 1, 2, 3]),)),
    )
    trends = one_at_a_time(summaries, {"omega_m": 0.26, "sigma_8": 0.8}, 37, 0)
    for name, by_value in trends.surveys.items():
        assert len(by_value) == 4
        for value, surveys in by_value.items():
            wanted = [*({"omega_m": 0.26, "sigma_8": 0.8} | {name: value}).values(), 1]
            assert_allclose(surveys["height"].mean(axis=0), 1000 * np.array(wanted), atol=2)


def table_of(folder):
    with open(folder / "table.csv") as file:
        return {(row["setup"], row["method"], row["protocol"]): row for row in csv.DictReader(file)}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::wlpeaks.errors.DataWarning")
def test_reproduce_with_missing_and_damaged_maps(grid_suite, tmp_path, monkeypatch):
    maps = grid_suite[0].source.array.copy()
    maps[4, 3, :20] = np.nan
    suite = wl.array_suite(maps, grid_suite.parameters, 1.0)
    suite = replace(
        suite, models=[suite[0].take(slice(50)), *suite.models[1:]], name="<b>suite</b>"
    )
    loads, load = [], Rows.load
    monkeypatch.setattr(Rows, "stamp", lambda source, item: item)
    monkeypatch.setattr(Rows, "load", lambda source, item: loads.append(item) or load(source, item))
    wl.reproduce(suite, tmp_path, **QUICK)
    table, first_loads = table_of(tmp_path), len(loads)
    assert set(TABLE_1) | {("des", "sobel"), ("lsst", "multiscale")} <= {key[:2] for key in table}
    assert [key for key, row in table.items() if row["rmse_omega_m"] == "nan"] == [
        ("noiseless", n, "held-out") for n in ("gupta", "ribli")
    ]
    direct = wl.evaluate(
        wl.measure(suite, "roberts", bins=wl.paper_edges("roberts")), "paper", protocol="paper"
    )
    assert float(table["noiseless", "roberts", "paper"]["rmse_sigma_8"]) == pytest.approx(
        direct.rmse["sigma_8"], 1e-5
    )
    page = (tmp_path / "report.html").read_text()
    assert "left out 1 map(s)" in page and "noiseless bins" in page and "Undecided" in page
    scatter = float(table["noiseless", "labels' scatter", "held-out"]["rmse_omega_m"])
    assert scatter == pytest.approx(grid_suite.parameters["omega_m"].std(), rel=0.03)
    assert float(table["noiseless", "roberts", "hidden emulator"]["rmse_omega_m"]) < scatter
    assert page.count("data:image/png") == 2 and "<b>" not in page and "maps[4, 3]" in page
    assert (tmp_path / "figure3.pdf").exists() and "not run" in (tmp_path / "table.md").read_text()

    loads.clear()
    wl.reproduce(suite, tmp_path, **QUICK)
    assert table_of(tmp_path) == table
    # The first run reads each map once, one more for the shape, and 256 to choose the bins.
    assert first_loads == suite.n_maps + 1 + 256 and not loads
    with pytest.raises(wl.InputError, match="different seed"):
        wl.reproduce(suite, tmp_path, seed=1, **QUICK)
    (tmp_path / "table.md").write_text("edited")
    with pytest.raises(FileExistsError, match="table.md"):
        wl.reproduce(suite, tmp_path, **QUICK)


@pytest.mark.slow
@pytest.mark.filterwarnings("default::wlpeaks.errors.DataWarning")
def test_reproduce_with_networks_on_a_suite_too_small_for_the_rest(run, tmp_path):
    pytest.importorskip("torch")
    suite = "mock:models=4,maps=14,pixels=32,field=0.6"
    err = run("reproduce", suite, "-o", tmp_path / "a", "--cnn", "--surveys", 20)[1]
    table = table_of(tmp_path / "a")
    assert (
        float(table["noiseless", "ribli", "held-out"]["rmse_omega_m"]) > 0
        and "more realisations than bins" in err
    )
    report = (tmp_path / "a" / "table.md").read_text()
    assert "| ribli | 5.5 | 13.5 | – | – | learned nothing (" in report
    assert "Undecided: ribli learned nothing" in report and "paper recipe on" in report
    assert (tmp_path / "a" / "figure1.png").exists() and "mock" in (
        tmp_path / "a" / "table.md"
    ).read_text()
    run(
        "reproduce",
        suite + ",seed=1",
        "-o",
        tmp_path / "b",
        "--checkpoint",
        tmp_path / "a" / "ribli.h5",
        "--surveys",
        20,
    )
    assert (
        table_of(tmp_path / "b")["noiseless", "ribli", "held-out"]
        != table["noiseless", "ribli", "held-out"]
    )
    assert "exists" in run("reproduce", suite, "-o", tmp_path / "a", "--surveys", 20, fails=True)[1]
    (tmp_path / "table.csv").write_text("precious")
    assert "exists" in run("reproduce", suite, "-o", tmp_path, fails=True)[1]
