"""Which back end a call runs on."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from wlpeaks._native import _cpu
from wlpeaks.errors import InputError, whole_number

if os.environ.get("WLPEAKS_SIMD"):
    _cpu.cap_instruction_set(os.environ["WLPEAKS_SIMD"].strip().lower())

MAX_THREADS = 4096
_DLPACK_CUDA = (2, 13)  # Device and managed memory.


class Engine(NamedTuple):
    """A native module, and the last argument of its kernels: the threads, or the GPU's index."""

    module: Any
    where: int


def thread_count(threads: int | None) -> int:
    """The number asked for, or else every core that this process may use."""
    if threads is None:
        return _cpu.available_cores()
    return whole_number("threads", threads, 1, MAX_THREADS)


@cache
def cuda_built() -> bool:
    return find_spec("wlpeaks._native._cuda") is not None


@cache
def cuda_module() -> Any:
    return import_module("wlpeaks._native._cuda")


@cache
def _gpus() -> tuple[list[tuple[str, str]], str]:
    """Each GPU's name and any fault; and what to say if there are none."""
    if not cuda_built():
        return [], "wlpeaks was built without CUDA; reinstall it with nvcc on the PATH"
    found, reason = cuda_module().devices()
    return found, f"there is no usable GPU ({reason or 'none was found'})"


os.register_at_fork(after_in_child=_gpus.cache_clear)


def usable_gpus() -> list[int]:
    return [index for index, (_, fault) in enumerate(_gpus()[0]) if not fault]


def cuda_devices() -> list[str]:
    """The names of the GPUs that wlpeaks can use."""
    return [name for name, fault in _gpus()[0] if not fault]


def unusable_gpus() -> dict[str, str]:
    """Why each of the others cannot be used."""
    return {f"cuda:{i}": f"{name}: {fault}" for i, (name, fault) in enumerate(_gpus()[0]) if fault}


def gpu_of(array: Any) -> int | None:
    """The index of the GPU that holds an array, or None if it is on the host."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return None
    kind, index = array.__dlpack_device__()
    return index if kind in _DLPACK_CUDA else None


def gpu_index(device: Any, default: int = 0) -> int | None:
    """The GPU that `device` names, or None for the CPU."""
    if device is None or str(device) == "cpu":
        return None
    match = re.fullmatch(r"cuda(?::(\d+))?", str(device))
    if not match:
        raise InputError(f"device must be cpu, cuda or cuda:N, not {device!r}")
    return default if match[1] is None else int(match[1])


def choose(device: Any, threads: int | None, maps: Any = None) -> Engine:
    """Arrays on a GPU are used there. Host arrays use the CPU unless `device` says otherwise."""
    n_threads = 0 if threads is None else thread_count(threads)
    holder = gpu_of(maps)
    index = holder if device is None else gpu_index(device, holder or 0)
    if holder is not None and index != holder:
        raise InputError(
            f"the maps are on cuda:{holder}, not {device}; move them, or leave out device"
        )
    if index is None:
        return Engine(_cpu, n_threads)
    found, reason = _gpus()
    if found:
        reason = found[index][1] if index < len(found) else f"there are only {len(found)} GPU(s)"
    if reason:
        raise InputError(f"cannot use cuda:{index}: {reason}. The CPU is `device='cpu'`")
    return Engine(cuda_module(), index)


@contextmanager
def current(gpu: int, library: Any) -> Iterator[None]:
    """Make a GPU current for a library's calls, without touching the GPU that was."""
    # torch may keep its own note of the current GPU, which then overrules the driver's.
    is_torch = getattr(library, "__name__", None) == "torch"
    with cuda_module().Current(gpu), library.cuda.device(gpu) if is_torch else nullcontext():
        yield


def _library_of(array: Any) -> Any:
    """The package that can make arrays like this one from DLPack, if there is one."""
    if hasattr(array, "__array_namespace__"):
        packages = [array.__array_namespace__()]
    else:
        packages = [sys.modules.get(c.__module__.partition(".")[0]) for c in type(array).__mro__]
    return next((package for package in packages if hasattr(package, "from_dlpack")), None)


def borrowed(array: Any, **how: Any) -> Any:
    """Another library's array on a GPU, as the kernels read it."""
    # A library orders our stream after its own on the current GPU, so that must be the array's.
    with current(array.__dlpack_device__()[1], _library_of(array)):
        # torch would export a lazily negated view, such as z.conj().imag, without its sign.
        plain = array.resolve_neg() if hasattr(array, "resolve_neg") else array
        return cuda_module().DeviceArray(plain, **how)


def like(example: Any, result: Any) -> Any:
    """A result on the GPU, as an array of `example`'s library; or of NumPy's, if that takes none."""
    if (library := _library_of(example)) is None:
        return cuda_module().download([result])[0]
    with current(result.device, library):
        return library.from_dlpack(result)
