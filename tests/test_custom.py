"""A user's own statistic, and `summarise`."""

import json
import runpy
import sys
from functools import partial

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import wlpeaks as wl
from helpers import BLANK, assert_same, listening
from wlpeaks import reference
from wlpeaks.suites import suite as suite_module

EDGES = np.linspace(-0.1, 0.3, 9)
SOURCE = """
import numpy as np

def spread(maps):
    return np.stack([np.nanstd(maps, axis=(1, 2)), np.nanmax(maps, axis=(1, 2))], axis=1)
"""


def spread(maps):
    return np.stack([np.nanstd(maps, axis=(1, 2)), np.nanmax(maps, axis=(1, 2))], axis=1)


def defined_in(path, source):
    path.write_text(source)
    return runpy.run_path(str(path))["spread"]


@pytest.fixture
def suite(grid_suite):
    return wl.Suite([model.take(slice(4)) for model in grid_suite.models[:2]], "few")


def surveys():
    mask = np.hypot(*(np.indices((48, 48)) - 20)) > 5
    noise = np.linspace(0.03, 0.06, 48) * np.ones((48, 1))
    return {
        "noiseless": wl.Survey(),
        "masked": wl.Survey(1, 26, mask=mask),
        "uneven": wl.Survey(1, noise=noise),
        "from shear": wl.Survey(1, mask=mask, noise=noise, from_shear=True, shape=mask.shape),
    }


@pytest.mark.parametrize("survey", surveys())
@pytest.mark.parametrize("scale", [0, 2])
def test_it_sees_exactly_the_maps_that_the_built_in_ones_see(device, suite, survey, scale):
    field = {"smoothing_arcmin": scale, "noise_units": survey != "noiseless" and scale > 0}
    edges = EDGES * (20 if field["noise_units"] else 1)

    def by_hand(maps):
        counts = [reference.peak_counts(kappa, "sobel", edges) for kappa in maps]
        maps[:] = 0  # What it does to them is its own business.
        return counts

    measures = [wl.custom(by_hand, **field), wl.Statistic("sobel", edges, **field)]
    how = {"survey": surveys()[survey], "seed": 5, "device": device}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wl.Summaries, "check_coverage", lambda _: None)
        together = np.concatenate(wl.measure(suite, measures, **how).values)
        alone = np.concatenate(wl.measure(suite, measures[1], **how).values)
    assert alone.any()
    assert_array_equal(together, np.hstack([alone, alone]))


def test_it_is_repeated_for_each_redshift_bin(rng):
    maps = rng.normal(size=(1, 3, 2, 20, 20)) * [[[1.0]], [[3.0]]]
    suite = wl.array_suite(maps, {"omega_m": [0.3]}, 1.0)
    summaries = wl.measure(suite, spread, wl.Survey(redshift_bins=2), pairs=True)
    assert list(summaries.blocks) == ["spread[0]", "spread[1]", "spread[0+1]"]
    expected = [spread(maps[0, :, 0]), spread(maps[0, :, 1]), spread(maps[0].mean(axis=1))]
    assert_allclose(summaries.values[0], np.hstack(expected))


def test_the_file_names_it_and_never_imports_it(suite, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "trap.py").write_text("raise SystemExit('imported')")
    mine = wl.custom(spread, name="trap.spread", version=3)
    path = tmp_path / "a.h5"
    summaries = wl.measure(suite, ["height", mine], "lsst", output=path)
    with h5py.File(path) as file:
        record = json.loads(file["pipeline/settings"][()])["statistics"][1]
        assert (record["name"], record["version"], file.attrs["format_version"]) == (
            "trap.spread",
            3,
            2,
        )

    bare = wl.Summaries.load(path)
    assert_same(bare, summaries)
    kappa = suite[0].load(0)
    assert bare.select("height").measure(kappa, add_noise=True).any()
    with pytest.raises(wl.InputError, match="needs your function trap.spread, version 3"):
        bare.measure(kappa)
    with pytest.raises(wl.InputError, match="version 3 of trap.spread, not 4"):
        wl.Summaries.load(path, wl.custom(spread, name="trap.spread", version=4))
    with pytest.raises(wl.InputError, match="no function is called spread"):
        wl.Summaries.load(path, spread)
    centred = kappa.data - kappa.data.mean()
    found = wl.Summaries.load(path, mine).measure(kappa)[-2:]
    assert_allclose(found, spread(centred[None])[0], rtol=1e-5, atol=1e-8)
    bare.save(tmp_path / "again.h5")
    assert (
        wl.Summaries.load(tmp_path / "again.h5").pipeline.statistics
        == summaries.pipeline.statistics
    )
    assert "trap" not in sys.modules


