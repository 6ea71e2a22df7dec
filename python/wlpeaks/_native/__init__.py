"""The one place that talks to the native code, on the CPU or a GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wlpeaks._native import _cpu, gpu_fourier
from wlpeaks._native.arguments import (
    ANYWHERE,
    MAX_DRAWS,
    Joint,
    Minima,
    Noise,
    Tallied,
    Weights,
    Where,
)
from wlpeaks._native.arrays import batches, dense
from wlpeaks._native.calls import (
    foreign_arguments,
    host_arguments,
    is_periodic,
    over_maps,
    own_arguments,
)
from wlpeaks._native.devices import (
    borrowed,
    choose,
    cuda_built,
    cuda_devices,
    cuda_module,
    gpu_index,
    gpu_of,
    like,
    thread_count,
    unusable_gpus,
    usable_gpus,
)
from wlpeaks._native.resident import (
    Galaxies,
    Resident,
    Term,
    constant,
    download,
    is_resident,
    mixed,
    planes,
    sent,
)
from wlpeaks._native.transforms import Transforms
from wlpeaks._types import Array

__all__ = [
    "ANYWHERE",
    "MAX_DRAWS",
    "Galaxies",
    "Joint",
    "Minima",
    "Noise",
    "Resident",
    "Tallied",
    "Term",
    "Transforms",
    "Weights",
    "Where",
    "choose",
    "cuda_built",
    "cuda_devices",
    "cuda_module",
    "download",
    "gpu_fourier",
    "gpu_index",
    "gpu_of",
    "is_resident",
    "mixed",
    "sent",
    "thread_count",
    "unusable_gpus",
    "usable_gpus",
]

available_cores = _cpu.available_cores
instruction_set = _cpu.instruction_set
instruction_sets = _cpu.instruction_sets
cap_instruction_set = _cpu.cap_instruction_set
add_galaxies = _cpu.add_galaxies
fits_sum = _cpu.fits_sum
mapped_bytes = _cpu.mapped_bytes
may_hold_fills = _cpu.may_hold_fills
paint_map = _cpu.paint_map
PROFILE_OCTAVES = _cpu.PROFILE_OCTAVES
PROFILE_STEPS = _cpu.PROFILE_STEPS
MAX_RADIX = _cpu.MAX_RADIX
MEASURES = tuple(_cpu.MEASURES)


def count_peaks(
    maps: Any,
    measures: Sequence[Any],
    edges: Sequence[Any],
    *,
    mask: Any = None,
    boundary: str = "drop",
    noise: Noise | None = None,
    taps: Array | None = None,
    weights: Weights | None = None,
    threads: int | None = None,
    device: Any = None,
) -> Any:
    """Rows for `split_counts`, of maps that get their noise, then `smooth`, then times `weights`."""
    native, where = engine = choose(device, threads, maps)
    periodic = is_periodic(boundary)
    if taps is not None and native is not _cpu:  # Only the CPU smooths as it counts.
        noisy = maps if noise is None else add_noise(maps, noise, device=device)
        maps = smooth(noisy, taps, mask=mask, boundary=boundary, device=device)
        mask = noise = None
    last = (where, taps) if native is _cpu else (where,)
    factors = constant(weights.padded, where) if weights and is_resident(maps) else weights

    def kernel(batch: Any, mask: Any, noise: Any) -> Any:
        return native.count_peaks(batch, mask, measures, edges, periodic, noise, factors, *last)

    return over_maps(engine, kernel, maps, mask, noise)


def histograms_in(rows: Any, measures: int) -> Any:
    return rows[..., : -2 * measures]


def split_counts(rows: Any, measures: int) -> tuple[Any, Any, Any]:
    """Every histogram, each measure's number of peaks, and each one's usable area."""
    peaks = rows[..., -2 * measures : -measures]
    return histograms_in(rows, measures), peaks, rows[..., -measures:]


def find_peaks(
    kappa: Any,
    measures: Sequence[Any],
    *,
    mask: Any = None,
    boundary: str = "drop",
    threads: int | None = None,
    device: Any = None,
) -> list[Any]:
    """The rows, the columns and each measure's values, for one map."""
    native, where = choose(device, threads, kappa)
    how = (measures, is_periodic(boundary), where)
    if gpu_of(kappa) is not None:
        return [like(kappa, c) for c in native.find_peaks(*foreign_arguments(kappa, mask), *how)]
    ((_, batch, mask),) = batches(*host_arguments(kappa, mask))
    return native.find_peaks(batch, mask, *how)


def degrade(
    maps: Any, factor: int, *, mask: Any = None, threads: int | None = None, device: Any = None
) -> Any:
    native, where = engine = choose(device, threads, maps)
    return over_maps(engine, lambda b, mask, _: native.degrade(b, mask, factor, where), maps, mask)


