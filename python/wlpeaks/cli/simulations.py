"""The options that choose a file of summaries, and the part of it to use."""

from pathlib import Path
from typing import Any, NamedTuple

import click

from wlpeaks.cli import options
from wlpeaks.cli.settings import load_function


class _Limits(click.ParamType):
    name = "LOW:HIGH"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        try:
            low, high = (float(part) if part.strip() else None for part in value.split(":"))
        except ValueError:
            self.fail(f"write {value!r} like 2:8, or 2: for no upper limit", param, ctx)
        return low, high


class Simulations(NamedTuple):
    file: Path
    measures: tuple[str, ...]
    scales: Any
    multipoles: Any
    snr: Any
    exclude: Any
    parameters: tuple[str, ...]
    covariance_set: Path | None

    @property
    def is_changed(self) -> bool:
        return any(self[1:])

    def _load(self, file: Path, functions: tuple[str, ...] = ()) -> Any:
        from wlpeaks.statistics.summaries import Summaries

        summaries = Summaries.load(file, list(map(load_function, functions)))
        summaries = summaries.select(*self.measures) if self.measures else summaries
        if self.scales or self.multipoles or self.snr:
            return summaries.cut(scales=self.scales, multipoles=self.multipoles, snr=self.snr)
        return summaries

    def summaries(self, functions: tuple[str, ...] = ()) -> Any:
        return self._load(self.file, functions).without(*self.exclude)

    def settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """The estimator's keywords, beside a command's others."""
        if self.covariance_set and given.get("covariance") == "fixed":
            raise click.UsageError("give --covariance-set or --covariance fixed, not both")
        extra = {"covariance": self._load(self.covariance_set)} if self.covariance_set else {}
        return {"parameters": self.parameters or None} | extra

    def summaries_or_emulator(self, functions: tuple[str, ...]) -> Any:
        from wlpeaks.inference.emulator import Emulator
        from wlpeaks.io import hdf5

        if hdf5.format_of(self.file) != "wlpeaks emulator":
            return self.summaries(functions)
        if self.is_changed:
            raise click.UsageError(
                f"{self.file} is an emulator, whose statistics and parameters are chosen; "
                "give those options to wlpeaks emulate"
            )
        return Emulator.load(self.file, list(map(load_function, functions)))


simulations = options.bundle(
    "source",
    Simulations,
    click.argument("file", type=options.PATH),
    click.option(
        "--measure",
        "measures",
        multiple=True,
        metavar="NAME",
        help="Use only this statistic; * stands for any text. Repeatable.",
    ),
    click.option("--scales", type=_Limits(), help="Use only these smoothing scales, in arcmin."),
    click.option("--multipoles", type=_Limits(), help="Use only these bands of power spectra."),
    click.option(
        "--snr", type=_Limits(), help="Use only these bins of heights in units of the noise."
    ),
    options.exclude,
    options.parameters,
    click.option(
        "--covariance-set",
        type=options.PATH,
        help="Summaries of further maps, from measure --same-as, for the covariance alone.",
    ),
)
