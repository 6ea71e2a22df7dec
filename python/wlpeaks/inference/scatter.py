"""The scatter of one map about the mean, and how it varies over the suite."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from wlpeaks._types import Array
from wlpeaks.inference.design import first_of_each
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
    then fixes the level.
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
        extra = slice(design.simulated, None)
        self.level = 1.0
        if len(design.cosmologies) > design.simulated:
            misses = logarithms[extra] - np.log(self.scales[extra])
            self.level = float(np.exp(np.average(misses, weights=weights[extra])))
        own = self.scales * np.where(np.arange(len(fitted)) < design.simulated, 1, self.level)
        self.own_scales = own
        self._residuals = residuals / np.sqrt(own[design.cosmology, None])
        self.sharing = Sharing.of(design, self._residuals)
        self._centres = means.process(design.points)
        self._found: dict[int, Neighbourhood] = {}

    def scale(self, logarithm: Array) -> Array:
        return np.exp(np.clip(logarithm, *self._limits))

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
