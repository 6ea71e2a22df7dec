"""Preparing statistics, which mostly means choosing their bins, from a pilot run on a few maps."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._runtime.digests import fingerprint
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array
from wlpeaks.errors import whole_number
from wlpeaks.forward.draws import Draws
from wlpeaks.sky.maps import Map
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.planner import Plan
from wlpeaks.suites.passes import fetched
from wlpeaks.suites.suite import Model, Suite

_MOST_BINS = 20
_MOST_BINS_OF_MANY = 12
_REALISATIONS_PER_BIN = 6
_FEWEST_PILOT_MAPS = 48
_PILOT_PIXELS = 2**22
_PILOT_VALUES = 2**19

Samples = dict[tuple[str, str], list[Array]]  # By the names of a pipeline and of its statistic.


def default_bin_count(realisations: int, statistics: int = 1) -> int:
    """As many bins as the realisations of one cosmology can give a covariance for."""
    most = _MOST_BINS if statistics <= 8 else _MOST_BINS_OF_MANY
    if realisations < _REALISATIONS_PER_BIN:  # No covariance is possible, so nothing limits them.
        return most
    return int(np.clip(realisations // _REALISATIONS_PER_BIN, 3, most))


def _sample(
    pipelines: Mapping[str, Pipeline],
    limit: int,
    number: int,
    kappa: Map,
    model: Model,
    where: _native.Where,
) -> Samples:
    """The samples of the pilot's map of this number, thinned to about `limit` values each."""
    samples = {}
    for name, pipeline in pipelines.items():
        wanting = [s for s in pipeline.statistics if number < (s.pilot_maps or 0)]
        if not wanting:
            continue
        forward = pipeline.for_maps_like(kappa).model
        draws = Draws.of(pipeline.seed, model.key, model.realisations)
        observed = forward.simulate(forward.resample(kappa, where)[None], draws, where)
        plan = Plan(wanting, forward)
        for group, fields in zip(plan.groups, plan.fields(observed), strict=True):
            for s in group:
                samples[name, s.name] = [
                    v[:: len(v) // limit + 1].copy() for v in s.sample(*fields)
                ]
    return samples


def _sample_each(
    pipelines: Mapping[str, Pipeline],
    limit: int,
    task: tuple[list[int], Model],
    where: _native.Where,
) -> dict[int, Samples]:
    numbers, model = task
    return {
        number: _sample(pipelines, limit, number, kappa, model.take([i]), where)
        for i, (number, kappa) in enumerate(zip(numbers, model, strict=True))
    }


def _pilot_samples(pipelines: Mapping[str, Pipeline], pilot: Suite, run: Run) -> list[Samples]:
    """For each of the pilot's maps, in the suite's order, whatever the order that they are read in."""
    keys = ((i, number) for i, model in enumerate(pilot) for number in model.realisations.tolist())
    places = {key: place for place, key in enumerate(keys)}
    chunks = list(pilot.chunks(1))
    numbers = ([places[i, number] for number in model.realisations.tolist()] for i, model in chunks)
    tasks = zip(numbers, fetched(model for _, model in chunks), strict=True)
    found: dict[int, Samples] = {}
    with progress.stage("Choosing bins", pilot.n_maps) as advance:
        for samples in run.map(
            partial(_sample_each, pipelines, _PILOT_VALUES // pilot.n_maps), tasks
        ):
            found |= samples
            advance(len(samples))
    return [found[place] for place in sorted(found)]


def _choose(
    pipelines: Mapping[str, Pipeline], sample: list[Model], counts: dict[str, int], run: Run
) -> dict[str, list[dict[str, Any]]]:
    """For each pipeline and statistic, the settings to change."""
    found = _pilot_samples(pipelines, Suite(sample, "the pilot"), run) if sample else []
    changes: dict[str, list[dict[str, Any]]] = {name: [] for name in pipelines}
    for name, pipeline in pipelines.items():
        grid = pipeline.model.grid if pipeline.survey.shape else None
        for s in pipeline.statistics:
            by_map = [samples.pop((name, s.name)) for samples in found[: s.pilot_maps or 0]]
            joined = [np.concatenate(parts) for parts in zip(*by_map, strict=True)]
            is_prepared = s.pilot_maps is None
            changes[name].append({} if is_prepared else s.prepare(joined, grid, counts[name]))
    return changes


def prepared(
    suite: Suite, pipelines: Mapping[str, Pipeline], bins: int | None, run: Run
) -> dict[str, Pipeline]:
    """Give edges to the statistics that have none, from maps spread over the suite."""
    wanted = [s.pilot_maps for p in pipelines.values() for s in p.statistics]
    if all(count is None for count in wanted):
        return dict(pipelines)
    bins = None if bins is None else whole_number("bins", bins, 1, 2**20)
    affordable = max(_PILOT_PIXELS // suite.geometry.data.size, _FEWEST_PILOT_MAPS)
    sample = suite.sample(min(affordable, max(count or 0 for count in wanted)))
    realisations = int(np.median([len(model) for model in suite]))
    counts = {
        name: bins or default_bin_count(realisations, len(pipeline.statistics))
        for name, pipeline in pipelines.items()
    }
    changes = run.journal.choice(
        lambda: fingerprint([model.fingerprint() for model in sample], counts),
        partial(_choose, pipelines, sample, counts, run),
    )
    result = {}
    for name, pipeline in pipelines.items():
        pairs = zip(pipeline.statistics, changes[name], strict=True)
        result[name] = replace(pipeline, statistics=tuple(s.changed(**new) for s, new in pairs))
    return result
