"""Putting the statistics of two runs side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError, expect
from wlpeaks.statistics.summaries import Summaries


def _are_equal(a: Sequence[Array], b: Sequence[Array]) -> bool:
    return len(a) == len(b) and all(map(np.array_equal, a, b))


def _difference(a: Summaries, b: Summaries) -> str | None:
    """What shows that their rows may not be of the same noisy maps."""
    shared = a.parameters.keys() & b.parameters.keys()
    if a.parameters.keys() != b.parameters.keys() or not all(
        np.array_equal(a.parameters[name], b.parameters[name]) for name in shared
    ):
        return "they have other cosmologies, or another order of them"
    if not _are_equal(a.realisations, b.realisations):
        return "they have other realisations"
    if a.groups and b.groups and not _are_equal(a.groups, b.groups):
        return "they have other groups"
    if a.pipeline and b.pipeline:
        has_digests = a.first_map and b.first_map
        if a.first_map != b.first_map if has_digests else a.source != b.source:
            return "they are of different suites"
        if not a.pipeline.observes_like(b.pipeline):
            return "they have other surveys or boundaries"
        if a.pipeline.survey.is_noisy and a.pipeline.seed != b.pipeline.seed:
            return "their noise has other seeds"
    elif (ours := a.pipeline or b.pipeline) and ours.survey.is_noisy:
        return "another tool's vectors cannot have had wlpeaks's noise"
    if not all(_are_equal(a.labels[name], b.labels[name]) for name in a.labels.keys() & b.labels):
        return "their maps have other nuisances"
    return None


def _joined(a: Summaries, b: Summaries) -> Summaries:
    if difference := _difference(a, b):
        raise InputError(
            f"cannot join these summaries, since each row must be of the same noisy map, and {difference}; "
            "measure both from one suite, with one survey and seed"
        )
    pipeline = None
    if a.pipeline and b.pipeline:
        if twice := [name for name in a.blocks if name in b.blocks]:
            raise InputError(
                f"both summaries have {twice[0]}; leave it out of one with `Summaries.select`"
            )
        pipeline = replace(a.pipeline, statistics=a.pipeline.statistics + b.pipeline.statistics)
    return replace(
        a,
        values=[np.hstack(parts) for parts in zip(a.values, b.values, strict=True)],
        pipeline=pipeline,
        labels=a.labels | b.labels,
        groups=a.groups or b.groups,
        area=a.area | b.area if pipeline else {},
        coverage=a.coverage | b.coverage if pipeline else {},
        mock_redshifts=a.mock_redshifts or b.mock_redshifts,
    )


def join(first: Summaries, *others: Summaries) -> Summaries:
    """The summaries' vectors side by side, so that statistics from several runs are fitted together.

    Their covariance needs each row to be of the same noisy map in all of them. Anything else is refused.
    """
    for summaries in (first, *others):
        expect(summaries, Summaries, "wl.Summaries.load(path)")
    return reduce(_joined, others, first)
