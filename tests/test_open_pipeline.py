"""The planner changes no result, and a step, a layout or a source of maps needs no other change."""

import os
import resource
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wlpeaks as wl
from helpers import assert_same
from wlpeaks import _native, reference
from wlpeaks.forward import model as forward_model
from wlpeaks.forward.steps import Step
from wlpeaks.io.maps import Files
from wlpeaks.statistics import planner
from wlpeaks.suites import layouts


@pytest.mark.parametrize("shape", [(50, 61), (300, 420)])
@pytest.mark.parametrize("boundary", ["drop", "periodic"])
@pytest.mark.parametrize("is_masked", [False, True])
def test_the_plan_gives_what_each_step_gives_in_turn(device, rng, shape, boundary, is_masked):
    if device == "cuda" and shape[0] > 50:
        pytest.skip("the large maps are for the CPU's tiles")
    maps = rng.normal(0, 0.02, (1, 2, *shape)).astype("f4")
    mask = np.hypot(*(np.indices(shape) - 20)) > 5 if is_masked else None
    suite = wl.array_suite(maps, {"omega_m": [0.3]}, 1.0)
    survey = wl.Survey(1, 26, mask=mask).as_in_paper()
    summaries = wl.measure(suite, "multiscale", survey, boundary=boundary, seed=3, device=device)
    first = int(suite[0].realisations[0])
    noisy = wl.add_shape_noise(maps[0], 1, 26, seed=3, model=suite[0].key, realisation=first)
    for s in summaries.pipeline.statistics[:-1]:
        smoothed = wl.smooth(noisy[1], s.smoothing_arcmin, 1, mask=mask, boundary=boundary)
        ones = summaries.pipeline.model.wrap(np.ones((1, *shape), "f4"), _native.ANYWHERE)
        weights = planner.field_maker(summaries.pipeline.model, s.fields[0])(ones).data[0]
        field = smoothed * weights * (-1 if s.minima else 1)
        expected = reference.peak_counts(field, s.measure, s.edges, None, boundary)
        assert_array_equal(summaries.select(s.name).values[0][1], expected)


def test_batches_and_the_order_of_statistics_change_nothing(grid_suite, monkeypatch):
    whole = wl.measure(grid_suite, survey="lsst")
    monkeypatch.setattr(planner, "CPU_BATCH_PIXELS", 7 * 48 * 48)
    backwards = wl.measure(grid_suite, whole.pipeline.statistics[::-1], "lsst")
    assert_same(backwards.select(*whole.blocks), whole)


def test_a_field_is_made_once_however_many_read_it(grid_suite, monkeypatch):
    calls = []

    def noting(work, *arguments, **keywords):
        calls.append(work.__name__ + "+smooth" * (keywords.get("taps") is not None))
        return work(*arguments, **keywords)

    for name in ("add_noise", "centre", "smooth", "count_peaks"):
        monkeypatch.setattr(_native, name, partial(noting, getattr(_native, name)))
    mine = wl.custom(lambda maps: maps.std(axis=(1, 2)), smoothing_arcmin=2)
    names = ["height@2", "sobel@2:minima", mine, "height@4", "laplace1@4:minima"]
    summaries = wl.measure(wl.Suite(grid_suite.models[:1], "one"), names, "lsst")
    calls.clear()
    summaries.measure(grid_suite[1].load(0), add_noise=True)
    assert calls == ["centre", "smooth", "count_peaks", "count_peaks+smooth"]


class Gain(Step):
    @classmethod
    def of(cls, survey):
        return cls()

    def __call__(self, maps, draws):
        return maps.holding(2 * maps.data)


def test_a_new_step_reaches_measuring_forecasts_and_stand_ins(grid_suite, monkeypatch):
    maps = [[2 * kappa.data for kappa in model] for model in grid_suite]
    doubled = wl.array_suite(maps, grid_suite.parameters, 1.0)
    how = {"measures": ["height"], "survey": wl.Survey(1, 25)}
    quick = {"n_maps": 2, "surveys": 20}
    expected = wl.measure(doubled, **how), wl.forecast(doubled, **how, **quick)
    plain = wl.measure(doubled, "power").measure(doubled[0].load(0))

    monkeypatch.setattr(forward_model, "STEPS", (Gain, *forward_model.STEPS))
    assert_same(wl.measure(grid_suite, **how), expected[0])
    assert wl.forecast(grid_suite, **how, **quick)["height"].rmse == expected[1]["height"].rmse
    stand_in = wl.measure(grid_suite, "power").measure(grid_suite[0].load(0), add_noise=True)
    assert_allclose(stand_in, plain, rtol=1e-6)


