"""Statistics side by side."""

import numpy as np
from matplotlib.figure import Figure

from wlpeaks.inference.comparison import Comparison
from wlpeaks.plots.style import COLOURS, add_remarks, label, panels


def comparison(compared: Comparison) -> Figure:
    """A line for each statistic: its errors, its coverage, what it adds to the others, and its cost."""
    rows = list(compared.values())
    names = [name for name in rows[-1].scores.rmse if name not in compared.summaries.labels]
    figure, (axes,) = panels(1, len(names) + 3, 2.6, 1.8 + 0.26 * len(rows), sharey=True)
    *errors, coverage, adds, cost = axes
    places = np.arange(len(rows))
    for i, (ax, name) in enumerate(zip(errors, names, strict=True)):
        colour = COLOURS[i % len(COLOURS)]
        rmse, error = np.transpose([(r.scores.rmse[name], r.scores.rmse_error[name]) for r in rows])
        ax.barh(places, rmse, 0.7, xerr=error, color=colour, error_kw={"linewidth": 0.8})
        ax.set_xlabel(f"RMSE of {label(name)}")
        for level, marker in [(0.68, "o"), (0.95, "s")]:
            coverage.axvline(level, color="0.6", linewidth=0.8, zorder=0)
            shares = [row.scores.coverage(level)[name] for row in rows]
            coverage.plot(shares, places, marker, color=colour, markersize=4)
        height = 0.7 / len(names)
        added = [row.adds.get(name, np.nan) for row in rows]
        adds.barh(places - 0.35 + (i + 0.5) * height, added, height, color=colour)
    cost.barh(places, [1e3 * row.seconds for row in rows], 0.7, color="0.5")
    cost.set(xlabel="ms a map", xscale="log")
    adds.axvline(0, color="0.6", linewidth=0.8)
    for ax, title in [(coverage, "truths in 68% (●) and 95% (■)"), (adds, "narrows the others by")]:
        ax.set_xlabel(title)
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        ax.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
    axes[0].set_yticks(places, [label(name) for name in compared])
    axes[0].invert_yaxis()
    add_remarks(figure, compared.remarks)
    return figure
