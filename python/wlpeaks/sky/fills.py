"""The values that other tools write where they have no data, such as 0 and -9999."""

import numpy as np

from wlpeaks import _native
from wlpeaks._native.arrays import dense
from wlpeaks._types import Array

_LEAST_FLAG = 9.0  # No convergence is so large.
_CLOSE = 0.02
_FLAT_RUN = 5
_RIVALS = 100  # The nearest values, which show how often one repeats by chance.


def _least_flag(values: Array) -> float:
    """The size from which values are flags, because they stand far above all the others."""
    sizes = np.abs(values)
    large = np.unique(sizes[sizes >= _LEAST_FLAG]).astype(float)
    below = np.append(sizes.max(initial=0, where=sizes < _LEAST_FLAG), large[:-1])[: len(large)]
    is_round = (large % 1 == 0) & (below % 1 != 0)
    for least in large[large / np.where(is_round, 2, 8) >= below]:
        # In a map of large units, a few pixels near zero are not the sky.
        if np.count_nonzero(sizes[sizes < least]) > max(sizes.size / 100, 4):
            return least
    return np.inf


def _plateau(plane: Array) -> float:
    """The value of most of the flat runs along the rows, or 0 if there are none."""
    runs = plane[:, : plane.shape[1] // _FLAT_RUN * _FLAT_RUN].reshape(-1, _FLAT_RUN)
    flat = runs[(runs == runs[:, :1]).all(axis=1), 0]
    levels, counts = np.unique(flat, return_counts=True)
    return levels[counts.argmax()] if len(flat) else 0.0


def _filled_with(plane: Array, value: float) -> Array | bool:
    """Where `value` stands for no data: if it is far more common than the values near it."""
    found = plane == value
    others = plane[~(found | np.isnan(plane))]
    if others.size < 9:  # An empty sky, perhaps with a few sources.
        return False
    distances = np.abs(others - value)
    rank = min(_RIVALS, len(others)) - 1
    rivals = others[distances <= np.partition(distances, rank)[rank]]
    by_chance = np.unique(rivals, return_counts=True)[1].max()
    if np.count_nonzero(found) < (3 if by_chance == 1 else 5 * by_chance):
        return False
    is_extreme = not others.min() < value < others.max()
    if is_extreme and distances.min() < _CLOSE * np.median(distances):
        return False  # The sky runs right up to it: it was clipped there, or fades to it.
    if by_chance > 2:  # The map has few levels, so lone pixels at this one are sky.
        from scipy import ndimage

        return ndimage.binary_opening(found, np.ones((3, 3)))
    return found


def without_fills(pixels: Array) -> Array:
    """A map or a stack as `dense` gives it, with NaN for its fill values.

    Those are flags far larger than any other pixel, zeros too many for chance, and a constant that
    covers a patch, as zeros do once the mean is subtracted. A map that is constant throughout is sky.
    """
    pixels = dense(pixels)
    planes = pixels.reshape(-1 if pixels.size else 0, *pixels.shape[-2:])
    if not _native.may_hold_fills(planes, _LEAST_FLAG):
        return pixels
    planes = _native.degrade(planes, 1, threads=1)  # A copy, in which blanks are NaN too.
    for plane in planes:
        if (values := plane[~np.isnan(plane)]).size:
            plane[np.abs(plane) >= _least_flag(values)] = np.nan
            for value in {0.0, _plateau(plane)}:
                if (plane == value).any():
                    np.copyto(plane, np.nan, where=_filled_with(plane, value))
    return planes.reshape(pixels.shape)
