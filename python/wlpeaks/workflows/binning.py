"""Preparing statistics, which mostly means choosing their bins, from a pilot run on a few maps."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._runtime.digests import fingerprint
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array
from wlpeaks.errors import whole_number
from wlpeaks.forward.draws import Draws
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
_TASK_PIXELS = 2**17

Samples = dict[tuple[str, str], list[Array]]  # By the names of a pipeline and of its statistic.


def default_bin_count(realisations: int, statistics: int = 1) -> int:
    """As many bins as the realisations of one cosmology can give a covariance for."""
    most = _MOST_BINS if statistics <= 8 else _MOST_BINS_OF_MANY
    if realisations < _REALISATIONS_PER_BIN:  # No covariance is possible, so nothing limits them.
        return most
    return int(np.clip(realisations // _REALISATIONS_PER_BIN, 3, most))


def _sample(
    pipelines: Mapping[str, Pipeline], limit: int, model: Model, where: _native.Where
) -> dict[int, Samples]:
    """The samples of some of the pilot's maps, by place, thinned to about `limit` values each."""
    threads = where["threads"]  # On the CPU, so that the bins are the same whatever the device.
    plan_of = cache(Plan)
    found: dict[int, Samples] = {}
    maps = zip(model.labels["place"].tolist(), model.realisations, model, strict=True)
    for place, realisation, kappa in maps:
        found[place] = {}
        for name, pipeline in pipelines.items():
            wanting = tuple(s for s in pipeline.statistics if place < (s.pilot_maps or 0))
            if not wanting:
                continue
            forward = pipeline.for_maps_like(kappa).model
            draws = Draws.of(pipeline.seed, model.key, [realisation])
            signal = forward.resample(kappa, threads=threads)
            observed = forward.simulate(signal[None], draws, threads=threads)
            plan = plan_of(wanting, forward)
            for group, fields in zip(plan.groups, plan.fields(observed), strict=True):
                for s in group:
                    thinned = [v[:: len(v) // limit + 1].copy() for v in s.sample(*fields)]
                    found[place][name, s.name] = thinned
    return found


def _pilot_samples(
    pipelines: Mapping[str, Pipeline], sample: list[Model], pixels: int, run: Run
) -> list[Samples]:
    """For each of the pilot's maps, in the suite's order, whatever the order that they are read in."""
    places = itertools.count()
    placed = [replace(m, labels={"place": np.fromiter(places, int, len(m))}) for m in sample]
    pilot = Suite(placed, "the pilot")
    chunks = pilot.chunks(max(_TASK_PIXELS // pixels, 1))
    job = partial(_sample, pipelines, _PILOT_VALUES // pilot.n_maps)
    found: dict[int, Samples] = {}
    with progress.stage("Choosing bins", pilot.n_maps) as advance:
        for samples in run.map(job, fetched(model for _, model in chunks)):
            found |= samples
            advance(len(samples))
    return [found[place] for place in sorted(found)]


def _choose(
    pipelines: Mapping[str, Pipeline],
    sample: list[Model],
    pixels: int,
    counts: dict[str, int],
    run: Run,
) -> dict[str, list[dict[str, Any]]]:
    """For each pipeline and statistic, the settings to change."""
    found = _pilot_samples(pipelines, sample, pixels, run) if sample else []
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
    pixels = suite.geometry.data.size
    affordable = max(_PILOT_PIXELS // pixels, _FEWEST_PILOT_MAPS)
    sample = suite.sample(min(affordable, max(count or 0 for count in wanted)))
    realisations = int(np.median([len(model) for model in suite]))
    counts = {
        name: bins or default_bin_count(realisations, len(pipeline.statistics))
        for name, pipeline in pipelines.items()
    }
    changes = run.journal.choice(
        lambda: fingerprint([model.fingerprint() for model in sample], counts),
        partial(_choose, pipelines, sample, pixels, counts, run),
    )
    result = {}
    for name, pipeline in pipelines.items():
        pairs = zip(pipeline.statistics, changes[name], strict=True)
        result[name] = replace(pipeline, statistics=tuple(s.changed(**new) for s, new in pairs))
    return result
