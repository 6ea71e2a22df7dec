"""The steps that take a simulation through shear and back, as a mass map's galaxies went.

Between the two, a pixel's two components of shear lie side by side, in maps (..., ny, 2 nx).
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from wlpeaks._types import Array
from wlpeaks.forward.draws import Draws
from wlpeaks.forward.steps import Step
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.shear import to_convergence, to_shear

if TYPE_CHECKING:
    from wlpeaks.forward.survey import Survey


class ToShear(Step):
    """The shear of the whole, periodic simulation, cut to the survey's shape from its first corner."""

    @classmethod
    def of(cls, survey: "Survey") -> Step | None:
        return cls() if survey.from_shear else None

    @property
    def needs_ffts(self) -> bool:
        return True

    def __call__(self, maps: Maps, draws: Draws) -> Maps:
        return maps.holding(to_shear(maps.pixels, maps.grid.shape))


@dataclass(frozen=True, eq=False)
class KaiserSquires(Step):
    """The E mode of the observed shear, which is taken as zero where there are no galaxies."""

    unobserved: Array | None

    @classmethod
    def of(cls, survey: "Survey") -> Step | None:
        return cls(None if survey.mask is None else ~survey.mask) if survey.from_shear else None

    @property
    def needs_ffts(self) -> bool:
        return True

    def __call__(self, maps: Maps, draws: Draws) -> Maps:
        return replace(
            maps.holding(to_convergence(maps.pixels, self.unobserved)), shear=maps.pixels
        )
