"""Polynomials of several parameters."""

import math
from itertools import combinations_with_replacement

import numpy as np

from wlpeaks._types import Array


def standardised(points: Array) -> Array:
    """Each column with a mean of 0 and a scatter of 1."""
    return (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-300)


def are_positive(points: Array) -> Array:
    """Whether each column stays far enough above zero to have a useful logarithm."""
    return points.min(axis=0) > 0.02 * np.abs(points).max(axis=0)


def monomials(points: Array, degree: int) -> Array:
    """The products (points, terms) of up to `degree` columns: 1, then the columns, and so on."""
    products = [
        points[:, factors].prod(axis=1)
        for order in range(degree + 1)
        for factors in map(list, combinations_with_replacement(range(points.shape[1]), order))
    ]
    return np.column_stack(products)


def highest_degree(dims: int, terms: float, most: int) -> int:
    """The highest degree, from 1 to `most`, whose polynomial has no more than so many terms."""
    return max(n for n in range(1, most + 1) if n == 1 or math.comb(dims + n, n) <= terms)


def orthonormal(columns: Array, tolerance: float = 1e-7) -> Array:
    """A basis of the columns' span, less the directions shorter than `tolerance` of the longest."""
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, lengths > tolerance * lengths.max(initial=0)]
