"""Figures. Each function returns a matplotlib Figure, and none touches pyplot's global state."""

from wlpeaks.plots.comparisons import comparison
from wlpeaks.plots.kernels import kernel_grid, learned_kernels
from wlpeaks.plots.maps import peak_map
from wlpeaks.plots.posteriors import corner, coverage
from wlpeaks.plots.results import histograms, predictions
from wlpeaks.plots.style import save

__all__ = [
    "comparison",
    "corner",
    "coverage",
    "histograms",
    "kernel_grid",
    "learned_kernels",
    "peak_map",
    "predictions",
    "save",
]
