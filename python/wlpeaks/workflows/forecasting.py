"""What a survey would measure, from many noisy copies of the fiducial's maps."""

from concurrent.futures import Executor
from functools import partial

import numpy as np

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._runtime.digests import fingerprint
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array, Cosmology, PathLike
from wlpeaks.errors import InputError, expect, one_of, warn, whole_number
from wlpeaks.forward.draws import MAX_DRAWS, Draws
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.estimators import EstimatorChoice, usual_estimator
from wlpeaks.inference.scores import Evaluation
from wlpeaks.io.formats import forecast as forecast_format
from wlpeaks.parameters import fiducial_index
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.presets import Bins, Measures
from wlpeaks.suites.suite import Model, Suite
from wlpeaks.workflows.evaluation import reaches, score, train_and_test
from wlpeaks.workflows.measuring import (
    make_pipeline,
    measure_many,
    pipeline_settings,
    ready,
    started,
)

PAPER_MAPS = 37
PAPER_SURVEYS = 10_000
EMULATOR_SURVEYS = 1000
_FEWEST_MAPS = 4
_TASK_PIXELS = 2**27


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
) -> Array:
    """The mean vectors (surveys, bins) of `n_maps` different maps each, with fresh noise.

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

    def task(i: int, at: int, users: Array) -> tuple[Array, Draws]:
        numbers = 1 + at + np.arange(len(users))
        return signals[i], Draws.of(pipeline.seed, model.key, model.realisations[i], numbers, 0)

    settings = fingerprint(pipeline_settings(pipeline))
    results = run.map_once(
        partial(_measure_draws, pipeline),
        (task(*piece) for piece in pieces),
        lambda task: fingerprint(settings, task[0], task[1].keys),
    )
    totals = np.zeros((surveys, sum(statistic.size for statistic in pipeline.statistics)))
    with progress.stage("Drawing surveys", surveys * n_maps) as advance:
        for (_, _, users), (values,) in zip(pieces, results, strict=True):
            np.add.at(totals, users, values.astype(float))
            advance(len(users))
    return totals / n_maps


def check_survey_size(n_maps: int, surveys: int | None) -> None:
    whole_number("n_maps", n_maps, 1, 10**5)
    whole_number(
        "surveys x n_maps",
        n_maps * whole_number("surveys", 1 if surveys is None else surveys),
        1,
        3 * MAX_DRAWS,
    )


def forecast(
    suite: Suite,
    measures: Measures | None = None,
    survey: Survey | str = "lsst",
    *,
    n_maps: int | None = None,
    area_deg2: float | None = None,
    surveys: int | None = None,
    estimator: str | None = None,
    fiducial: Cosmology | None = None,
    protocol: str = "held-out",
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

    Templates give a result for each statistic, and the emulator one for all together. The other
    arguments are those of `measure` and `evaluate`.

    Parameters
    ----------
    n_maps, area_deg2
        The size of a survey, by either one. By default, the paper's 37 maps.
    surveys
        How many to draw. By default, the paper's 10,000, or 1,000 for the emulator.
    fiducial
        The true cosmology: (omega_m, sigma_8), or a mapping. By default, (0.26, 0.8).
    protocol
        ``held-out`` or ``paper``.
    output
        A JSON file for the result. The run then saves as it goes, and carries on if it is repeated.
    """
    expect(suite, Suite, "wl.open_suite(path)")
    run = Run(threads, device, executor).writing(output, overwrite, suite.files)
    one_of("protocol", protocol, ("held-out", "paper"))
    suite, run = ready(suite, run, skip_unreadable)
    index = fiducial_index(suite.parameters, fiducial)
    model = suite[index]
    truth = dict(model.parameters)
    pipeline = make_pipeline(suite, measures, survey, bins, boundary, seed, pairs)
    if area_deg2 is not None:
        if n_maps is not None:
            raise InputError("give a survey's area or its number of maps, not both")
        n_maps = max(round(pipeline.survey.maps_in(area_deg2)), 1)
    n_maps = PAPER_MAPS if n_maps is None else n_maps
    check_survey_size(n_maps, surveys)
    with started(suite, pipeline, bins, run) as (pipelines, run):
        measured, signals = measure_many(suite, pipelines, run, index, keep_signals=[""])
        summaries = measured[""]
        choice = EstimatorChoice(
            estimator or usual_estimator(summaries), covariance, truth, threads, device
        )
        surveys = int(surveys or (PAPER_SURVEYS if choice.name == "template" else EMULATOR_SURVEYS))
        check_survey_size(n_maps, surveys)
        position = fiducial_index(summaries.parameters, truth)
        if choice.name == "emulator" and reaches(summaries)[position] > 0.9:
            warn(
                "the fiducial is at the edge of the simulated region, where the prior "
                "biases every estimate; choose another with `fiducial=`"
            )
        train, test = train_and_test(summaries, protocol)
        allowed = test.realisations[position]
        y = draw_surveys(pipelines[""], model, signals[""], allowed, n_maps, surveys, run)
        scores = {}
        for label, names in choice.groups(train).items():
            built = choice.built_on(train.select(*names))
            scores[label] = score(built, y[:, train.columns(*names)], truth, n_maps)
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
