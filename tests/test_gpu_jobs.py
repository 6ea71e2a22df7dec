"""Whole jobs on a GPU: their results, what they copy, and which GPUs they touch."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import emulated
import wlpeaks as wl
from emulated import EMULATED, needs_emulator, needs_gpu
from helpers import EDGES
from wlpeaks import _native
from wlpeaks._native import check, gpu_fourier, resident
from wlpeaks._runtime import run as running
from wlpeaks.statistics import planner
from wlpeaks.workflows import batching, measuring

pytestmark = needs_gpu
SHAPE = (50, 61)
MASK = np.hypot(*(np.indices(SHAPE) - 20)) > 5
NOISE = 0.02 + 0.0004 * np.indices(SHAPE)[1]
GPUS = [f"cuda:{i}" for i in _native.usable_gpus()]


def galaxies():
    rng = np.random.default_rng(3)
    place = rng.uniform(0, [[SHAPE[1] / 60], [SHAPE[0] / 60]], (2, 20_000))
    table = dict(
        zip(["ra", "dec", "e1", "e2"], [*place, *rng.normal(0, 0.3, place.shape)], strict=True)
    )
    return wl.mass_map(table, 1.0, flip_e2=False).survey()


SURVEYS = {
    "noiseless": lambda: wl.Survey(1.0),
    "even noise": lambda: wl.Survey(1.0, 26),
    "as in the paper": lambda: wl.Survey(1.0, 26, mask=MASK).as_in_paper(),
    "a mask and a noise map": lambda: wl.Survey(1.0, mask=MASK, noise=NOISE),
    "redshift bins": lambda: wl.Survey(1.0, (8, 18), mask=MASK),
    "shear": lambda: wl.Survey(1.0, mask=MASK, noise=NOISE, from_shear=True, shape=SHAPE),
    "rotated galaxies": galaxies,
}


def suite_for(survey, dtype="f4", count=3):
    shape = (72, 72) if survey.from_shear else SHAPE
    bins = (survey.redshift_bins,) if survey.redshift_bins else ()
    maps = np.random.default_rng(1).normal(0.01, 0.02, (1, count, *bins, *shape)).astype(dtype)
    return wl.array_suite(maps, {"omega_m": [0.3]}, 1.0)


@pytest.fixture(params=["host", "cupy", "torch"])
def ffts(request, monkeypatch):
    """Each way of doing a GPU job's FFTs."""
    if request.param == "host":
        monkeypatch.setattr(gpu_fourier, "library", lambda _: None)
    elif EMULATED:
        emulated.posing_library(request.param, monkeypatch)
    else:
        module = pytest.importorskip(request.param)
        if not module.cuda.is_available():
            pytest.skip(f"{request.param} has no CUDA")
        monkeypatch.setattr(gpu_fourier, "library", lambda _: module)
    return request.param


def spread(maps):
    return np.nanstd(maps, axis=(1, 2))[:, None]


@pytest.mark.parametrize("name", SURVEYS)
@pytest.mark.parametrize("dtype", [">f4", "f8"])
def test_a_gpu_job_gives_the_cpus_vectors(ffts, name, dtype):
    survey = SURVEYS[name]()
    suite = suite_for(survey, dtype)
    measures = ["multiscale", "moments@2" + ":snr" * survey.is_noisy, "height@4:starlet", spread]
    measures += ["pdf@2:tophat", "l1@2:aperture", "minkowski@1", "betti", "scattering"]
    how = {"pairs": bool(survey.redshift_bins), "seed": 4, "threads": 1}
    expected = wl.measure(suite, measures, survey, **how)
    device = GPUS[-1 if dtype == "f8" else 0]
    found = wl.measure(suite, measures, survey, device=device, **how)
    assert found.pipeline.measures_like(expected.pipeline) and found.area == expected.area
    is_rounded = survey.from_shear and ffts != "host"
    for s in expected.pipeline.statistics:
        ours, theirs = (each.select(s.name).values[0] for each in (found, expected))
        assert theirs.any()
        if s.kind in ("peaks", "pdf", "betti"):
            assert np.abs(ours - theirs).sum() <= 2 * is_rounded, s.name
        else:
            assert_allclose(ours, theirs, 1e-4, 1e-5 * np.abs(theirs).max(), err_msg=s.name)


def second_batch(survey, measures, device="cuda"):
    """What the GPU is asked for a batch, once it has had the plan. Also the batch's size in bytes."""
    suite = suite_for(survey)
    pipeline = wl.measure(suite, measures, survey, pairs=bool(survey.redshift_bins)).pipeline
    signals = np.array([pipeline.model.resample(kappa) for kappa in suite[0]])
    draws = pipeline.draws(suite[0].key, suite[0].realisations)
    for _ in range(2):
        emulated.events()
        pipeline.summarise(signals, draws, device=device)
    return emulated.events(), signals.nbytes


