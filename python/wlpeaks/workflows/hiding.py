"""Which maps an estimator is built on, and which test it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from wlpeaks._runtime import progress
from wlpeaks._types import Array
from wlpeaks.errors import InputError, warn
from wlpeaks.inference.design import Design, first_of_each
from wlpeaks.inference.region import INTERIOR, Region
from wlpeaks.inference.rows import Pilot, Rows
from wlpeaks.inference.sharing import PROBED_BINS, probed
from wlpeaks.inference.splits import TEST_FRACTION, split_realisations
from wlpeaks.inference.threads import blas_threads
from wlpeaks.statistics.summaries import Summaries

_FEWEST_SEEDS = 4
_FEWEST_UNTRAINED = 3
NOT_HIDDEN = (
    "a network was trained on other maps of the hidden cosmologies; train it with some left out to "
    "hide them from it too"
)


def kept(summaries: Summaries, is_kept: Array) -> Summaries:
    """Some of the maps, without the models that then have none."""
    return summaries.with_rows(is_kept).without_empty()


@contextmanager
def with_one_hidden() -> Iterator[None]:
    """A suite that an estimator accepts may be too small for it once a cosmology is hidden."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"with a cosmology hidden, {error}. To hide none, give `protocol='held-out'`"
        ) from None


@dataclass(frozen=True, eq=False)
class Hiding:
    """Splits of a suite's maps, each as a boolean for every map. Models of one cosmology stay together.

    If there are networks among the statistics, `untrained` has the cosmologies that none has seen.
    """

    summaries: Summaries
    design: Design
    untrained: Array | None = None

    @classmethod
    def of(cls, summaries: Summaries, parameters: Sequence[str] | None = None) -> "Hiding":
        design = Design.of(summaries, parameters)
        rows = Rows.of(summaries.values, slice(None, None, summaries.n_bins // PROBED_BINS + 1))
        with blas_threads(1):
            design = probed(design, Pilot.of(design), rows.values)[0]
        if not (experiences := summaries.pipeline.experiences if summaries.pipeline else []):
            return cls(summaries, design)
        is_known = np.any([each.knows_cosmologies(summaries.parameters) for each in experiences], 0)
        known = design.cosmology[is_known[summaries.model_indices]]
        return cls(summaries, design, np.setdiff1d(design.cosmology, known))

    @property
    def _hidden_from_networks(self) -> Array:
        """Such interior cosmologies, if there are enough to test on."""
        found = np.intersect1d(self.interior, [] if self.untrained is None else self.untrained)
        return found.astype(int) if len(found) >= _FEWEST_UNTRAINED else np.empty(0, int)

    @property
    def notes(self) -> tuple[str, ...]:
        """What must be said of scores on its `folds`."""
        if count := len(self._hidden_from_networks):
            return (f"tested on the {count} cosmologies that were hidden from the training too",)
        return () if self.untrained is None else (NOT_HIDDEN,)

    @property
    def reaches(self) -> Array:
        """How far out each cosmology is: 0 at the centre of them all, and 1 on their hull."""
        return Region(self.design).reach(self.design.points)

    @property
    def interior(self) -> Array:
        """The cosmologies that the others surround."""
        return np.flatnonzero(self.reaches < INTERIOR)

    def held_out(self, fraction: float = TEST_FRACTION) -> Array:
        """A share of the groups, or of the realisation numbers. Cosmologies with one are split whole."""
        design, summaries = self.design, self.summaries
        numbers = np.concatenate(summaries.groups or summaries.realisations)
        are_alike = (design.sky == design.seed).all() and np.ptp(design.skies) > design.skies.min()
        has_copies = (numbers[first_of_each(design.sky)][design.sky] != numbers).any()
        if are_alike or has_copies or not np.ptp(numbers) or not design.is_replicated:
            numbers = design.seed
        return np.isin(numbers, split_realisations([numbers], [fraction])[0])

    def by_seed(self, fraction: float = TEST_FRACTION) -> tuple[Array, Array]:
        """The maps that may train, and those that may test, once their cosmologies differ."""
        design = self.design
        every = np.ones(len(design), bool)
        if design.seed.max() == design.sky.max():
            return every, every
        if design.seed.max() + 1 < _FEWEST_SEEDS:
            warn(
                "the cosmologies share too few seeds to hold any out, so these scores may be too good"
            )
            return every, every
        test = np.isin(design.seed, split_realisations([design.seed], [fraction])[0])
        return ~test, test

    def folds(self, most: int) -> list[Array]:
        """The interior cosmologies, in up to so many sets to hide in turn; or if there are none, each."""
        design = self.design
        can_hide = np.ones(design.simulated, bool)
        for column, usual in zip(design.nuisance.T, design.usual_nuisance, strict=True):
            # One cosmology may have all that there is of a nuisance.
            varied = np.unique(design.cosmology[column != usual])
            can_hide[varied] &= len(varied) > 1 or not design.lost_without(varied)
        if not len(interior := self.interior[can_hide[self.interior]]):
            progress.note(
                "No cosmology that can be hidden lies inside the others, so every test extrapolates"
            )
            return list(np.flatnonzero(can_hide)[:, None])
        if len(untrained := np.intersect1d(interior, self._hidden_from_networks)):
            interior = untrained
        shuffled = np.random.default_rng(0).permutation(interior)
        return [shuffled[i::most] for i in range(min(most, len(interior)))]

    def surveys(self, is_test: Array, n_maps: int, most: int | None) -> Array:
        """The maps (surveys, n_maps) of disjoint surveys, up to `most` a model.

        A survey's maps are of different skies where they can be, and alike in any nuisance.
        """
        found = []
        ends = np.cumsum([len(rows) for rows in self.summaries.values])
        for rows in np.split(np.arange(len(is_test)), ends[:-1]):
            rows = rows[is_test[rows]]
            if len(rows) < n_maps:
                continue
            by_sky = rows[np.argsort(self.design.sky[rows], kind="stable")]
            skies = self.design.sky[by_sky]
            copy_number = np.arange(len(rows)) - np.searchsorted(skies, skies)
            # Each model has its own order, or those that share seeds would all have the same surveys.
            order = np.random.default_rng(rows[0]).random(len(rows)) if n_maps > 1 else by_sky
            rows = by_sky[np.lexsort([order, copy_number])]
            if n_maps > 1 and not copy_number.any() and self.summaries.labels:
                rows = rows[np.argsort(self.design.nuisance[rows, -1:].sum(axis=1), kind="stable")]
            count = len(rows) // n_maps
            surveys = rows[(len(rows) - count * n_maps) // 2 :][: count * n_maps].reshape(
                count, n_maps
            )
            found.append(surveys[np.sort(np.random.default_rng(rows[0]).permutation(count)[:most])])
        return np.concatenate(found) if found else np.empty((0, n_maps), int)
