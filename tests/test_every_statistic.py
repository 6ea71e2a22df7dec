"""What every kind of statistic and filter must do in a whole analysis."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wlpeaks as wl
from helpers import assert_same, listening
from wlpeaks.workflows import measuring

KINDS = ["pdf", "l1", "moments", "minkowski", "betti", "scattering"]
FILTERED = ["pdf@2:tophat:snr", "l1@4:starlet:snr", "minkowski@1.5:aperture:snr", "betti@4:coarse"]
MASK = np.hypot(*(np.indices((48, 48)) - 20)) > 6
NOISE = 0.02 + 0.001 * np.indices((48, 48))[1]


@pytest.mark.parametrize("boundary", ["drop", "periodic"])
def test_stacks_with_a_mask_and_uneven_noise(rng, device, boundary):
    maps = rng.normal(0, 0.02, (1, 3, 2, 48, 48)).astype("f4")
    survey = wl.Survey(1.0, mask=MASK, noise=np.array([NOISE, NOISE]), redshift_bins=2)
    summaries = wl.measure(
        wl.array_suite(np.where(MASK, maps, 99), {"omega_m": [0.3]}, 1.0),
        KINDS + FILTERED,
        survey,
        boundary=boundary,
        pairs=True,
        device=device,
    )
    observed = maps[0, 0] - maps[0, 0][:, MASK].mean(axis=1)[:, None, None]
    vector = summaries.measure(maps[0, 0], 1.0, device=device)
    for s in summaries.pipeline.statistics:
        # The mean of two redshift bins has half of their variance.
        kappa, noise = (
            observed[list(s.redshift_bins)].mean(axis=0),
            NOISE / np.sqrt(len(s.redshift_bins)),
        )
        alone = s.changed(redshift_bins=())
        expected = wl.summarise(kappa, alone, None, 1.0, MASK, boundary, noise=noise)
        assert expected.any()
        assert_allclose(vector[summaries.blocks[s.name]], expected, 1e-4, err_msg=s.name)


def test_workers_and_a_resumed_run_give_the_same(grid_suite, tmp_path, monkeypatch):
    suite = wl.Suite([model.take(slice(4)) for model in grid_suite][:3], "a few")
    how = {"measures": KINDS + FILTERED, "survey": wl.Survey(1.0, mask=MASK, noise=NOISE)}
    expected = wl.measure(suite, **how, threads=1)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same(wl.measure(suite, **how, executor=pool), expected)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(measuring, "screened", lambda *_: 1 / 0)
        wl.measure(suite, **how, output=tmp_path / "a.h5")
    notes = []
    with listening(notes):
        assert_same(wl.measure(suite, **how, output=tmp_path / "a.h5"), expected)
    assert notes == ["Carrying on: 3 of 3 parts are already done"]
    assert_same(wl.Summaries.load(tmp_path / "a.h5"), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_each_is_fitted_and_drawn(grid_suite, run, tmp_path, kind):
    summaries = wl.measure(grid_suite, f"{kind}@1:snr", "lsst", output=tmp_path / "a.h5")
    assert min(summaries.coverage.values(), default=1) > 0.999
    for i, kappa in enumerate(
        wl.mock_suite([(0.3, 0.75)], 20, pixels=48, field_deg=0.8, seed=5)[0]
    ):
        wl.write_map(tmp_path / f"{i}.fits", kappa)
    printed = run("fit", tmp_path / "a.h5", *tmp_path.glob("*.fits"), "--add-noise", "--json")[0]
    (fit,) = json.loads(printed)["fits"]
    assert abs(fit["mean"]["S8"] - 0.75) < 3 * fit["std"]["S8"] < 0.45
    panels = [ax for ax in wl.plots.histograms(summaries).axes if kind in ax.get_xlabel()]
    assert len(panels) == {"minkowski": 3, "betti": 2, "scattering": 2}.get(kind, 1)
    assert all(len(ax.lines) + len(ax.patches) == len(grid_suite) for ax in panels)


def test_cuts_in_units_of_the_noise_are_kept_for_new_maps(grid_suite):
    names = [f"{kind}@1:snr" for kind in ("pdf", "l1", "minkowski", "betti")]
    summaries = wl.measure(grid_suite, names, "lsst", bins=np.arange(-2.0, 4))
    cut = summaries.cut(snr=(0, 2))
    assert [s.edges for s in cut.pipeline.statistics] == [(0, 1, 2)] * 4
    kappa = wl.add_shape_noise(grid_suite[0].load(0), seed=1)
    columns = np.r_[2, 3, 7, 8, (10 + 6 * np.arange(5)[:, None] + [2, 3, 4]).ravel()]
    assert_array_equal(cut.values[0], summaries.values[0][:, columns])
    assert_allclose(cut.measure(kappa, 1.0), summaries.measure(kappa, 1.0)[columns], 1e-12)


def test_bins_that_miss_most_pixels_draw_a_warning(grid_suite):
    with pytest.warns(wl.DataWarning, match="of the pixels"):
        wl.measure(grid_suite, "pdf", "lsst", bins=[0.1, 0.2])


def test_summarise_does_not_confuse_the_calls_that_it_remembers(rng):
    kappa, edges = rng.normal(size=(20, 20)), np.array([-1.0, 0, 1])
    first = wl.summarise(kappa, "pdf:snr", edges, noise=1)
    assert_array_equal(first, np.histogram(kappa, edges)[0])
    assert_array_equal(
        wl.summarise(kappa, "pdf:snr", edges, noise=2), np.histogram(kappa / 2, edges)[0]
    )
    edges[0] = -2
    assert_array_equal(
        wl.summarise(kappa, "pdf:snr", edges, noise=1), np.histogram(kappa, edges)[0]
    )
