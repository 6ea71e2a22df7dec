"""Arrays that live on a GPU. On the emulated one, NumPy arrays pose as such."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import emulated
import wlpeaks as wl
from emulated import EMULATED, Posing, needs_emulator, needs_gpu
from helpers import EDGES
from wlpeaks import _native


@pytest.fixture(params=["emulated"] if EMULATED else ["torch", "cupy", "jax"])
def library(request):
    """(to the GPU, back to NumPy)"""
    if not _native.cuda_devices():
        pytest.skip("there is no GPU")
    if EMULATED:
        return Posing, lambda array: array.array
    module = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda array: module.from_numpy(array).cuda(), lambda array: array.cpu().numpy()
    if request.param == "jax":
        module.config.update("jax_enable_x64", True)
        return module.numpy.asarray, np.asarray
    return module.asarray, module.asnumpy


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "u1"])
@pytest.mark.parametrize("view", [np.s_[...], np.s_[:, 1:, ::2, 3:]])
def test_results_stay_on_the_device_and_equal_the_cpus(library, rng, dtype, view):
    put, get = library
    maps = rng.normal(0, 2, (2, 3, 40, 45))
    maps = (np.abs(maps) if dtype == "u1" else maps).astype(dtype)
    maps[1, 1, 8, 8:10] = (np.inf, 1e-6) if dtype[0] == "f" else 0
    for function in (
        lambda maps: wl.peak_counts(maps, "sobel", EDGES),
        lambda maps: wl.find_peaks(maps[1, 1], "roberts")["roberts"],
        lambda maps: wl.degrade(maps, 1),
        lambda maps: wl.add_shape_noise(maps, 1.0, seed=3),
    ):
        given = put(maps)[view]
        result = function(given)
        assert type(result) is type(given) and _native.gpu_of(result) == 0
        assert_array_equal(get(result), function(maps[view]), strict=True)


@pytest.mark.parametrize("shape", [(40, 45), (2, 1, 40, 45), (2, 3, 40, 45)])
def test_masks_from_either_side(library, rng, shape):
    put, get = library
    maps, mask = rng.normal(size=(2, 3, 40, 45)), rng.random(shape) > 0.02
    for given in (mask, put(mask)):
        assert_array_equal(
            get(wl.peak_counts(put(maps), "height", EDGES, given)),
            wl.peak_counts(maps, "height", EDGES, mask),
        )


@pytest.mark.parametrize("dtype", ["i8", "f4"])
def test_templates_take_counts_where_they_are(library, rng, dtype):
    values = rng.poisson([[[20]], [[25]]], (2, 40, 5))
    fit = wl.TemplateFit(wl.Summaries.from_arrays(values, {"a": [1, 2]}))
    assert_array_equal(fit.chi2(library[0](values.astype(dtype))), fit.chi2(values))
    with pytest.raises(wl.InputError, match="NaN"):
        fit.predict(library[0](values * np.nan))


def test_mistakes_are_refused(library):
    put, maps = library[0], np.zeros((9, 9))
    for arguments, message in [
        ({"maps": put(maps), "device": "cpu"}, "are on cuda:0"),
        ({"maps": maps, "device": "cuda:99"}, "only"),
        ({"maps": maps, "mask": put(maps > 0)}, "mask is on a GPU"),
        ({"maps": put(maps), "mask": put(maps)}, "boolean"),
        ({"maps": put(maps), "mask": put(maps[1:] > 0)}, "shape"),
        ({"maps": put(maps + 0j)}, "real"),
    ]:
        with pytest.raises(ValueError, match=message):
            wl.peak_counts(measure="height", bins=EDGES, **arguments)


def test_running_out_of_memory_is_an_exception(library):
    put, get = library
    maps = put(np.ones((1, 1024, 1024)))
    with pytest.raises(MemoryError, match="out of memory"):
        _native.add_noise(maps, _native.Noise(np.zeros((10**6, 4), np.uint32), 0, 1.0))
    assert get(wl.degrade(maps[:, :4, :4], 4)).tolist() == [[[1]]]


@needs_emulator
@pytest.mark.parametrize("gpu", [0, 1])
@pytest.mark.parametrize("current", [-1, 0, 1])
def test_the_producer_gets_a_stream_of_its_own_gpu_while_that_is_current(gpu, current):
    maps = Posing(np.ones((9, 9)), gpu)
    emulated.emulator.emulated_set_context(current)
    result = wl.degrade(maps, 9)
    ((stream, context),) = maps.exports
    assert emulated.gpu_of_stream(stream) == context == result.gpu == gpu
    assert emulated.context() == current and result.array == 1
    emulated.emulator.emulated_set_context(-1)


@needs_gpu
def test_a_lazily_negated_gpu_tensor_keeps_its_sign(rng):
    torch = pytest.importorskip("torch")
    values = rng.normal(0, 0.1, (40, 40)) * 1j

    class PosingTensor(Posing):
        def resolve_neg(self):
            return Posing(self.array.resolve_neg())

    tensor = torch.tensor(values, device="cpu" if EMULATED else "cuda").conj().imag
    assert tensor.is_neg()
    found = wl.peak_counts(PosingTensor(tensor) if EMULATED else tensor, "height", EDGES)
    found = found.array if EMULATED else found.cpu()
    assert_array_equal(found, wl.peak_counts(-values.imag, "height", EDGES))


@needs_emulator
def test_a_misaligned_gpu_array_is_refused():
    maps = np.zeros(4 * 81 + 1, np.uint8)[1:].view(np.float32).reshape(9, 9)
    with pytest.raises(wl.InputError, match="not aligned"):
        wl.degrade(Posing(maps), 3)


@needs_emulator
def test_a_gpu_library_that_takes_no_dlpack_gets_numpy(rng):
    maps = rng.normal(0, 0.1, (2, 20, 20))
    posing = Posing(maps)
    bare = SimpleNamespace(
        shape=maps.shape, __dlpack__=posing.__dlpack__, __dlpack_device__=lambda: (2, 0)
    )
    expected = wl.peak_counts(maps, "height", EDGES)
    assert_array_equal(wl.peak_counts(bare, "height", EDGES), expected, strict=True)


@needs_gpu
def test_a_gpu_result_refuses_what_it_cannot_honour():
    result, _ = _native.sent(np.zeros((1, 3, 3)), None, 0)
    assert result.__dlpack__(max_version=(1, 0), dl_device=(2, 0), copy=False) is not None
    for options in ({"copy": True}, {"dl_device": (1, 0)}, {"dl_device": (2, 1)}):
        with pytest.raises(BufferError):
            result.__dlpack__(**options)


@pytest.mark.skipif(EMULATED or len(_native.usable_gpus()) < 2, reason="needs two real GPUs")
def test_a_torch_tensor_on_a_gpu_that_is_not_current(rng):
    torch = pytest.importorskip("torch")
    maps = rng.normal(0, 0.1, (4, 200, 200))
    counts = wl.peak_counts(torch.from_numpy(maps).to("cuda:1"), "height", EDGES)
    assert counts.device.index == 1 and torch.cuda.current_device() == 0
    assert_array_equal(counts.cpu(), wl.peak_counts(maps, "height", EDGES))


@pytest.mark.skipif(EMULATED or not _native.cuda_devices(), reason="there is no GPU")
def test_work_queued_on_another_torch_stream_comes_first(rng):
    torch = pytest.importorskip("torch")
    maps = rng.normal(size=(4, 200, 200))
    source, target = (
        torch.from_numpy(maps).cuda(),
        torch.zeros(maps.shape, dtype=float, device="cuda"),
    )
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        counts = wl.peak_counts(target.copy_(source), "height", EDGES).cpu()
    assert_array_equal(counts, wl.peak_counts(maps, "height", EDGES))


def test_noise_for_more_maps_than_fit_at_once(device, rng, monkeypatch):
    monkeypatch.setattr(_native.calls, "_GPU_GROUP_PIXELS", 1000)
    maps = rng.normal(size=(7, 20, 21))
    assert_array_equal(
        wl.add_shape_noise(maps, 1, seed=1, device=device), wl.add_shape_noise(maps, 1, seed=1)
    )


@pytest.mark.skipif(bool(_native.cuda_devices()), reason="there is a GPU")
def test_asking_for_cuda_without_it_is_an_error(run, tmp_path):
    with pytest.raises(wl.InputError, match="cannot use cuda:0"):
        wl.peak_counts(np.zeros((9, 9)), "height", EDGES, device="cuda")
    assert (
        "cannot use cuda"
        in run("measure", "mock", "-o", tmp_path / "a.h5", "--device", "cuda", fails=True)[1]
    )


def test_info_checks_every_back_end(run):
    facts = json.loads(run("info", "--check", "--json")[0])
    assert len(facts["check"]) == len(facts["instruction_sets"]) - 1 + len(facts["cuda_devices"])
    assert facts["cuda_built"] == any(Path(wl.__file__).parent.rglob("_cuda*.so"))
