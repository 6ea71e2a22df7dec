"""Reducing a long data vector to the few numbers in which the simulations differ."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.inference.design import Design
from wlpeaks.inference.rows import Pilot, Rows, thinned
from wlpeaks.inference.sharing import Sharing
from wlpeaks.inference.threads import blas_threads

# A bin is dropped if it differs from its median in less than this share of maps.
RAREST_BIN = 0.1
MOST_CURVED_COMPONENTS = 10
FOLDS = 8
_LARGE = 10**9  # Maps times bins squared, from which threads gain.
_BLOCK = 2**24  # Values at a time.


@dataclass(frozen=True, eq=False)
class Compression:
    """The linear map t = W' (y - centre), to components whose scatter in one map is about 1.

    Attributes
    ----------
    axes
        W, as (bins, components). The components are in order of their variance over the suite.

    Notes
    -----
    With C the covariance of one map, and B the vector's response to each parameter::

        W = C^-1 B

    For a linear model that loses nothing: it is MOPED (Heavens, Jimenez & Lahav 2000). B has up to
    ten more columns, the principal components of the curvature that stand above the noise. The
    correlation matrix of C is shrunk towards the identity (Chen et al. 2010).

    A compression overfits the maps that it was made from. So the maps are dealt to eight folds, each
    is compressed by the W of the other seven, and data by the mean of the eight: cross-fitting
    (Chernozhukov et al. 2018).
    """

    centre: Array
    axes: Array

    @property
    def size(self) -> int:
        return self.axes.shape[1]

    def __call__(self, y: Array) -> Array:
        return (y - self.centre) @ self.axes


class _Sums(NamedTuple):
    """For the pilot's basis Q and residuals R of some maps."""

    basis: Array  # Q'Q
    cross: Array  # Q'R
    scatter: Array  # R'R, in its lower triangle


def _informative_bins(values: Array, pilot: Pilot, coefficients: Array) -> Array:
    """Those that scatter at fixed parameters, and often enough for a Gaussian to describe them."""
    rows = thinned(len(values))
    sample = values[rows]
    are_common = (sample != 0).mean(axis=0) >= RAREST_BIN
    bins = np.flatnonzero(
        are_common & ((sample - pilot.basis[rows] @ coefficients).std(axis=0) > 1e-5)
    )
    if not len(bins):
        raise InputError(
            "no bin varies from map to map; measure with bins that hold the maps' values"
        )
    return bins


