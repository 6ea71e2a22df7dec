"""The paper's peak experiments, which all come from one pass over the suite."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from wlpeaks._runtime import progress
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.estimators import Estimator, EstimatorChoice, GivesPosteriors
from wlpeaks.inference.scores import Evaluation
from wlpeaks.paper.results import (
    COLUMNS,
    FIXED,
    HELD_OUT,
    SCATTER,
    UNSEEN,
    Outcome,
    Results,
    attempt,
)
from wlpeaks.paper.setups import scan_edges
from wlpeaks.parameters import FIDUCIAL, fiducial_index
from wlpeaks.sky.maps import known_scale
from wlpeaks.statistics.paper_bins import paper_edges
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.presets import MULTISCALE, statistics_from
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.suites.suite import Model, Suite
from wlpeaks.workflows.evaluation import evaluate, score, train_and_test
from wlpeaks.workflows.forecasting import Surveys, draw_surveys, reuse_variance
from wlpeaks.workflows.measuring import make_pipeline

NOISY = ("des", "lsst")
NOISELESS_MEASURES = ("height", "laplace1", "laplace2", "roberts")
NOISY_MEASURES = ("height", "sobel", "sobel_published")
SCAN_MEASURES = ("height", "roberts")
# The Methods' checks: each moves the paper's first edge by a shift, and scales its bin width.
BIN_CHANGES = {"shifted": (0.005, 1), "narrower": (0, 0.8), "wider": (0, 1.25), "from 0": (0.03, 1)}
_SHIFTS = 24
_SHIFTED_SURVEYS = 1000
_SHIFTED_POSTERIORS = 30


def _rebinned(measure: str) -> list[Statistic]:
    edges = paper_edges(measure)
    return [
        Statistic(
            measure, edges[0] + shift + scale * (edges - edges[0]), f"{measure}, bins {change}"
        )
        for change, (shift, scale) in BIN_CHANGES.items()
        if change != "from 0" or measure == "height"
    ]


def pipelines_for(suite: Suite, seed: int) -> dict[str, Pipeline]:
    native = known_scale(suite.geometry, None, "the paper's experiments")
    build = partial(make_pipeline, suite, seed=seed)
    noiseless = [Statistic(m, paper_edges(m)) for m in NOISELESS_MEASURES]
    pipelines = {
        "noiseless": build(noiseless + _rebinned("height") + _rebinned("roberts"), "noiseless")
    }
    for setup in NOISY:
        pipelines[setup] = build(
            [Statistic(m, None if m == "sobel" else paper_edges(m, setup)) for m in NOISY_MEASURES],
            Survey.of(setup).as_in_paper(),
        )
        survey = pipelines[setup].survey
        pipelines[f"{setup} {MULTISCALE}"] = Pipeline(
            survey, statistics_from(MULTISCALE, survey), seed=seed
        )
    for factor in np.unique(np.linspace(1, max(round(2 / native), 1), 10).round()):
        pixel = factor * native
        pipelines[f"scan {factor:g}"] = build(
            [Statistic(m, scan_edges(m, pixel)) for m in SCAN_MEASURES], Survey(pixel)
        )
    return pipelines


def score_noiseless(
    results: Results, summaries: dict[str, Summaries], how: EstimatorChoice
) -> None:
    def run(own: Summaries, column: str, covariance: str = "varying") -> Outcome:
        estimator, protocol = COLUMNS[column]
        where: dict[str, Any] = {
            "fiducial": how.fiducial,
            "threads": how.threads,
            "device": how.device,
        }
        job = partial(evaluate, own, estimator, protocol=protocol, covariance=covariance, **where)
        return attempt(next(iter(own.blocks)), job)

    every = summaries["noiseless"]
    results.table["noiseless", SCATTER, HELD_OUT] = attempt(SCATTER, partial(_guessing, every))
    for name in every.blocks:
        one = every.select(name)
        measure, _, change = name.partition(", ")
        for column in () if change else COLUMNS:
            results.table["noiseless", name, column] = run(one, column)
        for column in UNSEEN:
            outcome = run(one, column, "varying" if change else "fixed")
            results.checks["noiseless", measure, change or FIXED, column] = outcome
    for scan in (own for key, own in summaries.items() if key.startswith("scan")):
        assert scan.pipeline is not None and scan.pipeline.survey.pixel_arcmin is not None
        for name, column in product(SCAN_MEASURES, UNSEEN):
            key = (name, scan.pipeline.survey.pixel_arcmin, column)
            results.scan[key] = run(scan.select(name), column)


def _guessing(summaries: Summaries) -> Evaluation:
    """The errors of giving every held-out map the mean label."""
    test = train_and_test(summaries, HELD_OUT)[1]
    true = {name: test.per_map(name) for name in FIDUCIAL}
    return Evaluation.of(true, {name: np.full(len(own), own.mean()) for name, own in true.items()})


def _model_variance(
    fit: Estimator, y: Array, truth: dict[str, float], n_maps: int
) -> dict[str, float]:
    """What the estimator's own few maps add to the variance of the surveys' mean squared error.

    Some surveys are fitted again as if its means were off by their bootstrap error.
    """
    rows = fit.summaries.values[fiducial_index(fit.summaries.parameters, truth)]
    rng = np.random.default_rng(0)
    shifts = [rng.choice(rows, len(rows)).mean(axis=0) - rows.mean(axis=0) for _ in range(_SHIFTS)]
    some = y[: _SHIFTED_POSTERIORS if isinstance(fit, GivesPosteriors) else _SHIFTED_SURVEYS]
    with progress.reporting_to(None):
        scores = [score(fit, some + shift, truth, n_maps) for shift in shifts]
    return {name: float(np.var([s.rmse[name] ** 2 for s in scores])) for name in scores[0].rmse}


@dataclass
class NoisySurveys:
    """Draws and scores the surveys of one set-up at the fiducial."""

    model: Model
    signals: Array
    n_maps: int
    run: Run
    _drawn: dict[tuple[Pipeline, str], Surveys] = field(default_factory=dict)

    def score(
        self,
        summaries: Summaries,
        names: list[str],
        protocol: str,
        how: EstimatorChoice,
        surveys: int,
    ) -> Evaluation:
        pipeline = summaries.pipeline
        assert pipeline is not None
        train, test = train_and_test(summaries, protocol)
        fit = how.built_on(train.select(*names))
        if (pipeline, protocol) not in self._drawn:
            allowed = test.realisations[fiducial_index(test.parameters, self.model.parameters)]
            self._drawn[pipeline, protocol] = draw_surveys(
                pipeline,
                self.model,
                self.signals,
                allowed,
                self.n_maps,
                surveys,
                self.run,
            )
        drawn, truth = self._drawn[pipeline, protocol], dict(self.model.parameters)
        y = drawn.vectors[:, summaries.columns(*names)]
        found = score(fit, y, truth, self.n_maps)
        of_model = _model_variance(fit, y, truth, self.n_maps)
        variances = {
            name: reuse_variance(errors, drawn.members) + of_model[name]
            for name, errors in found.errors.items()
        }
        return replace(found, reuse_variance=variances)


def score_noisy(
    results: Results,
    setup: str,
    summaries: dict[str, Summaries],
    drawer: NoisySurveys,
    how: EstimatorChoice,
    surveys: int,
) -> None:
    single = summaries[setup]
    many = summaries[f"{setup} {MULTISCALE}"]
    for name in NOISY_MEASURES:
        for column, (estimator, protocol) in COLUMNS.items():
            run = partial(drawer.score, single, [name], protocol, surveys=surveys)
            choice = replace(how, name=estimator)
            results.table[setup, name, column] = attempt(f"{setup} {name}", partial(run, choice))
            if column in UNSEEN:
                fixed = partial(run, replace(choice, covariance="fixed"))
                results.checks[setup, name, FIXED, column] = attempt(f"{setup} {name}", fixed)
    for protocol in ("paper", HELD_OUT):
        run = partial(
            drawer.score,
            many,
            list(many.blocks),
            protocol,
            EstimatorChoice("emulator"),
            emulator_surveys(surveys),
        )
        results.table[setup, MULTISCALE, protocol] = attempt(f"{setup} {MULTISCALE}", run)


def emulator_surveys(surveys: int) -> int:
    """A multiscale survey costs ten times as much, so there are a tenth as many, but at least 100."""
    return max(surveys // 10, min(surveys, 100))