def test_a_file_fits_vectors_without_the_function(grid_suite, tmp_path):
    measured = wl.measure(grid_suite, ["power", spread], "lsst", bins=3, output=tmp_path / "a.h5")
    y = measured.values[4].mean(axis=0)
    posterior = wl.Emulator(wl.Summaries.load(tmp_path / "a.h5")).posterior(y, 5)
    assert posterior.mean == wl.Emulator(measured).posterior(y, 5).mean


class Stop(Exception):
    pass


def stop(measure, output, monkeypatch):
    """Leave the journal of a run that has measured its maps, but not written its file."""

    def fail(*_, **__):
        raise Stop

    with monkeypatch.context() as patch, pytest.raises(Stop):
        patch.setattr(wl.Summaries, "save", fail)
        measure(output=output)


def scaled_by(factor):
    return lambda maps: factor * spread(maps)


@pytest.mark.parametrize("change", ["source", "version", "closure", "partial"])
def test_a_changed_function_does_not_carry_on_a_run(suite, tmp_path, monkeypatch, change):
    def scaled(maps, factor):
        return factor * spread(maps)

    first, second = {
        "source": [
            wl.custom(defined_in(tmp_path / f"{name}.py", SOURCE.replace("nanmax", name)))
            for name in ("nanmax", "nanmin")
        ],
        "version": [wl.custom(spread, version=version) for version in (1, 2)],
        "closure": [scaled_by(1), scaled_by(2)],
        "partial": [partial(scaled, factor=1), partial(scaled, factor=2)],
    }[change]
    output = tmp_path / "a.h5"
    stop(partial(wl.measure, suite, first), output, monkeypatch)
    with pytest.raises(wl.InputError, match="different statistics"):
        wl.measure(suite, second, output=output)
    notes = []
    with listening(notes):
        assert_same(wl.measure(suite, first, output=output), wl.measure(suite, first))
    assert notes == ["Carrying on: 2 of 2 parts are already done"]


def test_a_change_that_only_the_results_show_does_not_either(suite, tmp_path, monkeypatch):
    settings = {"quantile": 0.1}

    def tail(maps):
        return np.quantile(maps, settings["quantile"], axis=(1, 2))

    output = tmp_path / "a.h5"
    stop(partial(wl.measure, suite, tail), output, monkeypatch)
    settings["quantile"] = 0.9
    with pytest.raises(wl.InputError, match="give other results for maps"):
        wl.measure(suite, tail, output=output)
    assert_same(wl.measure(suite, tail, output=output, overwrite=True), wl.measure(suite, tail))


def test_a_function_with_no_name_of_its_own_must_be_the_same_one(suite, tmp_path):
    def tails(maps, q):
        return np.quantile(maps, q, axis=(1, 2)).T

    wl.measure(suite, partial(tails, q=[0.2, 0.8]), output=tmp_path / "a.h5")
    other = partial(tails, q=[0.21, 0.79])
    with pytest.raises(wl.InputError, match="other code or arguments"):
        wl.Summaries.load(tmp_path / "a.h5", other)
    for given in (partial(tails, q=[0.2, 0.8]), wl.custom(lambda m: tails(m, (0.2, 0.8)), "tails")):
        summaries = wl.Summaries.load(tmp_path / "a.h5", given)
        assert_array_equal(summaries.measure(suite[0].load(0)), summaries.values[0][0])


def test_a_resumed_run_reads_no_map_to_choose_its_bins(suite_folder, tmp_path, monkeypatch):
    suite = wl.open_suite(suite_folder)
    measure = partial(wl.measure, suite, survey=wl.Survey(0.47, 26))
    stop(measure, tmp_path / "a.h5", monkeypatch)
    expected = measure()
    monkeypatch.delattr(suite_module.Model, "load")
    monkeypatch.delattr(suite_module.Model, "__iter__")
    assert_same(measure(output=tmp_path / "a.h5"), expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda maps: maps.mean(), r"must return real numbers \(n, k\)"),
        (lambda maps: maps, r"must return real numbers \(n, k\)"),
        (lambda maps: np.ones((len(maps), len(maps))), r"must return real numbers \(n, 1\)"),
        (lambda maps: maps[:, 0] * 1j, "complex"),
        (lambda maps: maps.mean(axis=(1, 2)), "use np.nanmean"),
        ([scaled_by(1), scaled_by(2)], "two functions are called lambda"),
    ],
)
def test_a_function_that_misbehaves_is_named(suite, function, message):
    survey = surveys()["masked" if "nanmean" in message else "noiseless"]
    with pytest.raises(wl.InputError, match=message):
        wl.measure(suite, function, survey)


