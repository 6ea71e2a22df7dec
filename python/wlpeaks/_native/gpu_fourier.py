"""Fourier transforms on a GPU, by torch or CuPy, on the stream that the kernels use.

Complex arrays pass between steps as real ones, with each pair of components along the last axis.
"""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from wlpeaks._native.devices import cuda_module, current
from wlpeaks._native.resident import Resident, constant, sent
from wlpeaks._native.transforms import Transforms
from wlpeaks._types import Array

MODES_A_SUM = 1024  # A warp takes so many.

# For each library, the context in which it queues its work on a stream of ours.
_ON_STREAM: dict[str, Callable[[Any, int, int], AbstractContextManager[Any]]] = {
    "cupy": lambda cuda, stream, gpu: cuda.ExternalStream(stream, gpu),
    "torch": lambda cuda, stream, gpu: cuda.stream(cuda.ExternalStream(stream, gpu)),
}


@cache
def library(gpu: int) -> Any:
    """The first that works on this GPU: one that is imported already, or else CuPy, which loads sooner."""
    for name in sorted(_ON_STREAM, key=lambda name: name not in sys.modules):
        # One may be missing, be built for the CPU, or lack cuFFT or its compiler.
        with suppress(Exception):
            xp = import_module(name)
            if xp.cuda.is_available():
                with _on_our_stream(gpu, xp):
                    trial, _ = sent(np.ones((4, 4), np.float32), None, gpu)
                    xp.isnan(xp.fft.rfft2(xp.from_dlpack(trial)))
                return xp
    return None


@contextmanager
def _on_our_stream(gpu: int, xp: Any) -> Iterator[Any]:
    try:
        with current(gpu, xp), _ON_STREAM[xp.__name__](xp.cuda, cuda_module().stream_of(gpu), gpu):
            yield xp
    except getattr(xp, "OutOfMemoryError", ()) as error:  # torch's is a RuntimeError.
        raise MemoryError(str(error)) from None


def _as_pairs(array: Any) -> Resident:
    """A library's real or complex array as one of ours."""
    flat = array.reshape(-1).view(array.real.dtype)
    width = array.shape[-1] * len(flat) // math.prod(array.shape)
    return cuda_module().DeviceArray(flat, on_our_stream=True).reshape((*array.shape[:-1], width))


def _as_complex(xp: Any, pairs: Resident) -> Any:
    array = xp.from_dlpack(pairs)
    return array.view(xp.complex64 if array.dtype == xp.float32 else xp.complex128)


class _OnGpu(Transforms):
    def __init__(self, xp: Any, gpu: int) -> None:
        super().__init__(xp)
        self._gpu = gpu

    resident = staticmethod(_as_pairs)

    def table(self, array: Array) -> Any:
        return self.xp.from_dlpack(constant(array, self._gpu))


@contextmanager
def on_gpu(gpu: int) -> Iterator[_OnGpu]:
    with _on_our_stream(gpu, library(gpu)) as xp:
        yield _OnGpu(xp, gpu)


def rfft2(maps: Resident) -> Resident:
    with _on_our_stream(maps.device, library(maps.device)) as xp:
        return _as_pairs(xp.fft.rfft2(xp.from_dlpack(maps)))


def band_sums(first: Resident, second: Resident, nx: int, modes: Array, ends: Array) -> Resident:
    """As `_native.band_sums`, for the results of `rfft2`. The bands should be short."""
    tables = (constant(table, first.device) for table in (modes, ends))
    return cuda_module().band_sums(first, second, nx, *tables)


def convolved(
    maps: Resident,
    response: Array,
    shape: tuple[int, ...],
    *,
    is_shear: bool,
    unobserved: Array | None = None,
) -> Resident:
    """From convergence to shear or, if it `is_shear`, back: as `sky.fourier.convolved`.

    A pixel that is NaN or unobserved counts as 0, and is NaN in the result. `response` is in pairs.
    """
    gpu = maps.device
    ny, nx = shape
    with _on_our_stream(gpu, library(gpu)) as xp:
        field = _as_complex(xp, maps) if is_shear else xp.from_dlpack(maps)
        missing = xp.isnan(field)
        if unobserved is not None:
            missing = missing | xp.from_dlpack(constant(unobserved, gpu))
        phase = _as_complex(xp, constant(response, gpu))
        modes = xp.fft.fft2(xp.where(missing, 0, field), tuple(phase.shape))
        result = xp.fft.ifft2(modes * phase)[..., :ny, :nx]
        result = result.real if is_shear else result
        return _as_pairs(xp.where(missing[..., :ny, :nx], np.nan, result))
