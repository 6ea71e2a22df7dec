"""The design of a suite: each map's cosmology and nuisances, and which maps are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.parameters import CORE, KNOWN_NAMES, canonical_name, fitted_names, with_s8
from wlpeaks.polynomials import monomials
from wlpeaks.statistics.summaries import Summaries

_FEW_MODELS = 4


def numbered(*columns: Array) -> Array:
    """Numbers from 0 that are equal where all the columns are."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        _, own = np.unique(column, return_inverse=True)
        _, numbers = np.unique(numbers * (own.max(initial=0) + 1) + own, return_inverse=True)
    return numbers


def summing(labels: Array, weights: Array | None = None) -> sparse.csr_matrix:
    """The matrix that adds up the rows of each label."""
    weights = np.ones(len(labels)) if weights is None else weights
    return sparse.csr_matrix((weights, (labels, np.arange(len(labels)))))


def first_of_each(labels: Array) -> Array:
    return np.unique(labels, return_index=True)[1]


def _is_spread(name: str, values: Array) -> bool:
    """Whether it is more than a few steps away from one usual value."""
    commonest = np.unique(values, return_counts=True)[1].max()
    return canonical_name(name) in CORE or 2 * commonest <= len(values)


def split_names(
    summaries: Summaries, wanted: Sequence[str] | None = None
) -> tuple[list[str], list[str]]:
    """The cosmological parameters, and the nuisances: those that vary at a fixed cosmology.

    `wanted` chooses among the former. Nuisances cannot be ignored, so all are kept.
    """
    columns = with_s8(summaries.parameters)
    every = fitted_names(summaries.parameters)
    known = [name for name in every if canonical_name(name) in KNOWN_NAMES]
    cosmological = [name for name in known if _is_spread(name, columns[name])] or (known or every)[
        :1
    ]
    for name in [name for name in every if name not in cosmological]:
        before = numbered(*(columns[other] for other in cosmological))
        if numbered(before, columns[name]).max() == before.max():
            cosmological.append(name)
    labels = {name: summaries.per_map(name) for name in summaries.labels}
    nuisances = [name for name in every if name not in cosmological]
    nuisances += [name for name, values in labels.items() if np.ptp(values) > 0]
    if not wanted:
        return [name for name in every if name in cosmological], nuisances
    chosen = [name for name in fitted_names(columns | labels, wanted) if name not in nuisances]
    if not chosen:
        raise InputError(f"`parameters=` needs at least one of {', '.join(cosmological)}")
    return chosen, nuisances


