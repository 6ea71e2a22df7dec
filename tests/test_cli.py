import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import wlpeaks as wl
from wlpeaks.paper import demo

pytestmark = pytest.mark.filterwarnings("default::wlpeaks.errors.DataWarning")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_simulate_to_fit(run):
    run("simulate", "-o", "suite", "--models", 3, "--maps", 30, "--pixels", 64, "--field", 0.5)
    np.save("mine.npy", [[0, -1, 0], [-1, 4, -1], [0, -1, 0]])
    run(
        "measure",
        "suite",
        "-o",
        "a.h5",
        "--measure",
        "Laplace2",
        "--measure",
        "mine.npy",
        "--bins",
        4,
    )
    assert json.loads(run("info", "a.h5", "--json")[0])["bins"] == {"laplace2": 4, "mine": 4}
    assert "--protocol held-out" in run("evaluate", "a.h5", fails=True)[1]
    templates = ["evaluate", "a.h5", "--estimator=template", "--protocol=held-out"]
    results = json.loads(run(*templates, "--json", "--plot", "a.pdf")[0])["results"]
    assert results["mine"] == results["laplace2"] and results["mine"]["n"] == 27
    assert "RMSE" in run(*templates, "--protocol", "paper", "--covariance", "fixed")[0]
    maps = [f"suite/Om0.260_si0.800/WLconv_z1.00_000{i}r.fits" for i in range(1, 10)]
    assert "--estimator template" in run("fit", "a.h5", *maps, fails=True)[1]
    together = json.loads(run("fit", "a.h5", *maps, "--estimator", "template", "--json")[0])[
        "fits"
    ][-1]
    assert (together["map"], together["omega_m"], together["good_fit"]) == ("all", 0.26, True)


def test_a_streamed_suite_with_the_papers_bins(run):
    run(
        "measure",
        "mock:models=2,maps=3,pixels=100,field=1.7",
        "-o",
        "a.h5",
        "--survey",
        "des",
        "--bins",
        "paper",
    )
    statistics = wl.Summaries.load("a.h5").pipeline.statistics
    assert [(s.name, s.edges[0], s.size) for s in statistics] == [
        ("height", -0.03, 22),
        ("sobel_published", 0.3, 22),
    ]


def test_an_unlike_map_is_reported_as_a_bad_fit(run, summaries, rng):
    summaries.save("a.h5")
    np.save("noise.npy", rng.normal(0, 0.01, (64, 64)))
    assert "--pixel-arcmin" in run("fit", "a.h5", "noise.npy", fails=True)[1]
    assert (
        "bad fit"
        in run(
            "fit", "a.h5", "noise.npy", "--pixel-arcmin", 0.469, "--measure", "roberts", status=3
        )[1]
    )


def test_redshift_bins_from_their_own_files(run):
    bins = ["--redshift", 0.625, "--redshift", 1.2]
    run("simulate", "-o", "s", "--models", 2, "--maps", 12, "--pixels", 32, "--field", 0.2, *bins)
    run("measure", "s", "-o", "a.h5", *bins, "--redshift-bins", 2, "--measure", "roberts")
    files = [
        f"s/Om0.260_si0.800/WLconv_z{z}_000{i}r.fits" for i in (1, 2) for z in ("0.62", "1.20")
    ]
    fits = json.loads(run("fit", "a.h5", *files, "--estimator", "template", "--json")[0])["fits"]
    assert [(fit["statistic"], fit["good_fit"]) for fit in fits] == [
        ("roberts[0]", True),
        ("roberts[1]", True),
    ]


def test_info(run, suite_folder):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert json.loads(run("info", "--json")[0])["version"] == project["version"]
    facts = json.loads(run("info", suite_folder, "--exclude", "0.2,0.6", "--json")[0])
    assert (facts["models"], facts["maps"], facts["shape"]) == (3, 120, [64, 64])
    np.save("a.npy", [[1.0, np.nan, -1.6375e30]] * 2)
    assert json.loads(run("info", "a.npy", "--json")[0])["invalid_pixels"] == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("measure nowhere -o a.h5", "nowhere does not exist"),
        ("measure SUITE -o old.h5", "--overwrite"),
        ("measure SUITE -o a.h5 --measure steep", "unknown measure"),
        ("measure SUITE -o a.h5 --measure sobel --bins paper", "not for sobel"),
        ("measure SUITE -o a.h5 --bins 1:0:5", "increasing"),
        ("measure SUITE -o a.h5 --bins 0:1:1e12", "--bins"),
        ("measure SUITE -o a.h5 --survey euclid", "--survey"),
        ("measure SUITE -o a.h5 --exclude 0.9,0.9", "the nearest"),
        ("measure SUITE", "--output"),
        ("measure mock:size=3 -o a.h5", "models"),
        ("evaluate old.h5", "measure did not write it"),
        ("fit a.h5 a.fits", "a.h5"),
        ("info missing.fits", "missing.fits"),
        ("simulate -o .", "not an empty folder"),
        ("simulate -o new --models 500", "models"),
    ],
)
def test_a_mistake_gives_one_line_and_damages_nothing(
    run, suite_folder, tmp_path, arguments, message
):
    (tmp_path / "old.h5").write_text("precious")
    err = run(*(suite_folder if a == "SUITE" else a for a in arguments.split()), fails=True)[1]
    assert message in err and err.count("\n") == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_help_imports_no_science():
    code = "import sys, wlpeaks.cli as c; c.main(['--help']); print(sorted(sys.modules))"
    out = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert "measure" in out and "'numpy'" not in out


@pytest.mark.slow
def test_demo(run, tmp_path):
    results = json.loads(run("demo", "-o", "demo", "--json")[0])["results"]
    assert results["roberts"]["rmse"]["omega_m"] < results["height"]["rmse"]["omega_m"] < 0.05
    assert {path.name for path in (tmp_path / "demo").iterdir()} == set(demo.FILES)
    assert "exists" in run("demo", "-o", "demo", fails=True)[1]
