"""The architectures."""

from collections.abc import Iterator

from torch import nn

from wlpeaks.cnn.compact import Compact
from wlpeaks.errors import InputError, one_of, whole_number

COMPACT = "compact"
OWN = "own"  # What a checkpoint calls a user's module.
PAPER_NETWORKS = ("ribli", "gupta", "interpretable")
NETWORKS = (COMPACT, *PAPER_NETWORKS)
_SLOPE = 0.03

Stage = list[nn.Module]


def _ribli_stages(channels: int, first_kernel: int) -> Iterator[Stage]:
    kernel = first_kernel
    for width in (32, 64, 128, 128, 128):
        yield [
            nn.Conv2d(channels, width, kernel),
            nn.ReLU(True),
            nn.Conv2d(width, width, 3),
            nn.ReLU(True),
            nn.AvgPool2d(2),
        ]
        channels = width
        kernel = 3


def _gupta_stages(channels: int) -> Iterator[Stage]:
    yield [nn.Conv2d(channels, 4, 3), nn.LeakyReLU(_SLOPE), nn.AvgPool2d(2)]
    yield [
        nn.Conv2d(4, 12, 3),
        nn.LeakyReLU(_SLOPE),
        nn.Conv2d(12, 12, 3, padding=1),
        nn.LeakyReLU(_SLOPE),
        nn.AvgPool2d(5, 2),
    ]
    yield [nn.Conv2d(12, 32, 3), nn.AvgPool2d(2)]
    yield [nn.Conv2d(32, 64, 3), nn.AvgPool2d(2)]
    yield [nn.AvgPool2d(2)]


def _side_after(stage: Stage, side: int) -> int:
    for layer in stage:
        if isinstance(layer, nn.Conv2d):
            side += 2 * int(layer.padding[0]) - layer.kernel_size[0] + 1
        elif isinstance(layer, nn.AvgPool2d):
            side = (side - layer.kernel_size) // layer.stride + 1  # type: ignore[operator]
    return side


def weighted_layers(network: nn.Module) -> list[nn.Conv2d | nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]


def build(
    name: str, size: int = 256, outputs: int = 2, channels: int = 1, masked: bool = False
) -> nn.Module:
    """A network for tiles (n, channels, size, size). The paper's have Glorot weights and no biases yet.

    Parameters
    ----------
    name
        ``ribli`` is the paper's network and ``gupta`` its predecessor (Gupta et al. 2018).
        ``interpretable`` is ``ribli`` with 7 x 7 kernels in the first layer. ``compact`` is wlpeaks's own.
    size
        The side of a tile. Small tiles get as many blocks as fit.
    outputs
        The number of parameters to predict, or of summaries.
    channels, masked
        The number of redshift bins, and whether zeros in the tiles stand for no data.
    """
    outputs = whole_number("outputs", outputs, 1, 10_000)
    channels = whole_number("channels", channels)
    if one_of("network", name, NETWORKS) == COMPACT:
        return Compact(channels, outputs, masked)
    is_gupta = name == "gupta"
    side = whole_number("size", size, 1, 2048)
    first_kernel = 7 if name == "interpretable" else 3
    stages = _gupta_stages(channels) if is_gupta else _ribli_stages(channels, first_kernel)
    dense_widths = (1024, 256, 10) if is_gupta else (256, 256)
    layers: Stage = []
    for stage in stages:
        if _side_after(stage, side) < 1:
            break
        side = _side_after(stage, side)
        layers += stage
    if not layers:
        raise InputError(f"tiles of {size} pixels are too small for the {name} network")
    width = [layer.out_channels for layer in layers if isinstance(layer, nn.Conv2d)][-1] * side**2
    layers.append(nn.Flatten())
    for after in dense_widths:
        layers.append(nn.Linear(width, after))
        layers += [nn.LeakyReLU(_SLOPE), nn.Dropout(0.5)] if is_gupta else [nn.ReLU(True)]
        width = after
    network = nn.Sequential(*layers, nn.Linear(width, outputs))
    for layer in weighted_layers(network):
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return network
