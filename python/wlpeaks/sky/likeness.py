"""Telling whether maps are of the same sky, and whether they are of the same kind."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wlpeaks._types import Array

_CELLS = 16
SIGNATURE_BYTES = _CELLS**2 // 8
_SIGMAS_OF_A_MATCH = 7
_LAGS = (1, 3, 9)
_LEAST_SCATTER = 0.02
_LEAST_LIMIT = 8.0


def _highest_in_cells(plane: Array) -> Array:
    ny, nx = (min(side, _CELLS) for side in plane.shape)
    tall, wide = plane.shape[0] // ny, plane.shape[1] // nx
    rows = plane[: ny * tall, : nx * wide].reshape(ny, tall, -1)
    return np.fmax.reduce(np.fmax.reduce(rows, axis=1).reshape(ny, nx, wide), axis=2).ravel()


def signature(pixels: Array) -> Array:
    """256 bits: where the map rises from one of 16 x 16 cells to the next.

    Most of them survive a change of precision or of cosmology, but not one of seeds.
    """
    plane = pixels.reshape(-1, *pixels.shape[-2:])[-1]
    cells = _highest_in_cells(plane)
    if np.isnan(cells).any() and (has_data := ~np.isnan(plane)).any():
        cells = _highest_in_cells(plane[np.ix_(has_data.any(axis=1), has_data.any(axis=0))])
    return np.packbits(np.resize(np.diff(cells[~np.isnan(cells)]) > 0, _CELLS**2))


def same_skies(signatures: Array, known: Array) -> Array:
    """For each signature, the position of a known one that is far too like it for chance, or -1."""
    ours, theirs = (np.unpackbits(s, axis=1) * np.float32(2) - 1 for s in (signatures, known))
    # Read backwards, a signature is of another sky even if all the maps are of one.
    some = theirs[:: len(theirs) // 512 + 1]
    pairs = ours[:: len(ours) // 512 + 1] @ np.vstack([some, some[:, ::-1]]).T
    chance = max(1.48 * float(np.median(np.abs(pairs))), _CELLS)
    least = min(_SIGMAS_OF_A_MATCH * chance, 0.9 * _CELLS**2)
    parts = (part @ theirs.T for part in np.array_split(ours, len(ours) // 256 + 1))
    return np.concatenate([np.where(p.max(axis=1) >= least, p.argmax(axis=1), -1) for p in parts])


def _traits(pixels: Array) -> Array:
    """For each redshift bin: the log of its mean step over three lags and of its extremes, and its mean."""
    traits = []
    for plane in pixels.reshape(-1, *pixels.shape[-2:]):
        lags = [min(lag, plane.shape[0] // 2) for lag in _LAGS]
        steps = [np.abs(plane[lag:] - plane[:-lag]) for lag in lags]
        sizes = [np.nansum(step) / max(np.isfinite(step).sum(), 1) for step in steps]
        values = np.append(plane[~np.isnan(plane)], 0.0)
        mean = values.mean()
        sizes = np.maximum([*sizes, values.max() - mean, mean - values.min()], 1e-30).tolist()
        traits += [*np.log(sizes), np.arcsinh(mean / sizes[len(lags) - 1])]
    return np.array(traits)


class Appearance(NamedTuple):
    """The roughness, extremes and mean that a set of maps have.

    Another map is unlike them if its Mahalanobis distance in those traits is over 8, and over twice
    that of any of theirs. `whitening` has that limit in it.
    """

    centre: Array
    whitening: Array

    @classmethod
    def of(cls, maps: Iterable[Array]) -> "Appearance":
        traits = np.array(list(map(_traits, maps)))
        centre = traits.mean(axis=0)
        offsets = traits - centre
        covariance = offsets.T @ offsets / len(traits) + _LEAST_SCATTER**2 * np.eye(len(centre))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        farthest = np.linalg.norm(offsets @ whitening.T, axis=1).max()
        return cls(centre, whitening / max(2 * farthest, _LEAST_LIMIT))

    def fits(self, pixels: Array) -> bool:
        return bool(np.linalg.norm(self.whitening @ (_traits(pixels) - self.centre)) <= 1)
