"""A quick comparison of every back end on this machine with the plainest one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array


def _results(device: str) -> Iterator[tuple[str, Array]]:
    rng = np.random.default_rng(0)
    measures = ["height", "laplace1", "laplace2", "roberts", "sobel", "sobel_published", np.eye(5)]
    edges = [np.linspace(-2, 12, 23)] * len(measures)
    noise = _native.Noise(
        np.array([[1, 2, 3, 4], [0, 1, 2, 3]], np.uint32), 5, 0.3, np.array([1, 1.1])
    )
    for dtype, boundary in [("f4", "drop"), ("f8", "periodic")]:
        maps = rng.normal(size=(2, 150, 301)).astype(dtype)
        maps[0, 31, 128] = np.nan
        how: dict[str, Any] = {"mask": rng.random(maps.shape[1:]) > 0.002, "device": device}
        yield "counts", _native.count_peaks(maps, measures, edges, device=device)
        yield "degrading", _native.degrade(maps, 3, **how)
        yield "noise", _native.add_noise(maps, noise, device=device)
        how["boundary"] = boundary
        yield "noisy counts", _native.count_peaks(maps, measures, edges, noise=noise, **how)
        both = [*measures, *map(_native.Minima, measures)]
        weights = _native.Weights.of(rng.random(maps.shape[1:]))
        yield "weighted minima", _native.count_peaks(maps, both, 2 * edges, weights=weights, **how)
        taps = np.array([1, 0.6, 0.1])
        yield "smoothed counts", _native.count_peaks(maps, both, 2 * edges, taps=taps, **how)
        yield "catalogue", np.array(_native.find_peaks(maps[0], measures, **how))
        yield "smoothing", _native.smooth(maps, taps, **how)
        yield "Fourier transform", _native.fourier(maps[1:], (156, 420), (156, 420))
    data = rng.normal(size=(99, 22))
    factors = np.triu(rng.normal(size=(11, 22, 22)))
    yield (
        "chi-squared",
        np.column_stack(_native.chi2(data, data[:11], factors, keep_all=True, device=device)),
    )


def differences() -> dict[str, list[str]]:
    """For each instruction set and GPU, the kernels whose results are not the baseline's."""
    chosen = _native.instruction_set()
    found = {}
    gpus = [f"cuda:{i}" for i in range(len(_native.cuda_devices()))]
    try:
        _native.cap_instruction_set("baseline")
        expected = list(_results("cpu"))
        for name in _native.instruction_sets()[1:] + gpus:
            _native.cap_instruction_set(chosen if name in gpus else name)
            pairs = zip(_results(name if name in gpus else "cpu"), expected, strict=True)
            found[name] = sorted(
                {k for (k, a), (_, b) in pairs if not np.array_equal(a, b, equal_nan=True)}
            )
    finally:
        _native.cap_instruction_set(chosen)
    return found
