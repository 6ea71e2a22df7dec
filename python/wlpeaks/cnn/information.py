"""The Fisher information in histograms of a symmetric kernel at peaks, in a form that has gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wlpeaks._types import Array
from wlpeaks.polynomials import are_positive, highest_degree, monomials

BINS = 10
_SPAN = (-1.7, 3.7)  # For values with a scatter of 1, that is from -2.6 to 8.4.
_PEAKS_AT_A_TIME = 2**16
_STEP = 1e-4
_POINTS = 256


def rings(side: int) -> Array:
    """Kernels (n, side, side) that each average the pixels which the square's symmetries exchange."""
    rows, cols = np.abs(np.indices((side, side)) - side // 2)
    labels = (rows**2 + cols**2) * side + np.maximum(rows, cols)
    members = labels == np.unique(labels)[:, None, None]
    return members / members.sum(axis=(1, 2), keepdims=True)


def _soft_counts(by_map: list[Tensor], combinations: Tensor) -> Tensor:
    owners = torch.repeat_interleave(torch.tensor(list(map(len, by_map))))
    values = combinations @ torch.cat(by_map).T
    # Bins are even for noise, and widen along a heavy tail.
    squeezed = values * torch.rsqrt(1 + values.abs() / 2)
    low, high = _SPAN
    places = ((squeezed - low) * (BINS / (high - low))).clamp(0, BINS - 1e-3)
    below = places.detach().long()
    cells = below + owners * (BINS + 1)
    empty = places.new_zeros(len(places), len(by_map) * (BINS + 1))
    passed_up = empty.scatter_add(1, cells, places - below)
    counts = empty.scatter_add(1, cells, torch.ones_like(places)) - passed_up + passed_up.roll(1, 1)
    return counts.unflatten(1, (len(by_map), -1)).transpose(0, 1).flatten(1)


class Peaks(NamedTuple):
    """The means over the `rings` around the peaks of some maps, at one scale.

    `values` are whitened, so that every combination of unit length has a mean of 0 and a scatter of 1.
    The first is the height, and `whitening` turns a combination into weights of the rings.
    """

    values: list[Tensor]  # For each map: (peaks, rings).
    whitening: Array

    @classmethod
    def of(cls, by_map: Sequence[Array]) -> "Peaks":
        sample = np.concatenate(by_map[:: len(by_map) // 512 + 1], dtype=float)
        covariance = np.cov(sample.T)
        # Combinations that cancel almost wholly would undo the smoothing, and could not be read.
        covariance += 1e-4 * np.trace(covariance) / len(covariance) * np.eye(len(covariance))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        mean = sample.mean(axis=0)
        values = [torch.tensor((rows - mean) @ whitening, dtype=torch.float32) for rows in by_map]
        return cls(values, whitening)

    def histograms(self, maps: Sequence[int], combinations: Tensor) -> Tensor:
        """Soft counts (maps, kernels x edges): a peak is shared between the two edges around it."""
        unit = combinations / combinations.norm(dim=1, keepdim=True)
        size = max(_PEAKS_AT_A_TIME // max(len(self.values[0]), 1), 1)
        parts = ([self.values[i] for i in maps[at : at + size]] for at in range(0, len(maps), size))
        return torch.cat([_soft_counts(part, unit) for part in parts])


class Information:
    """Of one map's vector about its labels, on average over the suite.

    Notes
    -----
    The vectors' mean is fitted by a polynomial of the labels, or of their logarithms, whose slopes are
    J. The residuals have the covariance C. With labels in units of their scatter::

        information = mean ln det(J' C^-1 J + 1)

    Counts n enter as 2 sqrt(n + 3/8) (Anscombe 1948), whose variance hardly varies with cosmology.
    """

    def __init__(self, labels: Array) -> None:
        self.dims = labels.shape[1]
        are_logged = are_positive(labels)

        def coordinates(points: Array) -> Array:
            return np.log(points, out=points.copy(), where=are_logged)

        centre, scatter = coordinates(labels).mean(axis=0), coordinates(labels).std(axis=0)
        distinct = np.unique(labels, axis=0)
        degree = highest_degree(self.dims, min(len(distinct) / 2, 100), 4)

        def terms(points: Array) -> Array:
            return monomials((coordinates(points) - centre) / scatter, degree)

        at = distinct[:: len(distinct) // _POINTS + 1]
        steps = _STEP * np.diag(labels.std(axis=0))
        slopes = [(terms(at + step) - terms(at - step)) / (2 * _STEP) for step in steps]
        self._terms = torch.tensor(terms(labels))
        self._slopes = torch.tensor(np.stack(slopes, axis=1))

    def __call__(self, maps: Sequence[int], counts: Tensor, others: Tensor) -> Tensor:
        """Of these maps' counts, beside `others`, which are in units of their scatter."""
        vectors = torch.cat([2 * (counts.double() + 3 / 8).sqrt(), others.double()], dim=1)
        terms = self._terms[list(maps)]
        coefficients = torch.linalg.pinv(terms) @ vectors
        residuals = vectors - terms @ coefficients
        # Soft counts scatter less than real ones, and the floor keeps empty bins harmless.
        floor = torch.cat([torch.full([counts.shape[1]], 0.1), torch.full([others.shape[1]], 1e-4)])
        freedom = max(len(vectors) - terms.shape[1] - vectors.shape[1], 1)
        covariance = residuals.T @ residuals / freedom + floor.diag()
        slopes = self._slopes @ coefficients
        fisher = slopes @ torch.linalg.inv(covariance) @ slopes.mT
        return torch.logdet(fisher + torch.eye(self.dims)).mean()
