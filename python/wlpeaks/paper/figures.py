"""What goes into each of the paper's figures."""

from typing import TYPE_CHECKING

from wlpeaks import plots
from wlpeaks.inference.scores import Evaluation
from wlpeaks.paper.experiments import SCAN_MEASURES
from wlpeaks.paper.networks import TABLE_NETWORKS
from wlpeaks.paper.results import HELD_OUT, Results
from wlpeaks.paper.trends import SURVEYS, Trends
from wlpeaks.parameters import FIDUCIAL
from wlpeaks.plots.paper import steepness_figure, survey_histograms
from wlpeaks.plots.style import Figure, label

if TYPE_CHECKING:
    from wlpeaks.cnn.kernels import KernelMatch

CAPTIONS = {
    "figure1": "The networks' predictions for held-out maps: the mean and scatter at each true value. "
    "Dashed lines mark the fiducial.",
    "figure2": "Predictions from peak height and steepness for held-out noiseless maps, with the paper's "
    "estimator, and their RMSE against resolution. Every panel has the scan's bins, so those on the left "
    "are its first point. The top row of kernels needs an interpretable network that has learned.",
    "figure3": f"Histograms of {SURVEYS} des surveys at four values of Ω_m (top) and of σ_8 (bottom), with "
    "the other at the fiducial's, over their ratio to the fiducial. The means are the emulator's, and the "
    "scatter is that of the nearest simulation's maps.",
}


def _figure_3(trends: Trends, centre: dict[str, float]) -> Figure:
    def title(point: dict[str, float]) -> str:
        return ", ".join(f"{label(name)} = {point[name]:.3f}" for name in FIDUCIAL)

    rows = [
        {title(centre | {name: value}): surveys for value, surveys in by_value.items()}
        for name, by_value in trends.surveys.items()
    ]
    return survey_histograms(rows, trends.fiducial, trends.edges)


def make_figures(
    results: Results, kernels: list["KernelMatch"], trends: Trends | None, centre: dict[str, float]
) -> dict[str, Figure]:
    figures = {}
    outcomes = {name: results.table["noiseless", name, HELD_OUT] for name in TABLE_NETWORKS}
    if networks := {name: own for name, own in outcomes.items() if isinstance(own, Evaluation)}:
        figures["figure1"] = plots.predictions(networks, centre)
    scan = {name: results.scanned(name, HELD_OUT) for name in SCAN_MEASURES}
    if pixels := set.intersection(*map(set, scan.values())):
        finest = {name: by_pixel[min(pixels)] for name, by_pixel in scan.items()}
        figures["figure2"] = steepness_figure(kernels[:6], finest, scan, centre)
    return figures | ({"figure3": _figure_3(trends, centre)} if trends else {})
