"""The paper's estimator: the simulated cosmology with the lowest chi-squared."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc

from wlpeaks import _native
from wlpeaks._types import Array, Cosmology, GpuArray
from wlpeaks.errors import InputError, one_of, positive_number
from wlpeaks.inference.vectors import (
    BAD_FIT,
    check_finite,
    check_summaries,
    data_vectors,
    equivalent_chi2,
)
from wlpeaks.parameters import describe, fiducial_index, matching
from wlpeaks.statistics.summaries import Summaries

_PINV_CUTOFF = 1e-15  # That of numpy.linalg.pinv, which the paper's code calls.


@dataclass(frozen=True)
class TemplateMatch:
    """The best template for each data vector, and how well it fits.

    Attributes
    ----------
    parameters
        The template's parameters.
    index
        Its position in the summaries.
    chi2, dof
        The chi-squared that has this p-value, and its degrees of freedom: the rank of the covariance.
    p_value
        The chance of a worse fit if the template were the truth. It allows for the finite number of
        simulations (Hotelling's T-squared), and for counts in bins that the template never fills.
    """

    parameters: dict[str, Array]
    index: Array
    chi2: Array
    dof: Array
    p_value: Array

    @property
    def good_fit(self) -> Array:
        return self.p_value >= BAD_FIT


def _units(summaries: Summaries) -> Array:
    """For each bin, a residual that is no surprise where a template never varies.

    That is one count. For other data it is the bin's usual scatter.
    """
    sample = np.concatenate([rows[:50] - rows[:50].mean(axis=0) for rows in summaries.values])
    scatter = np.sqrt((sample**2).mean(axis=0))
    values = np.concatenate([rows[:50] for rows in summaries.values])
    are_counts = (values % 1 == 0).all(axis=0) & (values.any(axis=0) | (values % 1 == 0).all())
    sizes = np.abs(values).max(axis=0)
    least = 1e-6 * np.where(sizes > 0, sizes, sizes.max())
    return np.where(are_counts, 1.0, np.maximum(scatter, least))


def _whiten(rows: Array, model: str) -> tuple[Array, Array]:
    """A matrix R with R'R = pinv(cov(rows)), and a basis of its null space."""
    count, bins = rows.shape
    varying = int((np.ptp(rows, axis=0) > 0).sum()) if count else bins
    if count <= max(varying, 1):
        raise InputError(
            f"the cosmology with {model} has {count} realisation(s) to estimate the covariance of "
            f"{max(varying, 1)} bins; it needs more realisations than bins, so use fewer (`bins=`)"
        )
    if not varying:
        raise InputError(
            f"the cosmology with {model} has the same values in every map, so it would fit anything; "
            "use bins that hold its peaks, or leave it out (`exclude=`)"
        )
    # Singular values of the data tell a duplicated bin from a small variance; eigenvalues of the
    # covariance, with half the digits, do not.
    centred = (rows - rows.mean(axis=0)) / np.sqrt(count - 1)
    _, singular, axes = np.linalg.svd(np.linalg.qr(centred, mode="r"))
    rank = int((singular**2 > _PINV_CUTOFF * singular[0] ** 2).sum())
    return axes[:rank] / singular[:rank, None], axes[rank:]


def _triangular(rows: Array) -> Array:
    """The square, upper-triangular R with R'R = rows' rows."""
    factor = np.zeros((rows.shape[1], rows.shape[1]))
    factor[: len(rows)] = np.linalg.qr(rows, mode="r")
    return factor


def _repaired(counts: Array) -> Array:
    """The upper-triangular R with R'R = inv(cov(counts) + 1)."""
    covariance = np.atleast_2d(np.cov(counts.T)) + np.eye(counts.shape[1])
    return _triangular(np.linalg.inv(np.linalg.cholesky(covariance)))


class TemplateFit:
    """Estimate parameters as those of the nearest simulated cosmology (eq. 5 of the paper).

    Parameters
    ----------
    summaries
        The simulations. Their whole vector is used; `Summaries.select` picks statistics.
    covariance
        ``varying`` gives each template its own, and ``fixed`` gives all the fiducial's.
    fiducial
        For a fixed covariance: (omega_m, sigma_8), or a mapping. By default, (0.26, 0.8).
    inverse
        ``complete``, or ``pseudo`` for the paper's, which ignores the bins that a template never
        fills, and any whose units are tiny. A nearly empty template then attracts maps from everywhere.
        ``repaired`` adds one count squared to the diagonal of C, which tames nearly empty bins too.

    Notes
    -----
    For a data vector y, and a template's mean mu and the pseudo-inverse C^+ of one map's
    covariance::

        chi2 = (y - mu)' C^+ (y - mu) + chi2_null

    chi2_null is the squared residual in the null space of C, in counts, and the paper has none. As
    in Ribli, Pataki & Csabai (2019), there is no determinant term.
    """

    def __init__(
        self,
        summaries: Summaries,
        covariance: str = "varying",
        fiducial: Cosmology | None = None,
        *,
        inverse: str = "complete",
        threads: int | None = None,
        device: str | None = None,
    ) -> None:
        check_summaries(summaries)
        self.summaries = summaries
        self._where: dict[str, Any] = {"threads": threads, "device": device}
        sources = list(range(len(summaries)))
        if one_of("covariance", covariance, ("varying", "fixed")) == "fixed":
            sources = [fiducial_index(summaries.parameters, fiducial)] * len(summaries)
        self._counts = np.array([len(rows) for rows in summaries.values])
        if not self._counts.all():
            empty = describe(summaries.model(int(self._counts.argmin())))
            raise InputError(
                f"the cosmology with {empty} has no realisations to make a template of"
            )
        self.means = np.array([rows.mean(axis=0) for rows in summaries.values])
        units = _units(summaries)
        is_complete = one_of("inverse", inverse, ("complete", "pseudo", "repaired")) != "pseudo"
        if inverse == "repaired" and (units != 1).any():
            raise InputError(
                "the repaired estimator adds a count to each bin, so it takes only counts"
            )
        scale = units if is_complete else 1.0
        factors, nulls = {}, {}
        for i in set(sources):
            known, null = _whiten(summaries.values[i] / scale, describe(summaries.model(i)))
            nulls[i] = null / units
            factors[i] = _triangular(np.vstack([known / scale, nulls[i]]) if is_complete else known)
            if inverse == "repaired":
                factors[i] = _repaired(summaries.values[i])
        self._is_complete = is_complete
        self._factors = np.array([factors[i] for i in sources])
        self._null_spaces = [nulls[i] for i in sources]
        self._covariance_counts = self._counts[sources]

    def without(self, cosmology: Cosmology) -> "TemplateFit":
        """This fit without one cosmology's template."""
        others = np.delete(
            np.arange(len(self.means)), matching(self.summaries.parameters, cosmology)
        )
        reduced = copy.copy(self)
        reduced.summaries = self.summaries.take(others)
        reduced._null_spaces = [self._null_spaces[i] for i in others]
        for name in ("means", "_factors", "_counts", "_covariance_counts"):
            setattr(reduced, name, getattr(self, name)[others])
        return reduced

    def _compare(self, rows: Array, keep_all: bool = False) -> tuple[Array, Array, Array]:
        results = _native.chi2(rows, self.means, self._factors, keep_all=keep_all, **self._where)
        check_finite(results[1])
        return results

    def _parameters(self, index: Array) -> dict[str, Array]:
        return {name: values[index] for name, values in self.summaries.parameters.items()}

    def chi2(self, y: ArrayLike | GpuArray) -> Array:
        """The chi-squared (..., templates) of vectors (..., bins), with one map's covariance."""
        rows, leading = data_vectors(y, self.summaries.n_bins, gpu_allowed=True)
        return self._compare(rows, keep_all=True)[2].reshape(*leading, len(self.means))

    def predict(self, y: ArrayLike | GpuArray) -> dict[str, Array]:
        """The parameters of vectors (..., bins), as an array (...) for each name."""
        rows, leading = data_vectors(y, self.summaries.n_bins, gpu_allowed=True)
        return self._parameters(self._compare(rows)[0].reshape(leading))

    def fit(self, y: ArrayLike, n_maps: float = 1) -> TemplateMatch:
        """`predict` with a goodness of fit, for vectors that are each the mean of `n_maps` maps.

        Notes
        -----
        The p-value is that of Hotelling's T-squared. For n maps in the data, M in the template's
        mean and N in its covariance, whose rank is d::

            T^2 = chi2 / (1 / n + 1 / M)
            T^2 (N - d) / [d (N - 1)] ~ F(d, N - d)

        Here chi2 always includes chi2_null.
        """
        n_maps = positive_number("n_maps", n_maps)
        rows, leading = data_vectors(y, self.summaries.n_bins)
        index, chi2, _ = self._compare(rows)
        dof = rows.shape[1] - np.array([len(basis) for basis in self._null_spaces])[index]
        null_chi2 = np.zeros(len(rows))
        for i in () if self._is_complete else np.unique(index):
            residuals = (rows[index == i] - self.means[i]) @ self._null_spaces[i].T
            null_chi2[index == i] = (residuals**2).sum(axis=1)
        count = self._covariance_counts[index]
        t_squared = (chi2 + null_chi2) / (1 / n_maps + 1 / self._counts[index])
        p_value = fdtrc(dof, count - dof, t_squared * (count - dof) / (dof * (count - 1)))
        index = index.reshape(leading)
        return TemplateMatch(
            parameters=self._parameters(index),
            index=index,
            chi2=np.reshape(equivalent_chi2(p_value, dof), leading),
            dof=dof.reshape(leading),
            p_value=p_value.reshape(leading),
        )
