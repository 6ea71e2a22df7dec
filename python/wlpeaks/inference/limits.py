"""What sets a posterior's intervals: the data, the simulated range, or the size of the suite."""

from typing import NamedTuple

import numpy as np

from wlpeaks._types import Array
from wlpeaks.inference.likelihood import Likelihood
from wlpeaks.inference.priors import Priors
from wlpeaks.inference.sampling import Samples
from wlpeaks.inference.surrogate import Surrogate

_POINTS = 128
_NARROWED = (
    0.45  # Of the range's own scatter. The data have then measured something, whatever else helped.
)


class Linearised(NamedTuple):
    """The model over a posterior, as a straight line in the free parameters."""

    centre: Array
    residual: Array  # The data less the mean there.
    slopes: Array  # (parameters, components)
    curvature: Array  # The covariance of what the line misses.
    scale: float
    gradients: dict[str, Array]  # Of each parameter, the derived ones too.

    @classmethod
    def over(
        cls, samples: Samples, priors: Priors, surrogate: Surrogate, data: Array
    ) -> "Linearised":
        chosen = np.searchsorted(np.cumsum(samples.weights), (np.arange(_POINTS) + 0.5) / _POINTS)
        points = samples.points[chosen]
        means, scales = surrogate(priors.complete(points))
        centre, middle = points.mean(axis=0), means.mean(axis=0)
        spread = np.maximum(points.std(axis=0), 1e-300)
        inverse = np.linalg.pinv((points - centre) / spread) / spread[:, None]
        slopes = inverse @ (means - middle)
        missed = means - middle - (points - centre) @ slopes
        gradients = {name: inverse @ (v - v.mean()) for name, v in priors.named(points).items()}
        return cls(
            centre,
            data - middle,
            slopes,
            missed.T @ missed / _POINTS,
            float(scales.mean()),
            gradients,
        )

    def posterior(self, covariance: Array, priors: Priors) -> tuple[Array, Array]:
        """The mean and covariance that Gaussian priors of the same widths would give."""
        means, variances = priors.as_gaussian
        weighted = np.linalg.solve(covariance + self.curvature, self.slopes.T).T
        result = np.linalg.inv(weighted @ self.slopes.T + np.diag(1 / variances))
        return result @ (weighted @ self.residual + (means - self.centre) / variances), result


def constrained(
    samples: Samples, priors: Priors, likelihood: Likelihood, line: Linearised
) -> dict[str, bool]:
    """Whether each parameter's interval is set by the data and any smooth priors, and not by an edge.

    Notes
    -----
    Raise the posterior p to a power b, which leaves the edges alone (Kallioinen et al. 2024). A
    measured parameter keeps its mean, and its variance falls as 1 / b::

        d ln var / d ln b = cov((x - mean)^2, ln p) / var = -1
        d mean / d ln b = cov(x, ln p) = 0

    It is not constrained if the first is above -1/2, and it keeps about half the range's width. Nor
    is it if the second is over half its standard deviation, for the posterior is then piled against
    an edge; nor if that edge holds it two standard deviations away from where the data point.
    """
    weights = samples.weights
    density = samples.log_density - weights @ samples.log_density
    shift = line.posterior(likelihood.covariance(line.scale), priors)[0]
    is_flat, is_piled, is_held = {}, {}, {}
    for name, values in priors.named(samples.points).items():
        offsets = values - weights @ values
        sigma = np.sqrt(weights @ offsets**2)
        is_wide = sigma > _NARROWED * priors.spreads[name]
        is_flat[name] = is_wide and weights @ ((offsets / sigma) ** 2 * density) > -0.5
        is_piled[name] = abs(weights @ (offsets * density)) > 0.5 * sigma
        is_held[name] = abs(line.gradients[name] @ shift) > 2 * sigma
    any_piled = any(is_piled.values())
    return {k: not (is_flat[k] or is_piled[k] or (any_piled and is_held[k])) for k in is_flat}


def suite_share(priors: Priors, likelihood: Likelihood, line: Linearised) -> dict[str, float]:
    """The share of each width that would go if the mean and covariance were known exactly."""
    ideal = line.scale * likelihood.near.maps.per_map / likelihood.n_maps
    now, best = (line.posterior(c, priors)[1] for c in (likelihood.covariance(line.scale), ideal))
    return {
        name: float(max(1 - np.sqrt(gradient @ best @ gradient / (gradient @ now @ gradient)), 0))
        for name, gradient in line.gradients.items()
    }
