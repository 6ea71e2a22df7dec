"""What tests see of the emulated GPUs, and stand-ins for libraries that would have arrays on them."""

import ctypes
from collections import Counter
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from wlpeaks import _native

EMULATED = "emulated GPU" in _native.cuda_devices()
needs_emulator = pytest.mark.skipif(not EMULATED, reason="needs the emulated GPU")
needs_gpu = pytest.mark.skipif(not _native.cuda_devices(), reason="there is no GPU")
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

if EMULATED:
    emulator = ctypes.CDLL(_native.cuda_module().__file__)
    emulator.emulated_log.restype = ctypes.c_char_p


def events():
    """What the GPUs were asked since the last call, as pairs such as ("upload", its bytes)."""
    lines = emulator.emulated_log().decode().splitlines()
    return [(kind, int(number)) for kind, number in map(str.split, lines)]


def transfers(log):
    counts = Counter(kind for kind, _ in log)
    return counts["upload"], counts["download"], counts["wait"]


def context():
    """The GPU of this thread's context, or -1."""
    return emulator.emulated_context()


def gpu_of_stream(stream):
    return emulator.emulated_device_of(ctypes.c_void_p(stream))


def relabelled(capsule, kind, index):
    """A DLPack tensor that claims another device: kind 1 is the host, and 2 a GPU."""
    (ctypes.c_int32 * 2).from_address(capsule_pointer(capsule, b"dltensor") + 8)[:] = kind, index
    return capsule


def on_host(array, stream=None):
    """What a host library's `from_dlpack` takes, for an array on an emulated GPU."""

    def export(**_):
        capsule = array.__dlpack__(stream=stream)
        if stream:  # A library's kernels would come after what is queued there.
            emulator.emulated_drain(ctypes.c_void_p(stream))
        return relabelled(capsule, 1, 0)

    return SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: (1, 0))


class Posing:
    """A host array that claims to be on a GPU. It notes each export's stream and current context."""

    def __init__(self, array, gpu=0):
        self.array, self.gpu, self.shape, self.exports = array, gpu, array.shape, []

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, stream=None, **_):
        self.exports.append((stream, context()))
        return relabelled(self.array.__dlpack__(), 2, self.gpu)

    def __array_namespace__(self):
        return SimpleNamespace(
            from_dlpack=lambda result: Posing(np.from_dlpack(on_host(result)), result.device)
        )

    def __getitem__(self, index):
        return Posing(self.array[index], self.gpu)

    def reshape(self, shape):
        return Posing(self.array.reshape(shape), self.gpu)


def posing_library(name, monkeypatch):
    """NumPy as CuPy, or the CPU's torch as one with CUDA, for `_native.gpu_fourier`."""
    real = np if name == "cupy" else pytest.importorskip("torch")
    state = SimpleNamespace(stream=None, kept=[])

    @contextmanager
    def on_stream(stream, gpu):
        assert gpu_of_stream(stream) == gpu == context()
        state.stream = stream
        yield

    class Library:
        __name__ = name
        cuda = SimpleNamespace(device=nullcontext, stream=lambda own: own, ExternalStream=on_stream)

        def __getattr__(self, attribute):
            return getattr(real, attribute)

        def from_dlpack(self, array):
            return real.from_dlpack(on_host(array, state.stream))

    module = _native.cuda_module()

    def borrow(array, **how):
        if _native.gpu_of(array) is None:
            state.kept.append(
                array
            )  # A real one would reuse its memory only in the stream's order.
            array = Posing(array, gpu_of_stream(state.stream))
        return module.DeviceArray(array, **how)

    stand_in = SimpleNamespace(**vars(module) | {"DeviceArray": borrow})
    monkeypatch.setattr(_native.gpu_fourier, "cuda_module", lambda: stand_in)
    monkeypatch.setattr(_native.gpu_fourier, "library", lambda _: Library())
