"""Priors and fixed values, within the region that the simulations cover."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from wlpeaks._types import Array, Distribution
from wlpeaks.errors import InputError
from wlpeaks.inference.region import Region, quasi_random_points
from wlpeaks.parameters import canonical_name, with_s8

_One: TypeAlias = Sequence[float] | Array | Distribution  # A sequence is a range (low, high).
Prior: TypeAlias = _One | Sequence[_One]

_STARTING_POINTS = 2048
_MOST_TRIALS = 2**19


def resolved(name: str, names: Sequence[str], what: str) -> str:
    """The one of `names` that a user's spelling means."""
    found = [own for own in names if canonical_name(own) == canonical_name(name)]
    if name not in names and not found:
        raise InputError(f"there is {what} {name}; the parameters are {', '.join(names)}")
    return name if name in names else found[0]


def _factors(name: str, prior: Any) -> Iterator[Any]:
    """A prior, or each of several, as a distribution or a pair (low, high)."""
    if hasattr(prior, "logpdf"):
        yield prior
        return
    parts = list(prior) if np.iterable(prior) and not isinstance(prior, str) else []
    if parts and not any(isinstance(part, Real) for part in parts):
        for part in parts:
            yield from _factors(name, part)
    elif len(parts) == 2 and all(isinstance(part, Real) for part in parts) and parts[0] < parts[1]:
        yield float(parts[0]), float(parts[1])
    else:
        raise InputError(
            f"the prior on {name} must be (low, high), a distribution of scipy.stats, or a list of those"
        )


class Priors:
    """The product of a flat prior over the region and any others, as a function of the free parameters.

    Attributes
    ----------
    free, fixed
        The names of those that vary, and the values of the others.
    limits
        The hard edges of each free parameter, and of S8.
    """

    def __init__(
        self,
        names: list[str],
        region: Region,
        given: Sequence[Mapping[str, Prior]] = (),
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        self._names = names
        self._region = region
        self.fixed = {
            resolved(k, names, "no way to fix"): float(v) for k, v in (fixed or {}).items()
        }
        self.free = [name for name in names if name not in self.fixed]
        if not self.free:
            raise InputError("every parameter is fixed, so there is nothing to infer")
        self.columns = [names.index(name) for name in self.free]
        self.limits = dict(
            zip(names, zip(region.low.tolist(), region.high.tolist(), strict=True), strict=True)
        )
        for name, value in self.fixed.items():
            low, high = self.limits.pop(name)
            if not low - 1e-6 * (high - low) <= value <= high + 1e-6 * (high - low):
                raise InputError(
                    f"{name} is fixed at {value:g}, but was simulated from {low:g} to {high:g}"
                )
            self.fixed[name] = min(max(value, low), high)
        known = list(with_s8(dict.fromkeys(names, 1.0)))
        self._densities: list[tuple[str, Distribution]] = []
        for name, prior in (item for priors in given for item in priors.items()):
            name = resolved(name, known, "a prior on")
            for factor in _factors(name, prior):
                if name not in self.fixed:
                    self._multiply(name, factor)
                elif isinstance(factor, tuple) and not factor[0] <= self.fixed[name] <= factor[1]:
                    raise InputError(f"{name} is fixed at {self.fixed[name]:g}, outside its prior")

    def _multiply(self, name: str, factor: Any) -> None:
        everything = (-np.inf, np.inf)
        if hasattr(factor, "logpdf"):
            self._densities.append((name, factor))
            factor = factor.support() if hasattr(factor, "support") else everything
        low, high = self.limits.get(name, everything)
        self.limits[name] = max(low, float(factor[0])), min(high, float(factor[1]))
        if not self.limits[name][0] < self.limits[name][1]:
            raise InputError(
                f"the priors on {name} leave nothing of the region that the simulations cover"
            )

    def complete(self, points: Array) -> Array:
        """Points of the free parameters, with the fixed ones too."""
        if not self.fixed:
            return points
        whole = np.tile([self.fixed.get(name, 0.0) for name in self._names], (len(points), 1))
        whole[:, self.columns] = points
        return whole

    def named(self, points: Array) -> dict[str, Array]:
        """The free parameters, and any that follows from them."""
        values = with_s8(dict(zip(self._names, self.complete(points).T, strict=True)))
        return {
            k: v
            for k, v in values.items()
            if k in self.free or (k not in self.fixed and np.ptp(v) > 0)
        }

    def __call__(self, points: Array) -> Array:
        """The logarithm, up to a constant."""
        whole = self.complete(points)
        total = np.where(self._region.contains(whole), 0.0, -np.inf)
        values = with_s8(dict(zip(self._names, whole.T, strict=True)))
        for name, (low, high) in self.limits.items():
            total[(values[name] < low) | (values[name] > high)] = -np.inf
        for name, density in self._densities:
            total += density.logpdf(values[name])
        return total

    @cached_property
    def start(self) -> tuple[Array, Array]:
        """Quasi-Monte Carlo points that are allowed, and the prior's logarithm there."""
        low, high = np.transpose([self.limits[name] for name in self.free])
        trials = wanted = _STARTING_POINTS * (1 if len(low) <= 2 else 2)
        while True:
            points = low + quasi_random_points(trials, len(low)) * (high - low)
            log_prior = self(points)
            allowed = np.flatnonzero(np.isfinite(log_prior))[:wanted]
            if 2 * len(allowed) >= wanted or trials >= _MOST_TRIALS:
                break
            trials *= 4
        if len(allowed) < 10 * len(low):
            raise InputError(
                "the priors and fixed values leave nothing, or too little, of the simulated region"
            )
        return points[allowed], log_prior[allowed]

    def moments(self, name: str) -> tuple[float, float]:
        """The mean and variance of a free parameter's own priors, between its limits."""
        values = np.linspace(*self.limits[name], 2001)
        log_prior = sum((d.logpdf(values) for own, d in self._densities if own == name), 0 * values)
        weights = np.exp(log_prior - log_prior.max())
        mean = np.average(values, weights=weights)
        variance = np.average((values - mean) ** 2, weights=weights)
        return float(mean), float(max(variance, (values[1] - values[0]) ** 2 / 12))

    @cached_property
    def as_gaussian(self) -> tuple[Array, Array]:
        """`moments` of every free parameter."""
        means, variances = np.transpose([self.moments(name) for name in self.free])
        return means, variances

    @cached_property
    def _extremes(self) -> dict[str, tuple[float, float]]:
        return {k: (v.min(), v.max()) for k, v in self.named(self.start[0]).items()}

    @cached_property
    def spreads(self) -> dict[str, float]:
        """Each parameter's standard deviation between the hard edges alone."""
        return {name: float(values.std()) for name, values in self.named(self.start[0]).items()}

    def range_of(self, name: str, samples: Array) -> tuple[float, float]:
        """A free parameter's limits; for a derived one, the range that the prior allows."""
        low, high = self.limits.get(name, (-np.inf, np.inf))
        if name in self.free:
            return low, high
        least, most = self._extremes[name]
        margin = 0.02 * (most - least)
        return (
            float(max(low, min(least - margin, samples.min()))),
            float(min(high, max(most + margin, samples.max()))),
        )
