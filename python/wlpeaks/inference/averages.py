"""From the maps' vectors to each cosmology's mean, and to the response to the nuisances."""

import numpy as np
from scipy import linalg, sparse

from wlpeaks._types import Array
from wlpeaks.inference.design import Design, first_of_each, summing
from wlpeaks.inference.regression import Noise, Regression
from wlpeaks.inference.rows import thinned
from wlpeaks.inference.sharing import Sharing


def _times(operator: sparse.csr_matrix, values: Array) -> Array:
    """The product, without a copy of single-precision values."""
    return np.asarray(operator.astype(values.dtype) @ values, float)


def _response(design: Design, sharing: Sharing, values: Array) -> Regression:
    """The regression on `Design.terms`, from differences within each cosmology alone.

    Notes
    -----
    Maps of one sky differ by less than others. For n of them with the correlation rho, the
    random-effects transform (Wooldridge 2010, section 10.4) makes them independent::

        y - (1 - a) mean(y),    a^2 = (1 - rho) / (1 - rho + n rho)
    """
    by_sky = summing(design.sky)
    sizes = np.bincount(design.sky)[design.sky]
    kept = np.sqrt((1 - sharing.sky) / (1 - sharing.sky + sizes * sharing.sky))
    removed = sparse.diags((1 - kept) / sizes) @ by_sky.T
    means = summing(
        design.cosmology, kept**2 / np.bincount(design.cosmology, kept**2)[design.cosmology]
    )

    def contrasts(columns: Array, rows: Array) -> Array:
        of_skies = _times(removed[rows] @ by_sky, columns) if sizes.max() > 1 else 0
        centre = _times(means, columns)[design.cosmology[rows]]
        return columns[rows] - of_skies - kept[rows, None] * centre

    terms = design.terms - removed @ (by_sky @ design.terms)
    terms -= kept[:, None] * (means @ design.terms)[design.cosmology]
    basis, triangle = np.linalg.qr(terms)
    projected = ((basis - removed @ (by_sky @ basis)).T.astype(values.dtype) @ values).astype(float)
    rows = thinned(len(design))
    residuals = contrasts(values, rows) - basis[rows] @ projected
    dof = max(len(design) - len(design.cosmologies) - len(triangle), 1)
    noise = Noise.exactly((residuals**2).mean(axis=0) * len(design) / dof)
    linear, curved = np.hsplit(triangle, [len(design.nuisances)])
    return Regression(linear, curved, projected, np.ones(len(triangle)), noise)


class Averages:
    """Each cosmology's mean at the usual nuisances, by generalised least squares.

    Attributes
    ----------
    response
        The regression on the nuisances, if there are any.
    means, weights
        Each mean's own noise has the variance `level / weight`, where the scatter is the usual one.
    level, dof
        That variance for each output, from the scatter between skies, and its degrees of freedom.
    shared
        The share of the seeds' covariance that is left in every mean alike.

    Notes
    -----
    The mean of a sky's n maps, in cosmology c and with the seed g, is::

        m_c + a_g + e,    var(a) = rho_seed,    var(e) = rho_sky - rho_seed + (1 - rho_sky) / n

    The seeds' effects a are estimated with the means m (Henderson 1975), so that a cosmology with few
    of the seeds is not offset from those with many.
    """

    def __init__(self, design: Design, sharing: Sharing, values: Array, scatter: Array) -> None:
        self.design = design
        self._values = values
        self.response = _response(design, sharing, values) if design.nuisances else None
        first = first_of_each(design.sky)
        cosmology, seed = design.cosmology[first], design.seed[first]
        sizes = np.bincount(design.sky)
        self._sky_means = summing(design.sky, 1 / sizes[design.sky])
        weights = 1 / (sharing.sky - sharing.seed + max(1 - sharing.sky, 0.01) / sizes)
        by_cosmology, by_seed = summing(cosmology, weights), summing(seed, weights)
        self.weights = np.bincount(cosmology, weights)
        of_seeds = np.bincount(seed, weights)
        shrinkage = sharing.seed / (1 + sharing.seed * of_seeds)

        totals = self._corrected(by_cosmology @ self._sky_means)
        self._plain_means = totals / self.weights[:, None]
        self.means = self._plain_means
        skies = thinned(len(first))
        residuals = self._corrected(self._sky_means[skies])
        if sharing.seed:
            overlap = by_cosmology @ summing(seed).T
            effects = sparse.diags(shrinkage) @ by_seed @ self._sky_means
            normal = (
                np.diag(self.weights) - (overlap @ sparse.diags(shrinkage) @ overlap.T).toarray()
            )
            self.means = linalg.solve(
                normal, totals - overlap @ self._corrected(effects), assume_a="pos"
            )
            residuals -= self._corrected(effects[seed[skies]])
            residuals += shrinkage[seed[skies], None] * (
                overlap.T.tocsr()[seed[skies]] @ self.means
            )
        residuals -= self.means[cosmology[skies]]
        freedom = (1 - weights / self.weights[cosmology]) * (1 - shrinkage[seed] * weights)
        self.dof = float(freedom.sum())
        # The cosmologies count about equally, whatever their numbers of maps.
        counted = 1 / np.maximum(design.skies[cosmology[skies]], 20)
        squares = (counted * weights[skies] / scatter[cosmology[skies]]) @ residuals**2
        self.level = squares / max(counted @ freedom[skies], 1e-30)
        shares = (of_seeds / (1 + sharing.seed * of_seeds))[
            : seed[cosmology < design.simulated].max() + 1
        ]
        self.shared = float(shares @ shares / shares.sum() ** 2) if sharing.seed else 0.0

    def _corrected(self, operator: sparse.csr_matrix) -> Array:
        """Linear combinations of the maps, as if all had the usual nuisances."""
        result = _times(operator, self._values)
        if self.response:
            result -= (operator @ self.design.terms) @ self.response.coefficients
        return result

    def residuals(self, rows: Array) -> Array:
        """These maps about their cosmology's mean, scaled up for the mean's own noise."""
        design = self.design
        cosmology = design.cosmology[rows]
        maps = self._corrected(sparse.identity(len(design), format="csr")[rows])
        is_alone = len(design) == self._sky_means.shape[0]
        skies = maps if is_alone else self._corrected(self._sky_means[design.sky[rows]])
        bessel = np.sqrt(design.skies / np.maximum(design.skies - 1, 1))[cosmology, None]
        return maps - skies + bessel * (skies - self._plain_means[cosmology])
