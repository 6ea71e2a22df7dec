"""A quick comparison of every back end on this machine with the plainest one.

On a GPU it launches every kernel, and takes every path through them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wlpeaks import _native
from wlpeaks._native import gpu_fourier
from wlpeaks._native.devices import borrowed, cuda_module
from wlpeaks._types import Array

Results = Iterator[tuple[str, Any]]

_MEASURES = [*_native.MEASURES, np.eye(5)]
_EDGES = np.linspace(-2, 12, 23)
_KEYS = np.array([[1, 2, 3, 4], [0, 1, 2, 3]], np.uint32)
_TO_ROUNDING = ("moments", "l1-norms", "band powers", "FFTs", "rotated galaxies")


def _peaks(maps: Array, mask: Array, boundary: str, device: str) -> Results:
    edges = [_EDGES] * len(_MEASURES)
    yield "counts", _native.count_peaks(maps, _MEASURES, edges, device=device)
    how: dict[str, Any] = {"mask": mask, "boundary": boundary, "device": device}
    noise = _native.Noise(_KEYS, 5, 0.3, np.array([1, 1.1]))
    yield "noisy counts", _native.count_peaks(maps, _MEASURES, edges, noise=noise, **how)
    both = ["roberts", _native.Minima("height")]
    weights = _native.Weights.of(np.abs(np.nan_to_num(maps[1])))
    yield "weighted minima", _native.count_peaks(maps, both, edges[:2], weights=weights, **how)
    taps = np.array([1, 0.6, 0.1])
    yield "smoothed counts", _native.count_peaks(maps, both, edges[:2], taps=taps, **how)
    swapped = maps.astype(maps.dtype.newbyteorder(">"))
    joint, fine = _native.Joint("height", "sobel"), np.linspace(-2, 12, 1500)
    yield (
        "long histograms",
        _native.count_peaks(swapped, [joint, "height"], [edges[:2], fine], **how),
    )
    yield (
        "the widest kernel",
        _native.count_peaks(maps[1:, :70, :80], [np.eye(63)], [_EDGES], device=device),
    )
    yield "catalogue", np.array(_native.find_peaks(maps[0], _MEASURES, **how))


def _transforms(maps: Array, mask: Array, boundary: str, device: str) -> Results:
    yield "degrading", _native.degrade(maps, 3, mask=mask, device=device)
    noise = _native.Noise(_KEYS, 5, np.abs(maps[1], dtype=np.float32))
    yield "noise", _native.add_noise(maps, noise, device=device)
    for radius in (5, 40):
        taps = np.exp(-np.arange(radius + 1.0) / radius)
        yield "smoothing", _native.smooth(maps, taps, boundary=boundary, device=device)
    yield "smoothing", _native.smooth(maps, taps[:3], mask=mask, device=device)
    heights = np.array([3, 2, 2, 0])
    yield "top hat", _native.disc_means(maps, heights, mask=mask, boundary=boundary, device=device)
    yield "Fourier transform", _native.fourier(maps[1:], (156, 420), (156, 420))


def _levels(maps: Array, mask: Array, boundary: str, device: str) -> Results:
    how: dict[str, Any] = {"mask": mask, "boundary": boundary}
    kinds = _native.Tallied
    for thresholds in (_EDGES / 4, np.linspace(-3, 3, 200), np.linspace(-3, 3, 9000)):
        for name, kind in [
            ("pixel counts", kinds.PIXELS),
            ("l1-norms", kinds.MAGNITUDES),
            ("cells", kinds.CELLS),
        ]:
            yield name, _native.tally(maps, thresholds, kind, **how, device=device)
    origins, count, first, second, *_ = _native.power_sums(maps, mask=mask, device=device).T
    yield "moments", second + origins * (2 * first + origins * count)
    yield "connected parts", _native.tally(maps, _EDGES / 4, kinds.COMPONENTS, **how)


def _steps(maps: Array, mask: Array, gpu: int | None) -> Results:
    """Those of a job that stays on its device."""
    placed = maps if gpu is None else _native.sent(maps, None, gpu)[0]
    centred, areas = _native.centre(placed, 0, mask=mask, noise=_native.Noise(_KEYS, 5, 0.3))
    yield "centring", centred
    yield "centring", areas
    terms = _native.Term(centred, 0.25, 1), _native.Term(centred, -3, 0)
    yield "mixing", _native.mixed(*terms, weights=_native.Weights.of(maps[1]))
    yield "conversion", maps.astype(float) if gpu is None else borrowed(placed, as_double=True)

    (pixels,) = _native.download([centred])
    modes = np.fft.rfft2(pixels).astype(np.result_type(maps, np.complex64))
    table = np.arange((len(mask) // 2 + 1) * modes.shape[2], dtype=np.uint32)
    ends = np.array([1, 50, len(table)], np.uint32)
    pairs = modes.view(maps.dtype)
    if gpu is None:
        yield "band powers", _native.band_sums(modes, modes, maps.shape[2], table, ends.tolist())
    else:
        halves = _native.sent(pairs, None, gpu)[0]
        yield "band powers", gpu_fourier.band_sums(halves, halves, maps.shape[2], table, ends)
    yield (
        "FFTs",
        gpu_fourier.rfft2(centred) if gpu is not None and gpu_fourier.library(gpu) else pairs,
    )
    yield "rotated galaxies", _with_galaxies(maps[..., :100].copy(), gpu)


def _with_galaxies(shear: Array, gpu: int | None) -> Any:
    """With one galaxy of unit shear in each pixel."""
    noise = _native.Noise(_KEYS, 5, 1.0)
    if gpu is None:
        pairs = _native.add_noise(np.zeros_like(shear), noise).reshape(-1, 2)
        return shear[::-1] + (pairs / np.hypot(*pairs.T)[:, None]).reshape(shear.shape)
    count = shear[0].size // 2
    galaxies = _native.Galaxies.of(np.arange(count), np.ones(count), count)
    return galaxies.added_to(_native.sent(shear, None, gpu)[0], noise)


def _results(device: str) -> Results:
    rng = np.random.default_rng(0)
    # Only rows of the first shape are aligned for wide loads.
    for dtype, boundary, shape in [("f4", "drop", (104, 300)), ("f8", "periodic", (71, 261))]:
        maps = rng.normal(size=(2, *shape)).astype(dtype)
        maps[0, 31, 128] = np.nan
        mask = rng.random(shape) > 0.002
        yield from _peaks(maps, mask, boundary, device)
        yield from _transforms(maps, mask, boundary, device)
        yield from _levels(maps, mask, boundary, device)
        yield from _steps(maps, mask, _native.gpu_index(device))
    chunk_bytes = cuda_module().CHUNK_BYTES if _native.cuda_devices() else 0
    many = rng.random((chunk_bytes // 2**14 + 3, 101, 101), np.float32)
    yield "several chunks", _native.count_peaks(many, ["height"], [_EDGES / 12], device=device)
    data = rng.normal(size=(99, 22))
    factors = np.triu(rng.normal(size=(11, 22, 22)))
    chi2 = _native.chi2(data, data[:11], factors, keep_all=True, device=device)
    yield "chi-squared", np.column_stack(chi2)


def _agree(name: str, found: Any, expected: Array) -> bool:
    tolerance = 1e-5 * np.nanmax(np.abs(expected)) if name in _TO_ROUNDING else 0
    return np.allclose(_native.download([found])[0], expected, 0, tolerance, equal_nan=True)


def differences() -> dict[str, list[str]]:
    """For each instruction set and GPU, the kernels whose results are not the baseline's."""
    chosen = _native.instruction_set()
    found = {}
    gpus = [f"cuda:{i}" for i in _native.usable_gpus()]
    try:
        _native.cap_instruction_set("baseline")
        expected = [values for _, values in _results("cpu")]
        for name in _native.instruction_sets()[1:] + gpus:
            _native.cap_instruction_set(chosen if name in gpus else name)
            pairs = zip(_results(name if name in gpus else "cpu"), expected, strict=True)
            found[name] = sorted({k for (k, own), plain in pairs if not _agree(k, own, plain)})
    finally:
        _native.cap_instruction_set(chosen)
    return found
