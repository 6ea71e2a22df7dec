"""Pictures of learned kernels."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from wlpeaks._types import Array
from wlpeaks.plots.style import label, panels
from wlpeaks.statistics.kernels import TEMPLATES, LearnedKernels

if TYPE_CHECKING:
    from wlpeaks.cnn.kernels import KernelMatch


def draw_kernel(ax: Axes, match: "KernelMatch", limit: float) -> AxesImage:
    title = f"#{match.index}: {match.strength:.2f}\n{match.template} {match.match:.2f}"
    ax.set_title(title, fontsize=9, fontweight="bold" if match.is_beyond_chance else "normal")
    ax.set(xticks=[], yticks=[])
    return ax.imshow(match.kernel, cmap="RdBu_r", vmin=-limit, vmax=limit)


def kernel_grid(matches: Sequence["KernelMatch"], caption: str = "") -> Figure:
    """The results of `inspect_kernels` on one colour scale. Bold titles are beyond chance."""
    cols = min(len(matches), 8)
    rows = math.ceil(len(matches) / cols)
    figure, axes = panels(rows, cols, max(1.35, 8 / cols), max(1.6, 8 / cols))
    limit = max(np.abs(match.kernel).max() for match in matches)
    images = [draw_kernel(ax, match, limit) for ax, match in zip(axes.flat, matches, strict=False)]
    for ax in axes.flat[len(matches) :]:
        ax.set_visible(False)
    figure.colorbar(images[0], ax=axes, label="weight", shrink=0.6, pad=0.02)
    figure.suptitle(
        "Channel: strength, and best match (bold if beyond chance)\n" + caption, fontsize=10
    )
    return figure


def _draw_weights(ax: Axes, kernel: Array, title: str) -> None:
    kernel = kernel / np.abs(kernel).max()
    ax.imshow(kernel, cmap="RdBu_r", vmin=-1, vmax=1)
    ax.set(xticks=[], yticks=[])
    ax.set_title(title, fontsize=9)
    for (row, col), weight in np.ndenumerate(kernel):
        shade = "white" if abs(weight) > 0.6 else "black"
        size = min(24 / len(kernel), 8)
        ax.text(col, row, f"{weight:.2f}", ha="center", va="center", fontsize=size, color=shade)


def learned_kernels(found: LearnedKernels) -> Figure:
    """Each kernel from `wl.cnn.learn_kernels`, a row for each scale, beside Laplace's and Roberts's."""
    scales = list(dict.fromkeys(statistic.smoothing_arcmin for statistic in found))
    count = len(found) // len(scales)
    figure, axes = panels(len(scales), count + 2, 1.9, 2.15)
    for ax, statistic, kernel, cosine in zip(
        axes[:, :count].flat, found, found.kernels, found.laplace_cosines, strict=True
    ):
        title = f"{label(statistic.name)}\nsum {kernel.sum():.2f}, Laplace {cosine:.2f}"
        _draw_weights(ax, kernel, title)
    for row in axes:
        for ax, name in zip(row[count:], ("laplace1", "roberts"), strict=True):
            _draw_weights(ax, TEMPLATES[name], name)
    errors = ", ".join(f"{label(name)} {error:.2f}" for name, error in found.errors.items())
    verdict = ". No discovery" if found.rivals_ahead else ""
    figure.suptitle(f"Relative errors on new maps: {errors}{verdict}", fontsize=9, wrap=True)
    return figure
