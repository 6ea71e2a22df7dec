"""The steps from a map to its data vector, which simulations and observations share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wlpeaks import backend
from wlpeaks.errors import one_of, valid_seed
from wlpeaks.maps import Array
from wlpeaks.statistics.peaks import unique_names
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.survey.survey import Survey


class Measured(NamedTuple):
    """The results for n maps."""

    values: Array  # (n, bins)
    peaks: Array  # (n, statistics): how many peaks there are, in or out of the bins
    area: Array  # (n,): the pixels at which a peak could count

    @classmethod
    def joined(cls, parts: Sequence["Measured"]) -> "Measured":
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Everything that decides a map's data vector.

    Attributes
    ----------
    survey
        The resolution, noise and mask.
    statistics
        The parts of the vector, in order.
    boundary
        ``drop`` or ``periodic``.
    seed
        The seed of the shape noise.
    """

    survey: Survey
    statistics: tuple[Statistic, ...]
    boundary: str = "drop"
    seed: int = 0

    def __post_init__(self) -> None:
        one_of("boundary", self.boundary, ("drop", "periodic"))
        names = unique_names(statistic.name for statistic in self.statistics)
        renamed = tuple(
            s if s.name == name else replace(s, name=name)
            for s, name in zip(self.statistics, names, strict=True)
        )
        object.__setattr__(self, "statistics", renamed)
        object.__setattr__(self, "seed", valid_seed(self.seed))

    @property
    def blocks(self) -> dict[str, slice]:
        """Where each statistic lies in the vector."""
        ends = np.cumsum([statistic.size for statistic in self.statistics]).tolist()
        return {s.name: slice(e - s.size, e) for s, e in zip(self.statistics, ends, strict=True)}

    def summarise(self, maps: Array, draws: Array | None = None, **where: Any) -> Measured:
        """Measure resampled maps (n, ny, nx): each noisy draw of them, or else each as it is."""
        rows = backend.count_peaks(
            maps,
            [statistic.measure for statistic in self.statistics],
            [statistic.edges for statistic in self.statistics],
            mask=self.survey.mask,
            boundary=self.boundary,
            noise=self.survey.noise(draws, self.seed),
            **where,
        )
        if draws is not None and not self.survey.is_noisy:
            rows = rows[draws[:, 0]]
        bins = rows.shape[1] - len(self.statistics) - 1
        return Measured(rows[:, :bins], rows[:, bins:-1], rows[:, -1])

    def samples(self, kappa: Array, draws: Array) -> list[Array]:
        """The values that each statistic would bin, for one resampled map (1, ny, nx)."""
        observed = self.survey.observe(kappa, draws, self.seed, threads=1)[0]
        return [
            backend.find_peaks(observed, [s.measure], boundary=self.boundary, threads=1)[2]
            for s in self.statistics
        ]
