"""Bayesian linear regression of several outputs, each with its own amplitude and noise."""

from typing import NamedTuple

import numpy as np

from wlpeaks._types import Array

# Trial amplitudes, as the signal's variance over the noise's along the best measured direction.
_AMPLITUDES = np.geomspace(1e-2, 1e13, 46)
_MOST_CURVATURE = 30  # The amplitude's prior falls off above this multiple of an output's variance.


class Noise(NamedTuple):
    """What is known of the noise's variance: trial multiples of each output's `level`."""

    level: Array
    ratios: Array
    log_prior: Array

    @classmethod
    def exactly(cls, level: Array) -> "Noise":
        return cls(level, np.ones(1), np.zeros(1))

    @classmethod
    def at_least(cls, level: Array) -> "Noise":
        """Most likely the level itself, but simulations may have errors of their own."""
        ratios = np.append(1, np.geomspace(1.4, 3000, 20))
        return cls(level, ratios, np.log(np.append(0.8, np.full(20, 0.01))))

    @classmethod
    def about(cls, level: Array, dof: float) -> "Noise":
        """The level is an estimate with so many degrees of freedom, which may be none."""
        ratios = np.geomspace(1e-2, 1e2, 41)
        return cls(level, ratios, -dof / 2 * (np.log(ratios) + 1 / ratios))


class Spectrum(NamedTuple):
    """Outputs along the eigenvectors of the prior covariance, in the space that the trend leaves."""

    eigenvalues: Array
    projected: Array  # (eigenvalues, outputs)
    rest: Array  # Each output's sum of squares along the other directions.
    dof: int
    ceiling: Array  # For each output, a generous amplitude.


class Hyperparameters(NamedTuple):
    """The posterior of the amplitude s and the noise g, as weights (s / g, outputs)."""

    ratios: Array  # The trial values of s / g.
    weights: Array
    times_noise: Array  # The weights times g, summed over it.
    over_noise: Array
    log_evidence: float

    @classmethod
    def of(cls, spectrum: Spectrum, noise: Noise) -> "Hyperparameters":
        """From the restricted likelihood (Patterson & Thompson 1971), with a flat prior on ln s.

        Notes
        -----
        For the eigenvalues k_i, some of which may be 0, and the projections z_i::

            -2 ln L = sum_i [z_i^2 / (s k_i + g) + ln(s k_i + g)]
        """
        ratios = _AMPLITUDES / (spectrum.eigenvalues.max(initial=0) or 1.0)
        variances = 1 + ratios[:, None] * spectrum.eigenvalues
        squares = (1 / variances) @ spectrum.projected**2 + spectrum.rest
        levels = noise.ratios[:, None, None] * np.maximum(noise.level, 1e-30)
        log_prior = -np.log1p((ratios[:, None] * levels / spectrum.ceiling) ** 2)
        log_prior += noise.log_prior[:, None, None]
        determinant = np.log(variances).sum(axis=1)[:, None] + spectrum.dof * np.log(levels)
        log_weights = log_prior - (squares / levels + determinant) / 2
        largest = log_weights.max(axis=(0, 1))
        weights = np.exp(log_weights - largest)
        totals = weights.sum(axis=(0, 1))
        weights /= totals
        sums = weights.sum(axis=0), (weights * levels).sum(axis=0), (weights / levels).sum(axis=0)
        return cls(ratios, *sums, float((largest + np.log(totals)).sum()))


def generous_amplitude(targets: Array, weights: Array, noise: Noise) -> Array:
    return _MOST_CURVATURE * (targets.var(axis=0) + noise.level / np.median(weights)) + 1e-30


class Regression:
    """The posterior of y = trend b + features w + noise, with b flat and w ~ Normal(0, s).

    Attributes
    ----------
    coefficients
        The posterior means of b and then w, for each output.
    amplitude, noise
        The posterior means of s, and of the variance g of the noise at unit weight.
    errors, error_variances
        The leave-one-out residuals (points, outputs), which need no refit (Dubrule 1983).
    freedom
        For each of those, the share of its variance that is the point's own noise.

    Notes
    -----
    With F the features less their trend, and F = U diag(sqrt(k)) V', each output has::

        w = V diag(f / sqrt(k)) U' y,    f = s k / (s k + g)
        var(V' w) = g f / k

    Both are averaged over the posterior of s and g.
    """

    def __init__(
        self, trend: Array, features: Array, targets: Array, weights: Array, noise: Noise
    ) -> None:
        ceiling = generous_amplitude(targets, weights, noise)
        root = np.sqrt(weights)[:, None]
        trend, features, targets = root * trend, root * features, root * targets
        along, lengths, axes = np.linalg.svd(trend, full_matrices=False)
        are_known = lengths > 1e-8 * lengths[0]
        along = along[:, are_known]
        self._inverse = axes[are_known].T / lengths[are_known]
        self._overlap = self._inverse @ (along.T @ features)
        across, lengths, axes = np.linalg.svd(features - trend @ self._overlap, full_matrices=False)
        are_known = lengths > 1e-7 * np.linalg.norm(features)
        across, lengths, self._axes = across[:, are_known], lengths[are_known], axes[are_known].T

        detrended = targets - along @ (along.T @ targets)
        projected = across.T @ detrended
        rest = detrended - across @ projected
        dof = len(targets) - along.shape[1]
        spectrum = Spectrum(lengths**2, projected, (rest**2).sum(axis=0), dof, ceiling)
        trials = Hyperparameters.of(spectrum, noise)
        missed = 1 / (1 + np.outer(lengths**2, trials.ratios))  # 1 - f, for each trial.
        mean_missed = missed @ trials.weights
        estimate = projected / lengths[:, None]
        slopes = self._axes @ ((1 - mean_missed) * estimate)
        intercepts = self._inverse @ (along.T @ targets) - self._overlap @ slopes
        self.coefficients: Array = np.vstack([intercepts, slopes])
        self.noise: Array = trials.times_noise.sum(axis=0)
        self.amplitude: Array = (
            trials.ratios @ trials.times_noise if len(lengths) else 0 * self.noise
        )
        undecided = np.maximum(missed**2 @ trials.weights - mean_missed**2, 0) * estimate**2
        self._variances = (missed * trials.ratios) @ trials.times_noise + undecided

        unfitted = np.maximum(1 - (along**2).sum(axis=1) - (across**2).sum(axis=1), 0)
        unfitted *= dof > len(lengths)
        self.freedom: Array = np.maximum(unfitted[:, None] + across**2 @ mean_missed, 1e-30)
        self.errors: Array = (rest + across @ (mean_missed * projected)) / self.freedom / root
        precision = np.outer(unfitted, trials.over_noise.sum(axis=0)) + across**2 @ (
            missed @ trials.over_noise
        )
        self.error_variances: Array = 1 / np.maximum(precision, 1e-30) / root**2
        # A point that alone fixes a term of the trend cannot be predicted.
        self.errors[(along**2).sum(axis=1) > 1 - 1e-9] = 0
        self.dof = dof

    def variance(self, trend: Array, features: Array) -> tuple[Array, Array]:
        """The mean's variance (points, outputs), and the prior's at s = 1 that no point constrains."""
        detrended = features - trend @ self._overlap
        along = detrended @ self._axes
        of_trend = np.outer(((trend @ self._inverse) ** 2).sum(axis=1), self.noise)
        unseen = np.maximum((detrended**2).sum(axis=1) - (along**2).sum(axis=1), 0)
        return of_trend + along**2 @ self._variances, unseen
