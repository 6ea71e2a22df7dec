"""The one module that talks to the native code."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wlpeaks import _cpu
from wlpeaks.errors import one_of, whole_number
from wlpeaks.maps import Array, batches, broadcast_mask, host_array

if os.environ.get("WLPEAKS_SIMD"):
    _cpu.cap_instruction_set(os.environ["WLPEAKS_SIMD"].strip().lower())

available_cores = _cpu.available_cores
instruction_set = _cpu.instruction_set
instruction_sets = _cpu.instruction_sets
cap_instruction_set = _cpu.cap_instruction_set
paint_map = _cpu.paint_map
PROFILE_OCTAVES, PROFILE_STEPS = _cpu.PROFILE_OCTAVES, _cpu.PROFILE_STEPS

MAX_THREADS = 4096


class Noise(NamedTuple):
    """Noisy copies of maps. Each row of `draws` is (map index, model, realisation, number)."""

    draws: Array
    seed: int
    sigma: float


def thread_count(threads: int | None) -> int:
    """The number asked for, or else every core that this process may use."""
    return _threads(threads) or available_cores()


def _threads(threads: int | None) -> int:
    return 0 if threads is None else whole_number("threads", threads, 1, MAX_THREADS)


def _is_periodic(boundary: str) -> bool:
    return one_of("boundary", boundary, ("drop", "periodic")) == "periodic"


def _over_maps(
    kernel: Callable[[Array, Array | None, Noise | None], Array],
    maps: Any,
    mask: Any,
    noise: Noise | None,
) -> Array:
    """Run a kernel on batches. Its results take the maps' leading axes, or one for the draws."""
    maps = host_array(maps)
    mask = None if mask is None else broadcast_mask(mask, maps.shape)
    leading = maps.shape[:-2] if noise is None else (len(noise.draws),)
    count = math.prod(maps.shape[:-2])
    result: Any = None
    for first, batch, batch_mask in batches(maps, mask):
        if len(batch) == count:
            result = kernel(batch, batch_mask, noise)
            break
        rows: Any = slice(first, first + len(batch))
        these = noise
        if noise is not None:
            rows = np.flatnonzero(
                (noise.draws[:, 0] >= rows.start) & (noise.draws[:, 0] < rows.stop)
            )
            these = noise._replace(draws=noise.draws[rows] - np.array([first, 0, 0, 0], np.uint32))
        part = kernel(batch, batch_mask, these)
        if result is None:
            result = np.empty((math.prod(leading), *part.shape[1:]), part.dtype)
        result[rows] = part
    return result.reshape(leading + result.shape[1:])


def count_peaks(
    maps: Any,
    measures: Sequence[Any],
    edges: Sequence[Any],
    *,
    mask: Any = None,
    boundary: str = "drop",
    noise: Noise | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Array:
    """Rows of: every histogram, each measure's number of peaks, and the usable area in pixels."""
    periodic, n_threads = _is_periodic(boundary), _threads(threads)
    return _over_maps(
        lambda batch, mask, noise: _cpu.count_peaks(
            batch, mask, measures, edges, periodic, noise, n_threads
        ),
        maps,
        mask,
        noise,
    )


def find_peaks(
    kappa: Any,
    measures: Sequence[Any],
    *,
    mask: Any = None,
    boundary: str = "drop",
    threads: int | None = None,
    device: str | None = None,
) -> list[Array]:
    """The rows, the columns and each measure's values, for one map."""
    kappa = host_array(kappa)
    ((_, batch, mask),) = batches(
        kappa, None if mask is None else broadcast_mask(mask, kappa.shape)
    )
    return _cpu.find_peaks(batch, mask, measures, _is_periodic(boundary), _threads(threads))


def degrade(
    maps: Any,
    factor: int,
    *,
    mask: Any = None,
    threads: int | None = None,
    device: str | None = None,
) -> Array:
    n_threads = _threads(threads)
    return _over_maps(
        lambda batch, mask, _: _cpu.degrade(batch, mask, factor, n_threads), maps, mask, None
    )


def add_noise(
    maps: Any, noise: Noise, *, threads: int | None = None, device: str | None = None
) -> Array:
    n_threads = _threads(threads)
    return _over_maps(
        lambda batch, _, noise: _cpu.add_noise(batch, noise, n_threads), maps, None, noise
    )


def smooth(
    maps: Any,
    taps: Array,
    *,
    mask: Any = None,
    boundary: str = "drop",
    threads: int | None = None,
    device: str | None = None,
) -> Array:
    """The weighted mean of the valid pixels, for a separable filter's taps at distances 0, 1, ..."""
    periodic, n_threads = _is_periodic(boundary), _threads(threads)
    return _over_maps(
        lambda batch, mask, _: _cpu.smooth(batch, mask, taps, periodic, n_threads), maps, mask, None
    )


def chi2(
    data: Array,
    means: Array,
    factors: Array,
    *,
    keep_all: bool = False,
    threads: int | None = None,
    device: str | None = None,
) -> tuple[Array, Array, Array]:
    """The best template, its chi-squared and, if asked, every template's, for data (n, bins)."""
    return _cpu.chi2(data, means, factors, keep_all, _threads(threads))
