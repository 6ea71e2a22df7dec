"""Cutting observed maps into a network's tiles."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wlpeaks._types import Array
from wlpeaks.forward.survey import Survey
from wlpeaks.statistics.summaries import AREA_TOLERANCE

_MOST_LEFT_OVER = 0.03  # Of a map's side.


def default_tile(shape: tuple[int, ...], halve: bool, largest: int) -> int:
    """The largest side, up to `largest`, that divides the map's shorter side evenly.

    With `halve`, a map of 64 pixels or more gives four tiles: an epoch then has more and cheaper steps.
    """
    side = min(shape[-2:])
    return side // max(-(-side // largest), 2 if halve and side >= 64 else 1)


class Tiling(NamedTuple):
    """With `covers_map`, tiles overlap where a strip would be left over, and count by their area.

    Networks from checkpoints of format version 1 drop that strip, and give each tile one vote.
    """

    side: int
    covers_map: bool = True

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Tiling":
        return cls(settings["tile"], settings.get("covers_map", False))

    def _along(self, pixels: int) -> slice:
        """Where the tiles start."""
        count, left_over = divmod(pixels, self.side)
        if not self.covers_map or left_over <= max(_MOST_LEFT_OVER * pixels, count):
            return slice(0, count * self.side, self.side)
        step = (pixels - self.side) // count
        return slice(0, count * step + 1, step)

    def count(self, shape: tuple[int, ...]) -> int:
        return math.prod(len(range(n)[self._along(n)]) for n in shape[-2:])

    def cut(self, maps: Array) -> Array:
        """A view (n, down, across, redshift bins, side, side) of maps or stacks."""
        stacks = maps.reshape(len(maps), -1, *maps.shape[-2:])
        windows = np.lib.stride_tricks.sliding_window_view(stacks, (1, 1, self.side, self.side))
        down, across = map(self._along, maps.shape[-2:])
        return np.moveaxis(windows[:, :, down, across, 0, 0], 1, 3)

    def weights(self, observed: Array, survey: Survey) -> Array:
        """Of each tile (n, down, across). It is 0 if the tile lacks much more than the survey's mask."""
        tiles = self.cut(observed)
        if survey.mask is None and not np.isnan(observed.max()):
            return np.ones(tiles.shape[:3])
        lost = np.count_nonzero(np.isnan(tiles), axis=(3, 4, 5)) / tiles[0, 0, 0].size
        expected = 0 if survey.mask is None else self.cut(~survey.mask[None]).mean(axis=(3, 4, 5))
        areas = (1 - lost) * (lost - expected <= AREA_TOLERANCE)
        return areas if self.covers_map else np.sign(areas)