class Waves(wl.MapSource):
    def __init__(self, side):
        self.side = side

    def load(self, item):
        x = 2 * np.pi * (np.arange(self.side, dtype="f4") + 0.3) / self.side
        return wl.Map(np.cos(item * x) + np.cos(item * x)[:, None], 1.0)

    def name(self, item):
        return f"wave {item}"

    def stamp(self, item):
        return item


def test_a_new_layout_with_its_own_source(run, tmp_path, monkeypatch):
    def open_waves(request):
        if request.root.suffix != ".waves":
            return None
        numbers = [int(word) for word in request.root.read_text().split()]
        return wl.Suite([wl.Model({"a": 1.0}, np.array(numbers), Waves(64), numbers)], "waves")

    monkeypatch.setattr(layouts, "LAYOUTS", (open_waves, *layouts.LAYOUTS))
    (tmp_path / "a.waves").write_text("1 2 4")
    options = ["--measure=height", "--bins=0:3:1", "--boundary=periodic"]
    run("measure", tmp_path / "a.waves", "-o", tmp_path / "a.h5", *options)
    assert wl.Summaries.load(tmp_path / "a.h5").values[0].tolist() == [[1], [4], [16]]


class Replay(Waves):
    """Serves an array's maps as they are, or through a ring of buffers that it uses again."""

    def __init__(self, maps, buffers):
        self.maps = maps
        self.ring = np.empty((buffers, *maps.shape[1:]), maps.dtype)

    def load(self, item):
        if not len(self.ring):
            return wl.Map(self.maps[item], 1.0)
        self.ring[item % len(self.ring)] = self.maps[item]
        return wl.Map(self.ring[item % len(self.ring)], 1.0)


@pytest.mark.parametrize(
    "kind", ["plain", "one buffer", "ring", "shuffled", "f2", "i2", ">f4", "masked"]
)
@pytest.mark.parametrize("survey", ["noiseless", "lsst"])
def test_a_map_gives_the_same_in_any_form_and_any_company(rng, kind, survey):
    maps = rng.integers(-99, 99, (7, 32, 32)).astype(kind if kind[-1].isdigit() else "f4")
    clean = maps.astype("f8" if kind == "i2" else "f4")
    if kind == "masked":
        clean[3, 9, 9] = np.nan
        maps = np.ma.masked_array(maps, np.isnan(clean))
    order = [0, 1, 2, 5, 4, 3, 6] if kind == "shuffled" else list(range(7))
    source = Replay(maps, {"one buffer": 1, "ring": 3}.get(kind, 0))
    suite = wl.Suite([wl.Model({"a": 1.0}, np.array(order), source, order)], kind)
    measures = [wl.Statistic("height", [-99, 0, 70, 100], smoothing_arcmin=0.4), "moments", "power"]
    with warnings.catch_warnings(action="ignore", category=wl.DataWarning):
        summaries = wl.measure(suite, measures, survey, threads=1)
    assert summaries.n_maps >= 6
    for number, row in zip(summaries.realisations[0], summaries.values[0], strict=True):
        draws = summaries.pipeline.draws(suite[0].key, number)
        assert_array_equal(row, summaries.pipeline.summarise([clean[number]], draws).values[0])
    with pytest.raises(wl.InputError, match="this batch"):
        summaries.pipeline.summarise(np.zeros((1, 64, 32)))


def test_a_batch_of_large_files_holds_few_open(rng, tmp_path):
    wl.write_map(tmp_path / "a.fits", rng.normal(0, 0.02, (512, 512)).astype("f4"), 1.0)
    model = wl.Model({"a": 1.0}, np.arange(40), Files(), [str(tmp_path / "a.fits")] * 40)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/dev/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 8, limits[1]))
    try:
        assert wl.measure(wl.Suite([model], "large"), ["moments@2"], "lsst", threads=1).n_maps == 40
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_memory_is_flat_in_the_number_of_maps():
    def peak_bytes(count):
        model = wl.Model({"a": 1.0}, np.arange(count), Waves(512), [3] * count)
        tracemalloc.start()
        wl.measure(wl.Suite([model], "waves"), statistics, "lsst", threads=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    statistics = [wl.Statistic("height", [-9, 0, 9], smoothing_arcmin=2), "power"]
    peak_bytes(1)
    assert peak_bytes(200) < 1.1 * peak_bytes(20)