def add_noise(maps: Any, noise: Noise, *, threads: int | None = None, device: Any = None) -> Any:
    native, where = engine = choose(device, threads, maps)
    return over_maps(
        engine, lambda b, _, noise: native.add_noise(b, noise, where), maps, None, noise
    )


def centre(
    maps: Array | Resident,
    fill: float,
    *,
    mask: Array | None = None,
    noise: Noise | None = None,
    threads: int | None = None,
) -> tuple[Any, Any]:
    """Maps that get their noise and lose their means, with `fill` where invalid; and their areas."""
    leading = maps.shape[:-2] if noise is None else noise.shape
    if is_resident(maps):
        centred, areas = cuda_module().centre(*own_arguments(maps, mask, noise), fill)
    else:
        masks = None if mask is None else planes(np.ascontiguousarray(mask))
        packed = noise and noise.packed()
        centred, areas = _cpu.centre(planes(dense(maps)), masks, packed, fill, threads or 0)
    return centred.reshape(leading + maps.shape[-2:]), areas.reshape(leading)


def smooth(
    maps: Any,
    taps: Array,
    *,
    mask: Any = None,
    boundary: str = "drop",
    weights: Weights | None = None,
    threads: int | None = None,
    device: Any = None,
) -> Any:
    """The weighted mean of the valid pixels, for a separable filter's taps at 0, 1, 2, ... pixels.

    The result is multiplied by any `weights`.
    """
    native, where = engine = choose(device, threads, maps)
    how = (taps, is_periodic(boundary), where, *([weights] if native is _cpu else []))
    means = over_maps(engine, lambda b, mask, _: native.smooth(b, mask, *how), maps, mask)
    return means if native is _cpu or weights is None else mixed(Term(means), weights=weights)


def disc_means(
    maps: Any,
    heights: Array,
    *,
    mask: Any = None,
    boundary: str = "drop",
    threads: int | None = None,
    device: Any = None,
) -> Any:
    """The mean of the valid pixels in a disc, given its height at 0, 1, 2, ... columns from its middle."""
    native, where = engine = choose(device, threads, maps)
    how = (heights, is_periodic(boundary), where)
    return over_maps(engine, lambda b, mask, _: native.disc_means(b, mask, *how), maps, mask)


def tally(
    maps: Any,
    thresholds: Array,
    tallied: Tallied,
    *,
    mask: Any = None,
    boundary: str = "drop",
    threads: int | None = None,
    device: Any = None,
) -> Any:
    """(..., planes, thresholds + 1): totals by the number of thresholds that are reached."""
    native, where = engine = choose(device, threads, maps)
    how = (thresholds, tallied, is_periodic(boundary), where)
    return over_maps(engine, lambda batch, mask, _: native.tally(batch, mask, *how), maps, mask)


def power_sums(
    maps: Any, *, mask: Any = None, threads: int | None = None, device: Any = None
) -> Any:
    """(..., parts, 6): for parts of each map, an origin and the sums of (x - origin)^p, p = 0 ... 4."""
    native, where = engine = choose(device, threads, maps)
    return over_maps(engine, lambda b, mask, _: native.power_sums(b, mask, where), maps, mask)


def _by_rows(array: Array) -> Array:
    is_ready = array.strides[-1] == array.itemsize and array.strides[-2] >= 0
    return array if is_ready else np.ascontiguousarray(array)


def fourier(maps: Array, shape: Sequence[int], kept: Sequence[int], inverse: bool = False) -> Array:
    """The first corner, of size `kept`, of the transform of maps (n, ny, nx) padded to `shape`."""
    return _cpu.fourier(_by_rows(maps), shape[0], shape[1], kept[0], kept[1], inverse)


def moduli(modes: Array, filters: Array, shape: tuple[int, ...]) -> Array:
    """As `Transforms.moduli`."""
    return _cpu.moduli(_by_rows(modes), filters, shape[0], shape[1])


def band_sums(first: Array, second: Array | None, nx: int, modes: Array, ends: list[int]) -> Array:
    """(maps, bands): the sums of Re(first second*) for half planes of modes; or of real maps alone.

    Band i is `modes[ends[i - 1] : ends[i]]`, which are flat indices of the quarter plane.
    """
    other = None if second is None else _by_rows(second)
    return _cpu.band_sums(_by_rows(first), other, nx, modes, ends)


def chi2(
    data: Any,
    means: Array,
    factors: Array,
    *,
    keep_all: bool = False,
    threads: int | None = None,
    device: Any = None,
) -> tuple[Array, Array, Array]:
    """The best template, its chi-squared and, if asked, every template's, for data (n, bins).

    The data may be on a GPU, but the results are on the host.
    """
    native, where = choose(device, threads, data)
    if gpu_of(data) is not None:
        data = borrowed(data, as_double=True)
    return native.chi2(data, means, factors, keep_all, where)
