"""Figures. Each function returns a matplotlib Figure, and none touches pyplot's global state."""

from wlpeaks.plots.maps import peak_map
from wlpeaks.plots.results import histograms, predictions
from wlpeaks.plots.style import save

__all__ = ["histograms", "peak_map", "predictions", "save"]
