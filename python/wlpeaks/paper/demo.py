"""The main job on a small mock suite: height against steepness."""

from pathlib import Path

from wlpeaks import plots
from wlpeaks.inference.evaluation import evaluate
from wlpeaks.inference.scores import Evaluation
from wlpeaks.mocks.suite import mock_suite
from wlpeaks.outputs import check_output
from wlpeaks.parameters import fiducial_index
from wlpeaks.statistics.measuring import measure
from wlpeaks.statistics.peaks import find_peaks

MEASURES = ("height", "laplace1", "roberts")
FILES = ("summaries.h5", "peaks.png", "histograms.png", "predictions.png")


def run_demo(
    folder: Path, *, seed: int = 0, threads: int | None = None, overwrite: bool = False
) -> dict[str, Evaluation]:
    """Write FILES into the folder, and return each measure's errors on held-out maps."""
    paths = {name: check_output(folder / name, overwrite) for name in FILES}
    suite = mock_suite(32, 72, pixels=512, field_deg=1.75, seed=seed)
    summaries = measure(suite, MEASURES, seed=seed, threads=threads)
    summaries.save(paths["summaries.h5"], overwrite=overwrite)
    scores = {name: evaluate(summaries.select(name), threads=threads) for name in MEASURES}
    kappa = suite[fiducial_index(suite.parameters)].load(0)
    figures = {
        "peaks.png": plots.peak_map(kappa, find_peaks(kappa, MEASURES), "A mock map and its peaks"),
        "histograms.png": plots.histograms(summaries),
        "predictions.png": plots.predictions(scores),
    }
    for name, figure in figures.items():
        plots.save(figure, paths[name], overwrite=overwrite)
    return scores