@needs_emulator
@pytest.mark.parametrize("name", list(SURVEYS)[:5])
@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_batch_goes_up_once_and_only_its_vectors_come_back(name, device):
    survey = SURVEYS[name]()
    real_space = wl.measure(suite_for(survey), "multiscale", survey).pipeline.statistics
    measures = [s for s in real_space if s.is_histogram] + ["moments@1", "height@4:starlet"]
    measures += ["pdf@2:tophat", "l1@2:aperture", "minkowski"]
    log, size = second_batch(survey, measures, device)
    assert emulated.transfers(log) == (1, 1, 1)
    assert [kind for kind, _ in log if kind != "context"][-2:] == ["download", "wait"]
    assert size <= dict(log)["upload"] < size + 1024 and dict(log)["download"] < size / 3
    assert {number for kind, number in log if kind == "context"} == {int(device[-1])}


@needs_emulator
@pytest.mark.parametrize("name", ["even noise", "redshift bins", "shear", "rotated galaxies"])
def test_ffts_stay_on_the_gpu_if_a_library_can_do_them(ffts, name):
    survey = SURVEYS[name]()
    log, size = second_batch(survey, "multiscale")
    uploads, downloads, waits = emulated.transfers(log)
    if ffts == "host":  # Each redshift bin comes back for its spectrum.
        assert (uploads, downloads) == (1, 1 + (survey.redshift_bins or 1))
    else:  # The draws of shear follow its maps.
        assert (uploads, downloads, waits) == (1 + survey.from_shear, 1, 1)
        assert sum(number for kind, number in log if kind == "upload") < size + 2048


@needs_emulator
def test_the_next_batch_is_read_while_the_gpu_works(monkeypatch):
    suite, survey = suite_for(wl.Survey(1.0), count=6), wl.Survey(1.0, 26)
    statistics = wl.measure(suite, "height", survey).pipeline.statistics
    monkeypatch.setattr(planner, "GPU_BATCH_PIXELS", 2 * SHAPE[0] * SHAPE[1])
    order = []

    def noting(*arguments):
        for batch in batching.batches(*arguments):
            order.extend(kind for kind, _ in emulated.events() if kind == "download")
            order.append("read")
            yield batch

    monkeypatch.setattr(measuring, "batches", noting)
    emulated.events()
    wl.measure(suite, statistics, survey, device="cuda", threads=1)
    assert order == ["read", "read", "download", "read"]


@pytest.mark.parametrize("threads", [1, 3])
def test_gpu_batches_and_threads_change_nothing(grid_suite, monkeypatch, threads):
    suite = wl.Suite([model.take(slice(7)) for model in grid_suite][:5], "few")
    expected = wl.measure(suite, ["height@1:snr", "sobel"], "lsst")
    monkeypatch.setattr(planner, "GPU_BATCH_PIXELS", 3 * 48 * 48)
    found = wl.measure(suite, expected.pipeline.statistics, "lsst", device="cuda", threads=threads)
    assert_array_equal(found.values, expected.values)


@pytest.mark.skipif(EMULATED, reason="too large for the emulated GPU")
def test_gpu_batches_of_their_real_size(ffts, rng):
    maps = rng.normal(0, 0.02, (2, 40, 1024, 1024)).astype("f4")
    assert_array_equal(*(wl.peak_counts(maps, "sobel", EDGES, device=d) for d in ("cuda", "cpu")))
    suite = wl.array_suite(maps, {"omega_m": [0.2, 0.3]}, 1.0)
    found, expected = (wl.measure(suite, survey="lsst", device=d) for d in ("cuda", "cpu"))
    assert_allclose(found.values, expected.values, rtol=1e-4)


def test_a_gpu_forecast_is_the_cpus(grid_suite):
    suite = wl.Suite([model.take(slice(24)) for model in grid_suite][3:6], "few")
    how = {"n_maps": 2, "surveys": 20, "estimator": "template", "protocol": "paper", "bins": 3}
    found, expected = (wl.forecast(suite, "height", device=d, **how) for d in ("cuda", "cpu"))
    assert_array_equal(
        found["height"].predicted["sigma_8"], expected["height"].predicted["sigma_8"]
    )


def test_an_observed_map_is_measured_on_a_gpu_as_on_the_cpu(rng):
    survey = SURVEYS["a mask and a noise map"]()
    summaries = wl.measure(suite_for(survey), ["height@2", "moments"], survey)
    maps = rng.normal(0.3, 0.03, (2, *SHAPE))
    assert_allclose(summaries.measure(maps, 1.0, device="cuda"), summaries.measure(maps, 1.0))


