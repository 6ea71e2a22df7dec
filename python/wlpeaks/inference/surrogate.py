"""The statistical model of the compressed vector: its mean, its scatter, and the errors of both."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.inference.averages import Averages
from wlpeaks.inference.design import Design
from wlpeaks.inference.length_scales import choose_coordinates, usual_length
from wlpeaks.inference.means import Means, noise_of
from wlpeaks.inference.process import Coordinates, Kernel
from wlpeaks.inference.scatter import Neighbourhood, Scatter
from wlpeaks.inference.sharing import Sharing

_NEIGHBOURS = 12
_PRIOR_RESIDUALS = (
    5  # The process's own variance counts as much as so many leave-one-out residuals.
)
_OUTLIER_SIGMAS = 6
_SIGMA_PER_MAD = 1.48  # A Gaussian's standard deviation over its median absolute deviation.


def _median_over_mean(dof: int) -> float:
    """Of a variance that is known from so many residuals, whose posterior is an inverse chi-squared.

    The mean holds the posterior's long tail, which the Student-t would then count a second time.
    """
    dof = max(dof, 4)
    return float((dof - 2) / chdtri(dof, 0.5))


class Uncertainty(NamedTuple):
    """What holds near some parameters."""

    maps: Neighbourhood
    emulator: Array  # The covariance of the emulated mean's error.
    emulator_dof: float


class Surrogate:
    """Calling it gives the mean components (points, size) and the scale of their scatter (points,).

    Notes
    -----
    The error of the emulated mean has the covariance::

        E = D Z D + diag(var(response)) + shared C_seeds

    D^2 is the process's predictive variance, with any error that each simulation has of its own. Z
    is the mean outer product of the nearest standardised leave-one-out residuals, shrunk towards the
    identity. The last term is the noise that shared seeds put into every mean alike.
    """

    def __init__(
        self, design: Design, components: Array, coordinates: Coordinates | None = None
    ) -> None:
        self.design = design
        self.components = components
        points = design.points
        dims = points.shape[1]
        even = np.ones(len(design.cosmologies))
        rough = Coordinates.spanning(points, np.ones(dims), design.are_spread, usual_length(dims))
        first = Scatter(
            Means(Averages(design, Sharing(), components, even), Kernel(points, rough), even)
        )
        self._sharing, self._scales = first.sharing, first.own_scales
        averages = Averages(design, self._sharing, components, self._scales)
        if coordinates is None:
            targets = averages.means[: len(points)]
            coordinates = choose_coordinates(design, targets, *noise_of(averages, self._scales))
        self.kernel = kernel = Kernel(points, coordinates)
        self.means = Means(averages, kernel, self._scales)
        self.scatter = Scatter(self.means)
        self._weights = np.column_stack([self.means.process.weights, self.scatter.weights])
        fit = self.means.process.fit
        self._standardised = fit.errors / np.sqrt(fit.error_variances)

    def means_of(self, values: Array) -> Means:
        """The same model of other functions of the maps, such as the vector's own bins."""
        return Means(
            Averages(self.design, self._sharing, values, self._scales), self.kernel, self._scales
        )

    def without(self, cosmologies: Array) -> "Surrogate":
        """Refitted without these cosmologies, with the same length scales."""
        design, rows = self.design.without(cosmologies)
        if design.simulated < len(design.cosmological) + 2:
            raise InputError("there are too few cosmologies to leave one out")
        return Surrogate(design, self.components[rows], self.kernel.coordinates)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        cosmologies, nuisance = self.means.split(points)
        values = self.kernel(cosmologies, self._weights)
        scales = self.scatter.scale(values[:, -1]) * self.scatter.of_nuisances(nuisance)
        return values[:, :-1] + self.means.of_nuisances(points), scales

    def near(self, points: Array) -> Uncertainty:
        """For a posterior that covers about these points."""
        of_process, of_response = self.means.variances(points)
        of_process *= _median_over_mean(self.means.process.fit.dof)
        cosmologies = self.means.split(points)[0]
        centre = self.kernel(cosmologies, self._weights).mean(axis=0)
        order = self.scatter.nearest(centre[:-1])
        maps = self.scatter.near(int(order[0]))
        residuals = self._standardised[order[: max(_NEIGHBOURS, len(order) // 5)]]
        moments = residuals.T @ residuals + _PRIOR_RESIDUALS * np.eye(len(of_process))
        moments /= len(residuals) + _PRIOR_RESIDUALS
        covariance = moments * np.sqrt(np.outer(of_process, of_process)) + np.diag(of_response)
        covariance += self.means.averages.shared * self.scatter.scale(centre[-1]) * maps.of_seeds
        dof = min(len(residuals), self.means.process.fit.dof) + _PRIOR_RESIDUALS
        return Uncertainty(maps, covariance, dof)

    def outlier(self, candidates: Array) -> int | None:
        """Of these cosmologies, one that misses the others' prediction far more than its neighbours do."""
        design, averages = self.design, self.means.averages
        sizes = np.abs(self._standardised)
        usual = _SIGMA_PER_MAD * np.maximum(np.median(sizes, axis=0), 1e-300)
        noise = np.sqrt(
            np.outer((self._scales / averages.weights)[: len(sizes)], averages.level) + 1e-300
        )
        # A residual must be large beside both its neighbours' and the noise of its own mean.
        sigmas = np.minimum(sizes / usual, np.abs(self.means.process.fit.errors) / noise)
        candidates = candidates[
            (design.skies[candidates] >= 4) & (sigmas[candidates].max(axis=1) > _OUTLIER_SIGMAS)
        ]
        scores = []
        for i in candidates:
            neighbours = self.scatter.nearest(averages.means[i])[:_NEIGHBOURS]
            local = _SIGMA_PER_MAD * np.maximum(np.median(sizes[neighbours], axis=0), 1e-300)
            scores.append(np.minimum(sigmas[i], sizes[i] / local).max())
        return (
            int(candidates[np.argmax(scores)]) if max(scores, default=0) > _OUTLIER_SIGMAS else None
        )
