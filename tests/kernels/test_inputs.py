"""Arrays as users pass them."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wlpeaks as wl
from helpers import BLANK, EDGES
from wlpeaks import _native
from wlpeaks._native import arrays


def _memory_mapped(maps, folder):
    np.save(folder / "maps.npy", maps)
    return np.load(folder / "maps.npy", mmap_mode="r")


FORMS = {
    "big-endian": lambda m, _: m.astype(">f4"),
    "big-endian double": lambda m, _: m.astype(">f8"),
    "half": lambda m, _: m.astype("f2"),
    "integer": lambda m, _: (3 * m).astype("i2"),
    "read-only": lambda m, _: np.frombuffer(m.tobytes(), "f4").reshape(m.shape),
    "unaligned": lambda m, _: np.frombuffer(b"x" + m.tobytes(), "f4", offset=1).reshape(m.shape),
    "transposed": lambda m, _: m.transpose(1, 0, 3, 2),
    "strided": lambda m, _: m[::-1, :, ::2, ::-1],
    "memory-mapped": _memory_mapped,
    "map": lambda m, _: wl.Map(m[0, 0]),
    "list of maps": lambda m, _: [wl.Map(m[0, 0]), wl.Map(m[0, 1])],
}


@pytest.mark.parametrize("form", FORMS)
def test_any_array_gives_what_a_plain_copy_does(device, rng, tmp_path, monkeypatch, form):
    monkeypatch.setattr(arrays, "_CONVERSION_PIXELS", 4000)
    given = FORMS[form](rng.normal(size=(2, 3, 40, 45)).astype("f4"), tmp_path)
    before = np.array(given)
    plain = before.astype("f4" if before.dtype.char in "ef" else "f8", order="C")
    for function in (
        lambda maps: wl.peak_counts(maps, "sobel", EDGES, device=device),
        lambda maps: wl.degrade(maps, 3, device=device),
        lambda maps: wl.add_shape_noise(maps, 1.0, seed=3, device=device),
    ):
        assert_array_equal(function(given), function(plain), strict=True)
    assert_array_equal(given, before)


def test_every_float16_is_widened_exactly():
    halves = np.arange(2**16, dtype="u2").view("f2").reshape(256, 256)
    assert_array_equal(arrays.dense(halves), halves.astype("f4"), strict=True)


def test_every_way_to_hide_a_pixel_is_the_same(device, rng):
    kappa = rng.normal(size=(60, 70)).astype("f4")
    mask = rng.random(kappa.shape) > 0.01

    def count(maps, mask=None):
        return wl.peak_counts(maps, "sobel", EDGES, mask, device=device)

    expected = count(kappa, mask)
    assert 0.6 < expected.sum() / count(kappa).sum() < 0.95
    for bad in (np.nan, np.inf, -np.inf, BLANK):
        hidden = np.where(mask, kappa, np.float32(bad))
        assert_array_equal(count(hidden), expected)
        assert_array_equal(count(hidden.astype(float)), expected)
        assert_array_equal(np.isnan(wl.degrade(hidden, 1, device=device)), ~mask)
    assert_array_equal(count(np.where(mask, kappa, 1e6), mask.astype(float)), expected)
    assert_array_equal(count(np.ma.array(kappa, mask=~mask)), expected)
    assert_array_equal(count([np.ma.array(kappa, mask=~mask)])[0], expected)


def test_plateaus_have_no_peaks_but_tiny_steps_do(device):
    kappa = np.ones((9, 9))
    kappa[2, 2:4] = 2
    assert len(wl.find_peaks(kappa, device=device)["row"]) == 0
    kappa[6, 5] += 1e-12
    peaks = wl.find_peaks(kappa, device=device)
    assert (peaks["row"].tolist(), peaks["col"].tolist()) == ([6], [5])


@pytest.mark.parametrize(
    "shape", [(3, 3), (2, 2), (1, 50), (50, 1), (0, 9), (9, 0), (0, 9, 9), (2, 0, 9, 9)]
)
def test_tiny_and_empty_shapes(device, shape):
    maps = np.zeros(shape)
    maps.flat[maps.size // 2 : maps.size // 2 + 1] = 1
    counts = wl.peak_counts(maps, "roberts", [0, 1, 9], device=device)
    assert counts.shape == (*shape[:-2], 2)
    assert counts.sum() == (shape == (3, 3))


@pytest.mark.slow
def test_a_batch_of_more_than_2_to_the_31_pixels(tmp_path):
    maps = np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", "f4", (2051, 1024, 1024))
    maps[0, 5, 5] = maps[-1, 1000, 3] = maps[-1, 7, 9] = 1
    counts = wl.peak_counts(maps, "height", [0.5, 1.5])[:, 0]
    assert (counts[0], counts[-1], counts.sum()) == (1, 2, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bins": [1, 0, 2]}, "increasing"),
        ({"bins": [0, 1, 1]}, "increasing"),
        ({"bins": [0, np.nan, 1]}, "NaN"),
        ({"bins": [1]}, "two edges"),
        ({"bins": 10}, "array of edges"),
        ({"bins": np.arange(2**20 + 2)}, "at most"),
        ({"measure": "steep"}, "unknown measure 'steep'; choose height"),
        ({"measure": np.ones((2, 2))}, "odd"),
        ({"measure": np.ones((65, 3))}, "at most 63"),
        ({"measure": np.full((3, 3), np.nan)}, "finite"),
        ({"measure": []}, "at least one"),
        ({"mask": np.ones((9, 8), bool)}, "shape"),
        ({"mask": np.full((8, 9), 0.5)}, "only True or 1"),
        ({"boundary": "wrap"}, "drop, periodic"),
        ({"threads": 0}, "threads"),
        ({"maps": np.zeros(9)}, "shape"),
        ({"maps": np.zeros((9, 9), complex)}, "real"),
        ({"maps": np.broadcast_to(0.0, (2**18, 2**18))}, "limit"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"maps": np.zeros((8, 9)), "measure": "height", "bins": [0, 1]}
    with pytest.raises(ValueError, match=message):
        wl.peak_counts(**arguments | change)


def test_bad_survey_arguments_are_named():
    kappa = np.zeros((8, 8))
    for factor in (0, 2.5, 9, np.nan):
        with pytest.raises(wl.InputError, match="factor"):
            wl.degrade(kappa, factor)
    with pytest.raises(wl.InputError, match="pixel_arcmin"):
        wl.add_shape_noise(kappa)
    with pytest.raises(wl.InputError, match="n_gal"):
        wl.add_shape_noise(kappa, 1.0, n_gal=0)
    with pytest.raises(wl.InputError, match="seed"):
        wl.add_shape_noise(kappa, 1.0, seed=-1)


def _noisy_counts(seed):
    return wl.peak_counts(
        wl.add_shape_noise(np.zeros((4, 800, 800)), 0.1, seed=seed), "height", EDGES
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_after_threaded_work_neither_hangs_nor_repeats_noise():
    expected = _noisy_counts(1)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        seeded, first, second = pool.map_async(_noisy_counts, [1, None, None], 1).get(60)
    assert_array_equal(seeded, expected)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_long_call(threads):
    """The other thread can only run if the call has released the GIL. Unstopped, it takes hours."""
    noise = _native.Noise(np.zeros((500_000, 4), np.uint32), 0, 1.0)
    maps, caller = np.zeros((1, 4000, 4000)), threading.get_ident()

    def interrupt():
        """Send the signal once the caller has stood still on one line of the native module."""
        last, since = None, 0
        while since < 50:
            frame = sys._current_frames()[caller]
            here = (frame.f_code, frame.f_lasti) if "_native" in frame.f_code.co_filename else None
            last, since = here, since + 1 if here and here == last else 0
            threading.Event().wait(0.002)
        os.kill(os.getpid(), signal.SIGINT)

    # A process that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        _native.count_peaks(maps, ["sobel"], [[0, 1]], noise=noise, threads=threads)
    signal.signal(signal.SIGINT, before)


def test_the_environment_caps_the_instruction_set():
    def chosen(cap):
        code = "from wlpeaks import _native; print(_native.instruction_set())"
        env = os.environ | {"WLPEAKS_SIMD": cap}
        return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)

    capped, unknown = chosen("baseline"), chosen("fast")
    assert (capped.returncode, capped.stdout.strip()) == (0, "baseline")
    assert unknown.returncode == 1 and "WLPEAKS_SIMD must be" in unknown.stderr