def test_it_is_named_by_import_path_on_the_command_line(run, suite_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "mine.py").write_text(SOURCE + "\nbug = lambda maps: maps.sdt()")
    expected = wl.measure(wl.open_suite(suite_folder), [spread], "lsst")
    for i, name in enumerate(["mine.py:spread", "mine:spread", f"{__name__}:spread"]):
        run("measure", suite_folder, "-o", f"{i}.h5", "--survey=lsst", "--measure", name)
        assert_same(wl.Summaries.load(f"{i}.h5"), expected)
    run(
        "measure",
        suite_folder,
        "-o",
        "smooth.h5",
        "--survey=lsst",
        "--measure=mine.py:spread@2:snr",
    )
    smoothed = wl.custom(spread, smoothing_arcmin=2, noise_units=True)
    assert_same(
        wl.Summaries.load("smooth.h5"), wl.measure(wl.open_suite(suite_folder), smoothed, "lsst")
    )
    assert (
        "mine.py:7"
        in run("measure", suite_folder, "-o", "b.h5", "--measure=mine.py:bug", fails=True)[1]
    )
    fit = [
        "fit",
        "0.h5",
        next(suite_folder.glob("*/*")),
        "--add-noise",
        "--estimator=template",
        "--json",
    ]
    assert "--function" in run(*fit, fails=True)[1]
    assert (
        json.loads(run(*fit, "--function", "mine.py:spread")[0])["fits"][0]["statistic"] == "spread"
    )
    assert "it has no sprad" in run(*fit, "--function", "mine.py:sprad", fails=True)[1]


@pytest.mark.parametrize("boundary", ["drop", "periodic"])
def test_summarise_keeps_the_leading_axes_and_ignores_what_is_invalid(device, rng, boundary):
    maps = rng.normal(0, 0.3, (2, 3, 30, 41)).astype(">f4")
    maps[1, 2, 7, 9] = BLANK
    mask = rng.random((30, 41)) > 0.01
    names = ["roberts@2:starlet:minima", spread, "power"]
    bins = {names[0]: EDGES * 8, "power": [1000, 3000, 9000]}
    found = wl.summarise(maps, names, bins, 1.0, mask, boundary, device=device)
    assert found.shape == (2, 3, 8 + 2 + 2)
    for index in np.ndindex(2, 3):
        kappa = reference.degrade(maps[index].astype("f4"), 1, mask)
        starlet = wl.smooth(kappa, 2, 1, "starlet", boundary=boundary)
        ell, power = wl.power_spectrum(kappa, 1, bins["power"])
        expected = [
            reference.peak_counts(-starlet, "roberts", EDGES * 8, None, boundary),
            spread(kappa[None])[0],
            1e6 * ell**2 * power / (2 * np.pi),
        ]
        assert_allclose(found[index], np.concatenate(expected), rtol=1e-5)


def test_summarise_takes_a_map_with_its_scale_and_noise(rng):
    kappa = wl.Map(rng.normal(0, 0.1, (64, 64)), 0.5)
    edges = np.linspace(-1, 4, 6)
    taps = np.exp(-0.5 * (np.arange(-8, 9) / 2) ** 2)
    sigma = 0.1 * np.sum((taps / taps.sum()) ** 2)
    smoothed = ndimage.gaussian_filter(kappa.data, 2, mode="wrap")
    found = wl.summarise(kappa, "height@1:snr", edges, boundary="periodic", noise=0.1)
    assert_array_equal(
        found, reference.peak_counts(smoothed / sigma, "height", edges, None, "periodic")
    )
    with pytest.raises(wl.InputError, match="needs the edges of its bins"):
        wl.summarise(kappa, "height")


def test_summarise_gives_edges_to_power_and_nan_to_an_empty_map(rng):
    maps = rng.normal(size=(2, 32, 32))
    maps[1] = np.nan
    found = wl.summarise(maps, ["power", "moments"], [1000, 3000, 8000], 1)
    assert_allclose(found[0, :2], wl.summarise(maps[0], "power", [1000, 3000, 8000], 1))
    assert found.shape == (2, 5) and np.isnan(found[1]).all()
