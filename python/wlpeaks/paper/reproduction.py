"""Every table and figure of the paper from one suite."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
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
from wlpeaks.errors import InputError, expect
from wlpeaks.inference.estimators import EstimatorChoice
from wlpeaks.paper import experiments, networks, report
from wlpeaks.paper.experiments import NOISY, Results
from wlpeaks.paper.figures import CAPTIONS, make_figures
from wlpeaks.paper.setups import LEFT_OUT, TABLE_1
from wlpeaks.parameters import FIDUCIAL, fiducial_index
from wlpeaks.suites.mocks.halo_model import HaloModel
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


def _write(
    folder: Path, results: Results, figures: dict[str, Any], settings: dict[str, Any], notice: str
) -> None:
    for name in _PICTURES:
        if (figure := figures.get(Path(name).stem)) is None:
            (folder / name).unlink(missing_ok=True)
        else:
            plots.save(figure, folder / name, overwrite=True)
    pictures = {name: folder / f"{name}.png" for name in figures}
    write_text(folder / "table.csv", report.as_csv(results), True)
    write_text(folder / "table.md", report.as_markdown(results, notice), True)
    write_text(folder / "report.html", report.as_html(results, notice, pictures, settings), True)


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
    """Write Table 1, Figures 1 to 3, the side checks and report.html into a folder.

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
    suite, run = ready(suite, Run(threads, device, executor), skip_unreadable)
    index = fiducial_index(suite.parameters, fiducial)
    centre = dict(suite[index].parameters)
    pipelines = experiments.pipelines_for(suite, seed)
    trained = networks.given_networks(checkpoints, suite, device)
    names = {*trained, *(networks.NETWORKS if cnn else ())}
    _check_replaceable(folder, names, overwrite, [*suite.files, *checkpoints])
    run = replace(run, output=folder / STAGES, overwrite=overwrite)
    how = EstimatorChoice("paper", "varying", centre, threads, device)
    settings = {"seed": seed, "maps per survey": n_maps, "surveys": surveys, "fiducial": centre}
    results = Results(
        {
            (*key, "held-out"): "give `cnn=True` or `checkpoints=`"
            for key in TABLE_1
            if key[0] == "noiseless"
        }
    )

    with run.resuming(settings | {"maps": suite.fingerprint()}, forever=True) as run:
        binned = prepared(suite, pipelines, None, run)
        summaries, signals = measure_many(suite, binned, run, index, keep_signals=NOISY)
        progress.note("Scoring the noiseless experiments")
        experiments.score_noiseless(results, summaries, how)
        for setup, maps in signals.items():
            drawer = experiments.NoisySurveys(suite[index], maps, n_maps, run)
            experiments.score_noisy(results, setup, summaries, drawer, how, surveys)
        if cnn:
            networks.train_missing(
                trained,
                suite,
                folder,
                overwrite,
                recipe=recipe,
                seed=seed,
                threads=threads,
                device=device,
            )
        for name in set(trained) & set(networks.TABLE_NETWORKS):
            results.table["noiseless", name, "held-out"] = experiments.attempt(
                name, partial(networks.test_score, trained[name], suite)
            )
        kernels = []
        if "interpretable" in trained:
            from wlpeaks.cnn import inspect_kernels

            kernels = inspect_kernels(trained["interpretable"].kernels)
        settings = {
            "wlpeaks": version("wlpeaks"),
            "suite": suite.name,
            "cosmologies": len(suite),
            "maps": suite.n_maps,
        } | settings
        settings["multiscale surveys"] = experiments.emulator_surveys(surveys)
        settings |= {setup: pipelines[setup].survey.describe() for setup in ("noiseless", *NOISY)}
        settings["maps left out"] = "; ".join(summaries["noiseless"].skipped) or "none"
        figures = make_figures(results, summaries["des"], kernels, centre, n_maps, seed)
        notice = _MOCK_NOTICE if isinstance(suite[0].source, HaloModel) else ""
        _write(folder, results, figures, settings, notice)
        write_json(
            folder / _WRITTEN, {"files": _digests(folder), "networks": sorted(trained)}, True
        )
    return results