def _sums(values: Array, rows: Array, bins: Array, basis: Array, coefficients: Array) -> _Sums:
    scatter = np.zeros((len(bins), len(bins)), np.float32, order="F")
    cross = np.zeros(coefficients.shape)
    for part in np.array_split(rows, len(rows) * len(bins) // _BLOCK + 1):
        residuals = (
            values[part] if len(bins) == values.shape[1] else values[part].take(bins, axis=1)
        )
        # All through SciPy's BLAS, since NumPy's has threads of its own that would compete.
        terms = basis[part].T
        across = blas.sgemm(-1.0, coefficients.T, terms, 1.0, residuals.T, overwrite_c=True)
        cross += blas.sgemm(1.0, terms, across, trans_b=True)
        scatter = blas.ssyrk(1.0, across, 1.0, scatter, lower=True, overwrite_c=True)
    own = basis[rows].T.astype(float)
    return _Sums(blas.dgemm(1.0, own, own, trans_b=True), cross, scatter)


def _shrinkage(scatter: Array, dof: float) -> float:
    """The oracle-approximating weight of the identity, and more where the bins outnumber the maps."""
    bins = len(scatter)
    inverse = 1 / np.maximum(np.diag(scatter), 1e-30)
    squares = 2 * float(inverse @ (scatter * scatter) @ inverse) - bins  # Of the correlations.
    oracle = (squares + bins**2) / (dof * max(squares - bins, 1e-9))
    return float(np.clip(max(oracle, 0.5 * min(bins / dof, 1) ** 2), 1e-4, 1))


def _cholesky(scatter: Array, shrinkage: float, least: Array) -> Array:
    """Of the shrunk scatter matrix, which is overwritten."""
    diagonal = np.maximum(np.diag(scatter), least)
    scatter *= np.float32(1 - shrinkage)
    np.fill_diagonal(scatter, diagonal)
    with blas_threads(None if len(scatter) > 1000 else 1):
        return linalg.cholesky(scatter, lower=True, overwrite_a=True, check_finite=False)


def _directions(whitened: Array, design: Design, pilot: Pilot, dof: float) -> Array:
    """The combinations (terms, components) of the pilot's terms that the compression is to measure.

    `whitened` holds each term's coefficients (terms, bins), in units of their noise.
    """
    terms, bins = whitened.shape
    first_curved = pilot.constant + pilot.linear
    linear = whitened[pilot.constant : first_curved]
    axes, strengths, spanned = np.linalg.svd(linear, full_matrices=False)
    are_distinct = strengths > 1e-5 * strengths[0]
    axes, spanned = axes[:, are_distinct], spanned[are_distinct]
    curved = whitened[first_curved:]
    curved_axes, strengths, _ = np.linalg.svd(
        curved - curved @ spanned.T @ spanned, full_matrices=False
    )
    # The largest that noise would give: the Marchenko-Pastur edge, for maps that may be copies.
    edge = (np.sqrt(bins) + np.sqrt(len(curved))) ** 2 * len(design) / design.skies.sum()
    significant = int((strengths**2 > 1.3 * edge / (1 - min(bins / dof, 0.5))).sum())
    affordable = max(int(dof) // 4 - axes.shape[1], 0)
    count = min(significant, MOST_CURVED_COMPONENTS, affordable, bins - axes.shape[1])
    directions = linalg.block_diag(axes, curved_axes[:, :count])
    return np.vstack([np.zeros((terms - len(directions), directions.shape[1])), directions])


def _folds(design: Design) -> Array:
    """Whole seeds are dealt out in turn, in an order that follows no pattern of the suite's."""
    count = int(design.seed.max()) + 1
    owners = np.zeros(count, int)
    owners[design.seed] = design.cosmology
    order = np.lexsort([np.random.default_rng(0).random(count), owners])
    return np.argsort(order)[design.seed] % FOLDS


def cross_fitted(
    rows: Rows, design: Design, pilot: Pilot, sharing: Sharing
) -> tuple[Compression, Array]:
    """The compression, and each map's components (maps, size) as if it had had no part in it."""
    values, basis = rows.values, pilot.basis
    coefficients = basis.T @ values
    bins = _informative_bins(values, pilot, coefficients)
    coefficients = coefficients[:, bins]
    folds = _folds(design)
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    is_large = len(values) * len(bins) ** 2 > _LARGE
    with blas_threads(None if is_large else 1):
        sums = [_sums(values, own, bins, basis, coefficients) for own in members]
    total = _Sums(*(sum(parts[1:], parts[0].copy(order="K")) for parts in zip(*sums, strict=True)))
    freedom = max(len(design) - basis.shape[1], 1)
    dof = max(sharing.independent_maps(design) * freedom / len(design), 1)
    shrinkage = _shrinkage(total.scatter, dof)
    least = 1e-3 * np.diag(total.scatter)

    factor = _cholesky(total.scatter / freedom, shrinkage, least / freedom)
    whitened = linalg.solve_triangular(factor, coefficients.T, lower=True, check_finite=False).T
    directions = _directions(whitened.astype(float), design, pilot, dof)
    overall = linalg.cho_solve(
        (factor, True), (coefficients.T @ directions).astype(np.float32), check_finite=False
    )
    functions = np.column_stack([np.eye(len(directions), pilot.constant), directions])
    signal = coefficients[pilot.constant :].astype(float) / np.sqrt(len(design))

    def seen_by(axes: Array) -> Array:
        """A factor of the components' covariance over the suite, signal and noise together."""
        return np.vstack([signal @ axes, factor.T @ axes.astype(np.float32)])

    wanted = seen_by(overall)
    axes = np.zeros((len(members), values.shape[1], directions.shape[1]))
    for fold, own in enumerate(sums):
        gram = total.basis - own.basis
        cross = total.cross - own.cross
        # The others' scatter is about their own mean, which has not seen this fold either.
        strengths, vectors = np.linalg.eigh(gram)
        shift = (vectors[:, strengths > 1e-4] / np.sqrt(strengths[strengths > 1e-4])).T @ cross
        scatter = np.subtract(total.scatter, own.scatter, out=own.scatter)
        if len(shift):
            scatter = blas.ssyrk(-1.0, shift.T, 1.0, scatter, lower=True, overwrite_c=True)
        inverse = np.linalg.pinv(functions.T @ gram @ functions, 1e-5, hermitian=True)
        response = (inverse @ functions.T @ (gram @ coefficients + cross))[pilot.constant :]
        weighted = linalg.cho_solve(
            (_cholesky(scatter, shrinkage, least), True),
            response.T.astype(np.float32),
            check_finite=False,
        )
        weighted /= np.maximum(np.linalg.norm(weighted, axis=0), 1e-30)
        # Every fold must mean the same by each component.
        axes[fold, bins] = weighted @ np.linalg.lstsq(seen_by(weighted), wanted, rcond=1e-7)[0]

    in_suite = design.cosmology < design.simulated
    middle = in_suite.astype(np.float32) @ values / in_suite.sum()
    components = np.empty((len(design), directions.shape[1]))
    for maps, weights in zip(members, axes.astype(np.float32), strict=True):
        components[maps] = values[maps] @ weights - middle @ weights
    residuals = components - basis @ (basis.T @ components)
    rotation = _principal_axes(components[in_suite], residuals.T @ residuals / freedom)
    axes = axes.mean(axis=0) @ rotation / rows.unit[:, None]
    return Compression(rows.centre + middle * rows.unit, axes), components @ rotation


def _principal_axes(components: Array, noise: Array) -> Array:
    """The map to components of unit noise, in order of falling variance, less any that are empty."""
    scale = np.sqrt(np.maximum(np.diag(noise), 1e-300))
    variances, vectors = np.linalg.eigh(noise / np.outer(scale, scale))
    whitening = vectors[:, variances > 1e-9] / np.sqrt(variances[variances > 1e-9]) / scale[:, None]
    white = components @ whitening
    return whitening @ np.linalg.eigh(white.T @ white)[1][:, ::-1]
