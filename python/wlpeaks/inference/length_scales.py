"""Choosing the coordinates in which the simulations' means are smoothest."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from wlpeaks._types import Array
from wlpeaks.inference.design import Design
from wlpeaks.inference.process import Coordinates, correlation, trend
from wlpeaks.inference.regression import Hyperparameters, Noise, Spectrum, generous_amplitude
from wlpeaks.inference.rows import thinned
from wlpeaks.polynomials import are_positive

_MOST_POINTS = 200
_MAX_DIMS_FULL_METRIC = 4  # With more parameters, only one length scale per axis is fitted.
_LOG_LENGTH_SCATTER = 0.6  # Of the prior, about `usual_length`.
_SHEAR_SCATTER = 0.7


def usual_length(dims: int) -> float:
    """A length scale that spans the suite, in units of the cosmologies' scatter."""
    return 2.0 * np.sqrt(dims)


class _Evidence:
    """The restricted likelihood of all the outputs, as a function of the coordinates."""

    def __init__(self, x: Array, targets: Array, weights: Array, noise: Noise) -> None:
        root = np.sqrt(weights)[:, None]
        basis, lengths, _ = np.linalg.svd(root * trend(x))
        self._contrasts = root * basis[:, (lengths > 1e-8 * lengths[0]).sum() :]
        self._targets = targets
        self._noise = noise
        self._ceiling = generous_amplitude(targets, weights, noise)

    def __call__(self, x: Array) -> tuple[float, Array]:
        """Its logarithm, and the gradient with respect to x.

        Notes
        -----
        With P the precision of the targets y (Rasmussen & Williams 2006, eq. 5.9)::

            d ln L / dK = s (P y y' P - P) / 2
        """
        kernel = correlation(x, x)
        values, vectors = np.linalg.eigh(self._contrasts.T @ kernel @ self._contrasts)
        values = np.maximum(values, 0)
        vectors = self._contrasts @ vectors
        projected = vectors.T @ self._targets
        spectrum = Spectrum(values, projected, 0 * self._ceiling, len(values), self._ceiling)
        trials = Hyperparameters.of(spectrum, self._noise)
        missed = 1 / (1 + np.outer(values, trials.ratios))
        trial, output = np.nonzero(trials.weights > 1e-4)
        sizes = np.sqrt(trials.ratios[trial] * trials.over_noise[trial, output])
        pulls = vectors @ (missed[:, trial] * projected[:, output] * sizes)
        expected = missed @ (trials.ratios * trials.weights.sum(axis=1))
        slope = (pulls @ pulls.T - vectors * expected @ vectors.T) * kernel
        return trials.log_evidence, slope @ x - slope.sum(axis=1)[:, None] * x


def _best_metric(x: Array, evidence: _Evidence) -> tuple[float, Array]:
    """The highest posterior, and the lower-triangular map of x that gives it.

    The hyperparameters are the log length scales, then the off-diagonal terms, which let the
    kernel follow a degeneracy.
    """
    dims = x.shape[1]
    shears = np.tril_indices(dims if dims <= _MAX_DIMS_FULL_METRIC else 1, -1)
    centre = np.append(np.full(dims, np.log(usual_length(dims))), np.zeros(len(shears[0])))
    widths = np.where(np.arange(len(centre)) < dims, _LOG_LENGTH_SCATTER, _SHEAR_SCATTER)

    def linear_map(hyperparameters: Array) -> Array:
        matrix = np.eye(dims)
        matrix[shears] = hyperparameters[dims:]
        return matrix / np.exp(hyperparameters[:dims])

    def cost(pulls: Array) -> tuple[float, Array]:
        hyperparameters = centre + widths * pulls
        matrix = linear_map(hyperparameters)
        log_evidence, slope = evidence(x @ matrix)
        slope = x.T @ slope
        gradient = np.append(
            -(slope * matrix).sum(axis=0), (slope / np.exp(hyperparameters[:dims]))[shears]
        )
        return pulls @ pulls / 2 - log_evidence, pulls - widths * gradient

    start = min(
        (np.where(np.arange(len(centre)) < dims, pull, 0.0) for pull in (-1.5, 0, 1.5)),
        key=lambda pulls: cost(pulls)[0],
    )
    options = {"maxfun": 20, "gtol": 0.3, "ftol": 1e-4}
    found = optimize.minimize(
        cost, start, jac=True, method="L-BFGS-B", bounds=[(-3.5, 4)] * len(start), options=options
    )
    return -found.fun, linear_map(centre + widths * found.x)


def choose_coordinates(design: Design, targets: Array, weights: Array, noise: Noise) -> Coordinates:
    """The Box-Cox power (1, 1/2 or 0) and the metric with the highest posterior."""
    points = design.points
    chosen = thinned(len(points), _MOST_POINTS)
    positive = are_positive(points)
    results = []
    for power in (1, 0.5, 0) if positive.any() else (1,):
        base = Coordinates.spanning(points, np.where(positive, power, 1.0), design.are_spread)
        x = base(points[chosen])
        score, matrix = _best_metric(x, _Evidence(x, targets[chosen], weights[chosen], noise))
        results.append((score, replace(base, matrix=base.matrix @ matrix)))
    return max(results, key=lambda result: result[0])[1]
