"""What a survey would measure, from many noisy copies of the fiducial's maps."""

from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._runtime.digests import fingerprint
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array, Cosmology, PathLike
from wlpeaks.errors import InputError, expect, one_of, warn, whole_number
from wlpeaks.forward.draws import Draws
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.estimators import EstimatorChoice
from wlpeaks.inference.scores import Evaluation
from wlpeaks.io.formats import forecast as forecast_format
from wlpeaks.parameters import fiducial_index
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.presets import Bins, Measures
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.suites.suite import Model, Suite
from wlpeaks.workflows.evaluation import score
from wlpeaks.workflows.hiding import NOT_HIDDEN, Hiding, kept, with_one_hidden
from wlpeaks.workflows.measuring import (
    make_pipeline,
    measure_many,
    pipeline_settings,
    ready,
    started,
)
from wlpeaks.workflows.unseen import unseen

PAPER_MAPS = 37
PAPER_SURVEYS = 10_000
EMULATOR_SURVEYS = 1000
_FEWEST_MAPS = 4
_TASK_PIXELS = 2**27


class Surveys(NamedTuple):
    vectors: Array  # (surveys, bins)
    members: Array  # (surveys, maps): which of the allowed maps each has.
    values: dict[
        str, Array
    ]  # Of the survey's own parameters, which all of one survey's maps share.


def _measure_draws(
    pipeline: Pipeline, task: tuple[Array, Draws], where: _native.Where
) -> list[Array]:
    signal, draws = task
    return [pipeline.summarise(signal[None], draws, **where).values]


