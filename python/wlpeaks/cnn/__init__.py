"""The paper's convolutional networks. This is the only part of wlpeaks that needs torch."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError:
    raise ImportError(
        'the networks need PyTorch; install the extra cnn, with pip install ".[cnn]" in the wlpeaks folder'
    ) from None

from wlpeaks.cnn.kernels import KernelMatch, chance_match, inspect_kernels
from wlpeaks.cnn.networks import build
from wlpeaks.cnn.trained import TrainedNetwork
from wlpeaks.cnn.training import train

load = TrainedNetwork.load

__all__ = [
    "KernelMatch",
    "TrainedNetwork",
    "build",
    "chance_match",
    "inspect_kernels",
    "load",
    "train",
]
