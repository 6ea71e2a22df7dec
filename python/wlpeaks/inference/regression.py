"""A Gaussian process with a polynomial trend, for several outputs that share their length scales."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from wlpeaks.maps import Array

_NUGGETS = np.geomspace(1e-9, 1e3, 37)[
    :, None
]  # The variance of the noise over that of the process.
_MOST_FOR_SCALES = 150  # Length scales are chosen on at most this many points.
_CHUNK = 2048


@dataclass(frozen=True)
class Coordinates:
    """The space in which the process is isotropic: optionally logarithmic, then rotated and scaled."""

    logarithmic: Array
    centre: Array
    matrix: Array

    def __call__(self, points: Array) -> Array:
        warped = np.where(self.logarithmic, np.log(np.maximum(points, 1e-300)), points)
        return (warped - self.centre) @ self.matrix

    @classmethod
    def spanning(cls, points: Array, logarithmic: Array) -> "Coordinates":
        """With unit scatter along the principal axes of the points."""
        dims = points.shape[1]
        warped = cls(logarithmic, np.zeros(dims), np.eye(dims))(points)
        values, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(warped.T)))
        matrix = axes / np.sqrt(np.maximum(values, 1e-6)) / warped.std(axis=0)[:, None]
        return cls(logarithmic, warped.mean(axis=0), matrix)


def _correlation(a: Array, b: Array) -> Array:
    exponent = a @ b.T
    exponent -= 0.5 * (a**2).sum(axis=1)[:, None]
    exponent -= 0.5 * (b**2).sum(axis=1)
    return np.exp(exponent, out=exponent)


def _trend(x: Array) -> Array:
    return np.column_stack([np.ones(len(x)), x])


def _spectrum(x: Array) -> tuple[Array, Array]:
    """The kernel's eigenvalues and eigenvectors, among the vectors that no linear trend explains."""
    contrasts = np.linalg.qr(_trend(x), mode="complete")[0][:, x.shape[1] + 1 :]
    values, vectors = np.linalg.eigh(contrasts.T @ _correlation(x, x) @ contrasts)
    return np.maximum(values, 0), contrasts @ vectors


def _costs(values: Array, projected: Array) -> Array:
    """Minus twice the restricted log-likelihood (nuggets, outputs), with the best amplitudes."""
    variances = values + _NUGGETS
    squares = np.maximum((1 / variances) @ projected**2, 1e-300)
    return len(values) * np.log(squares) + np.log(variances).sum(axis=1, keepdims=True)


def choose_coordinates(points: Array, targets: Array) -> Coordinates:
    """The length scales of highest likelihood, in the parameters or in their logarithms."""
    chosen = np.unique(np.linspace(0, len(points) - 1, _MOST_FOR_SCALES).astype(int))
    dims, positive, results = (
        points.shape[1],
        points.min(axis=0) > 0.02 * np.abs(points).max(axis=0),
        [],
    )
    for logarithmic in [np.zeros(dims, bool), positive][: 1 + positive.any()]:
        base = Coordinates.spanning(points, logarithmic)
        x = base(points[chosen])
        # The two spaces have different trends; this makes their likelihoods comparable.
        volume = targets.shape[1] * np.linalg.slogdet(_trend(x).T @ _trend(x))[1]

        def cost(log_lengths: Array, x: Array = x, volume: float = volume) -> float:
            values, vectors = _spectrum(x / np.exp(log_lengths))
            return volume + _costs(values, vectors.T @ targets[chosen]).min(axis=0).sum()

        start = min((np.full(dims, np.log(length)) for length in (1, 2, 4, 8)), key=cost)
        found = optimize.minimize(
            cost,
            start,
            method="L-BFGS-B",
            bounds=[(-0.5, 3.5)] * dims,
            options={"maxfun": 150, "eps": 1e-3},
        )
        results.append((found.fun, replace(base, matrix=base.matrix / np.exp(found.x))))
    return min(results, key=lambda result: result[0])[1]


class Regression:
    """Predicts targets (points, outputs).

    `errors` holds each point's when it is left out, and `error_scales` their expected sizes, up to a
    factor for each output.
    """

    def __init__(self, points: Array, targets: Array, coordinates: Coordinates) -> None:
        self.coordinates, self._x = coordinates, coordinates(points)
        values, vectors = _spectrum(self._x)
        projected = vectors.T @ targets
        nuggets = _NUGGETS[_costs(values, projected).argmin(axis=0), 0]
        precision = 1 / (values[:, None] + nuggets)
        self._weights = vectors @ (precision * projected)
        rest = targets - _correlation(self._x, self._x) @ self._weights - nuggets * self._weights
        self._slopes = np.linalg.lstsq(_trend(self._x), rest, rcond=None)[0]
        self.error_scales = np.maximum(vectors**2 @ precision, 1e-300) ** -0.5
        self.errors = self._weights * self.error_scales**2  # Dubrule (1983).

    def __call__(self, points: Array) -> Array:
        x = self.coordinates(points)
        result = _trend(x) @ self._slopes
        for at in range(0, len(x), _CHUNK):
            result[at : at + _CHUNK] += _correlation(x[at : at + _CHUNK], self._x) @ self._weights
        return result
