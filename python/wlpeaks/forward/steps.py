"""What a step of the forward model is, and those that every kind of survey may have."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.forward.distributions import Gaussian
from wlpeaks.forward.draws import Draws
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.filters import Filter, make_filter

if TYPE_CHECKING:
    from wlpeaks.forward.survey import Survey


class Step(Protocol):
    """One thing that a survey does to the sky. `forward.model.STEPS` lists them in order."""

    @classmethod
    def of(cls, survey: "Survey") -> "Step | None":
        """The step for a survey whose shape is known, or None if it has no such step."""

    def __call__(self, maps: Maps, draws: Draws) -> Maps:
        """The step that adds the noise returns a map for each draw, and the others one for each map."""

    @property
    def only_notes(self) -> bool:
        """Whether it leaves its work noted in the `Maps`, and so needs no memory."""
        return False

    @property
    def needs_ffts(self) -> bool:
        """If so, it runs on a GPU only where torch or CuPy can do them."""
        return False

    @property
    def parameters(self) -> Mapping[str, Gaussian]:
        """The prior of each of its parameters. It finds their values in the draws."""
        return {}

    def of_observed(self, maps: Maps) -> Maps:
        """What it does to maps that the real survey has observed."""
        return maps


@dataclass(frozen=True, eq=False)
class Mask(Step):
    """Pixels outside the footprint have no data."""

    observed: Array

    @classmethod
    def of(cls, survey: "Survey") -> Step | None:
        return None if survey.mask is None else cls(survey.mask)

    def __call__(self, maps: Maps, draws: Draws) -> Maps:
        return self.of_observed(maps)

    def of_observed(self, maps: Maps) -> Maps:
        return maps.masked(self.observed)

    @property
    def only_notes(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Smoothing(Step):
    """The Gaussian that the observed mass map was smoothed with."""

    filter: Filter

    @classmethod
    def of(cls, survey: "Survey") -> Step | None:
        if not survey.smoothing_arcmin:
            return None
        if not (survey.from_shear and survey.pixel_arcmin):
            raise InputError(
                "only a survey of shear has a smoothing; give it to the statistics instead"
            )
        return cls(make_filter("gaussian", survey.smoothing_arcmin / survey.pixel_arcmin))

    def __call__(self, maps: Maps, draws: Draws) -> Maps:
        return maps.holding(self.filter(maps.pixels, None, "drop", **maps.where))


class MeanSubtraction(Step):
    """Shear cannot show a uniform sheet of mass (Falco, Gorenstein & Shapiro 1985), so no map keeps one."""

    @classmethod
    def of(cls, survey: "Survey") -> Step | None:
        return cls() if survey.is_noisy and survey.subtract_mean else None

    def __call__(self, maps: Maps, draws: Draws) -> Maps:
        return self.of_observed(maps)

    def of_observed(self, maps: Maps) -> Maps:
        return maps.without_means()
