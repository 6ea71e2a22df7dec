"""What an estimator is, and the choice between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike

from wlpeaks._types import Array, Cosmology
from wlpeaks.errors import InputError, one_of
from wlpeaks.inference.posterior import Posterior
from wlpeaks.inference.templates import TemplateFit
from wlpeaks.statistics.summaries import Summaries

_INVERSES = {"template": "complete", "paper": "pseudo", "repaired": "repaired"}
ESTIMATORS = ("emulator", *_INVERSES)


class Estimator(Protocol):
    """From data vectors to parameters."""

    summaries: Summaries

    def predict(self, y: ArrayLike) -> dict[str, Array]: ...

    def without(self, cosmology: Cosmology) -> "Estimator": ...


@runtime_checkable
class GivesPosteriors(Protocol):
    def posterior(
        self,
        y: ArrayLike,
        n_maps: float = ...,
        *,
        priors: Mapping[str, Any] | None = ...,
        fixed: Mapping[str, float] | None = ...,
        samples: int = ...,
        seed: int = ...,
        quiet: bool = ...,
        test_fit: bool = ...,
    ) -> Posterior: ...


def all_together(summaries: Summaries) -> dict[str, list[str]]:
    names = list(summaries.blocks)
    return {"+".join(names) if len(names) <= 3 else "combined": names}


def are_of_the_papers_kind(summaries: Summaries) -> bool:
    return all(
        s.suits_templates for s in (summaries.pipeline.statistics if summaries.pipeline else ())
    )


@dataclass(frozen=True)
class EstimatorChoice:
    """An estimator's name and its settings. ``paper`` and ``repaired`` are templates with other inverses."""

    name: str
    covariance: "str | Summaries" = "varying"
    fiducial: Cosmology | None = None
    threads: int | None = None
    device: str | None = None
    parameters: Sequence[str] | None = None

    def __post_init__(self) -> None:
        one_of("estimator", self.name, ESTIMATORS)
        if isinstance(self.covariance, Summaries):
            if self.is_template:
                raise InputError("a covariance set needs the emulator (`estimator='emulator'`)")
        elif not self.is_template and self.covariance != "varying":
            raise InputError(
                "a fixed covariance is a choice of the template estimator (`estimator='template'`)"
            )

    @property
    def is_template(self) -> bool:
        return self.name != "emulator"

    def groups(self, summaries: Summaries, *, comparing: bool = False) -> dict[str, list[str]]:
        """The statistics of each result.

        Templates take them one by one. The emulator takes them together, unless it is `comparing`
        the paper's kind of statistic.
        """
        if self.is_template or (comparing and are_of_the_papers_kind(summaries)):
            return {name: [name] for name in summaries.blocks}
        return all_together(summaries)

    def selecting(self, names: Sequence[str]) -> "EstimatorChoice":
        """For only these statistics."""
        if isinstance(self.covariance, Summaries) and self.covariance.pipeline:
            return replace(self, covariance=self.covariance.select(*names))
        return self

    def built_on(self, summaries: Summaries) -> Estimator:
        if len(summaries) < 2:
            raise InputError("estimating parameters needs at least two cosmologies")
        if isinstance(self.covariance, str) and self.is_template:
            return TemplateFit(
                summaries.with_parameters(self.parameters),
                self.covariance,
                self.fiducial,
                inverse=_INVERSES[self.name],
                threads=self.threads,
                device=self.device,
            )
        from wlpeaks.inference.emulator import Emulator

        extra = self.covariance if isinstance(self.covariance, Summaries) else None
        return Emulator(summaries, self.parameters, extra)
