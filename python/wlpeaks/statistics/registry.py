"""The kinds of statistic. A new one is a file in this folder, and a line here."""

from importlib import import_module
from typing import Any

from wlpeaks import _native
from wlpeaks.errors import InputError

# Any other measure is that of a histogram of peaks. Modules load on first use.
NAMED_KINDS = {
    "betti": "betti.BettiNumbers",
    "l1": "l1.L1Norm",
    "minkowski": "minkowski.MinkowskiFunctionals",
    "moments": "moments.Moments",
    "pdf": "pdf.PixelHistogram",
    "power": "power.PowerSpectrum",
    "scattering": "scattering.Scattering",
}
_KINDS = NAMED_KINDS | {
    "custom": "custom.Custom",
    "network": "network.NetworkOutputs",
    "peaks": "histograms.PeakHistogram",
}


def built_in_names() -> list[str]:
    return [*_native.MEASURES, *NAMED_KINDS]


def kind_named(kind: str) -> Any:
    if kind not in _KINDS:
        raise InputError(f"it has a statistic of the unknown kind {kind!r}; upgrade wlpeaks")
    module, _, name = _KINDS[kind].partition(".")
    return getattr(import_module(f"wlpeaks.statistics.{module}"), name)


def kind_of(measure: object) -> Any:
    return kind_named(measure if isinstance(measure, str) and measure in NAMED_KINDS else "peaks")


def from_config(config: dict[str, Any]) -> Any:
    """The statistic that gave this `config()`. Only the kinds above are ever imported."""
    settings = dict(config)
    kind = kind_named(settings.pop("kind"))
    if settings.pop("kind_version") != kind.kind_version:
        raise InputError(f"{settings['name']} has another definition there; upgrade wlpeaks")
    return kind(**settings)
