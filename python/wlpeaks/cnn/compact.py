"""A small network whose outputs are means over the map, as a histogram's bins are."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (16, 16, 16, 16)
OUTPUTS = 16


def _halving(inputs: int, outputs: int) -> nn.Conv2d:
    """Each kernel starts mostly as a smoothing, since a random one would pass little but shape noise."""
    layer = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1)
    taps = torch.tensor([1.0, 2.0, 1.0]) / 6**0.5
    smoothing = torch.randn(outputs, inputs, 1, 1) * torch.outer(taps, taps) * (0.7 / inputs) ** 0.5
    layer.weight.data = smoothing + torch.randn(layer.weight.shape) * 0.19 / inputs**0.5
    nn.init.normal_(layer.bias, 0, 0.3)  # type: ignore[arg-type]
    return layer


def _stage(inputs: int, outputs: int, is_first: bool) -> nn.Sequential:
    layers: list[nn.Module] = [_halving(inputs, outputs), nn.SiLU()]
    if not is_first:  # There, it would cost as much as all the rest.
        mixing = nn.Conv2d(outputs, outputs, 1)
        nn.init.kaiming_normal_(mixing.weight)
        layers += [mixing, nn.SiLU()]
    return nn.Sequential(*layers)


class Compact(nn.Module):
    """Four stages that each halve the map. The outputs are linear in every stage's mean.

    Nothing non-linear follows the means. So the outputs add up over tiles and maps, and their scatter
    is close to Gaussian, as the emulator assumes. With `masked`, the means leave out what has no data.
    """

    def __init__(self, channels: int, outputs: int, masked: bool) -> None:
        super().__init__()
        self.masked = masked
        widths = enumerate(pairwise((channels, *WIDTHS)))
        self.stages = nn.ModuleList(_stage(*sides, is_first=not i) for i, sides in widths)
        self.mixing = nn.Linear(sum(WIDTHS), outputs, bias=False)

    def forward(self, tiles: Tensor) -> Tensor:
        cover = (tiles[:, :1] != 0).float() if self.masked else None
        means = []
        for stage in self.stages:
            tiles = stage(tiles)
            if cover is None:
                means.append(tiles.mean((2, 3), dtype=torch.float32))
            else:
                cover = functional.avg_pool2d(cover, 3, 2, 1)
                means.append((tiles * cover).sum((2, 3)) / cover.sum((2, 3)).clamp(min=1e-3))
        with torch.autocast(tiles.device.type, enabled=False):
            return self.mixing(torch.cat(means, dim=1))
