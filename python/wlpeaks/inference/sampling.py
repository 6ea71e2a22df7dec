"""Weighted samples of a density: by adaptive importance sampling, or by emcee."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from wlpeaks._types import Array
from wlpeaks.errors import warn
from wlpeaks.inference.region import quasi_random_points

LogDensity = Callable[[Array], Array]

ENOUGH_SAMPLES = 300  # Quasi-Monte Carlo points are worth several times as many random ones.
_PROPOSAL_DOF = 8  # The degrees of freedom of the Student-t proposal.
_MOST_PROPOSALS = 2**17
_MAX_ROUNDS = 25


class Samples(NamedTuple):
    points: Array
    weights: Array
    log_density: Array


def normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(weights: Array) -> float:
    """Kish's effective sample size, 1 / sum(w^2), of weights that sum to 1."""
    return float(1 / (weights @ weights))


@lru_cache(maxsize=32)
def _student_t_points(dims: int, count: int) -> tuple[Array, Array]:
    """Quasi-Monte Carlo points of a Student-t distribution, and their log density up to a constant."""
    normals, halves = np.hsplit(quasi_random_points(count, dims + _PROPOSAL_DOF // 2), [dims])
    chi2 = -2 * np.log(halves).sum(
        axis=1, keepdims=True
    )  # Each exponential has 2 degrees of freedom.
    points = ndtri(normals) * np.sqrt(_PROPOSAL_DOF / chi2)
    return points, -(_PROPOSAL_DOF + dims) / 2 * np.log1p((points**2).sum(axis=1) / _PROPOSAL_DOF)


def _tempered(log_weights: Array, wanted: float) -> Array:
    """The weights, to the highest of some powers at which enough of them count."""
    rank = min(int(wanted), len(log_weights) - 1)
    gap = log_weights.max() + np.partition(-log_weights, rank)[rank]
    power = min(4 / max(gap, 1e-9), 1.0)
    while effective_size(weights := normalised(power * log_weights)) < min(
        wanted, len(weights) / 2
    ):
        power /= 1.5
    return weights


def _proposed(points: Array, weights: Array, unit: Array) -> Array:
    """Standard points, moved to follow weighted ones, and bent as those are.

    Each coordinate is regressed on the earlier ones and their squares. The map is triangular, so
    its Jacobian is constant.
    """
    counted = weights > 1e-3 / len(weights)
    points, weights = points[counted], weights[counted]
    mean = weights @ points
    spread = np.sqrt(weights @ (points - mean) ** 2)
    x = (points - mean) / spread
    dims = len(mean)
    terms = np.ones((2 * dims + 1, len(x)))  # 1, x_0, x_0^2, x_1, ...
    terms[1::2], terms[2::2] = x.T, x.T**2
    gram = terms * weights @ terms.T
    new = np.ones((len(terms), len(unit)))
    for j in range(dims):
        own = 2 * j + 1
        slopes = np.linalg.solve(gram[:own, :own] + 1e-12 * np.eye(own), gram[:own, own])
        sigma = np.sqrt(max(gram[own, own] - slopes @ gram[:own, own], 1e-12))
        new[own] = slopes @ new[:own] + sigma * unit[:, j]
        new[own + 1] = np.minimum(new[own] ** 2, 25)
    return mean + spread * new[1::2].T


def importance_sample(
    log_density: LogDensity, points: Array, log_weights: Array, wanted: int
) -> Samples:
    """Adaptive importance sampling, from uniform points and their log density.

    Notes
    -----
    While the effective sample size is below `wanted`, the points are replaced by quasi-Monte Carlo
    draws from a Student-t proposal q that is fitted to them. For the density p::

        w_i proportional to p(theta_i) / q(theta_i)

    Weights are tempered until enough points count for the fit. Once that is not needed, the next
    round has as many points as `wanted` then calls for.
    """
    dims = points.shape[1]
    best = Samples(points, normalised(log_weights), log_weights)
    weights = best.weights
    count = 512 * max(dims - 1, 1)
    enough = 15 * dims + 10
    settled = 0
    for round_number in range(_MAX_ROUNDS):
        if effective_size(best.weights) >= 0.8 * wanted:
            break
        if effective_size(weights) < enough:
            weights = _tempered(log_weights, enough)
        elif (settled := settled + 1) > 4:
            break
        elif round_number:
            count = int(
                min(
                    1.1 * count * wanted / effective_size(weights),
                    3 * count,
                    max(_MOST_PROPOSALS, 4 * wanted),
                )
            )
        unit, log_proposal = _student_t_points(dims, 2 ** (count - 1).bit_length())
        proposed = _proposed(points, weights, 1.05 * unit[:count])
        density = log_density(proposed)
        if (allowed := np.isfinite(density)).sum() <= enough:
            count = min(2 * count, _MOST_PROPOSALS)
            continue
        points, density = proposed[allowed], density[allowed]
        log_weights = density - log_proposal[:count][allowed]
        weights = normalised(log_weights)
        if effective_size(weights) > effective_size(best.weights):
            best = Samples(points, weights, density)
    kept = best.weights > 1e-7 / len(best.weights)
    return Samples(
        best.points[kept], best.weights[kept] / best.weights[kept].sum(), best.log_density[kept]
    )


def ensemble_sample(
    log_density: LogDensity, points: Array, log_weights: Array, seed: int
) -> Samples:
    """A thinned emcee chain, started from the best of the points and run for 50 autocorrelation times."""
    import emcee

    dims = points.shape[1]
    walkers = max(64, 8 * dims)
    best = np.argsort(-log_weights)[: min(walkers, np.isfinite(log_weights).sum())]
    random = np.random.RandomState(seed % 2**32)
    # Convex combinations of allowed points are allowed too, and keep the walkers apart.
    triples = points[best[random.randint(len(best), size=(walkers, 3))]]
    start = triples.transpose(0, 2, 1) @ [0.8, 0.13, 0.07]
    moves = [(emcee.moves.DEMove(), 0.7), (emcee.moves.StretchMove(), 0.3)]
    sampler = emcee.EnsembleSampler(walkers, dims, log_density, moves=moves, vectorize=True)
    state = emcee.State(start, random_state=random.get_state())
    for _ in range(20):
        state = sampler.run_mcmc(state, 1000, skip_initial_state_check=True)
        autocorrelation_time = np.nanmax(
            sampler.get_autocorr_time(discard=sampler.iteration // 4, tol=0)
        )
        if 0.75 * sampler.iteration > 50 * autocorrelation_time:
            break
    else:
        warn("the chain has not converged in 20,000 steps; narrow the priors")
    thin = max(int(autocorrelation_time / 4), 1)
    chain = sampler.get_chain(discard=sampler.iteration // 4, thin=thin, flat=True)
    return Samples(chain, np.full(len(chain), 1 / len(chain)), log_density(chain))