def draw_surveys(
    pipeline: Pipeline,
    model: Model,
    signals: Array,
    allowed: Array,
    n_maps: int,
    surveys: int,
    run: Run,
) -> Surveys:
    """The mean vectors of `n_maps` different maps each, with fresh noise.

    `signals` are the model's maps on the survey's pixels, of which those with the `allowed`
    realisation numbers are used. A map's uses have the draws 1, 2, ...; draw 0 is the templates'.
    """
    pool = np.flatnonzero(np.isin(model.realisations, allowed))
    if len(pool) < _FEWEST_MAPS:
        raise InputError(
            f"the fiducial has {len(pool)} test map(s), and surveys need {_FEWEST_MAPS}; add maps"
        )
    if len(pool) < 2 * n_maps:
        repeats = " and maps repeat, with fresh noise" if len(pool) < n_maps else ""
        warn(
            f"the fiducial has only {len(pool)} test maps for surveys of {n_maps}, so cosmic variance is "
            f"poorly sampled{repeats}"
        )
    rng = np.random.default_rng([pipeline.seed, n_maps])
    members = np.array(
        [rng.choice(len(pool), n_maps, len(pool) < n_maps) for _ in range(surveys)], np.int32
    ).ravel()
    # All the draws of one map go together: it stays in cache, and travels to a worker once.
    by_map = np.split(
        np.argsort(members, kind="stable") // n_maps,
        np.cumsum(np.bincount(members, minlength=len(pool)))[:-1],
    )
    step = max(_TASK_PIXELS // signals[0].size, 1)
    pieces = [
        (i, at, users[at : at + step])
        for i, users in zip(pool.tolist(), by_map, strict=True)
        for at in range(0, len(users), step)
    ]

    drawn = dict(
        pipeline.model.drawn(Draws.of(pipeline.seed, model.key, np.arange(surveys), 1)).values
    )

    def task(i: int, at: int, users: Array) -> tuple[Array, Draws]:
        numbers = 1 + at + np.arange(len(users))
        draws = Draws.of(pipeline.seed, model.key, model.realisations[i], numbers, 0)
        return signals[i], replace(draws, values={name: own[users] for name, own in drawn.items()})

    settings = fingerprint(pipeline_settings(pipeline))
    results = run.map_once(
        partial(_measure_draws, pipeline),
        (task(*piece) for piece in pieces),
        lambda task: fingerprint(settings, task[0], task[1].keys, *task[1].values.values()),
    )
    totals = np.zeros((surveys, sum(statistic.size for statistic in pipeline.statistics)))
    with progress.stage("Drawing surveys", surveys * n_maps) as advance:
        for (_, _, users), (values,) in zip(pieces, results, strict=True):
            np.add.at(totals, users, values.astype(float))
            advance(len(users))
    return Surveys(totals / n_maps, members.reshape(surveys, n_maps), drawn)


def reuse_variance(errors: Array, members: Array) -> float:
    """What a finite pool of maps adds to the variance of the surveys' mean squared error.

    Notes
    -----
    Let one map's cosmic variance shift an estimate by a variance v. Two surveys of n maps that have
    o in common, from a pool of P, then have the covariance v (o / n^2 - 1 / P), which gives v. With
    the mean error b::

        var(MSE) = 2 (v / P)^2 + 4 b^2 v / P + 2 (v / n)^2 (1 - n / P)^2 / P
    """
    surveys, n_maps = members.shape
    pool = int(members.max()) + 1
    uses = sparse.csr_matrix(
        (np.ones(members.size), (np.repeat(np.arange(surveys), n_maps), members.ravel()))
    )
    centred = errors - errors.mean()
    own = np.asarray(uses.multiply(uses).sum(axis=1)).ravel()  # Each survey's overlap with itself.
    products = ((uses.T @ centred) ** 2).sum() - (own - n_maps**2 / pool) @ centred**2
    overlaps = (np.asarray(uses.sum(axis=0)) ** 2).sum() - own.sum()
    squares = ((uses.T @ uses).data ** 2).sum() - own @ own
    spread = squares - overlaps**2 / max(surveys * (surveys - 1), 1)
    most = n_maps * np.mean(errors**2)
    variance = np.clip(n_maps**2 * products / spread, 0, most) if spread > 1e-6 * squares else most
    of_pool = variance / pool
    of_spread = 2 * (variance / n_maps * max(1 - n_maps / pool, 0)) ** 2 / pool
    return float(2 * of_pool**2 + 4 * errors.mean() ** 2 * of_pool + of_spread)


def _split(
    summaries: Summaries, position: int, protocol: str, choice: EstimatorChoice
) -> tuple[Summaries, Array, EstimatorChoice]:
    """The maps to build on, the fiducial's realisation numbers to draw from, and the estimator."""
    hiding = Hiding.of(summaries, choice.parameters)
    first = sum(map(len, summaries.values[:position]))
    fiducial = hiding.design.cosmology[first]
    is_edge = (protocol == "hidden" or not choice.is_template) and hiding.reaches[fiducial] > 0.9
    if is_edge:
        warn(
            "the fiducial is at the edge of the simulated region, where the prior "
            "biases every estimate; choose another with `fiducial=`"
        )
    is_train = is_test = np.ones(summaries.n_maps, bool)
    is_own = hiding.design.cosmology == fiducial
    if protocol == "hidden":
        with with_one_hidden():
            hiding.design.check_can_hide(np.array([fiducial]))
        is_train, is_test = hiding.by_seed()
        # A fiducial with most of the maps, or whose covariance is asked for, lends some for that alone.
        if choice.covariance == "fixed":
            raise InputError(
                "a fixed covariance is the fiducial's, so it needs `protocol='held-out'`"
            )
        if not choice.is_template and choice.covariance == "varying" and is_own.mean() > 0.25:
            is_test = hiding.held_out() if is_train.all() else is_test
            choice = replace(choice, covariance=kept(summaries, is_own & ~is_test))
        is_train = is_train & ~is_own
    elif protocol == "held-out":
        is_train = ~(is_test := hiding.held_out())
    return kept(summaries, is_train), summaries.with_rows(is_test).realisations[position], choice


def check_survey_size(n_maps: int, surveys: int | None) -> None:
    whole_number("n_maps", n_maps, 1, 10**5)
    whole_number(
        "surveys x n_maps",
        n_maps * whole_number("surveys", 1 if surveys is None else surveys),
        1,
        3 * _native.MAX_DRAWS,
    )


def forecast(
    suite: Suite,
    measures: Measures | None = None,
    survey: Survey | str = "lsst",
    *,
    n_maps: int | None = None,
    area_deg2: float | None = None,
    surveys: int | None = None,
    estimator: str | None = "emulator",
    parameters: Sequence[str] | None = None,
    fiducial: Cosmology | None = None,
    protocol: str = "hidden",
    covariance: str = "varying",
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
) -> dict[str, Evaluation]:
    """Draw many surveys at the fiducial cosmology, fit each, and return the errors.

    There is a result for each statistic if all are unsmoothed peak histograms, or for templates, and
    otherwise one for all together. Each has the expected width of the posterior too. A survey has its
    own noise level. The other arguments are those of `measure` and `evaluate`.

    Parameters
    ----------
    n_maps, area_deg2
        The size of a survey, by either one. By default, the paper's 37 maps.
    surveys
        How many to draw. By default, the paper's 10,000, or 1,000 for the emulator.
    fiducial
        The true cosmology: (omega_m, sigma_8), or a mapping. By default, (0.26, 0.8).
    protocol
        ``hidden`` builds the estimator without the fiducial. ``held-out`` and ``paper`` are as in `evaluate`.
    output
        A JSON file for the result. The run then saves as it goes, and carries on if it is repeated.
    """
    expect(suite, Suite, "wl.open_suite(path)")
    run = Run(threads, device, executor).writing(output, overwrite, suite.files)
    one_of("protocol", protocol, ("hidden", "held-out", "paper"))
    suite, run = ready(suite, run, skip_unreadable)
    pipeline = make_pipeline(suite, measures, survey, bins, boundary, seed, pairs)
    suite = unseen(suite, pipeline, run)
    index = fiducial_index(suite.parameters, fiducial)
    model = suite[index]
    truth = dict(model.parameters)
    if area_deg2 is not None:
        if n_maps is not None:
            raise InputError("give a survey's area or its number of maps, not both")
        n_maps = max(round(pipeline.survey.maps_in(area_deg2)), 1)
    n_maps = PAPER_MAPS if n_maps is None else n_maps
    choice = EstimatorChoice(
        estimator or "emulator", covariance, truth, threads, device, parameters
    )
    check_survey_size(n_maps, surveys)
    surveys = int(surveys or (PAPER_SURVEYS if choice.is_template else EMULATOR_SURVEYS))
    check_survey_size(n_maps, surveys)
    with started(suite, pipeline, bins, run) as (pipelines, run):
        measured, signals = measure_many(suite, pipelines, run, index, keep_signals=[""])
        summaries = measured[""]
        position = fiducial_index(summaries.parameters, truth)
        train, allowed, choice = _split(summaries, position, protocol, choice)
        groups = choice.groups(train, comparing=True)
        with with_one_hidden() if protocol == "hidden" else nullcontext():
            fits = {
                k: choice.selecting(names).built_on(train.select(*names))
                for k, names in groups.items()
            }
        drawn = draw_surveys(pipelines[""], model, signals[""], allowed, n_maps, surveys, run)
        pool = np.isin(model.realisations, allowed)
        labels = {name: own[pool][drawn.members].mean(axis=1) for name, own in model.labels.items()}
        point = {name: np.array([value]) for name, value in truth.items()}
        is_known = any(each.knows_cosmologies(point)[0] for each in pipeline.experiences)
        scores = {}
        for label, names in groups.items():
            found = score(
                fits[label],
                drawn.vectors[:, train.columns(*names)],
                truth | labels | drawn.values,
                n_maps,
            )
            scores[label] = replace(
                found,
                reuse_variance={
                    k: reuse_variance(own, drawn.members) for k, own in found.errors.items()
                },
                estimator=choice.name,
                protocol=protocol,
                mock_redshifts=summaries.mock_redshifts,
                notes=(NOT_HIDDEN,) if is_known and protocol == "hidden" else (),
            )
        if run.output is not None:
            stored = forecast_format.StoredForecast(
                estimator=choice.name,
                protocol=protocol,
                n_maps=n_maps,
                seed=seed,
                survey=pipeline.survey.describe(),
                fiducial=truth,
                skipped=summaries.skipped,
                results={label: result.as_dict() for label, result in scores.items()},
            )
            forecast_format.write(run.output, stored, overwrite)
    return scores
