"""Where torch works, and with how many threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from wlpeaks import _native
from wlpeaks.errors import InputError

_cudnn_flags = threading.RLock()


def torch_device(device: str | torch.device | None, default_gpu: int = 0) -> torch.device:
    """A GPU if torch has one, unless `device` says otherwise."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    index = _native.gpu_index(device, default_gpu)
    if index is not None and index >= torch.cuda.device_count():
        raise InputError(f"cannot use cuda:{index}: torch sees {torch.cuda.device_count()} GPU(s)")
    return torch.device("cpu") if index is None else torch.device("cuda", index)


@contextmanager
def torch_threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def in_full_precision(device: torch.device) -> Iterator[None]:
    """By default cuDNN rounds weights to 10 bits, which would shift simulations against the data."""
    if device.type == "cpu":
        yield
        return
    with (
        _cudnn_flags,
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        yield


@contextmanager
def repeatable(device: torch.device, threads: int | None) -> Iterator[None]:
    """Use deterministic kernels, and leave the caller's generators and threads as they were."""
    with (
        torch_threads(threads),
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
    ):
        yield
