"""The layouts of the paper's figures 2 and 3."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from wlpeaks._types import Array
from wlpeaks.inference.scores import Evaluation
from wlpeaks.parameters import FIDUCIAL
from wlpeaks.plots.kernels import draw_kernel
from wlpeaks.plots.results import draw_predictions, make_equal
from wlpeaks.plots.style import COLOURS, label, style_axes

if TYPE_CHECKING:
    from wlpeaks.cnn.kernels import KernelMatch

_FEWEST_PEAKS = 1.0  # In a map's bin, for a ratio to it.


def steepness_figure(
    kernels: Sequence["KernelMatch"],
    scores: Mapping[str, Evaluation],
    scan: Mapping[str, Mapping[float, Evaluation]],
    fiducial: Mapping[str, float],
) -> Figure:
    """Learned kernels if there are any; predicted against true; and RMSE against pixel size."""
    height = 6 + 1.9 if kernels else 6
    figure = Figure(figsize=(3.4 * (len(scores) + 1), height), layout="constrained")
    lower: Figure | SubFigure = figure
    if kernels:
        upper, lower = figure.subfigures(2, height_ratios=[1.9, 6], squeeze=False).flat
        for ax, match in zip(upper.subplots(1, len(kernels)), kernels, strict=True):
            draw_kernel(ax, match, max(np.abs(m.kernel).max() for m in kernels))
        upper.suptitle("The strongest learned kernels (channel: strength; best match)", fontsize=10)
    axes = style_axes(lower.subplots(2, len(scores) + 1, squeeze=False))
    for row, name in zip(axes, FIDUCIAL, strict=True):
        for ax, (method, score), colour in zip(row, scores.items(), COLOURS, strict=False):
            draw_predictions(ax, score, name, colour, fiducial)
            ax.set_title(method if name == "omega_m" else "")
        make_equal(row[:-1])
        for (method, by_pixel), colour, marker in zip(scan.items(), COLOURS, "os^", strict=False):
            errors = [score.rmse[name] for score in by_pixel.values()]
            row[-1].plot(
                list(by_pixel), errors, marker=marker, markersize=4, color=colour, label=method
            )
        row[-1].set(xlabel="pixel size [arcmin]", ylabel=f"RMSE of {label(name)}", ylim=(0, None))
    axes[0, -1].legend(frameon=False)
    return figure


def _draw_surveys(
    upper: Axes, lower: Axes, edges: Array, surveys: Mapping[str, Array], reference: Array
) -> None:
    centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    # The outer bins are open-ended if the edges came from the data.
    inner = np.s_[1:-1] if np.ptp(widths) > 1e-9 else np.s_[:]
    divisor = np.where(reference >= _FEWEST_PEAKS, reference, np.nan)
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(surveys)))
    for (name, counts), colour in zip(surveys.items(), colours, strict=True):
        for ax, values in [(upper, counts / widths), (lower, counts / divisor)]:
            ax.plot(centres[inner], values[:, inner].T, color=colour, alpha=0.12, linewidth=0.6)
        upper.plot([], [], color=colour, label=name)
    lower.axhline(1, color="0.4", linestyle="--", linewidth=0.7)
    upper.set_ylim(0, 1.3 * upper.get_ylim()[1])
    upper.tick_params(labelbottom=False)


def survey_histograms(
    rows: Sequence[Mapping[str, Mapping[str, Array]]],
    fiducial: Mapping[str, Array],
    edges: Mapping[str, Array],
) -> Figure:
    """A panel for each row and measure, over its ratio to the fiducial's mean.

    `rows[i][cosmology][measure]` is (surveys, bins).
    """
    figure = Figure(figsize=(4.3 * len(edges), 4.4 * len(rows)), layout="constrained")
    heights = [2.2, 1] * len(rows)
    grid = figure.subplots(
        len(heights), len(edges), squeeze=False, sharex="col", height_ratios=heights
    )
    axes = style_axes(grid)
    for uppers, lowers, cosmologies in zip(axes[::2], axes[1::2], rows, strict=True):
        for upper, lower, measure in zip(uppers, lowers, edges, strict=True):
            surveys = {name: own[measure] for name, own in cosmologies.items()}
            _draw_surveys(upper, lower, edges[measure], surveys, fiducial[measure])
            lower.set_xlabel(label(measure))
            lower.tick_params(labelbottom=True)
        uppers[0].set_ylabel("peaks per map and unit value")
        lowers[0].set_ylabel("over the fiducial")
        uppers[0].legend(frameon=False, fontsize=8)
    return figure
