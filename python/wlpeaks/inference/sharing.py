"""How alike the maps of one sky, and the maps of one seed, turn out to be."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from wlpeaks._types import Array
from wlpeaks.inference.design import Design, first_of_each, numbered, summing
from wlpeaks.inference.rows import Pilot

PROBED_BINS = 64
_FALSE_ALARM = 1e-3


def _squared_sums(residuals: Array, labels: Array) -> tuple[Array, int]:
    """The sum of r_i r_j' over the maps i and j of equal label, and the number of such terms."""
    labels = numbered(labels)
    sums = summing(labels) @ residuals
    return sums.T @ sums, int((np.bincount(labels) ** 2).sum())


def pair_covariance(residuals: Array, same: Array, different: Array) -> Array:
    """The covariance of two maps that agree in one label and differ in another, finer one."""
    if np.count_nonzero(np.bincount(same)) == np.count_nonzero(np.bincount(different)):
        return np.zeros((residuals.shape[1],) * 2)
    (outer, every), (inner, own) = (_squared_sums(residuals, k) for k in (same, different))
    return (outer - inner) / (every - own)


class Sharing(NamedTuple):
    """The correlation of two maps of one sky, and of two cosmologies' maps of one seed."""

    sky: float = 0.0
    seed: float = 0.0

    @classmethod
    def of(cls, design: Design, residuals: Array) -> "Sharing":
        """The mean over the residuals' columns."""
        scaled = residuals / np.maximum(np.sqrt((residuals**2).mean(axis=0)), 1e-30)
        seed = pair_covariance(scaled, design.seed, design.sky)
        sky = pair_covariance(scaled, design.sky, np.arange(len(design)))
        of_seed, of_sky = (float(np.clip(np.diag(p).mean(), 0, 0.999)) for p in (seed, sky))
        return cls(max(of_sky, of_seed), of_seed)

    def independent_maps(self, design: Design, rows: Array | slice = slice(None)) -> float:
        """How many independent maps would estimate a covariance as well as these do.

        For N maps whose correlations are rho_ij, it is N^2 / sum(rho_ij^2).
        """
        count = len(design.sky[rows])
        of_sky, of_seed = ((np.bincount(k[rows]) ** 2.0).sum() for k in (design.sky, design.seed))
        return count**2 / (
            count + self.sky**2 * (of_sky - count) + self.seed**2 * (of_seed - of_sky)
        )


def with_measured_seeds(design: Design, residuals: Array) -> Design:
    """The design, with equal groups in different cosmologies as shared seeds only if they scatter alike.

    Notes
    -----
    If they are independent, the sums of a bin's residuals by group and by sky have equal squares,
    whose ratio is a chi-squared over its degrees of freedom.
    """
    by_seed, by_sky = (
        ((summing(k) @ residuals) ** 2).sum(axis=0) for k in (design.seed, design.sky)
    )
    skies = np.bincount(design.seed[first_of_each(design.sky)])
    dof = max(skies.sum() ** 2 / (skies**2.0).sum() - 1, 1)
    largest = (by_seed / np.maximum(by_sky, 1e-6 * len(design))).max()
    is_shared = chdtrc(dof, dof * largest) < _FALSE_ALARM / residuals.shape[1]
    return design if is_shared else replace(design, seed=design.sky)


def probed(design: Design, pilot: Pilot, values: Array) -> tuple[Design, Sharing]:
    """The design with its measured seeds, and the correlations, from a sample of the bins."""
    residuals = pilot.residuals(values[:, :: values.shape[1] // PROBED_BINS + 1]).astype(float)
    scatter = residuals.std(axis=0)
    # In a bin that is mostly empty, two maps may agree by chance.
    is_usable = (scatter > 1e-5) & (np.abs(residuals).mean(axis=0) > 0.4 * scatter)
    if not is_usable.any():
        return replace(design, seed=design.sky), Sharing()
    residuals = residuals[:, is_usable] / scatter[is_usable]
    design = with_measured_seeds(design, residuals)
    return design, Sharing.of(design, residuals)
