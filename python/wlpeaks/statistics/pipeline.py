"""The recipe for a data vector, which simulations and observations share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks import _native
from wlpeaks._native.arrays import dense, host_array
from wlpeaks._runtime.digests import fingerprint
from wlpeaks.errors import one_of, valid_seed
from wlpeaks.forward.draws import Draws
from wlpeaks.forward.model import ForwardModel
from wlpeaks.forward.survey import Survey
from wlpeaks.io.formats import survey as survey_format
from wlpeaks.io.formats.summaries import statistic_record
from wlpeaks.sky.maps import Map
from wlpeaks.statistics.experience import Experience
from wlpeaks.statistics.peaks import unique_names
from wlpeaks.statistics.planner import Measurer
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.statistics.summary import Measured, blocks_of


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
            s if s.name == name else s.changed(name=name)
            for s, name in zip(self.statistics, names, strict=True)
        )
        vars(self).update(statistics=renamed, seed=valid_seed(self.seed))
        for experience in self.experiences:
            experience.check_survey(self.survey)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker makes its own plan.
        return Pipeline, (self.survey, self.statistics, self.boundary, self.seed)

    @property
    def blocks(self) -> dict[str, slice]:
        """Where each statistic lies in the vector."""
        return blocks_of(self.statistics)

    @property
    def experiences(self) -> list[Experience]:
        """What each of its trained statistics has learned from."""
        return [found for s in self.statistics if (found := s.experience)]

    @cached_property
    def model(self) -> ForwardModel:
        """What makes its mock observations."""
        return ForwardModel(self.survey, self.boundary)

    @cached_property
    def measurer(self) -> Measurer:
        return Measurer(self.statistics, self.model)

    def draws(self, model: int, realisations: ArrayLike) -> Draws:
        """Those that `measure` uses for these maps of the model with this key."""
        return self.model.drawn(Draws.of(self.seed, model, realisations))

    def observes_like(self, other: "Pipeline") -> bool:
        """Whether the two have the same survey and boundary."""
        surveys = {fingerprint(survey_format.record(p.survey)) for p in (self, other)}
        return len(surveys) == 1 and self.boundary == other.boundary

    def measures_like(self, other: "Pipeline") -> bool:
        """Whether the two differ in no more than their seed."""
        records = ([statistic_record(s.config()) for s in p.statistics] for p in (self, other))
        configs = set(map(fingerprint, records))
        return len(configs) == 1 and self.observes_like(other)

    def for_maps_like(self, example: Map) -> "Pipeline":
        # Maps with no parameters are never compared, so each may have a geometry of its own.
        survey = self.survey.for_maps_like(example)
        return self if survey is self.survey else replace(self, survey=survey)

    def summarise(
        self,
        maps: ArrayLike,
        draws: Draws | None = None,
        *,
        threads: int | None = None,
        device: str | None = None,
    ) -> Measured:
        """Measure a batch: each draw of signals from `model.resample`, or else each map as it is.

        The result's `values` are the data vectors (n, bins).
        """
        return self.start(maps, draws, _native.Where(threads=threads, device=device))()

    def start(
        self, maps: ArrayLike, draws: Draws | None, where: _native.Where
    ) -> Callable[[], Measured]:
        # A GPU may still be at work when this returns, but the maps have been read.
        maps = dense(host_array(maps))
        if not len(maps if draws is None else draws):
            sizes = (
                sum(s.size for s in self.statistics),
                len(self.statistics),
                len(self.statistics),
            )
            return lambda: Measured(*(np.zeros((0, size), int) for size in sizes))
        if self.survey.shape is None:
            like = Map(maps[0], self.survey.pixel_arcmin)
            return self.for_maps_like(like).start(maps, draws, where)
        self.model.check_batch(maps, draws)
        if draws is not None and not self.survey.is_noisy and len(draws) > len(maps):
            # Without noise, the draws of one signal are all the same.
            each_once = self.start(maps, Draws.of(0, 0, range(len(maps))), where)
            return lambda: each_once().take(draws.signals)
        step = self.measurer.batch_size(math.prod(maps.shape[1:]), where)

        def start_at(first: int) -> Callable[[], Measured]:
            if draws is None:
                observed = self.model.wrap(maps[first : first + step], where)
            else:
                used, these = draws.part(first, first + step)
                observed = self.model.simulate(maps[used], these, **where)
            return self.measurer.start(observed)

        *firsts, last = range(0, len(maps if draws is None else draws), step)
        parts = [start_at(first)() for first in firsts]
        finish = start_at(last)
        return lambda: Measured.joined([*parts, finish()])
