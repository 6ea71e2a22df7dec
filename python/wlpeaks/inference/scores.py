"""The errors of a set of predictions, whatever made them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.inference.posterior import Posterior
from wlpeaks.inference.vectors import mock_remarks
from wlpeaks.parameters import with_s8

BOOTSTRAP_SAMPLES = 10_000
_TABLES = ("true", "predicted", "below", "widths", "suite_shares", "are_constrained")


def bootstrap_rmse_error(errors: Array, seed: int = 0) -> float:
    """The standard deviation of the RMSE over 10,000 resamplings of the errors."""
    rng = np.random.default_rng(seed)
    count = len(errors)
    squares = errors**2
    distinct, repeats = np.unique(squares, return_counts=True)
    # Template errors take few values, and drawing how often each comes up is then much quicker.
    by_value = 20 * len(distinct) < count
    step = max(2**18 // (len(distinct) if by_value else count), 1)
    sums = []
    for done in range(0, BOOTSTRAP_SAMPLES, step):
        size = min(step, BOOTSTRAP_SAMPLES - done)
        if by_value:
            sums.append((rng.multinomial(count, repeats / count, size) * distinct).sum(axis=1))
        else:
            sums.append(squares.take(rng.integers(count, size=(size, count))).sum(axis=1))
    return float(np.sqrt(np.concatenate(sums) / count).std())


def _clustered_rmse_error(errors: Array, clusters: Array) -> float:
    """The jackknife error of the RMSE, leaving out one cluster of predictions at a time."""
    _, own, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    sums = np.bincount(own, errors**2)
    others = np.sqrt(np.maximum(sums.sum() - sums, 0) / (len(errors) - sizes))
    return float(np.sqrt((len(sizes) - 1) * others.var()))


def _joint_rank(
    posterior: Posterior, truth: Mapping[str, float], rng: np.random.Generator
) -> float:
    """The share of a posterior that is nearer than the truth to a random point (TARP; Lemos et al. 2023).

    The point is drawn from the posterior, widened. It may depend on the data, but not on the truth.
    """
    names = [name for name in posterior.samples if name in truth and name not in posterior.derived]
    points = np.array([posterior.samples[name] - posterior.mean[name] for name in names])
    covariance = points * posterior.weights @ points.T
    whitening = np.linalg.inv(np.linalg.cholesky(covariance + 1e-9 * np.diag(np.diag(covariance))))
    reference = rng.normal(0, 1, len(names))
    own = whitening @ [truth[name] - posterior.mean[name] for name in names] - reference
    return float(
        posterior.weights
        @ (((whitening @ points - reference[:, None]) ** 2).sum(axis=0) < own @ own)
    )


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Predictions beside the truth. Each property maps a parameter's name to a number.

    Attributes
    ----------
    true, predicted
        For each parameter, one value per prediction.
    below
        For posteriors: the probability that each put below the truth, if that is inside the prior.
    widths, suite_shares, are_constrained
        For posteriors: each one's `std`, `suite_share` and `constrained`.
    joint
        For posteriors: the ranks of the joint test of coverage, which should be uniform.
    clusters
        A number for each prediction, equal for those that share a hidden cosmology, or their seeds.
    reuse_variance
        What surveys that reuse a few maps add to the variance of the mean squared error.
    estimator, protocol
        What was scored, and how.
    mock_redshifts
        If the maps are the built-in mocks, their source redshifts.
    notes
        Whatever else belongs in the `remarks`.
    """

    true: dict[str, Array]
    predicted: dict[str, Array]
    below: dict[str, Array] = field(default_factory=dict)
    widths: dict[str, Array] = field(default_factory=dict)
    suite_shares: dict[str, Array] = field(default_factory=dict)
    are_constrained: dict[str, Array] = field(default_factory=dict)
    joint: Array = field(default_factory=lambda: np.empty(0))
    clusters: Array | None = None
    reuse_variance: dict[str, float] = field(default_factory=dict)
    estimator: str = ""
    protocol: str = ""
    mock_redshifts: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        errors = ", ".join(f"{name} {rmse:.3g}" for name, rmse in self.rmse.items())
        parts = [f"RMSE of {len(self)} predictions: {errors}", *self.remarks]
        return f"<Evaluation: {'; '.join(parts)}>"

    @property
    def remarks(self) -> list[str]:
        """What must be said wherever the scores are shown."""
        how = [f"estimator {self.estimator}, protocol {self.protocol}"] if self.estimator else []
        rarely = [name for name, share in self.constrained.items() if share < 0.5]
        limited = (
            f"mostly not constrained, so the simulated range sets the error of {', '.join(rarely)}"
        )
        return how + [limited] * bool(rarely) + list(self.notes) + mock_remarks(self.mock_redshifts)

    @classmethod
    def joined(cls, parts: Sequence["Evaluation"]) -> "Evaluation":
        def join(key: str) -> dict[str, Array]:
            tables = [getattr(part, key) for part in parts]
            common = [name for name in tables[0] if all(name in table for table in tables)]
            return {name: np.concatenate([table[name] for table in tables]) for name in common}

        tables: dict[str, Any] = {key: join(key) for key in _TABLES}
        return cls(**tables, joint=np.concatenate([part.joint for part in parts]))

    @classmethod
    def of_posteriors(
        cls, true: Mapping[str, ArrayLike], posteriors: Iterable[Posterior]
    ) -> "Evaluation":
        """Score posteriors, given for each parameter to score one true value or one for each."""
        columns = with_s8({name: np.asarray(values, float) for name, values in true.items()})
        tables: dict[str, Any] = defaultdict(lambda: defaultdict(list))
        joint = []
        for i, posterior in enumerate(posteriors):
            truth = {
                name: float(values[i] if values.ndim else values)
                for name, values in columns.items()
            }
            for name in filter(truth.__contains__, posterior.mean):
                tables["true"][name].append(truth[name])
                tables["predicted"][name].append(posterior.mean[name])
                tables["below"][name].append(posterior.probability_below(name, truth[name]))
                tables["widths"][name].append(posterior.std[name])
                tables["suite_shares"][name].append(posterior.suite_share[name])
                tables["are_constrained"][name].append(posterior.constrained[name])
            rng = np.random.default_rng(np.array([*posterior.mean.values()]).view(np.uint64))
            joint.append(_joint_rank(posterior, truth, rng))
        arrays: dict[str, Any] = {
            key: {k: np.array(v) for k, v in table.items()} for key, table in tables.items()
        }
        return cls(**arrays, joint=np.array(joint))

    @classmethod
    def of(cls, true: Mapping[str, ArrayLike], predicted: Mapping[str, ArrayLike]) -> "Evaluation":
        """Score the parameters that both have, with S8 where it follows from them."""
        true = with_s8(true)
        predicted = with_s8(predicted)
        found = {k: np.asarray(v, float) for k, v in predicted.items() if k in true}
        return cls({k: np.broadcast_to(true[k], v.shape) for k, v in found.items()}, found)

    def without(self, names: Collection[str]) -> "Evaluation":
        """The scores of the other parameters."""
        tables: dict[str, Any] = {
            key: {name: own for name, own in getattr(self, key).items() if name not in names}
            for key in _TABLES
        }
        return replace(self, **tables)

    def __len__(self) -> int:
        return len(next(iter(self.predicted.values())))

    @cached_property
    def errors(self) -> dict[str, Array]:
        return {name: values - self.true[name] for name, values in self.predicted.items()}

    @property
    def rmse(self) -> dict[str, float]:
        return {name: float(np.sqrt(np.mean(e**2))) for name, e in self.errors.items()}

    @cached_property
    def rmse_error(self) -> dict[str, float]:
        """The error of the RMSE. It allows for predictions that share a cosmology or their maps."""
        result = {}
        for name, errors in self.errors.items():
            error = bootstrap_rmse_error(errors)
            if self.clusters is not None and np.ptp(self.clusters):
                error = max(error, _clustered_rmse_error(errors, self.clusters))
            of_reuse = self.reuse_variance.get(name, 0) / max(4 * self.rmse[name] ** 2, 1e-300)
            result[name] = float(np.sqrt(error**2 + of_reuse))
        return result

    @property
    def width(self) -> dict[str, float]:
        """The root mean square of the posteriors' standard deviations. Templates give none."""
        return {name: float(np.sqrt(np.mean(own**2))) for name, own in self.widths.items()}

    @property
    def suite_share(self) -> dict[str, float]:
        """The mean share of a posterior's width that comes from the suite being small."""
        return {name: float(own.mean()) for name, own in self.suite_shares.items()}

    @property
    def constrained(self) -> dict[str, float]:
        """The share of the posteriors in which the data, and not the simulated range, set the interval."""
        return {name: float(own.mean()) for name, own in self.are_constrained.items()}

    @property
    def beats_scatter(self) -> dict[str, bool]:
        """Whether the RMSE is below the true values' own scatter, by 5% and by two standard errors."""
        result = {}
        for name, errors in self.errors.items():
            guessing = (self.true[name] - self.true[name].mean()) ** 2
            gains = guessing - errors**2
            least = max(0.0975 * guessing.mean(), 2 * gains.std() / np.sqrt(len(gains)))
            result[name] = bool(gains.mean() > least)
        return result

    @property
    def bias(self) -> dict[str, float]:
        """The mean of predicted minus true."""
        return {name: float(errors.mean()) for name, errors in self.errors.items()}

    def coverage(self, level: float) -> dict[str, float]:
        """How often the credible interval of this level holds the truth. Templates give none."""
        return {
            name: float(np.mean(np.abs(p - 0.5) <= level / 2)) for name, p in self.below.items()
        }

    def joint_coverage(self, level: float) -> float:
        """How often a region of this level holds all the true parameters at once, by the TARP test."""
        if not len(self.joint):
            raise InputError("only posteriors have a coverage (`estimator='emulator'`)")
        return float(np.mean(self.joint <= level))

    def as_dict(self) -> dict[str, Any]:
        result: dict[str, Any] = {
            "n": len(self),
            "rmse": self.rmse,
            "rmse_error": self.rmse_error,
            "bias": self.bias,
        }
        if self.below:
            result |= {f"coverage_{n}": self.coverage(n / 100) for n in (68, 95)}
        if len(self.joint):
            result |= {f"joint_coverage_{n}": self.joint_coverage(n / 100) for n in (68, 95)}
            result |= {key: getattr(self, key) for key in ("width", "suite_share", "constrained")}
        return result | {"remarks": self.remarks}
