"""From a suite to its summaries."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._runtime.digests import fingerprint
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array, PathLike
from wlpeaks.errors import InputError, expect, valid_seed
from wlpeaks.forward.draws import Draws
from wlpeaks.forward.survey import Survey
from wlpeaks.io.formats import survey as survey_format
from wlpeaks.io.formats.summaries import statistic_record
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.presets import Bins, Measures, statistics_from
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.statistics.summary import Measured
from wlpeaks.suites.passes import fetched
from wlpeaks.suites.suite import Model, Suite
from wlpeaks.workflows.batching import Batch, batches
from wlpeaks.workflows.binning import prepared
from wlpeaks.workflows.screening import screened
from wlpeaks.workflows.unseen import unseen


class Results(NamedTuple):
    """What some maps of one model give, with a row for each."""

    is_constant: Array
    measured: list[Measured]  # One for each pipeline.
    signals: list[Array]  # One for each pipeline whose signals are kept.

    def arrays(self) -> list[Array]:
        """As a journal stores them."""
        return [self.is_constant, *(a for parts in self.measured for a in parts), *self.signals]

    @classmethod
    def from_arrays(cls, arrays: list[Array], pipelines: int) -> "Results":
        rest = iter(arrays[1:])
        measured = [Measured(next(rest), next(rest), next(rest)) for _ in range(pipelines)]
        return cls(arrays[0], measured, list(rest))


def _joined(parts: list[list[Array]]) -> list[Array]:
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def make_pipeline(
    suite: Suite,
    measures: Measures | None,
    survey: Survey | str,
    bins: Bins | None = None,
    boundary: str = "drop",
    seed: int = 0,
    pairs: bool = False,
) -> Pipeline:
    """A pipeline with the suite's geometry. Its statistics may still lack edges."""
    survey = Survey.of(survey)
    # Other maps are never compared, so they may differ in shape.
    if suite.label_names or suite.mask is not None:
        survey = survey.for_maps_like(suite.geometry, suite.mask)
    statistics = statistics_from(measures, survey, bins, pairs)
    if any(statistic.experience for statistic in statistics):  # A network takes only one shape.
        survey = survey.for_maps_like(suite.geometry)
    return Pipeline(survey, statistics, boundary, seed)


def pipeline_settings(*pipelines: Pipeline) -> dict[str, Any]:
    """What a journal must agree on."""
    statistics = [[statistic_record(s.config()) for s in p.statistics] for p in pipelines]
    return {
        "survey": fingerprint([survey_format.record(p.survey) for p in pipelines]),
        "statistics": fingerprint(statistics),
        "boundary": fingerprint([p.boundary for p in pipelines]),
        "seed": fingerprint([p.seed for p in pipelines]),
    }


def _started(
    pipelines: Mapping[str, Pipeline],
    batch: Batch,
    keys: tuple[int, Array],
    kept: list[str],
    where: _native.Where,
) -> Callable[[], list[Array]]:
    """Start on a batch with this model key and these realisations. It returns what finishes it."""
    finishes, copies = [], []
    for name, pipeline, signals in zip(pipelines, batch.pipelines, batch.signals, strict=True):
        # Maps that are never compared keep no record of their draws, so theirs are nominal.
        is_loose = pipelines[name].survey.shape is None
        draws = Draws.of(pipeline.seed, *keys) if is_loose else pipeline.draws(*keys)
        finishes.append(pipeline.start(signals, draws, where))
        if name in kept:
            copies.append(signals.copy())
    is_constant = batch.is_constant
    return lambda: Results(is_constant, [finish() for finish in finishes], copies).arrays()


def _measure_chunk(
    pipelines: Mapping[str, Pipeline], task: tuple[Model, list[str]], where: _native.Where
) -> list[Array]:
    """The `Results` of some maps, with the signals of the pipelines that the task names."""
    model, kept = task
    key = model.key
    done = 0
    parts = []
    finish = None
    for batch in batches(model, list(pipelines.values()), where):
        if finish:  # A GPU has worked on the last batch while this one was read.
            parts.append(finish())
        realisations = model.realisations[done : done + len(batch.is_constant)]
        done += len(realisations)
        finish = _started(pipelines, batch, (key, realisations), kept, where)
        del batch  # Before the next is read.
    return _joined([*parts, finish()] if finish else parts)


def _fetched(tasks: Iterable[tuple[Model, list[str]]]) -> Iterator[tuple[Model, list[str]]]:
    listed = list(tasks)
    return zip(fetched(model for model, _ in listed), (kept for _, kept in listed), strict=True)


def measure_many(
    suite: Suite,
    pipelines: Mapping[str, Pipeline],
    run: Run,
    fiducial: int | None = None,
    keep_signals: Collection[str] = (),
) -> tuple[dict[str, Summaries], dict[str, Array]]:
    """Run prepared pipelines over a suite, reading each map once.

    For those in `keep_signals`, it also returns the fiducial model's signals, to draw more noise on.
    """
    chunks = list(suite.chunks())
    kept = [name for name in pipelines if name in keep_signals]
    tasks = ((model, kept if index == fiducial else []) for index, model in chunks)
    statistics = pipeline_settings(*pipelines.values())["statistics"]
    finished = run.map_once(
        partial(_measure_chunk, pipelines),
        tasks,
        lambda task: fingerprint(task[0].fingerprint(), task[1], statistics),
        _fetched,
    )
    parts = defaultdict(list)
    with progress.stage("Measuring", suite.n_maps) as advance:
        for (index, model), arrays in zip(chunks, finished, strict=True):
            parts[index].append([model.realisations, *arrays])
            advance(len(model))
    results = []
    for index, model in enumerate(suite):
        # An archive's maps were read in its order, not the suite's.
        read, *arrays = _joined(parts.pop(index))
        order = np.argsort(read)[np.argsort(np.argsort(model.realisations))]
        results.append(Results.from_arrays([a[order] for a in arrays], len(pipelines)))
    constant = [result.is_constant for result in results]
    summaries = {
        name: screened(suite, pipeline, [result.measured[i] for result in results], constant)
        for i, (name, pipeline) in enumerate(pipelines.items())
    }
    signals = [] if fiducial is None else results[fiducial].signals
    return summaries, dict(zip(kept, signals, strict=True))