def test_a_draw_of_a_map_that_is_not_on_the_gpu_is_refused():
    noise = _native.Noise(wl.Draws.of(0, 0, [1], signals=[2]).keys, 0, 1.0)
    with pytest.raises(wl.InputError, match="not in the batch"):
        _native.sent(np.zeros((2, 9, 9)), noise, 0)


@needs_emulator
def test_no_context_is_made_on_gpu_0_unless_it_is_used():
    code = """if True:
        import emulated, numpy as np, wlpeaks as wl
        suite = wl.array_suite(np.random.rand(2, 3, 30, 30), {"omega_m": [0.2, 0.3]}, 1.0)
        wl.measure(suite, "height@1:snr", "lsst", device="cuda:1", threads=2)
        wl.degrade(emulated.Posing(np.zeros((9, 9)), 1), 3)
        print({n for kind, n in emulated.events() if kind == "context"}, emulated.context())
    """
    out = subprocess.check_output(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, text=True
    )
    assert out.split() == ["{1}", "-1"]


@needs_emulator
def test_new_threads_reuse_the_gpus_streams_and_pool():
    def in_a_new_thread():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(wl.degrade, np.zeros((9, 9)), 3, device="cuda").result()

    for _ in range(3):
        in_a_new_thread()
    emulated.events()
    for _ in range(5):
        in_a_new_thread()
    kinds = [kind for kind, _ in emulated.events()]
    # A thread's workspace is handed on just after Python has joined it.
    assert "pool" not in kinds and kinds.count("stream") <= 2 and kinds.count("kernel") == 5


@needs_emulator
def test_a_gpu_that_cannot_work_says_what_to_do(run, monkeypatch):
    for device, cure in [("cuda:2", "CUDAARCHS=70"), ("cuda:3", "use a whole GPU")]:
        with pytest.raises(wl.InputError, match=f"cannot use {device}.*{cure}"):
            wl.degrade(np.zeros((9, 9)), 3, device=device)
        assert cure in run("info")[0]
    taken = set()
    for rank in range(4):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        taken.add(running._on_a_worker(lambda _, where: where["device"], 1, "cuda", None))
    assert taken == set(GPUS)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_cuda_after_a_fork_says_what_to_do():
    maps = np.zeros((9, 9))
    wl.degrade(maps, 3, device="cuda")
    if (child := os.fork()) == 0:
        try:
            wl.degrade(maps, 3, device="cuda")
        except wl.InputError as error:
            os._exit(0 if "spawn" in str(error) and not wl.degrade(maps, 3).any() else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@needs_emulator
def test_the_check_launches_every_cuda_kernel(monkeypatch):
    emulated.posing_library("cupy", monkeypatch)
    sources = (Path(__file__).parents[1] / "csrc" / "cuda").glob("*.cu")
    kernels = [
        k for path in sources for k in re.findall(r"(<class T.*>\n)?__global__", path.read_text())
    ]
    emulated.events()
    assert not any(check.differences().values())
    launched = {number for kind, number in emulated.events() if kind == "kernel"}
    assert len(launched) == sum(6 if "Tallied" in k else 2 if k else 1 for k in kernels)


def test_gpu_threads_may_use_a_plan_that_another_has_only_queued(ffts, rng):
    if ffts == "host":
        pytest.skip("the kernels are tested above")
    response = rng.normal(size=(20, 44)).astype("f4")
    maps = rng.normal(size=(2, 20, 22)).astype("f4")
    resident.constant(response, 0)

    def convolve():
        placed, _ = _native.sent(maps, None, 0)
        return _native.download([gpu_fourier.convolved(placed, response, (20, 22), is_shear=False)])

    with ThreadPoolExecutor(1) as pool:
        (found,) = pool.submit(convolve).result()
    expected = np.fft.ifft2(np.fft.fft2(maps) * response.view("c8"))
    assert_allclose(found.view("c8"), expected, atol=1e-4)


def test_a_library_that_cannot_do_ffts_on_the_gpu_is_passed_over(monkeypatch):
    def broken(name):
        raise OSError(f"{name} lacks libcufft")

    monkeypatch.setattr(gpu_fourier, "import_module", broken)
    assert gpu_fourier.library.__wrapped__(0) is None


@pytest.mark.parametrize("name", ["even noise", "rotated galaxies"])
def test_an_empty_batch_on_a_gpu(name):
    survey = SURVEYS[name]()
    model = wl.measure(suite_for(survey), "height", survey).pipeline.model
    maps = model.simulate(np.zeros((0, *model.shape)), wl.Draws.of(0, 1, []), device="cuda")
    assert maps.data.shape == (0, *model.shape)
