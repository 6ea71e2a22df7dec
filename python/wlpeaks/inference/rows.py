"""All the maps' vectors as one array, and a first, rough fit to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wlpeaks._types import Array
from wlpeaks.inference.design import Design
from wlpeaks.polynomials import are_positive, highest_degree, monomials, standardised

_SAMPLE = 2000  # Rows that are enough for a bin's scale.
_MOST_OWN_MEANS = 300
_MOST_TERMS = 300


def thinned(count: int, most: int = _SAMPLE) -> Array:
    """Up to `most` of so many rows, spread with no period."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


@dataclass(frozen=True, eq=False)
class Rows:
    """Vectors as (value - centre) / unit, which single precision can hold.

    Attributes
    ----------
    resolution
        In those units, the least that a bin can change: one count, or else next to nothing.
    """

    values: Array
    centre: Array
    unit: Array
    resolution: Array

    @classmethod
    def of(cls, models: Sequence[Array], columns: Array | slice = slice(None)) -> "Rows":
        ends = np.cumsum([len(rows) for rows in models])
        chosen = thinned(ends[-1])
        owners = np.searchsorted(ends, chosen, "right").tolist()
        sample = np.array(
            [models[i][row - ends[i], columns] for i, row in zip(owners, chosen, strict=True)],
            float,
        )
        centre = np.median(sample[:: len(sample) // 200 + 1], axis=0)
        spread = np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), 0)
        are_counts = (sample == sample.round()).all(axis=0)
        step = np.where(
            are_counts,
            min(spread.max() * 10 or 1, 1),
            1e-5 * np.maximum(spread, np.abs(centre) / 10),
        )
        unit = np.where(spread > 0, spread, step)
        values = np.empty((ends[-1], len(centre)), np.float32)
        for rows, end in zip(models, ends, strict=True):
            np.subtract(
                rows[:, columns], centre, out=values[end - len(rows) : end], casting="unsafe"
            )
        values /= unit.astype(np.float32)
        return cls(values, centre, unit, step / unit)

    def scaled(self, y: Array) -> Array:
        return (y - self.centre) / self.unit


def _added(basis: Array, columns: Array) -> Array:
    """An orthonormal basis of what the columns add to another."""
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns / np.maximum(lengths, 1e-300)
    columns -= basis @ (basis.T @ columns)
    values, vectors = np.linalg.eigh(columns.T @ columns)
    return columns @ (vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8]))


@dataclass(frozen=True, eq=False)
class Pilot:
    """Orthonormal functions of the parameters (maps, terms), to which a vector's mean is fitted.

    They are, in order: the `constant` of the suite and of each covariance set; the `linear` terms;
    and the curved ones. Those give each cosmology its own mean if there are a few hundred at most,
    with several skies each, and are otherwise a polynomial.
    """

    basis: Array
    constant: int
    linear: int

    @classmethod
    def of(cls, design: Design) -> "Pilot":
        count, dims = design.points.shape
        in_suite = np.arange(len(design.cosmologies))[:, None] < count
        own = np.eye(len(design.cosmologies))
        constants = np.column_stack([in_suite, own[:, count:]])
        points = design.cosmologies
        logarithms = standardised(np.log(points, out=points.copy(), where=are_positive(points)))
        if count <= _MOST_OWN_MEANS and design.skies.sum() >= 2 * count:
            curved = own[:, :count]
        else:
            curved = monomials(logarithms, highest_degree(dims, min(count / 4, _MOST_TERMS), 5))
        first, second = np.hsplit(design.terms, [len(design.nuisances)])
        if second.shape[1] > (len(design) - count) / 4:
            second = second[:, :0]
        parts = [
            constants[design.cosmology],
            np.column_stack([(in_suite * standardised(points))[design.cosmology], first]),
            np.column_stack([(in_suite * curved)[design.cosmology], second]),
        ]
        basis = np.empty((len(design), 0))
        sizes = []
        for columns in parts:
            basis = np.column_stack([basis, _added(basis, columns)])
            sizes.append(basis.shape[1])
        return cls(basis.astype(np.float32), sizes[0], sizes[1] - sizes[0])

    def residuals(self, values: Array) -> Array:
        return values - self.basis @ (self.basis.T @ values)
