"""Running a kernel on maps of any shape and type, wherever they are."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wlpeaks._native import _cpu
from wlpeaks._native.arguments import Noise
from wlpeaks._native.arrays import batches, broadcast_mask, check_mask_shape, host_array
from wlpeaks._native.devices import Engine, borrowed, gpu_of, like
from wlpeaks._native.resident import Resident, constant, is_resident, planes, sent
from wlpeaks._types import Array
from wlpeaks.errors import InputError, one_of

# The maps that noise is drawn for must all be on the GPU at once, so they go in groups of this size.
_GPU_GROUP_PIXELS = 2**27

Kernel = Callable[[Any, Any, Any], Any]


def is_periodic(boundary: str) -> bool:
    return boundary != "drop" and one_of("boundary", boundary, ("drop", "periodic")) == "periodic"


def foreign_arguments(maps: Any, mask: Any) -> tuple[Any, Any]:
    """A user's maps on a GPU, and their mask from there or from the host, as 3-D native arrays."""
    shape = tuple(maps.shape)
    if len(shape) < 2:
        raise InputError(f"maps must have the shape (..., ny, nx), not {shape}")
    if mask is not None and gpu_of(mask) is None:
        mask = np.ascontiguousarray(broadcast_mask(mask, shape))
    elif mask is not None:
        check_mask_shape(tuple(mask.shape), shape)
        mask = borrowed(mask, mask_shape=shape if len(mask.shape) > 2 else shape[-2:])
    return planes(borrowed(maps)), None if mask is None else planes(mask)


def own_arguments(maps: Resident, mask: Array | None, noise: Noise | None) -> tuple[Any, Any, Any]:
    """The same for a job's own maps on a GPU, with their noise. Their mask is part of its plan."""
    _, noise = sent(maps, noise, maps.device)
    masks = None if mask is None else planes(constant(mask, maps.device))
    return planes(maps), masks, noise and noise.on_gpu


def host_arguments(maps: Any, mask: Any) -> tuple[Array, Array | None]:
    maps = host_array(maps)
    if gpu_of(mask) is not None:
        raise InputError("the mask is on a GPU but the maps are not; move one of them")
    return maps, None if mask is None else broadcast_mask(mask, maps.shape)


def over_maps(
    engine: Engine, kernel: Kernel, maps: Any, mask: Any, noise: Noise | None = None
) -> Any:
    """Run a kernel on batches. Its results take the maps' leading axes, or one for the draws."""
    result: Any
    if engine.module is not _cpu and gpu_of(maps) is not None:
        leading = tuple(maps.shape[:-2]) if noise is None else noise.shape
        if is_resident(maps):
            result = kernel(*own_arguments(maps, mask, noise))
            return result.reshape(leading + result.shape[1:])
        result = kernel(*foreign_arguments(maps, mask), noise and noise.packed())
        return like(maps, result.reshape(leading + result.shape[1:]))
    packed = noise and noise.packed()
    maps, mask = host_arguments(maps, mask)
    leading = maps.shape[:-2] if noise is None else noise.shape
    count = math.prod(maps.shape[:-2])
    group = _GPU_GROUP_PIXELS if noise is not None and engine.module is not _cpu else None
    for first, batch, batch_mask in batches(maps, mask, group):
        if len(batch) == count:
            result = kernel(batch, batch_mask, packed)
            break
        rows: Any = slice(first, first + len(batch))
        these = packed
        if packed is not None:
            signals = packed.draws[:, 0]
            rows = np.flatnonzero((signals >= rows.start) & (signals < rows.stop))
            these = packed._replace(draws=packed.draws[rows])
            these.draws[:, 0] -= np.uint32(first)
        part = kernel(batch, batch_mask, these)
        if first == 0:
            result = np.empty((math.prod(leading), *part.shape[1:]), part.dtype)
        result[rows] = part
    return result.reshape(leading + result.shape[1:])
