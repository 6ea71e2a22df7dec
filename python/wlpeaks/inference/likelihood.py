"""The likelihood of one compressed vector."""

import numpy as np
from scipy import linalg
from scipy.special import fdtrc

from wlpeaks._types import Array
from wlpeaks.inference.region import Region
from wlpeaks.inference.surrogate import Surrogate, Uncertainty

_CLOUD = 12


class Likelihood:
    """A multivariate Student-t, since the covariances are themselves estimates.

    Notes
    -----
    For the mean t of n maps, with k components and d parameters, where C has N degrees of freedom::

        V = s C N / (N - k + d) / n + E
        chi2 = (t - mu)' V^-1 (t - mu)
        ln L = -ln|V| / 2 - (m / 2) ln(1 + chi2 / nu)

    If E is negligible, nu = N - k + d and m = nu + d. For a linear model, the intervals then cover
    exactly (Rao 1967); those of Sellentin & Heavens (2016) are a little too short (Percival et
    al. 2022). As E's share f of the variance grows, nu tends to its degrees of freedom, by the rule
    of Satterthwaite (1946), and m = nu + d + f (k - d).
    """

    def __init__(
        self,
        data: Array,
        near: Uncertainty,
        n_maps: float,
        n_parameters: int,
        nuisances: Array | float = 0.0,
    ) -> None:
        """`nuisances` is the covariance from any parameters that are marginalised beforehand."""
        self.data, self.near, self.n_maps = data, near, n_maps
        size = len(data)
        self._unfitted = max(size - n_parameters, 0)
        dof = max(near.maps.dof - self._unfitted, 2)
        self._of_maps = max(near.maps.dof / dof, 1) / n_maps
        errors = np.maximum(
            linalg.eigvalsh(near.emulator, near.maps.per_map, check_finite=False), 0
        )
        share = float(np.mean(errors / (errors + self._of_maps)))
        self.dof = 1 / ((1 - share) ** 2 / dof + share**2 / near.emulator_dof)
        self._exponent = (self.dof + min(n_parameters, size) + share * self._unfitted) / 2
        errors, self._axes = linalg.eigh(
            near.emulator + nuisances, near.maps.per_map, check_finite=False
        )
        self._errors = np.maximum(errors, 0)

    def _terms(self, means: Array, scales: Array) -> tuple[Array, Array]:
        variances = self._errors[:, None] + self._of_maps * scales
        residuals = self._axes.T @ (means - self.data).T
        return (residuals**2 / variances).sum(axis=0), np.log(variances).sum(axis=0)

    def __call__(self, means: Array, scales: Array) -> Array:
        chi2, log_determinant = self._terms(means, scales)
        return -log_determinant / 2 - self._exponent * np.log1p(chi2 / self.dof)

    def covariance(self, scale: float) -> Array:
        """V, widened to the variance of the Student-t."""
        widening = (self.dof + self._unfitted) / max(
            2 * self._exponent - len(self.data) + self._unfitted - 2, 1
        )
        return widening * (scale * self._of_maps * self.near.maps.per_map + self.near.emulator)

    def p_value(self, mean: Array, scale: Array, n_fitted: float) -> float:
        """The chance of a worse fit than this best one, from Hotelling's T-squared."""
        chi2 = float(self._terms(mean, scale)[0][0])
        dof = max(len(self.data) - n_fitted, 1)
        return float(fdtrc(dof, self.dof + 1, chi2 / dof))


def jacobians(surrogate: Surrogate, points: Array, steps: Array) -> tuple[Array, Array]:
    """The mean components (points, size), and their derivatives (points, parameters, size)."""
    count, dims = points.shape
    shifted = points[:, None] + np.vstack([np.zeros(dims), np.diag(steps)])
    means = surrogate(shifted.reshape(-1, dims))[0].reshape(count, dims + 1, -1)
    return means[:, 0], (means[:, 1:] - means[:, :1]) / steps[:, None]


class Locator:
    """Finds a few points that fit the data, at which the covariances are then taken.

    They do not depend on any prior, so neither does the likelihood.
    """

    def __init__(self, surrogate: Surrogate, region: Region) -> None:
        self._surrogate = surrogate
        self._region = region
        self._points = region.fill(2048)
        self._means = surrogate(self._points)[0]
        self._usual_error = sum(surrogate.means.variances(self._points[:64]))

    def __call__(self, data: Array, n_maps: float) -> Array:
        precision = 1 / (1 / n_maps + self._usual_error)
        chi2 = (self._means - data) ** 2 @ precision
        chi2 -= chi2.min()
        temperature = max(np.partition(chi2, min(_CLOUD, len(chi2) - 1))[: _CLOUD + 1].max() / 2, 1)
        cumulative = np.cumsum(np.exp(-chi2 / (2 * temperature)))
        points = self._points[
            np.searchsorted(cumulative, (np.arange(_CLOUD) + 0.5) / _CLOUD * cumulative[-1])
        ]
        width = self._region.high - self._region.low
        for _ in range(2 if temperature > 2 else 0):  # Damped Gauss-Newton steps.
            means, slopes = jacobians(self._surrogate, points, 1e-4 * width)
            fisher = slopes * precision @ slopes.transpose(0, 2, 1) + np.diag(50 / width**2)
            steps = np.linalg.solve(fisher, slopes @ ((data - means) * precision)[..., None])
            points = self._region.pulled_in(points + steps[..., 0])
        return points
