"""Convolutional networks and learned kernels. This is the only part of wlpeaks that needs torch."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError:
    raise ImportError(
        'the networks need PyTorch; install the extra cnn, with pip install ".[cnn]" in the wlpeaks folder'
    ) from None

from wlpeaks.cnn.dataset import Dataset
from wlpeaks.cnn.discovery import learn_kernels
from wlpeaks.cnn.kernels import KernelMatch, chance_match, inspect_kernels
from wlpeaks.cnn.networks import build
from wlpeaks.cnn.trained import TrainedNetwork
from wlpeaks.cnn.training import train

load = TrainedNetwork.load

__all__ = [
    "Dataset",
    "KernelMatch",
    "TrainedNetwork",
    "build",
    "chance_match",
    "inspect_kernels",
    "learn_kernels",
    "load",
    "train",
]
