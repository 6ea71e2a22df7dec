"""The paper's peak experiments, which all come from one pass over the suite."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from wlpeaks._runtime.run import Run
from wlpeaks._types import Array
from wlpeaks.errors import InputError, warn
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.estimators import EstimatorChoice
from wlpeaks.inference.scores import Evaluation
from wlpeaks.paper.setups import scan_edges
from wlpeaks.parameters import fiducial_index
from wlpeaks.sky.maps import known_scale
from wlpeaks.statistics.paper_bins import paper_edges
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.presets import MULTISCALE, statistics_from
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.suites.suite import Model, Suite
from wlpeaks.workflows.evaluation import evaluate, score, train_and_test
from wlpeaks.workflows.forecasting import draw_surveys
from wlpeaks.workflows.measuring import make_pipeline

PROTOCOLS = ("paper", "held-out")
NOISY = ("des", "lsst")
NOISELESS_MEASURES = ("height", "laplace1", "laplace2", "roberts")
NOISY_MEASURES = ("height", "sobel", "sobel_published")
SCAN_MEASURES = ("height", "roberts")
# The Methods' checks: each moves the paper's first edge by a shift, and scales its bin width.
BIN_CHANGES = {"shifted": (0.005, 1), "narrower": (0, 0.8), "wider": (0, 1.25), "from 0": (0.03, 1)}

Outcome = Evaluation | str  # A result, or why there is none.


@dataclass
class Results:
    # By (set-up, method, protocol).
    table: dict[tuple[str, str, str], Outcome] = field(default_factory=dict)
    # By (set-up, method, change).
    checks: dict[tuple[str, str, str], Outcome] = field(default_factory=dict)
    # By (measure, pixel size).
    scan: dict[tuple[str, float], Outcome] = field(default_factory=dict)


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


def attempt(what: str, compute: Callable[[], Evaluation]) -> Outcome:
    """One experiment that the suite cannot support does not stop the others."""
    try:
        return compute()
    except InputError as error:
        warn(f"{what} was not run: {error}")
        return str(error)


def score_noiseless(
    results: Results, summaries: dict[str, Summaries], how: EstimatorChoice
) -> None:
    run = partial(
        evaluate,
        estimator="paper",
        protocol="held-out",
        fiducial=how.fiducial,
        threads=how.threads,
        device=how.device,
    )
    for name in summaries["noiseless"].blocks:
        one = summaries["noiseless"].select(name)
        measure, _, change = name.partition(", ")
        if change:
            results.checks["noiseless", measure, change] = attempt(name, partial(run, one))
            continue
        for protocol in PROTOCOLS:
            results.table["noiseless", name, protocol] = attempt(
                name, partial(run, one, protocol=protocol)
            )
        results.checks["noiseless", name, "fixed covariance"] = attempt(
            name, partial(run, one, covariance="fixed")
        )
    for key, scan in summaries.items():
        if (
            key.startswith("scan")
            and scan.pipeline
            and (pixel := scan.pipeline.survey.pixel_arcmin)
        ):
            for name in SCAN_MEASURES:
                results.scan[name, pixel] = attempt(
                    f"{name} at {pixel:.2g} arcmin", partial(run, scan.select(name))
                )


@dataclass
class NoisySurveys:
    """Draws and scores the surveys of one set-up at the fiducial."""

    model: Model
    signals: Array
    n_maps: int
    run: Run
    _drawn: dict[tuple[Pipeline, str], Array] = field(default_factory=dict)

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
            ).vectors
        y = self._drawn[pipeline, protocol][:, summaries.columns(*names)]
        return score(fit, y, dict(self.model.parameters), self.n_maps)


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
    fixed = EstimatorChoice("paper", "fixed", how.fiducial, how.threads, how.device)
    for name in NOISY_MEASURES:
        run = partial(drawer.score, single, [name], surveys=surveys)
        for protocol in PROTOCOLS:
            results.table[setup, name, protocol] = attempt(
                f"{setup} {name}", partial(run, protocol, how)
            )
        results.checks[setup, name, "fixed covariance"] = attempt(
            f"{setup} {name}", partial(run, "held-out", fixed)
        )
    for protocol in PROTOCOLS:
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
