"""The model of the whole vector in its own bins, and whether data look like it."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import chdtrc, fdtrc

from wlpeaks._types import Array
from wlpeaks.inference.likelihood import Likelihood
from wlpeaks.inference.rows import Rows, thinned
from wlpeaks.inference.surrogate import Surrogate
from wlpeaks.inference.vectors import equivalent_chi2

_MOST_BINS_WHITENED = 400
_MOST_MAPS = 1500


class _Null(NamedTuple):
    """How a residual is whitened, and how its sum of squares is then distributed."""

    sigma: Array
    factor: Array | None  # Of the correlations, if there are enough maps to know them.
    spread: float  # The sum's variance over its mean, which is 2 for independent Gaussians.
    dof: float  # Of the estimated variances.
    bias: float

    def whitened(self, rows: Array) -> Array:
        rows = rows / self.sigma
        if self.factor is None:
            return rows
        return linalg.solve_triangular(self.factor, rows.T, lower=True, check_finite=False).T


class WholeVector:
    """The emulator's model, fitted to each bin in place of each component."""

    def __init__(self, surrogate: Surrogate, rows: Rows) -> None:
        self._surrogate = surrogate
        self._rows = rows
        self._means = surrogate.means_of(rows.values)
        self._varies = np.ptp(rows.values, axis=0) > 0
        self._null = lru_cache(maxsize=16)(self._find_null)

    def model(self, points: Array) -> Array:
        return self._rows.centre + self._means(points) * self._rows.unit

    def anchor(self, point: Array) -> int:
        return int(
            self._surrogate.scatter.nearest(
                self._surrogate.means.process(self._means.split(point)[0])
            )[0]
        )

    def _residuals(self, anchor: int, most: int | None = None) -> Array:
        """Those of the nearest maps, as if they had the scatter of a scale of 1."""
        scatter = self._surrogate.scatter
        rows = scatter.near(anchor).rows
        rows = rows[thinned(len(rows), most or len(rows))]
        scales = scatter.map_scales[rows, None]
        return self._means.residuals(rows) * np.sqrt(scatter.level / scales)

    def covariance(self, point: Array) -> Array:
        """Of one map."""
        residuals = self._residuals(self.anchor(point)) * self._rows.unit
        return self._surrogate(point)[1][0] * residuals.T @ residuals / len(residuals)

    def sigma(self, point: Array, n_maps: float) -> Array:
        """Of each bin's residual: from the maps' scatter, the model's error, and one stray count."""
        residuals = self._residuals(self.anchor(point))
        variances = self._surrogate(point)[1][0] * (residuals**2).mean(axis=0) / n_maps
        return self._rows.unit * np.sqrt(variances + self._other_variances(point, n_maps))

    def _other_variances(self, point: Array, n_maps: float) -> Array:
        return sum(self._means.variances(point)) + (self._rows.resolution / n_maps) ** 2

    def _find_null(self, anchor: int, n_maps: float) -> _Null:
        surrogate = self._surrogate
        design, scatter = surrogate.design, surrogate.scatter
        near = scatter.near(anchor)
        point = np.append(design.points[anchor], design.usual_nuisance)[None]
        maps = self._residuals(anchor, _MOST_MAPS)[:, self._varies]
        share = 1 / n_maps + (self._means.averages.shared if scatter.sharing.seed else 0)
        maps *= np.sqrt(scatter.scales[anchor] * share)
        # The model's errors are like the neighbours' leave-one-out residuals, less their own noise.
        fit = self._means.process.fit
        neighbours = scatter.nearest(surrogate.means.process(design.points[[anchor]]))[:12]
        known = np.sqrt(1 - np.minimum(fit.freedom[neighbours], 1))
        errors = (fit.errors[neighbours] * known)[:, self._varies]
        of_model = np.maximum(
            np.add(*self._means.variances(point))[self._varies], (errors**2).mean(axis=0)
        )
        others = of_model + (self._rows.resolution[self._varies] / n_maps) ** 2
        sigma = np.sqrt((maps**2).mean(axis=0) + others)
        bins = len(sigma)
        dof = near.dof * len(maps) / len(near.rows)
        null = _Null(sigma, None, 2, dof, 1)
        if bins <= min(_MOST_BINS_WHITENED, dof / 3):
            covariance = maps.T @ maps / len(maps) + errors.T @ errors / len(errors)
            correlations = (covariance + np.diag(others)) / np.outer(sigma, sigma) + 1e-6 * np.eye(
                bins
            )
            null = _Null(
                sigma, np.linalg.cholesky(correlations), 2, dof - bins + 1, dof / (dof - bins + 1)
            )
        squares = (null.whitened(maps) ** 2).sum(axis=1) * null.bias
        alike = np.linalg.svd(null.whitened(errors), compute_uv=False) ** 2 / len(errors)
        # The allowance for a stray count is no part of the sum's mean.
        from_model = (
            (of_model / sigma**2).sum()
            if null.factor is None
            else (null.whitened(np.diag(of_model**0.5)) ** 2).sum()
        )
        mean = np.clip((squares.mean() / null.bias + from_model) / bins, 0.5, 1)
        spread = max((squares.var() + 2 * alike @ alike) / bins / mean**2, 2.0)
        return null._replace(spread=spread, bias=null.bias * mean)

    def _tests(self, y: Array, n_maps: float, best: Array, steps: Array) -> tuple[list[float], int]:
        """The p-values of the residual and of the bins that never vary; and the degrees of freedom.

        `steps` (fitted parameters, all parameters) are small changes of the best fit. What they can
        explain is taken out of the residual first.

        Notes
        -----
        For r degrees of freedom, the sum T of the whitened residual's squares has heavier tails than
        a chi-squared. With v its variance over its mean in the simulations::

            T / r ~ F(2 r / v, N)
        """
        means = self._means(np.vstack([best, best + steps]))
        residual = self._rows.scaled(y) - means[0]
        null = self._null(self.anchor(best), n_maps)
        white, *slopes = null.whitened(np.vstack([residual, means[1:] - means[0]])[:, self._varies])
        p_values = []
        if (dof := len(white) - len(slopes)) > 0:
            basis = np.linalg.qr(np.reshape(slopes, (-1, len(white))).T)[0]
            total = white @ white - ((white @ basis) ** 2).sum()
            p_values.append(
                float(
                    fdtrc(2 * dof / null.spread, max(null.dof, 2), max(total, 0) / null.bias / dof)
                )
            )
        strays = (residual / self._rows.resolution)[~self._varies]
        # A constant that is no count may have been rounded.
        strays[(self._rows.centre[~self._varies] % 1 != 0) & (np.abs(strays) < 100)] = 0
        if np.abs(strays).max(initial=0) > 1e-3 / n_maps:
            # No simulation had any, so a survey expects at most this many in each.
            expected = n_maps / len(self._rows.values)
            p_values.append(
                float(
                    chdtrc(
                        1, np.abs(n_maps * strays).max() ** 2 / (1 + 10 * expected * (1 + expected))
                    )
                )
            )
        return p_values, max(dof, 1)

    def goodness_of_fit(
        self, y: Array, likelihood: Likelihood, best: Array, steps: Array
    ) -> dict[str, Any]:
        """The least of the p-values of the components, the rest, and the empty bins (Sidak 1967)."""
        p_values, dof = self._tests(y, likelihood.n_maps, best, steps)
        p_values.append(likelihood.p_value(*self._surrogate(best), len(steps)))
        least = min(*p_values, 1 - 1e-12)
        p_value = max(float(-np.expm1(len(p_values) * np.log1p(-least))), 1e-300)
        return {"chi2": float(equivalent_chi2(p_value, dof)), "dof": dof, "p_value": p_value}
