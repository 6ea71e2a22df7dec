"""Posteriors and their coverage."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from wlpeaks._types import Array
from wlpeaks.inference.posterior import Posterior
from wlpeaks.inference.sampling import effective_size
from wlpeaks.inference.scores import Evaluation
from wlpeaks.plots.style import COLOURS, add_remarks, label, panels

_CELLS = 120
_TRUTH_STYLE = {"color": "0.3", "linestyle": "--", "linewidth": 0.7}


def _density(posterior: Posterior, names: Sequence[str]) -> tuple[list[Array], Array]:
    """A smoothed histogram along the posterior's principal axes, and the parameters at its cells."""
    points = np.array([posterior.samples[name] - posterior.mean[name] for name in names])
    variances, axes = np.linalg.eigh(points * posterior.weights @ points.T)
    axes = axes * np.sqrt(np.maximum(variances, 1e-12 * variances.max()))
    edges = np.linspace(-5, 5, _CELLS + 1)
    counts = np.histogramdd(
        np.linalg.solve(axes, points).T, [edges] * len(names), weights=posterior.weights
    )[0]
    width = np.clip(0.75 * effective_size(posterior.weights) ** -0.2, 0.1, 0.25)
    cells = np.array(np.meshgrid(*[(edges[1:] + edges[:-1]) / 2] * len(names), indexing="ij"))
    # Smoothing adds to the variance, which shrinking the cells takes away again.
    places = np.tensordot(axes, cells, 1) / np.hypot(1, width)
    smoothed = ndimage.gaussian_filter(counts, width / (edges[1] - edges[0]), mode="constant")
    values = [place + posterior.mean[name] for place, name in zip(places, names, strict=True)]
    return values, smoothed


def _draw_contours(ax: Axes, posterior: Posterior, names: Sequence[str], colour: str) -> None:
    (x, y), density = _density(posterior, names)
    ranked = np.sort(density, axis=None)[::-1]
    levels = np.unique(ranked[np.searchsorted(np.cumsum(ranked) / ranked.sum(), [0.95, 0.68])])
    for level in levels:
        ax.contourf(x, y, density, [level, 2 * ranked[0]], colors=[colour], alpha=0.22)
    ax.contour(x, y, density, levels, colors=[colour], linewidths=1)


def corner(
    posteriors: Posterior | Mapping[str, Posterior],
    names: Sequence[str] | None = None,
    truth: Mapping[str, float] | None = None,
) -> Figure:
    """Each parameter's density, and the 68% and 95% regions of each pair, for one posterior or several."""
    named = {"": posteriors} if isinstance(posteriors, Posterior) else dict(posteriors)
    names = list(names or next(iter(named.values())).samples)
    size = min(2.9, max(8 / len(names), 1.6))
    figure, axes = panels(len(names), len(names), size, size)
    limits = {}
    for name in names:
        ends = [end for posterior in named.values() for end in posterior.interval(name, 0.997)]
        limits[name] = min(ends) - 0.08 * np.ptp(ends), max(ends) + 0.08 * np.ptp(ends)
    for (i, j), ax in np.ndenumerate(axes):
        ax.set_visible(j <= i)
        for (title, posterior), colour in zip(named.items(), COLOURS, strict=False):
            if j < i:
                _draw_contours(ax, posterior, [names[j], names[i]], colour)
            elif j == i:
                (x,), density = _density(posterior, [names[i]])
                ax.plot(
                    x, density / density.max(), color=colour, label=label(title) if i == 0 else None
                )
        if truth and names[j] in truth:
            ax.axvline(truth[names[j]], **_TRUTH_STYLE)
        if truth and names[i] in truth and j < i:
            ax.axhline(truth[names[i]], **_TRUTH_STYLE)
        ax.set(xlim=limits[names[j]], xlabel=label(names[j]))
        if j < i:
            ax.set(ylim=limits[names[i]], ylabel=label(names[i]))
        else:
            ax.set(ylim=(0, 1.08), yticks=[])
        ax.label_outer()
    for ax, name in zip(axes.diagonal(), names, strict=True):
        if limited := [key for key, p in named.items() if name in p.unconstrained]:
            whose = f"{', '.join(map(label, limited))}:\n" * (len(named) > 1)
            ax.set_title(whose + named[limited[0]].describe(name), fontsize="small")
    add_remarks(figure, (remark for posterior in named.values() for remark in posterior.remarks))
    if len(named) > 1:
        figure.legend(loc="upper right", bbox_to_anchor=(1, 0.95), frameon=False)
    return figure


def coverage(scores: Evaluation | Mapping[str, Evaluation]) -> Figure:
    """How often credible intervals hold the truth, against their level. The band is 2 sigma of chance."""
    scores = {"": scores} if isinstance(scores, Evaluation) else scores
    figure, (axes,) = panels(1, len(scores), 4, 3.8)
    levels = np.linspace(0, 1, 51)
    for ax, (method, score) in zip(axes, scores.items(), strict=True):
        chance = 2 * np.sqrt(levels * (1 - levels) / min(map(len, score.below.values())))
        ax.fill_between(levels, levels - chance, levels + chance, color="0.85")
        ax.plot([0, 1], [0, 1], color="0.5", linewidth=0.7)
        for name, colour in zip(score.below, COLOURS, strict=False):
            ax.plot(
                levels,
                [score.coverage(level)[name] for level in levels],
                color=colour,
                label=label(name),
            )
        if len(score.joint):
            ax.plot(
                levels, list(map(score.joint_coverage, levels)), "k--", label="all together (TARP)"
            )
        ax.set(
            xlabel="credible level",
            ylabel="share that holds the truth",
            title=label(method),
            xlim=(0, 1),
            ylim=(0, 1),
        )
        ax.legend(frameon=False)
    add_remarks(figure, (remark for score in scores.values() for remark in score.remarks))
    return figure
