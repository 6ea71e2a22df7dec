"""Statistics side by side: on the same noisy maps, with one estimator and the same tests."""

import timeit
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from wlpeaks._runtime import progress
from wlpeaks._types import PathLike
from wlpeaks.errors import InputError, expect, whole_number
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.comparison import ALL, Compared, Comparison
from wlpeaks.inference.estimators import EstimatorChoice
from wlpeaks.inference.scores import Evaluation
from wlpeaks.inference.splits import TEST_FRACTION
from wlpeaks.sky.maps import Map
from wlpeaks.statistics.peaks import is_one_measure, unique_names
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.presets import Bins, Measures, for_each_bin, listed, with_companions
from wlpeaks.statistics.recipes import families
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.suites.suite import Suite
from wlpeaks.workflows.evaluation import scores_of
from wlpeaks.workflows.hiding import Hiding
from wlpeaks.workflows.measuring import measure

_TIMED_PIXELS = 2**21
_FEWEST_COSMOLOGIES = 5


def _label(statistics: Sequence[Statistic]) -> str:
    names = [statistic.name for statistic in statistics]
    return " + ".join(names if len(names) <= 3 else [names[0], "...", names[-1]])


def _rows(
    measures: Measures | Mapping[str, Measures] | None, survey: Survey
) -> dict[str, list[Statistic]]:
    if measures is None:
        return families(survey)
    if isinstance(measures, Mapping):
        return {str(label): listed(own, survey) for label, own in measures.items()}
    items = (
        measures
        if isinstance(measures, list | tuple) and not is_one_measure(measures)
        else [measures]
    )
    found = [listed(item.split("+") if isinstance(item, str) else item, survey) for item in items]
    labels = (
        item if isinstance(item, str) else _label(own)
        for item, own in zip(items, found, strict=True)
    )
    return dict(zip(unique_names(labels), found, strict=True))


def _seconds_a_map(pipeline: Pipeline, example: Map, device: str | None) -> float:
    signal = pipeline.model.resample(example)
    count = max(_TIMED_PIXELS // signal.size, 1)
    batch = np.repeat(signal[None], count, axis=0)
    job = partial(
        pipeline.summarise, batch, pipeline.draws(0, range(count)), threads=1, device=device
    )
    return min(timeit.repeat(job, number=1, repeat=3)) / count


def _narrowing(before: Evaluation, after: Evaluation) -> dict[str, float]:
    """From the geometric mean over the surveys, which the few widest posteriors do not rule."""
    return {
        k: float(-np.expm1(np.log(after.widths[k] / w).mean())) for k, w in before.widths.items()
    }


def _compared(
    summaries: Summaries,
    rows: Mapping[str, Sequence[str]],
    costs: Mapping[str, float],
    n_maps: int,
    parameters: Sequence[str] | None,
) -> dict[str, Compared]:
    hiding = Hiding.of(summaries, parameters)
    how = EstimatorChoice("emulator", parameters=parameters)

    @cache
    def scored(names: frozenset[str]) -> Evaluation:
        own = summaries.select(*(name for name in summaries.blocks if name in names))
        with progress.reporting_to(None), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the bins of")  # Measuring has said so.
            return scores_of(replace(hiding, summaries=own), how, "hidden", TEST_FRACTION, n_maps)

    every = frozenset(summaries.blocks)
    result = {}
    with progress.stage("Scoring", 2 * len(rows)) as advance:
        for label, names in rows.items():
            try:
                scored(frozenset(names))
            except InputError as error:  # Its context lacks the advice to hide no cosmology.
                raise InputError(f"cannot score {label}: {error.__context__ or error}") from None
            advance(1)
        for label, names in rows.items():
            others = every.difference(names)
            adds = _narrowing(scored(others), scored(every)) if others else {}
            bins = len(summaries.columns(*names))
            result[label] = Compared(
                tuple(names), bins, costs[label], scored(frozenset(names)), adds
            )
            advance(1)
    return result


def compare(
    suite: Suite,
    measures: Measures | Mapping[str, Measures] | None = None,
    survey: Survey | str = "lsst",
    *,
    n_maps: int = 1,
    parameters: Sequence[str] | None = None,
    bins: Bins | None = None,
    boundary: str = "drop",
    pairs: bool = False,
    seed: int = 0,
    output: PathLike | None = None,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    threads: int | None = None,
    device: str | None = None,
    executor: Executor | None = None,
) -> Comparison:
    """Each statistic's error and coverage on hidden cosmologies, its cost, and what it adds.

    The suite is measured once, for all of them. Every row is then scored as by `evaluate`, with the
    emulator and on the same surveys. The arguments that are not listed are those of `measure`.

    Parameters
    ----------
    measures
        A list with a row for each item, or a mapping from the rows' names. A row is anything that
        `measure` takes, such as a preset or a list, or names joined by ``+``. By default, there is
        one for every built-in kind at the scales of ``multiscale``, and one for each preset.
    n_maps
        How many maps a survey has.
    parameters
        As in `Emulator`.
    output
        A file for the summaries of all the rows.
    """
    expect(suite, Suite, "wl.open_suite(path)")
    n_maps = whole_number("n_maps", n_maps)
    if len(suite) < _FEWEST_COSMOLOGIES:
        raise InputError(
            f"a comparison hides cosmologies, so it needs {_FEWEST_COSMOLOGIES} or more; "
            f"{suite.name} has {len(suite)}"
        )
    if n_maps > (most := max(map(len, suite))):
        raise InputError(f"a survey of {n_maps} maps needs more than the {most} that a model has")
    survey = Survey.of(survey).for_maps_like(suite.geometry, suite.mask)
    rows = {label: with_companions(own) for label, own in _rows(measures, survey).items()}
    if ALL in rows or not (rows and all(rows.values())):
        raise InputError(f"give at least one measure in each row, and call none of them {ALL}")
    wanted = list(dict.fromkeys(s for own in rows.values() for s in own))
    how: dict[str, Any] = {"bins": bins, "boundary": boundary, "pairs": pairs, "seed": seed}
    how |= {"output": output, "overwrite": overwrite, "skip_unreadable": skip_unreadable}
    summaries = measure(
        suite, wanted, survey, **how, threads=threads, device=device, executor=executor
    )
    pipeline = summaries.pipeline
    assert pipeline is not None
    # For stacks, each statistic became several, in turn.
    measured = iter(pipeline.statistics)
    count = survey.redshift_bins
    parts = {s: [next(measured) for _ in for_each_bin(s, count, pairs)] for s in wanted}
    chosen = {
        label: tuple(part for s in dict.fromkeys(own) for part in parts[s])
        for label, own in (rows | ({ALL: wanted} if len(rows) > 1 else {})).items()
    }
    here = device if executor is None else None
    costs = {
        label: _seconds_a_map(replace(pipeline, statistics=own), suite.geometry, here)
        for label, own in chosen.items()
    }
    names = {label: [s.name for s in own] for label, own in chosen.items()}
    return Comparison(_compared(summaries, names, costs, n_maps, parameters), n_maps, summaries)
