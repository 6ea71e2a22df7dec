"""Arrays that stay on a GPU from one step of a job to the next. Only `download` waits for it."""

import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from wlpeaks._native.arguments import Noise, Weights
from wlpeaks._native.arrays import dense
from wlpeaks._native.devices import cuda_module
from wlpeaks._types import Array
from wlpeaks.errors import InputError

Resident: TypeAlias = Any  # A `_cuda.DeviceArray`, which not every build has.

_constants: dict[tuple[int, int], Resident] = {}


def is_resident(array: Any) -> bool:
    return type(array).__module__ == "wlpeaks._native._cuda"


def planes(array: Resident) -> Resident:
    """With three axes, as the kernels take it."""
    return array.reshape((math.prod(array.shape[:-2]), *array.shape[-2:]))


def constant(array: Array, gpu: int) -> Resident:
    """A part of a plan, which must never change. It is uploaded once, and stays while the array lives."""
    key = id(array), gpu
    if key not in _constants:
        (copy,) = cuda_module().upload([np.ascontiguousarray(array)], gpu)
        _constants.setdefault(key, copy)
        weakref.finalize(array, _constants.pop, key, None).atexit = False
    return _constants[key]


def sent(maps: Array | Resident, noise: Noise | None, gpu: int) -> tuple[Resident, Noise | None]:
    """Maps and the draws of their noise on a GPU. Whichever are not there yet go up in one copy."""
    waiting = [] if is_resident(maps) else [dense(maps)]
    if noise is None or noise.on_gpu:
        return cuda_module().upload(waiting, gpu)[0] if waiting else maps, noise
    packed = noise.packed()
    if packed.draws[:, 0].max(initial=0) >= math.prod(maps.shape[:-2]):
        raise InputError("a draw names a map that is not in the batch")
    scatter = None if packed.scatter is None else constant(packed.scatter, gpu)
    *copies, draws = cuda_module().upload([*waiting, packed.draws], gpu)
    on_gpu = packed._replace(draws=draws, scatter=scatter)
    return copies[0] if copies else maps, noise._replace(on_gpu=on_gpu)


def download(arrays: Sequence[Array | Resident]) -> list[Array]:
    """The arrays on the host. Those on a GPU come in one copy."""
    wanted = [array for array in arrays if is_resident(array)]
    copies = iter(cuda_module().download(wanted) if wanted else ())
    return [next(copies) if is_resident(array) else array for array in arrays]


class Term(NamedTuple):
    maps: Array | Resident
    factor: float = 1.0
    plane: int | None = None  # Of each stack (planes, ny, nx).


def mixed(*terms: Term, weights: Weights | None = None) -> Array | Resident:
    """The sum of one or two terms, times the weights: the same bits on the host and on a GPU."""
    first = terms[0]
    if not is_resident(first.maps):
        total, *others = (_on_host(*term) for term in terms)
        total = total + others[0] if others else total
        return total if weights is None else weights.times(total)
    placed: Resident = first.maps
    shape = placed.shape
    each = 1 if first.plane is None else shape[-3]
    result = cuda_module().mix(
        [(planes(maps), plane or 0, factor) for maps, factor, plane in terms],
        each,
        weights and constant(weights.padded, placed.device),
    )
    return result.reshape(shape if first.plane is None else shape[:-3] + shape[-2:])


def _on_host(maps: Array, factor: float, plane: int | None) -> Array:
    if plane is not None:
        return factor * maps[..., plane, :, :]
    return maps if factor == 1 else factor * maps


class Galaxies(NamedTuple):
    """A catalogue in order of its pixels, as the GPU reads it."""

    starts: Array
    numbers: Array
    amplitudes: Array

    @classmethod
    def of(cls, pixels: Array, amplitudes: Array, size: int) -> "Galaxies":
        order = np.argsort(pixels, kind="stable")
        starts = np.searchsorted(pixels[order], np.arange(size + 1))
        return cls(np.uint32(starts), np.uint32(order), np.float32(amplitudes[order]))  # type: ignore[arg-type]

    def added_to(self, shear: Resident, noise: Noise) -> Resident:
        """Shear (n, ..., 2 nx), with that of the galaxies turned by each draw's normals."""
        flat = shear.reshape((len(shear), math.prod(shear.shape[1:-1]), shear.shape[-1]))
        _, placed = sent(flat, noise, shear.device)
        tables = (constant(column, shear.device) for column in self)
        noisy = cuda_module().add_galaxies(flat, placed and placed.on_gpu, *tables)
        return noisy.reshape((len(noisy), *shear.shape[1:]))
