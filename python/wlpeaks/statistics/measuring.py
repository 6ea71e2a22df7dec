"""From a suite to its summaries."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wlpeaks import progress
from wlpeaks.backend import thread_count
from wlpeaks.errors import InputError, warn, whole_number
from wlpeaks.maps import Array, Map
from wlpeaks.parallel import in_order
from wlpeaks.statistics.binning import default_bin_count, edges_from_values
from wlpeaks.statistics.peaks import is_one_measure, named_measures
from wlpeaks.statistics.pipeline import Measured, Pipeline
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.statistics.summaries import AREA_TOLERANCE, Summaries
from wlpeaks.suite import Model, Suite
from wlpeaks.survey.noise import draw_keys
from wlpeaks.survey.survey import Survey

_BATCH_PIXELS = 2**18  # Small maps are measured together, up to this many pixels.
_TASK_PIXELS, _TASK_MAPS = 2**24, 256
_PILOT_PIXELS, _PILOT_VALUES = 2**22, 2**20
_MEMORY_FOR_MAPS = 300e6


def statistics_from(measures: Any, survey: Survey, bins: Any = None) -> tuple[Statistic, ...]:
    """Statistics from names, kernels or statistics. `bins` gives edges to those without."""
    if measures is None:
        measures = ["height", "sobel" if survey.is_noisy else "roberts"]
    if isinstance(measures, Mapping):
        statistics = [Statistic(m, name=name) for name, m in named_measures(measures).items()]
    else:
        listed = [measures] if is_one_measure(measures) else measures
        statistics = [m if isinstance(m, Statistic) else Statistic(m) for m in listed]
    if not statistics:
        raise InputError("give at least one measure")
    if isinstance(bins, Mapping):
        if unknown := set(bins) - {statistic.name for statistic in statistics}:
            raise InputError(f"there are bins for {', '.join(unknown)}, which is not measured")
        return tuple(replace(s, edges=bins.get(s.name, s.edges)) for s in statistics)
    if np.iterable(bins):
        return tuple(replace(s, edges=bins) if s.edges is None else s for s in statistics)
    return tuple(statistics)


def _pilot_samples(pipelines: Sequence[Pipeline], limit: int, task: Model) -> list[list[Array]]:
    kappa, draws = task.load(0), draw_keys([0], task.key, task.realisations[0])
    result = []
    for pipeline in pipelines:
        samples = pipeline.samples(pipeline.survey.resample(kappa, threads=1)[None], draws)
        result.append([values[:: len(values) // limit + 1].copy() for values in samples])
    return result


def _workers(example: Map, threads: int | None) -> tuple[int, int]:
    """How many maps to work on at once, and the threads for each, within the memory allowed."""
    total = thread_count(threads)
    workers = max(min(total, int(_MEMORY_FOR_MAPS // (3 * example.data.nbytes + 1))), 1)
    return workers, total // workers


def prepare(
    suite: Suite,
    pipelines: Sequence[Pipeline],
    bins: int | None = None,
    threads: int | None = None,
) -> list[Pipeline]:
    """Fix the pipelines' geometry from the suite's first map, and their edges from a sample."""
    example = suite[0].load(0)
    pipelines = [
        # Maps with no parameters are never compared, so they may differ in shape.
        replace(p, survey=p.survey.for_maps_like(example)) if suite.parameters else p
        for p in pipelines
    ]
    unbinned = [i for i, p in enumerate(pipelines) if any(s.edges is None for s in p.statistics)]
    if not unbinned:
        return list(pipelines)
    count = default_bin_count(int(np.median([len(model) for model in suite])))
    count = count if bins is None else whole_number("bins", bins, 1, 2**20)
    sample = suite.sample(int(np.clip(_PILOT_PIXELS // example.data.size, 48, 256)))
    tasks = [model.take([i]) for model in sample for i in range(len(model))]
    work = partial(_pilot_samples, [pipelines[i] for i in unbinned], _PILOT_VALUES // len(tasks))
    results = []
    with progress.stage("Choosing bins", len(tasks)) as advance:
        for result in in_order(work, tasks, _workers(example, threads)[0]):
            results.append(result)
            advance(1)
    for position, index in enumerate(unbinned):
        statistics = list(pipelines[index].statistics)
        for i, statistic in enumerate(statistics):
            if statistic.edges is None:
                values = np.concatenate([result[position][i] for result in results])
                statistics[i] = replace(
                    statistic, edges=edges_from_values(values, count, statistic.name)
                )
        pipelines[index] = replace(pipelines[index], statistics=tuple(statistics))
    return list(pipelines)


def _similar_maps(model: Model) -> Iterator[list[Map]]:
    """The model's maps in order, in runs of one shape and type that are worth one native call."""
    run: list[Map] = []
    for kappa in model:
        if run and (kappa.shape, kappa.dtype) != (run[0].shape, run[0].dtype):
            yield run
            run = []
        run.append(kappa)
        if len(run) * kappa.data.size >= _BATCH_PIXELS:
            yield run
            run = []
    if run:
        yield run


