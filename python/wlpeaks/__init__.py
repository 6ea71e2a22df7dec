"""Weak-lensing peak height and steepness statistics, and cosmological parameters from them."""

from importlib import import_module
from typing import Any

# Public names load on first use, so that the command line starts quickly. Editors and type checkers
# read them from __init__.pyi.
_HOMES = {
    "errors": ["DataWarning", "InputError"],
    "forward.draws": ["Draws"],
    "forward.massmap": ["MassMap"],
    "forward.model": ["ForwardModel"],
    "forward.noise": ["add_shape_noise"],
    "forward.survey": ["Survey"],
    "inference.comparison": ["Compared", "Comparison"],
    "inference.emulator": ["Emulator"],
    "inference.posterior": ["Posterior"],
    "inference.scores": ["Evaluation"],
    "inference.templates": ["TemplateFit"],
    "io.formats.mass_map": ["read_mass_map", "write_mass_map"],
    "io.maps": ["read_map", "write_map"],
    "io.sources": ["MapSource"],
    "paper.reproduction": ["reproduce"],
    "sky.filters": ["smooth"],
    "sky.filters.aperture": ["aperture_mass"],
    "sky.maps": ["Map"],
    "sky.resolution": ["degrade", "resample"],
    "sky.shear": ["kaiser_squires", "shear_of"],
    "statistics.custom": ["custom"],
    "statistics.joining": ["join"],
    "statistics.kernels": ["LearnedKernels"],
    "statistics.paper_bins": ["paper_edges"],
    "statistics.peaks": ["find_peaks", "peak_counts"],
    "statistics.pipeline": ["Pipeline"],
    "statistics.power": ["power_spectrum"],
    "statistics.statistic": ["Statistic"],
    "statistics.summaries": ["Summaries"],
    "statistics.summarising": ["summarise"],
    "suites.arrays": ["array_suite"],
    "suites.layouts": ["open_suite"],
    "suites.mocks.suite": ["mock_suite"],
    "suites.suite": ["Model", "Suite"],
    "workflows.comparing": ["compare"],
    "workflows.evaluation": ["evaluate", "evaluate_all"],
    "workflows.fitting": ["Fit", "fit", "fit_all"],
    "workflows.forecasting": ["forecast"],
    "workflows.mass_mapping": ["mass_map"],
    "workflows.measuring": ["measure"],
    "workflows.peak_catalogue": ["peak_catalogue"],
    "workflows.simulating": ["simulate"],
}
_MODULES = ("cnn", "plots", "reference")

__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("wlpeaks")
    if name in _MODULES:
        return import_module(f"wlpeaks.{name}")
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"wlpeaks.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'wlpeaks' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
