"""The scatter of one map about the mean, and how it varies over the suite."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from wlpeaks._types import Array
from wlpeaks.inference.design import Design, first_of_each, summing
from wlpeaks.inference.means import Means
from wlpeaks.inference.process import GaussianProcess
from wlpeaks.inference.regression import Noise
from wlpeaks.inference.sharing import Sharing, pair_covariance

_ENOUGH_SKIES = 3000
_SKIES_PER_COMPONENT = 60
_LEAST_FREEDOM = 0.1  # A map with less is fitted almost exactly, and shows nothing of the scatter.


class Neighbourhood(NamedTuple):
    """The maps nearest one cosmology, and their covariances at a scale of 1."""

    rows: Array
    per_map: Array
    of_seeds: Array  # Between two cosmologies' maps of one seed.
    dof: float


def _log_slopes(design: Design, chi2: Array) -> Array:
    """d ln s / d nuisance, from differences within cosmologies. What is within 2 sigma of 0 is 0."""
    table = np.column_stack([design.nuisance, np.log(np.maximum(chi2, 1e-3 * chi2.mean()))])
    table -= (summing(design.cosmology) @ table / np.bincount(design.cosmology)[:, None])[
        design.cosmology
    ]
    nuisance, logarithms = table[:, :-1], table[:, -1]
    inverse = np.linalg.pinv(nuisance.T @ nuisance) if design.nuisances else np.empty((0, 0))
    slopes = inverse @ (nuisance.T @ logarithms)
    variances = np.diag(inverse) * np.var(logarithms - nuisance @ slopes)
    return slopes * np.maximum(1 - 4 * variances / np.maximum(slopes**2, 1e-300), 0)


class Scatter:
    """C(theta) = s(theta) C_near: a smooth scale, times the shape that the nearest maps have.

    Attributes
    ----------
    scales
        s at each of the design's cosmologies.
    sharing
        The maps' correlations.

    Notes
    -----
    With C the covariance of the whole suite, the mean of r' C^-1 r over a cosmology's residuals r
    is its s times a chi-squared. A Gaussian process runs through the logarithms. A covariance set
    may change the `level`.
    """

    def __init__(self, means: Means) -> None:
        self._design = design = means.design
        self._freedom = means.freedom
        self._is_usable = self._freedom >= _LEAST_FREEDOM
        residuals = means.residuals(np.arange(len(design)))
        size = residuals.shape[1]
        chi2 = (
            (residuals @ np.linalg.pinv(residuals.T @ residuals / len(design))) * residuals
        ).sum(axis=1)
        self._slopes = _log_slopes(design, chi2)
        of_nuisances = self.of_nuisances(design.nuisance)
        chi2 /= of_nuisances
        mean_chi2 = np.bincount(design.cosmology, chi2) / np.bincount(design.cosmology) / size
        half_dof = size * np.maximum(design.skies - 1, 1) / 2
        logarithms = np.log(np.maximum(mean_chi2, 1e-4)) - digamma(half_dof) + np.log(half_dof)
        weights = np.where(self._is_usable, 1 / polygamma(1, half_dof), 1e-6)
        suite = slice(design.simulated)
        process = GaussianProcess(
            means.process.kernel,
            design.points,
            logarithms[suite, None],
            weights[suite],
            Noise.at_least(np.ones(1)),
        )
        self.weights = process.weights
        fitted = process(design.cosmologies)[:, 0]
        self._limits = fitted[suite].min() - 0.2, fitted[suite].max() + 0.2
        self.scales = self.scale(fitted)
        self.level = 1.0
        self.own_scales = self.scales.copy()
        if len(design.cosmologies) > design.simulated:
            extra = slice(design.simulated, None)
            self.own_scales[extra] = np.exp(logarithms[extra])
            # The set may not say where it is, so a lower level counts only beyond the suite's range.
            beyond = logarithms[extra] - np.maximum(logarithms[extra], fitted[suite].min())
            misses = np.maximum(logarithms[extra] - np.log(self.scales[extra]), beyond)
            self.level = float(np.exp(np.average(misses, weights=weights[extra])))
        self.map_scales = self.own_scales[design.cosmology] * of_nuisances
        self._residuals = residuals / np.sqrt(self.map_scales[:, None])
        self.sharing = Sharing.of(design, self._residuals)
        self._centres = means.process(design.points)
        self._found: dict[int, Neighbourhood] = {}

    def scale(self, logarithm: Array) -> Array:
        return np.exp(np.clip(logarithm, *self._limits))

    def of_nuisances(self, nuisance: Array) -> Array:
        return np.exp((nuisance - self._design.usual_nuisance) @ self._slopes)

    def nearest(self, components: Array) -> Array:
        """The suite's cosmologies, in order of their means' distance from these components."""
        return np.argsort(((self._centres - components) ** 2).sum(axis=1), kind="stable")

    def near(self, cosmology: int) -> Neighbourhood:
        if cosmology not in self._found:
            self._found[cosmology] = self._pooled(self.nearest(self._centres[cosmology]))
        return self._found[cosmology]

    def _pooled(self, order: Array) -> Neighbourhood:
        design = self._design
        order = order[self._is_usable[order]]
        enough = np.cumsum((design.skies * self._freedom)[order])
        total = enough[-1] if len(enough) else 0
        wanted = max(min(total / 3, _ENOUGH_SKIES), _SKIES_PER_COMPONENT * self._residuals.shape[1])
        chosen = order[: max(np.searchsorted(enough, wanted) + 1, 3)]
        rows = np.flatnonzero(
            np.isin(design.cosmology, chosen)
            | (design.cosmology >= design.simulated) & self._is_usable[design.cosmology]
        )
        residuals = self._residuals[rows]
        seeds = pair_covariance(residuals, design.seed[rows], design.sky[rows])
        variances, axes = np.linalg.eigh(seeds)
        # Shared seeds leave each cosmology's mean with the same degree of freedom.
        free = self._freedom[design.cosmology[rows[first_of_each(design.sky[rows])]]].mean()
        dof = self.sharing.independent_maps(design, rows) * free
        per_map = residuals.T @ residuals / len(rows) * self.level
        per_map += 1e-6 * np.eye(len(per_map))
        return Neighbourhood(rows, per_map, axes * np.maximum(variances, 0) @ axes.T, dof)