def _repeats(rows: Array) -> Array | None:
    """A number for each distinct row, if more rows are equal than chance would make so."""
    weights = np.random.default_rng(0).standard_normal([rows.shape[1]])
    leading = slice(0, None, rows.shape[1] // 64 + 1)
    if len(np.unique((rows[:, leading] * weights[leading]).sum(axis=1))) == len(rows):
        return None
    numbers = numbered((rows * weights).sum(axis=1))
    shuffled = np.random.default_rng(0).permuted(rows, axis=0)
    by_chance = len(rows) - len(np.unique((shuffled * weights).sum(axis=1)))
    return numbers if len(rows) - (numbers.max() + 1) > 2 * by_chance + 2 else None


def _groups(summaries: Summaries, cosmology: Array, is_on_a_grid: bool = False) -> Array:
    """Each map's group. Without the user's, it is the realisation number of its first copy."""
    if summaries.groups is not None:
        return np.concatenate(summaries.groups)
    by_model = []
    for rows, numbers in zip(summaries.values, summaries.realisations, strict=True):
        copies = _repeats(rows) if len(rows) > 3 else None
        by_model.append(numbers if copies is None else numbers[first_of_each(copies)][copies])
    groups = np.concatenate(by_model)
    # Where each of many maps is a model of its own, all have the same number, which then says nothing.
    distinct = np.bincount(cosmology[first_of_each(numbered(cosmology, groups))])
    is_unnumbered = ((distinct == 1) & (np.bincount(cosmology) > _FEW_MODELS))[cosmology]
    return np.where(is_unnumbered & (not is_on_a_grid), -1 - np.arange(len(groups)), groups)


@dataclass(frozen=True, eq=False)
class Design:
    """A row for each map: first the suite's, and then any of a covariance set.

    Attributes
    ----------
    cosmological, nuisances
        The parameters' names.
    cosmologies
        The distinct values of the former. A covariance set's come after the suite's `simulated`.
    cosmology, nuisance
        Each map's row in `cosmologies`, and its values of the nuisances.
    sky
        Equal for the maps of one cosmology and group, such as rotated copies and patches.
    seed
        Equal for the maps that share their seeds, in any cosmology.
    """

    cosmological: list[str]
    nuisances: list[str]
    cosmologies: Array
    simulated: int
    cosmology: Array
    nuisance: Array
    sky: Array
    seed: Array

    @classmethod
    def of(
        cls,
        summaries: Summaries,
        wanted: Sequence[str] | None = None,
        covariance: Summaries | None = None,
    ) -> "Design":
        """Equal groups count as shared seeds here; `sharing.probed` checks that."""
        cosmological, nuisances = split_names(summaries, wanted)
        table = np.column_stack([summaries.per_map(name) for name in cosmological + nuisances])
        dims = len(cosmological)
        cosmology = numbered(*table[:, :dims].T)
        is_on_a_grid = bool(nuisances) and 2 * len(np.unique(table[:, dims:], axis=0)) <= len(table)
        groups = numbered(_groups(summaries, cosmology, is_on_a_grid))
        simulated = int(cosmology.max()) + 1
        if covariance is not None:
            known = {
                canonical_name(k): k for k in [*with_s8(covariance.parameters), *covariance.labels]
            }
            usual = np.median(table, axis=0)
            extra = [
                covariance.per_map(known[name])
                if name in known
                else np.full(covariance.n_maps, value)
                for name, value in zip(
                    map(canonical_name, cosmological + nuisances), usual, strict=True
                )
            ]
            own = numbered(
                np.zeros(covariance.n_maps), *map(covariance.per_map, covariance.parameters)
            )
            if not covariance.parameters:
                own = numbered(covariance.model_indices)
            table = np.vstack([table, np.column_stack(extra)])
            cosmology = np.append(cosmology, simulated + own)
            groups = np.append(groups, groups.max() + 1 + numbered(_groups(covariance, own)))
        return cls(
            cosmological,
            nuisances,
            cosmologies=table[first_of_each(cosmology), :dims],
            simulated=simulated,
            cosmology=cosmology,
            nuisance=table[:, dims:],
            sky=numbered(cosmology, groups),
            seed=groups,
        )

    def __len__(self) -> int:
        return len(self.cosmology)

    @property
    def names(self) -> list[str]:
        return self.cosmological + self.nuisances

    @property
    def points(self) -> Array:
        """The suite's cosmologies."""
        return self.cosmologies[: self.simulated]

    @cached_property
    def are_spread(self) -> Array:
        """For each cosmological parameter, whether the simulations explore it, and do not only step in it."""
        found = np.array(list(map(_is_spread, self.cosmological, self.points.T)))
        return found | ~found.any()

    @cached_property
    def skies(self) -> Array:
        """How many independent skies each cosmology has."""
        return np.bincount(self.cosmology[first_of_each(self.sky)])

    @property
    def is_replicated(self) -> bool:
        """Whether most cosmologies have several skies, so that their means' noise is known."""
        return bool(np.median(self.skies[: self.simulated]) >= 2)

    def cosmology_at(self, index: int) -> dict[str, float]:
        return dict(zip(self.cosmological, self.cosmologies[index].tolist(), strict=True))

    def lost_without(self, hidden: Array) -> list[str]:
        """The nuisances that vary at no cosmologies but these."""
        others = self.nuisance[~np.isin(self.cosmology, hidden) & (self.cosmology < self.simulated)]
        return [name for name, own in zip(self.nuisances, others.T, strict=True) if not np.ptp(own)]

    def check_can_hide(self, hidden: Array) -> None:
        if lost := self.lost_without(hidden):
            raise InputError(f"{', '.join(lost)} varies at no other cosmology")

    def without(self, hidden: Array) -> tuple["Design", Array]:
        """The design without these cosmologies of the suite, and the rows that remain."""
        self.check_can_hide(hidden)
        rows = np.flatnonzero(~np.isin(self.cosmology, hidden))
        reduced = replace(
            self,
            cosmologies=np.delete(self.cosmologies, hidden, axis=0),
            simulated=self.simulated - len(hidden),
            cosmology=numbered(self.cosmology[rows]),
            nuisance=self.nuisance[rows],
            sky=numbered(self.sky[rows]),
            seed=numbered(self.seed[rows]),
        )
        return reduced, rows

    @cached_property
    def usual_nuisance(self) -> Array:
        """The values at which the cosmologies are compared: the median over them."""
        weights = 1 / np.bincount(self.cosmology)[self.cosmology]
        order = np.argsort(self.nuisance, axis=0)
        middle = (np.cumsum(weights[order], axis=0) < weights.sum() / 2).sum(axis=0)
        columns = np.arange(len(self.nuisances))
        return self.nuisance[order[middle, columns], columns]

    @cached_property
    def _scales(self) -> tuple[Array, Array, Array]:
        spread = self.points.std(axis=0)
        return (
            self.points.mean(axis=0),
            spread,
            np.maximum(np.ptp(self.nuisance, axis=0), 1e-300) / 2,
        )

    def nuisance_terms(self, cosmologies: Array, nuisance: Array) -> Array:
        """The terms of the response to the nuisances. All are 0 at `usual_nuisance`.

        With u the nuisances and x the cosmology, both scaled, they are u; then u u and u x; and for
        few parameters u u u, u u x and u x x. Each order is scaled down, to its size a priori.
        """
        centre, spread, half_range = self._scales
        x = (cosmologies - centre) / spread
        u = (nuisance - self.usual_nuisance) / half_range
        terms = [u]
        for order in (2, 3) if x.shape[1] + u.shape[1] <= 6 else (2,):
            for i in range(u.shape[1]):
                factors = np.column_stack([u[:, i:], x])
                lower = monomials(factors[:0], order - 2).shape[1]
                terms.append(0.4**order * u[:, [i]] * monomials(factors, order - 1)[:, lower:])
        return np.column_stack(terms)

    @cached_property
    def terms(self) -> Array:
        """`nuisance_terms` of each map."""
        return self.nuisance_terms(self.cosmologies[self.cosmology], self.nuisance)
