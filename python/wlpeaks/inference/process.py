"""A Gaussian process over the cosmologies, with a linear trend."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import boxcox

from wlpeaks._types import Array
from wlpeaks.inference.regression import Noise, Regression

MOST_KNOTS = 300
_CHUNK = 2**16  # Values of the kernel at a time, which then stay in the cache.


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The space in which the process is isotropic: a power of each parameter, then a linear map."""

    powers: Array  # 0 stands for the logarithm.
    centre: Array
    matrix: Array

    def __call__(self, points: Array) -> Array:
        warped = np.array(points, float)
        for i in np.flatnonzero(self.powers != 1):
            warped[:, i] = boxcox(np.maximum(points[:, i], 1e-300), self.powers[i])
        return (warped - self.centre) @ self.matrix

    @classmethod
    def spanning(
        cls, points: Array, powers: Array, are_spread: Array, length: float = 1.0
    ) -> "Coordinates":
        """In which the points are uncorrelated, with a scatter of 1 / length along each axis.

        A parameter that is not spread gets so long a scale that its effect only adds to the others'.
        """
        dims = points.shape[1]
        warped = cls(powers, np.zeros(dims), np.eye(dims))(points)
        spread = warped[:, are_spread]
        values, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(spread.T)))
        matrix = np.diag(1e-3 / np.ptp(warped, axis=0))
        whitening = axes / np.sqrt(np.maximum(values, 1e-6)) @ axes.T
        matrix[np.ix_(are_spread, are_spread)] = whitening / spread.std(axis=0)[:, None]
        return cls(powers, warped.mean(axis=0), matrix / length)


def correlation(a: Array, b: Array) -> Array:
    """The squared-exponential kernel exp(-|a - b|^2 / 2) between two sets of points."""
    left = np.column_stack([a, -0.5 * (a**2).sum(axis=1), np.ones(len(a))])
    right = np.column_stack([b, np.ones(len(b)), -0.5 * (b**2).sum(axis=1)])
    exponent = left @ right.T
    return np.exp(exponent, out=exponent)


def trend(x: Array) -> Array:
    return np.column_stack([np.ones(len(x)), x])


class Kernel:
    """The kernel as a sum of features, K = F F', by a Cholesky factorisation with pivots.

    Its knots are the simulated points, or of many points the 300 that explain the most.
    """

    def __init__(self, points: Array, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        x = coordinates(points)
        features = np.zeros((min(len(x), MOST_KNOTS), len(x)))
        unexplained = np.ones(len(x))
        knots: list[int] = []
        while len(knots) < len(features) and unexplained.max() > 1e-11:
            knot = int(unexplained.argmax())
            earlier = features[: len(knots)]
            column = np.exp(-0.5 * ((x - x[knot]) ** 2).sum(axis=1)) - earlier[:, knot] @ earlier
            features[len(knots)] = column / np.sqrt(unexplained[knot])
            unexplained -= features[len(knots)] ** 2
            knots.append(knot)
        self.knots = x[knots]
        self.factor = np.tril(features[: len(knots), knots].T)

    def features(self, points: Array) -> tuple[Array, Array]:
        """The trend's terms, and the features."""
        x = self.coordinates(points)
        values = correlation(self.knots, x)
        return trend(x), linalg.solve_triangular(
            self.factor, values, lower=True, check_finite=False
        ).T

    def weights(self, coefficients: Array) -> Array:
        """A regression's coefficients, as those of the trend and of each knot's kernel."""
        slopes, rest = np.vsplit(coefficients, [self.knots.shape[1] + 1])
        return np.vstack([slopes, linalg.solve_triangular(self.factor.T, rest, check_finite=False)])

    def __call__(self, points: Array, weights: Array) -> Array:
        x = self.coordinates(points)
        slopes, rest = weights[: x.shape[1] + 1], weights[x.shape[1] + 1 :]
        result = slopes[0] + x @ slopes[1:]
        step = _CHUNK // len(self.knots)
        for at in range(0, len(x), step):
            result[at : at + step] += correlation(x[at : at + step], self.knots) @ rest
        return result


class GaussianProcess:
    """Universal kriging of targets (points, outputs). Calling it gives the predictive mean.

    Notes
    -----
    In the kernel's coordinates x, each output y has an amplitude s and, at weight w, a noise g / w::

        y ~ Normal(a + b.x, s K + g diag(1 / w)),    K_ij = exp(-|x_i - x_j|^2 / 2)
    """

    def __init__(
        self, kernel: Kernel, points: Array, targets: Array, weights: Array, noise: Noise
    ) -> None:
        self.kernel = kernel
        self.fit = Regression(*kernel.features(points), targets, weights, noise)
        self.weights = kernel.weights(self.fit.coefficients)

    def __call__(self, points: Array) -> Array:
        return self.kernel(points, self.weights)

    def variance(self, points: Array) -> Array:
        """Of the predictive mean: (points, outputs)."""
        terms, features = self.kernel.features(points)
        variance, unseen = self.fit.variance(terms, features)
        unseen += np.maximum(1 - (features**2).sum(axis=1), 0)
        return variance + np.outer(unseen, self.fit.amplitude)
