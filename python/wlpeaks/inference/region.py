"""The region of parameters that the simulations cover."""

from itertools import combinations

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.inference.design import Design

INTERIOR = 0.999  # The others surround a cosmology whose reach is below this.
_MAX_DIMS_FOR_HULL = 4


def quasi_random_points(count: int, dims: int) -> Array:
    """Quasi-Monte Carlo points (count, dims) in the unit cube.

    Notes
    -----
    A Kronecker sequence on the generalised golden ratio, the root of r^(dims + 1) = r + 1::

        x_nj = (1/2 + n / r^j) mod 1,    n = 1 ... count,    j = 1 ... dims
    """
    ratio = 2.0
    for _ in range(60):
        ratio = (1 + ratio) ** (1 / (dims + 1))
    return (0.5 + np.arange(1, count + 1)[:, None] * ratio ** -np.arange(1.0, dims + 1)) % 1


class Region:
    """The convex hull of the cosmologies, times a box of the nuisances.

    Past four parameters, the hull is that of every pair. A cosmological parameter that most
    simulations share is in the box too.
    """

    def __init__(self, design: Design) -> None:
        points = design.points
        nuisance = design.nuisance[design.cosmology < design.simulated]
        self.low: Array = np.append(points.min(axis=0), nuisance.min(axis=0))
        self.high: Array = np.append(points.max(axis=0), nuisance.max(axis=0))
        are_spread = design.are_spread
        self._axes = np.flatnonzero(are_spread)
        points = points[:, self._axes]
        self._centre = points.mean(axis=0)
        dims = points.shape[1]
        scale = np.ptp(points, axis=0)
        scaled = (points - self._centre) / scale
        # Each face is a row f, with f . (point - centre) = 1 on it. The bounding box comes first.
        faces = [np.diag(1 / (edge - self._centre)) for edge in (points.min(0), points.max(0))]
        subspaces = combinations(range(dims), dims if 1 < dims <= _MAX_DIMS_FOR_HULL else 2)
        for axes in map(list, subspaces):
            try:
                equations = ConvexHull(scaled[:, axes]).equations
            except QhullError:
                raise InputError(
                    "the cosmologies lie on a line or plane, so not every parameter can be fitted; "
                    "choose some with `parameters=`"
                ) from None
            faces.append(np.zeros((len(equations), dims)))
            faces[-1][:, axes] = equations[:, :-1] / -equations[:, -1:] / scale[axes]
        self._faces = np.concatenate(faces)

    def reach(self, points: Array) -> Array:
        """The hull's gauge function: 0 at the centroid, 1 on the boundary, and more outside."""
        offsets = points[:, self._axes] - self._centre
        step = 2**16 // len(self._faces) + 64
        parts = (offsets[at : at + step] for at in range(0, max(len(points), 1), step))
        return np.concatenate([(self._faces @ part.T).max(axis=0) for part in parts])

    def is_outermost(self, points: Array) -> Array:
        """Whether each is in the outermost tenth of the hull's volume."""
        return self.reach(points) > 0.9 ** (1 / len(self._axes))

    def contains(self, points: Array) -> Array:
        slack = 1e-9 * (self.high - self.low)
        inside = ((points >= self.low - slack) & (points <= self.high + slack)).all(axis=1)
        inside[inside] = self.reach(points[inside]) <= 1 + 1e-9
        return inside

    def pulled_in(self, points: Array) -> Array:
        """Those that are outside, moved to the boundary."""
        points = np.clip(points, self.low, self.high)
        offsets = points[:, self._axes] - self._centre
        points[:, self._axes] = self._centre + offsets / np.maximum(self.reach(points), 1)[:, None]
        return points

    def fill(self, count: int) -> Array:
        """About `count` quasi-Monte Carlo points inside."""

        def inside(trials: int) -> Array:
            points = self.low + quasi_random_points(trials, len(self.low)) * (self.high - self.low)
            return points[self.contains(points)]

        return inside(int(count / max(len(inside(4096)) / 4096, 0.002)))
