"""Cutting observed maps into a network's tiles."""

import numpy as np

from wlpeaks._types import Array
from wlpeaks.forward.survey import Survey
from wlpeaks.statistics.summaries import AREA_TOLERANCE


def default_tile(shape: tuple[int, ...], halve: bool, largest: int) -> int:
    """The largest side, up to `largest`, that divides the map's shorter side evenly.

    With `halve`, a small map still gives four tiles: an epoch then has more and cheaper steps.
    """
    side = min(shape[-2:])
    return side // max(-(-side // largest), 2 if halve and side >= 64 else 1)


def cut(maps: Array, side: int) -> Array:
    """A view (n, down, across, redshift bins, side, side) of maps or stacks. The rest is dropped."""
    down, across = (n // side for n in maps.shape[-2:])
    stacks = maps.reshape(len(maps), -1, *maps.shape[-2:])[..., : down * side, : across * side]
    return stacks.reshape(len(maps), -1, down, side, across, side).transpose(0, 2, 4, 1, 3, 5)


def usable_areas(observed: Array, survey: Survey, side: int) -> Array:
    """The share of each tile (n, down, across) with data; 0 if it lacks much more than the mask."""
    tiles = cut(observed, side)
    if survey.mask is None and not np.isnan(observed.max()):
        return np.ones(tiles.shape[:3])
    lost = np.count_nonzero(np.isnan(tiles), axis=(3, 4, 5)) / tiles[0, 0, 0].size
    expected = 0 if survey.mask is None else cut(~survey.mask[None], side).mean(axis=(3, 4, 5))
    return (1 - lost) * (lost - expected <= AREA_TOLERANCE)
