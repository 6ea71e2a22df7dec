"""Every table and figure of the paper from one suite."""

import hashlib
import json
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from wlpeaks import plots
from wlpeaks._runtime import progress
from wlpeaks._runtime.outputs import check_output, write_json, write_text
from wlpeaks._runtime.run import Run
from wlpeaks._types import Cosmology, PathLike
from wlpeaks.errors import DataWarning, InputError, expect
from wlpeaks.inference.estimators import EstimatorChoice
from wlpeaks.paper import experiments, networks, report
from wlpeaks.paper.claims import verdicts
from wlpeaks.paper.experiments import NOISY
from wlpeaks.paper.figures import CAPTIONS, make_figures
from wlpeaks.paper.results import HELD_OUT, Results, attempt
from wlpeaks.paper.setups import LEFT_OUT, TABLE_1
from wlpeaks.paper.trends import one_at_a_time
from wlpeaks.parameters import FIDUCIAL, fiducial_index
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.suites.mocks.suite import mock_suite
from wlpeaks.suites.suite import Suite
from wlpeaks.workflows.binning import prepared
from wlpeaks.workflows.forecasting import PAPER_MAPS, PAPER_SURVEYS, check_survey_size
from wlpeaks.workflows.measuring import measure_many, ready

STAGES = "stages.sqlite"
_WRITTEN = ".written.json"
_PICTURES = [f"{name}.{kind}" for name in CAPTIONS for kind in ("png", "pdf")]
_FILES = ["table.csv", "table.md", "report.html", *_PICTURES]
_MOCK_NOTICE = (
    "These results are from halo-model mock maps. They are not a reproduction "
    "of the paper's numbers."
)


def _digests(folder: Path) -> dict[str, str]:
    return {
        n: hashlib.sha256((folder / n).read_bytes()).hexdigest()
        for n in _FILES
        if (folder / n).is_file()
    }


def _check_replaceable(
    folder: Path, names: set[str], overwrite: bool, inputs: list[PathLike]
) -> None:
    """A repeated run may replace its own files, unless they were edited or hold more networks."""
    record = folder / _WRITTEN
    written = json.loads(record.read_text()) if record.is_file() else {"files": {}, "networks": []}
    ours = (
        written["files"].items() & _digests(folder).items()
        if names >= set(written["networks"])
        else set()
    )
    for name in _FILES:
        check_output(folder / name, overwrite or name in dict(ours), inputs)


def _write(folder: Path, results: Results, figures: dict[str, Any], notice: str) -> None:
    for name in _PICTURES:
        if (figure := figures.get(Path(name).stem)) is None:
            (folder / name).unlink(missing_ok=True)
        else:
            plots.save(figure, folder / name, overwrite=True)
    pictures = {name: folder / f"{name}.png" for name in figures}
    write_text(folder / "table.csv", report.as_csv(results), True)
    write_text(folder / "table.md", report.as_markdown(results, notice), True)
    write_text(folder / "report.html", report.as_html(results, notice, pictures), True)


@contextmanager
def _noting_warnings(messages: list[str]) -> Iterator[None]:
    """Keep each warning for the report, whatever the caller's filters, and give it once at the end."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            yield
    finally:
        distinct = {str(each.message): each.category for each in caught}
        messages += distinct
        for message, category in distinct.items():
            warnings.warn(message, category, stacklevel=4)


def _settings(
    suite: Suite, summaries: dict[str, Summaries], given: dict[str, Any]
) -> dict[str, Any]:
    found = {"wlpeaks": version("wlpeaks"), "suite": suite.name, "cosmologies": len(suite)}
    found |= {"maps": suite.n_maps, **given}
    found["multiscale surveys"] = experiments.emulator_surveys(given["surveys"])
    for setup in ("noiseless", *NOISY):
        pipeline = summaries[setup].pipeline
        assert pipeline is not None
        found[setup] = pipeline.survey.describe()
        found[f"{setup} bins"] = "; ".join(
            f"{s.name}: {s.size} from {s.axes[0][0]:.3g} to {s.axes[0][-1]:.3g}"
            for s in pipeline.statistics
        )
    return found | {"maps left out": "; ".join(summaries["noiseless"].skipped) or "none"}


def _score_networks(results: Results, trained: dict[str, Any], suite: Suite) -> list[Any]:
    """It returns the matches of the interpretable network's kernels, if that learned anything."""
    for name, network in trained.items():
        network.warn_if_useless()
        results.settings[name] = networks.describe(network)
        if name in networks.TABLE_NETWORKS:
            job = partial(networks.test_score, network, suite)
            results.table["noiseless", name, HELD_OUT] = attempt(name, job)
    if "interpretable" not in trained or not any(trained["interpretable"].learned.values()):
        return []
    from wlpeaks.cnn import inspect_kernels

    return inspect_kernels(trained["interpretable"].kernels)