def ready(suite: Suite, run: Run, skip_unreadable: bool) -> tuple[Suite, Run]:
    """The suite to measure, and the run with the size of its maps."""
    run = replace(run, sends_maps=suite.has_shared_streams)
    suite = suite.readable(run) if skip_unreadable else suite
    return suite, replace(run, map_bytes=suite.geometry.data.nbytes)


def _check_users_code(suite: Suite, pipeline: Pipeline, run: Run) -> None:
    """A function may read anything, so only its results show that it is the one a run began with."""
    own = tuple(s for s in pipeline.statistics if s.is_users_code)
    if not own or run.output is None:
        return
    first = suite.first
    (arrays,) = run.map(
        partial(_measure_chunk, {"": replace(pipeline, statistics=own)}), [(first, [])]
    )
    now = Results.from_arrays(arrays, 1).measured[0].values[0]
    then = run.journal.choice(first.fingerprint, now.tolist)
    if np.allclose(now, then, rtol=1e-5, atol=0, equal_nan=True):
        return
    if not run.overwrite:
        raise InputError(
            f"your own statistics give other results for {first.name(0)} than when the run of "
            f"{run.output} began; undo the change, or start again with `overwrite=True`"
        )
    run.journal.forget()
    run.journal.choice(first.fingerprint, now.tolist)


@contextmanager
def started(
    suite: Suite, pipeline: Pipeline, bins: Bins | None, run: Run
) -> Iterator[tuple[dict[str, Pipeline], Run]]:
    """The pipeline with its bins, under the name "", and the run with its journal."""
    count: Any = None if np.iterable(bins) else bins
    with run.resuming(pipeline_settings(pipeline) | {"bins": fingerprint(count)}) as run:
        pipelines = prepared(suite, {"": pipeline}, count, run)
        _check_users_code(suite, pipelines[""], run)
        yield pipelines, run


def _with_other_noise(summaries: Summaries, seed: int) -> Pipeline:
    expect(summaries, Summaries, "wl.Summaries.load(path)")
    if summaries.pipeline is None:
        raise InputError(
            "the summaries in `same_as=` are from another tool, so they have no recipe"
        )
    return replace(
        summaries.pipeline, seed=(summaries.pipeline.seed + 1 + valid_seed(seed)) % 2**64
    )


def measure(
    suite: Suite,
    measures: Measures | None = None,
    survey: Survey | str = "noiseless",
    *,
    bins: Bins | None = None,
    boundary: str = "drop",
    pairs: bool = False,
    seed: int = 0,
    same_as: Summaries | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    threads: int | None = None,
    device: str | None = None,
    executor: Executor | None = None,
) -> Summaries:
    """Measure every map of a suite, a few at a time.

    Parameters
    ----------
    measures
        Names as `Statistic.parse` reads them, kernels, `Statistic` values, functions as `custom`
        takes them, or trained networks, whose training realisations are then left out. By default,
        ``height`` and ``roberts`` without noise, and the preset ``multiscale_pdf`` with it; or
        ``height`` and ``sobel`` if `bins` gives edges.
    survey
        A `Survey`, or ``noiseless``, ``des`` or ``lsst``.
    bins
        A number of bins, an array of edges, a mapping from names to edges, or ``paper``. Edges that
        are not given come from a sample of the suite.
    boundary
        ``drop`` or ``periodic``.
    pairs
        For stacks, whether to measure each pair of redshift bins too.
    seed
        Fixes the shape noise.
    same_as
        Summaries whose survey, statistics and bins to use, with other noise: for a covariance set.
    output
        A file for the result. The run then saves as it goes, and carries on if it is repeated.
    skip_unreadable
        Whether to leave out maps that cannot be read, and list them in `Summaries.skipped`.
    executor
        Runs the work in its own workers, which read the files themselves. `threads` is then theirs.
    """
    expect(suite, Suite, "wl.open_suite(path)")
    run = Run(threads, device, executor).writing(output, overwrite, suite.files)
    suite, run = ready(suite, run, skip_unreadable)
    if same_as is None:
        pipeline = make_pipeline(suite, measures, survey, bins, boundary, seed, pairs)
    elif measures is not None or bins is not None or pairs or Survey.of(survey).is_noisy:
        raise InputError("`same_as=` sets the survey, the statistics and the bins; leave those out")
    else:
        pipeline = _with_other_noise(same_as, seed)
    suite = unseen(suite, pipeline, run)
    with started(suite, pipeline, bins, run) as (pipelines, run):
        summaries = measure_many(suite, pipelines, run)[0][""]
        if run.output is not None:
            summaries.save(run.output, overwrite=overwrite)
    return summaries
