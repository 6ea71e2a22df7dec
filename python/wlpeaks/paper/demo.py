"""The main job on a small mock suite: height against steepness, and then posteriors."""

from pathlib import Path

from wlpeaks import plots
from wlpeaks._runtime.outputs import check_output
from wlpeaks._runtime.run import Run
from wlpeaks.inference.emulator import Emulator
from wlpeaks.inference.posterior import Posterior
from wlpeaks.inference.scores import Evaluation
from wlpeaks.parameters import FIDUCIAL, fiducial_index, with_s8
from wlpeaks.statistics.peaks import find_peaks
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.suites.mocks.suite import mock_suite
from wlpeaks.workflows.binning import prepared
from wlpeaks.workflows.evaluation import evaluate
from wlpeaks.workflows.hiding import Hiding
from wlpeaks.workflows.measuring import make_pipeline, measure_many

MEASURES = ("height", "laplace1", "roberts")
FILES = ("summaries.h5", "peaks.png", "histograms.png", "predictions.png", "contours.png")


def _posteriors(noisy: Summaries) -> dict[str, Posterior]:
    """For one survey of all the fiducial's held-out maps, by emulators that have seen none of it."""
    hiding = Hiding.of(noisy)
    position = fiducial_index(noisy.parameters)
    is_test = hiding.held_out()
    train = noisy.with_rows(~is_test).without(noisy.model(position))
    rows = noisy.with_rows(is_test).values[position]
    choices = {
        "power spectrum": ["power"],
        "peak height": list(noisy.blocks)[:1],
        "multiscale height and steepness": list(noisy.blocks),
    }
    return {
        title: Emulator(train.select(*names)).posterior(
            rows.mean(axis=0)[noisy.columns(*names)], len(rows), quiet=True
        )
        for title, names in choices.items()
    }


def run_demo(
    folder: Path, *, seed: int = 0, threads: int | None = None, overwrite: bool = False
) -> tuple[dict[str, Evaluation], dict[str, Posterior]]:
    """Write FILES into the folder. Return the noiseless errors, and the posteriors of an lsst survey."""
    paths = {name: check_output(folder / name, overwrite) for name in FILES}
    suite = mock_suite(24, 120, pixels=512, field_deg=1.75, seed=seed)
    pipelines = {
        "noiseless": make_pipeline(suite, MEASURES, "noiseless"),
        "lsst": make_pipeline(suite, "multiscale", "lsst", seed=seed),
    }
    run = Run(threads)
    summaries, _ = measure_many(suite, prepared(suite, pipelines, 8, run), run)
    noiseless = summaries["noiseless"]
    noiseless.save(paths["summaries.h5"], overwrite=overwrite)
    scores = {name: evaluate(noiseless.select(name), threads=threads) for name in MEASURES}
    posteriors = _posteriors(summaries["lsst"])
    kappa = suite[fiducial_index(suite.parameters)].load(0)
    figures = {
        "peaks.png": plots.peak_map(kappa, find_peaks(kappa, MEASURES), "A mock map and its peaks"),
        "histograms.png": plots.histograms(noiseless),
        "predictions.png": plots.predictions(scores),
        "contours.png": plots.corner(posteriors, [*FIDUCIAL, "S8"], truth=with_s8(FIDUCIAL)),
    }
    for name, figure in figures.items():
        plots.save(figure, paths[name], overwrite=overwrite)
    return scores, posteriors
