"""Histograms, and predictions against the truth."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.inference.scores import Evaluation
from wlpeaks.parameters import with_s8
from wlpeaks.plots.style import COLOURS, add_remarks, label, panels
from wlpeaks.statistics.statistic import Curve, Statistic
from wlpeaks.statistics.summaries import Summaries


def _draw_histogram(ax: Axes, statistic: Statistic, means: Array, shades: Array) -> None:
    edges = np.array(statistic.edges)
    for density, shade in zip(means / np.diff(edges), shades, strict=True):
        ax.stairs(np.where(density > 0, density, np.nan), edges, baseline=None, color=shade)
    ax.set(
        xlabel=label(statistic.name),
        ylabel=f"{statistic.counted} per map and unit value",
        yscale="log",
    )
    if len(edges) > 4:  # The outer bins reach far out to catch the rarest values.
        margin = 0.15 * (edges[-2] - edges[1])
        ax.set_xlim(max(edges[0], edges[1] - margin), min(edges[-1], edges[-2] + margin))


def _draw_curve(ax: Axes, statistic: Statistic, curve: Curve, means: Array, shades: Array) -> None:
    for values, shade in zip(means[:, curve.columns], shades, strict=True):
        ax.plot(curve.places, values, ".-", color=shade, linewidth=1)
    ax.set(xlabel=f"{label(statistic.name)}: {curve.along}", ylabel=curve.name)
    if (means[:, curve.columns] > 0).all() and np.ptp(np.log10(means[:, curve.columns])) > 1:
        ax.set_yscale("log")


def histograms(summaries: Summaries) -> Figure:
    """Each statistic's mean histogram or curves in every cosmology, coloured by S8."""
    if summaries.pipeline is None or not summaries.parameters:
        raise InputError("only the summaries of a measured suite have histograms to plot")
    parameters = with_s8(summaries.parameters)
    name = "S8" if "S8" in parameters else next(iter(parameters))
    colours = ScalarMappable(Normalize(), colormaps["viridis"])
    shades = colours.to_rgba(parameters[name])
    shown = [
        (s, curve)
        for s in summaries.pipeline.statistics
        for curve in ([None] if s.is_histogram and s.against is None else s.curves)
    ]
    if not shown:
        raise InputError("these summaries have no histogram of one measure to plot")
    figure, grid = panels(-(-len(shown) // 3), min(len(shown), 3), 3.9, 3.3)
    axes = grid.ravel()
    for ax in axes[len(shown) :]:
        ax.set_visible(False)
    means = np.array([rows.mean(axis=0) for rows in summaries.values])
    for ax, (statistic, curve) in zip(axes, shown, strict=False):
        own = means[:, summaries.blocks[statistic.name]]
        if curve is None:
            _draw_histogram(ax, statistic, own, shades)
        else:
            _draw_curve(ax, statistic, curve, own, shades)
    figure.colorbar(colours, ax=grid, label=label(name), pad=0.02)
    return figure


def draw_predictions(
    ax: Axes, score: Evaluation, name: str, colour: str, fiducial: Mapping[str, float] | None = None
) -> None:
    """The mean and scatter of the predictions at each true value."""
    true = score.true[name]
    predicted = score.predicted[name]
    values, group, counts = np.unique(true, return_inverse=True, return_counts=True)
    means = np.bincount(group, predicted) / counts
    scatter = np.sqrt(np.bincount(group, (predicted - means[group]) ** 2) / counts)
    ax.axline((values[0], values[0]), slope=1, color="0.6", linewidth=0.8, zorder=0)
    ax.errorbar(values, means, scatter, fmt="o", markersize=2.5, linewidth=0.9, color=colour)
    ax.text(0.05, 0.94, f"RMSE {score.rmse[name]:.4f}", transform=ax.transAxes, va="top")
    ax.set(xlabel=f"true {label(name)}", ylabel=f"predicted {label(name)}")
    if fiducial and name in fiducial:
        for line in (ax.axhline, ax.axvline):
            line(fiducial[name], color="0.4", linestyle="--", linewidth=0.7, zorder=0)


def make_equal(axes: Iterable[Axes]) -> None:
    """Square panels, all with one range on both axes."""
    axes = list(axes)
    ends = [end for ax in axes for end in (*ax.get_xlim(), *ax.get_ylim())]
    for ax in axes:
        ax.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)), box_aspect=1)


def shown_parameters(score: Evaluation) -> list[str]:
    """Those that vary, without S8 where it only follows from the others."""
    names = [name for name, values in score.true.items() if np.ptp(values) > 0] or list(score.true)
    return [name for name in names if name != "S8" or "sigma_8" not in names]


def predictions(
    scores: Evaluation | Mapping[str, Evaluation], fiducial: Mapping[str, float] | None = None
) -> Figure:
    """Predicted against true: a column for each method and a row for each parameter.

    Dashed lines mark any `fiducial` values.
    """
    scores = {"": scores} if isinstance(scores, Evaluation) else scores
    names = shown_parameters(next(iter(scores.values())))
    figure, axes = panels(len(names), len(scores), sharex="row", sharey="row")
    for i, (method, score) in enumerate(scores.items()):
        axes[0, i].set_title(label(method))
        for ax, name in zip(axes[:, i], names, strict=True):
            draw_predictions(ax, score, name, COLOURS[i % len(COLOURS)], fiducial)
    for row in axes:
        make_equal(row)
    add_remarks(figure, (remark for score in scores.values() for remark in score.remarks))
    return figure