def _measure_chunk(
    pipelines: Sequence[Pipeline], where: dict[str, Any], task: tuple[int, Model]
) -> tuple[int, list[Measured]]:
    index, model = task
    parts: list[list[Measured]] = [[] for _ in pipelines]
    done, key = 0, model.key
    for run in _similar_maps(model):
        draws = draw_keys(np.arange(len(run)), key, model.realisations[done : done + len(run)])
        done += len(run)
        for pipeline, measured in zip(pipelines, parts, strict=True):
            if pipeline.survey.shape is None:
                pipeline = replace(pipeline, survey=pipeline.survey.for_maps_like(run[0]))
            maps = [pipeline.survey.resample(kappa, **where) for kappa in run]
            batch = maps[0][None] if len(maps) == 1 else np.stack(maps)
            measured.append(pipeline.summarise(batch, draws, **where))
    return index, [Measured.joined(measured) for measured in parts]


def _collect(suite: Suite, pipeline: Pipeline, measured: list[Measured]) -> Summaries:
    """Leave out the maps whose usable area is not the suite's: their counts would be biased."""
    area = float(np.median(np.concatenate([m.area for m in measured])))
    if area == 0:
        raise InputError(
            f"most maps of {suite.name} have no usable pixels; check the mask and NaNs"
        )
    comparable = pipeline.survey.shape is not None
    keep = [(np.abs(m.area / area - 1) <= AREA_TOLERANCE) | (not comparable) for m in measured]
    skipped = [
        f"{model.name(i)}: its usable area is {m.area[i] / area:.1%} of the other maps'"
        for model, m, kept in zip(suite, measured, keep, strict=True)
        for i in np.flatnonzero(~kept).tolist()
    ]
    models = [i for i, kept in enumerate(keep) if kept.any()]
    if not models:
        raise InputError(f"the maps of {suite.name} all differ in area; give them one mask")
    if skipped:
        warn(f"left out {len(skipped)} map(s) with NaN or blank pixels, such as {skipped[0]}")
    binned = sum(m.values.sum(axis=0) for m in measured)
    peaks = np.sum([m.peaks.sum(axis=0) for m in measured], axis=0)
    summaries = Summaries(
        values=[measured[i].values[keep[i]] for i in models],
        parameters={name: values[models] for name, values in suite.parameters.items()},
        realisations=[suite[i].realisations[keep[i]] for i in models],
        pipeline=pipeline,
        area=area if comparable else math.nan,
        coverage={
            name: float(np.asarray(binned)[block].sum() / max(total, 1))
            for (name, block), total in zip(pipeline.blocks.items(), peaks, strict=True)
        },
        skipped=tuple(skipped),
        source=suite.name,
    )
    summaries.check_coverage()
    return summaries


def measure_many(
    suite: Suite,
    pipelines: Sequence[Pipeline],
    *,
    threads: int | None = None,
    device: str | None = None,
) -> list[Summaries]:
    """Run prepared pipelines over a suite, reading each map once."""
    example = suite[0].load(0)
    workers, threads_each = _workers(example, threads)
    size = int(np.clip(_TASK_PIXELS // example.data.size, 1, _TASK_MAPS))
    del example
    work = partial(_measure_chunk, pipelines, {"threads": threads_each, "device": device})
    parts: list[list[list[Measured]]] = [[[] for _ in suite] for _ in pipelines]
    with progress.stage("Measuring", suite.n_maps) as advance:
        for index, results in in_order(work, suite.chunks(size), workers):
            for by_model, measured in zip(parts, results, strict=True):
                by_model[index].append(measured)
            advance(len(results[0].area))
    return [
        _collect(suite, pipeline, [Measured.joined(chunks) for chunks in parts.pop(0)])
        for pipeline in pipelines
    ]


def measure(
    suite: Suite,
    measures: Any = None,
    survey: Survey | str = "noiseless",
    *,
    bins: Any = None,
    boundary: str = "drop",
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> Summaries:
    """Measure every map of a suite, a few at a time.

    Parameters
    ----------
    measures
        Names of measures, kernels or `Statistic` values. By default, ``height`` and a steepness:
        ``roberts`` without noise and ``sobel`` with it.
    survey
        A `Survey`, or ``noiseless``, ``des`` or ``lsst``.
    bins
        A number of bins, an array of edges, or a mapping from names to edges. Edges that are not
        given come from a sample of the suite.
    boundary
        ``drop`` or ``periodic``.
    seed
        Fixes the shape noise.
    """
    survey = Survey.of(survey)
    pipeline = Pipeline(survey, statistics_from(measures, survey, bins), boundary, seed)
    pipelines = prepare(suite, [pipeline], None if np.iterable(bins) else bins, threads)
    return measure_many(suite, pipelines, threads=threads, device=device)[0]
