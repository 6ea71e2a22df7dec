"""The mean vector as a function of all the parameters, and its uncertainty."""

import numpy as np

from wlpeaks._types import Array
from wlpeaks.inference.averages import Averages
from wlpeaks.inference.process import GaussianProcess, Kernel
from wlpeaks.inference.regression import Noise

_MOST_DOF = 30  # One cosmology's scatter says only so much about that of the others.


def noise_of(averages: Averages, scatter: Array) -> tuple[Array, Noise]:
    """The weights of the suite's means, and what is known of their noise.

    Where cosmologies have one sky each, the noise is their scatter about the smooth model. Otherwise
    it is known, and any more is an error of the simulations, which no number of maps reduces.
    """
    design = averages.design
    weights = (averages.weights / scatter)[: design.simulated]
    if design.is_replicated:
        return np.minimum(weights, 30 * np.median(weights)), Noise.at_least(averages.level)
    if averages.dof >= 3:
        return weights, Noise.about(averages.level, min(averages.dof, _MOST_DOF))
    # With no repeats at all, the differences between near neighbours are a first guess.
    x = design.points / design.points.std(axis=0)
    some = slice(None, None, len(x) // 200 + 1)
    distances = ((x[some, None] - x) ** 2).sum(axis=2)
    nearest = np.where(distances > 0, distances, np.inf).argmin(axis=1)
    means = averages.means[: len(x)]
    guess = np.mean((means[some] - means[nearest]) ** 2, axis=0) / 2 * np.median(weights)
    return weights, Noise.about(guess, 0)._replace(ratios=np.geomspace(1e-8, 4, 41))


class Means:
    """mu(theta) = f(cosmology) + response(cosmology, nuisances), for any linear function of the maps.

    Attributes
    ----------
    process
        f: a Gaussian process through the cosmologies' means.
    excess
        The variance of a simulation's own error, beyond the noise of its maps.
    """

    def __init__(self, averages: Averages, kernel: Kernel, scatter: Array) -> None:
        self.averages = averages
        self.design = design = averages.design
        weights, noise = noise_of(averages, scatter)
        self.process = GaussianProcess(
            kernel, design.points, averages.means[: design.simulated], weights, noise
        )
        excess = np.maximum(self.process.fit.noise - noise.level, 0) / np.median(weights)
        self.excess: Array = excess * design.is_replicated

    def split(self, points: Array) -> tuple[Array, Array]:
        dims = len(self.design.cosmological)
        return points[:, :dims], points[:, dims:]

    def of_nuisances(self, points: Array) -> Array | float:
        response = self.averages.response
        return (
            self.design.nuisance_terms(*self.split(points)) @ response.coefficients
            if response
            else 0.0
        )

    def __call__(self, points: Array) -> Array:
        return self.process(self.split(points)[0]) + self.of_nuisances(points)

    def variances(self, points: Array) -> tuple[Array, Array]:
        """The variances of f and of the response for each output, averaged over the points."""
        cosmologies, nuisance = self.split(points)
        of_process = self.process.variance(cosmologies).mean(axis=0) + self.excess
        if not (response := self.averages.response):
            return of_process, 0 * of_process
        terms = np.hsplit(self.design.nuisance_terms(cosmologies, nuisance), [nuisance.shape[1]])
        return of_process, response.variance(*terms)[0].mean(axis=0)

    def residuals(self, rows: Array) -> Array:
        """These maps about the mean, with the variance that they have about the true one."""
        design, fit = self.design, self.process.fit
        residuals = self.averages.residuals(rows)
        cosmology = design.cosmology[rows]
        are_single = (design.skies[cosmology] == 1) & (cosmology < design.simulated)
        own = cosmology[are_single]
        residuals[are_single] += fit.errors[own] * np.sqrt(fit.freedom[own])
        return residuals

    @property
    def freedom(self) -> Array:
        """For each cosmology, the degrees of freedom that one of its skies adds to the scatter."""
        design = self.design
        freedom = 1 - 1 / design.skies
        are_single = np.flatnonzero(design.skies[: design.simulated] == 1)
        freedom[are_single] = self.process.fit.freedom[are_single].mean(axis=1)
        return freedom