def reproduce(
    suite: Suite | None,
    output: PathLike,
    *,
    cnn: bool = False,
    checkpoints: Sequence[PathLike] = (),
    recipe: str = "paper",
    n_maps: int = PAPER_MAPS,
    surveys: int = PAPER_SURVEYS,
    fiducial: Cosmology | None = None,
    seed: int = 0,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    threads: int | None = None,
    device: str | None = None,
    executor: Executor | None = None,
) -> Results:
    """Write Table 1, Figures 1 to 3, a verdict on each claim and report.html into a folder.

    Finished stages are kept there, so a repeated call carries on. With no suite, it uses mocks.

    Parameters
    ----------
    cnn
        Whether to train the networks, with this `recipe`.
    checkpoints
        Networks that are trained already.
    n_maps, surveys, fiducial
        The noisy surveys, as in `forecast`.
    """
    folder = Path(output)
    suite = suite or mock_suite(48, 256, seed=seed)
    expect(suite, Suite, "wl.open_suite(path)")
    check_survey_size(n_maps, surveys)
    if not set(FIDUCIAL) <= set(suite.parameters):
        raise InputError(
            f"the paper's experiments need omega_m and sigma_8, which {suite.name} lacks"
        )
    with suppress(InputError):
        suite = suite.without(LEFT_OUT)
    results = Results()
    untrained = "give `cnn=True` or `checkpoints=`"
    results.table = {(*key, HELD_OUT): untrained for key in TABLE_1 if key[0] == "noiseless"}
    with ExitStack() as journal:
        with _noting_warnings(results.warnings):
            suite, run = ready(suite, Run(threads, device, executor), skip_unreadable)
            index = fiducial_index(suite.parameters, fiducial)
            centre = dict(suite[index].parameters)
            pipelines = experiments.pipelines_for(suite, seed)
            trained = networks.given_networks(checkpoints, suite, device)
            names = {*trained, *(networks.NETWORKS if cnn else ())}
            _check_replaceable(folder, names, overwrite, [*suite.files, *checkpoints])
            how = EstimatorChoice("paper", "varying", centre, threads, device)
            given = {
                "seed": seed,
                "maps per survey": n_maps,
                "surveys": surveys,
                "fiducial": centre,
            }
            run = replace(run, output=folder / STAGES, overwrite=overwrite)
            run = journal.enter_context(
                run.resuming(given | {"maps": suite.fingerprint()}, forever=True)
            )

            binned = prepared(suite, pipelines, None, run)
            summaries, signals = measure_many(suite, binned, run, index, keep_signals=NOISY)
            results.settings = _settings(suite, summaries, given)
            progress.note("Scoring the noiseless experiments")
            experiments.score_noiseless(results, summaries, how)
            for setup, maps in signals.items():
                drawer = experiments.NoisySurveys(suite[index], maps, n_maps, run)
                experiments.score_noisy(results, setup, summaries, drawer, how, surveys)
            if cnn:
                training = {"recipe": recipe, "seed": seed, "threads": threads, "device": device}
                networks.train_missing(trained, suite, folder, overwrite, **training)
            kernels = _score_networks(results, trained, suite)
            networks.score_alike(results, summaries["noiseless"])
            trends = one_at_a_time(summaries["des"], centre, n_maps, seed)
            results.claims = verdicts(results, kernels, trends)
            figures = make_figures(results, kernels, trends, centre)
        _write(folder, results, figures, _MOCK_NOTICE if suite.geometry.mock_redshifts else "")
        write_json(
            folder / _WRITTEN, {"files": _digests(folder), "networks": sorted(trained)}, True
        )
    return results
