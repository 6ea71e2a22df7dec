"""A posterior as weighted samples."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from wlpeaks._types import Array, PathLike
from wlpeaks.errors import InputError
from wlpeaks.inference.vectors import BAD_FIT, mock_remarks
from wlpeaks.io.formats import chain as chain_format


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """What `Emulator.posterior` returns. S8 = sigma_8 sqrt(omega_m / 0.3) is among the parameters.

    Attributes
    ----------
    samples, weights
        For each parameter, its value in every sample; and their weights, which sum to 1.
    log_density
        The logarithm of the posterior at each sample, up to a constant.
    derived
        The parameters that follow from the others.
    chi2, dof, p_value
        The fit of the whole data vector at the best sample. chi2 is the value that has this p-value
        in a chi-squared distribution, so it allows for the finite suite and for heavy tails.
    edge_share
        The share of the posterior in the outermost tenth of the simulated region.
    constrained
        For each parameter, False if the simulated range, and not the data, sets its interval. Its
        mean and standard deviation are then no measurement.
    ranges
        Each parameter's hard edges: the simulated range, within any prior's.
    suite_share
        The share of each interval that comes from the suite being small: from the error of the
        emulated mean, and that of the covariance.
    fixed
        The values of the parameters that were not fitted.
    mock_redshifts
        If the simulations are the built-in mocks, their source redshifts.
    """

    samples: dict[str, Array]
    weights: Array
    log_density: Array
    derived: tuple[str, ...]
    chi2: float
    dof: float
    p_value: float
    edge_share: float
    constrained: dict[str, bool] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    suite_share: dict[str, float] = field(default_factory=dict)
    fixed: dict[str, float] = field(default_factory=dict)
    mock_redshifts: tuple[float, ...] = ()

    def __repr__(self) -> str:
        results = "; ".join(f"{name} {self.describe(name)}" for name in self.samples)
        return f"<Posterior: {'; '.join([results, *self.remarks])}>"

    @property
    def unconstrained(self) -> list[str]:
        return [name for name, is_measured in self.constrained.items() if not is_measured]

    def describe(self, name: str) -> str:
        """Such as ``0.31 +- 0.02``, or ``not constrained (0.2 to 0.4)``."""
        if name in self.unconstrained:
            return "not constrained ({:.4g} to {:.4g})".format(*self.ranges[name])
        return f"{self.mean[name]:.4g} +- {self.std[name]:.2g}"

    @property
    def remarks(self) -> list[str]:
        """What must be said wherever the result is shown."""
        bad_fit = [] if self.good_fit else [f"BAD FIT (p = {self.p_value:.1g})"]
        return bad_fit + mock_remarks(self.mock_redshifts)

    def _column(self, name: str) -> Array:
        if name not in self.samples:
            raise InputError(f"there is no parameter {name}; choose from {', '.join(self.samples)}")
        return self.samples[name]

    @cached_property
    def mean(self) -> dict[str, float]:
        return {name: float(self.weights @ values) for name, values in self.samples.items()}

    @cached_property
    def std(self) -> dict[str, float]:
        return {
            k: float(np.sqrt(self.weights @ (v - self.mean[k]) ** 2))
            for k, v in self.samples.items()
        }

    @property
    def best(self) -> dict[str, float]:
        """The sample of highest density."""
        return {
            name: float(values[self.log_density.argmax()]) for name, values in self.samples.items()
        }

    @property
    def good_fit(self) -> bool:
        return not self.p_value < BAD_FIT

    @property
    def at_edge(self) -> bool:
        """Whether it piles up at the edge of the simulations, which then set its width."""
        return self.edge_share > 0.3

    def interval(self, name: str, level: float = 0.68) -> tuple[float, float]:
        """The credible interval that leaves equal probability on each side."""
        if not 0 < level < 1:
            raise InputError(f"the level must lie between 0 and 1, such as 0.68, not {level}")
        order = np.argsort(self._column(name))
        below = np.cumsum(self.weights[order]) - self.weights[order] / 2
        low, high = np.interp([(1 - level) / 2, (1 + level) / 2], below, self.samples[name][order])
        return float(low), float(high)

    def probability_below(self, name: str, value: float) -> float:
        return float(self.weights @ (self._column(name) < value))

    def as_dict(self) -> dict[str, Any]:
        """Plain values, with None for the mean, error and intervals of what is not constrained."""
        measurements: dict[str, dict[str, Any]] = {"mean": self.mean, "std": self.std}
        for percent in (68, 95):
            measurements[f"interval_{percent}"] = {
                k: self.interval(k, percent / 100) for k in self.samples
            }
        blanks = dict.fromkeys(self.unconstrained)
        facts = (
            "constrained",
            "ranges",
            "suite_share",
            "fixed",
            "chi2",
            "dof",
            "p_value",
            "good_fit",
            "at_edge",
            "mock_redshifts",
        )
        remarks = [f"{name} is {self.describe(name)}" for name in blanks] + self.remarks
        return (
            {key: values | blanks for key, values in measurements.items()}
            | {key: getattr(self, key) for key in facts}
            | {"remarks": remarks}
        )

    def save_chains(self, root: PathLike, *, overwrite: bool = False) -> None:
        """Write ROOT.txt, ROOT.paramnames and ROOT.ranges, which `getdist.loadMCSamples(ROOT)` opens."""
        stored = chain_format.StoredChain(
            self.weights / self.weights.max(),
            -self.log_density,
            self.samples,
            self.derived,
            self.ranges,
            self.as_dict()["remarks"],
        )
        chain_format.write(root, stored, overwrite)
