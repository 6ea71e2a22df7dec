"""Options that several commands share, and the objects that they describe."""

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from wlpeaks._runtime.outputs import note_inputs

Command = Callable[..., Any]


class _Input(click.Path):
    """A file that the command reads, and so must not write."""

    def convert(self, *arguments: Any) -> Any:
        path: Any = super().convert(*arguments)
        note_inputs([path])
        return path


PATH = _Input(path_type=Path)
OUTPUT = click.Path(path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)
COUNT = click.IntRange(1)


def choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace output that exists.")
seed = click.option(
    "--seed",
    type=click.IntRange(0, 2**64 - 1),
    default=0,
    metavar="N",
    help="Fixes every random number.",
)
threads = click.option("--threads", type=COUNT, metavar="N", help="Default: every available core.")
device = click.option(
    "--device",
    metavar="NAME",
    callback=lambda _, __, name: (
        name and import_module("wlpeaks._native").choose(name, None) and name
    ),
    help="cpu (default), cuda or cuda:N.",
)
pixel_arcmin = click.option(
    "--pixel-arcmin",
    type=POSITIVE,
    metavar="X",
    help="The pixel size in the files; replaces their headers'.",
)


def picture(name: str, help: str) -> Callable[[Command], Command]:
    def check(_: Any, __: Any, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg", ".eps"):
            raise click.BadParameter(f"{path} must end in .png, .pdf, .svg, .jpg or .eps")
        return path

    return click.option(name, type=OUTPUT, callback=check, help=help)


def output(help: str, **settings: Any) -> Callable[[Command], Command]:
    settings.setdefault("required", "default" not in settings)
    return click.option("-o", "--output", type=OUTPUT, help=help, **settings)


class Cosmology(click.ParamType):
    """0.26,0.8 or omega_m=0.26,sigma_8=0.8 or Om0.260_si0.800."""

    name = "cosmology"

    def get_metavar(self, *_: Any, **__: Any) -> str:
        return "OMEGA_M,SIGMA_8"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        from wlpeaks.suites.names import folder_numbers, is_cosmology

        parts = [part.rpartition("=") for part in value.split(",")]
        try:
            if all(name for name, _, _ in parts):
                return {name.strip(): float(number) for name, _, number in parts}
            if is_cosmology(value):
                return folder_numbers(value)
            omega_m, sigma_8 = map(float, value.split(","))
        except ValueError:
            self.fail(f"write {value!r} like 0.26,0.8 or omega_m=0.26,sigma_8=0.8", param, ctx)
        return omega_m, sigma_8


exclude = click.option(
    "--exclude", type=Cosmology(), multiple=True, help="Leave out a cosmology. Repeatable."
)
fiducial = click.option("--fiducial", type=Cosmology(), help="Default: 0.26,0.8.")
covariance = click.option(
    "--covariance",
    type=choice("varying", "fixed"),
    default="varying",
    help="Each template's own (default), or the fiducial's.",
)


def stack(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda c, option: option(c), reversed(options), command)


def bundle(
    name: str, build: Command, *options: Callable[[Command], Command], **fixed: Any
) -> Callable[[Command], Command]:
    """Add options to a command, which gets `name=build(their values)` in their place."""
    keys = list(inspect.signature(build).parameters)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapped(**values: Any) -> Any:
            built = build(*(fixed[key] if key in fixed else values.pop(key) for key in keys))
            return command(**values, **{name: built})

        return stack(*options)(wrapped)

    return decorate


def open_suite(
    path: str | None,
    pixel_arcmin: float | None,
    redshift: tuple[float, ...],
    exclude: Any,
    labels: Path | None,
    label_names: str | None,
    pixel_mask: Path | None,
    key: tuple[str, ...],
) -> Any:
    from wlpeaks.suites import layouts

    if path is None:
        return None
    return layouts.open_suite(
        path,
        pixel_arcmin=pixel_arcmin,
        redshift=redshift or None,
        exclude=exclude,
        labels=labels,
        names=label_names.split(",") if label_names else None,
        pixel_mask=pixel_mask,
        key=key or None,
    )


suite_options = stack(
    pixel_arcmin,
    click.option(
        "--redshift",
        type=POSITIVE,
        multiple=True,
        metavar="Z",
        help="The source redshift, if there are several. Repeat it for a stack.",
    ),
    exclude,
    click.option(
        "--labels",
        type=PATH,
        help="A table of parameters to join, or the labels of an array of maps.",
    ),
    click.option(
        "--label-names",
        metavar="A,B",
        help="The columns or folder names that are parameters; s8=sigma_8 renames one.",
    ),
    click.option(
        "--pixel-mask", type=PATH, help="The mask of an array that holds only unmasked pixels."
    ),
    click.option(
        "--key",
        multiple=True,
        metavar="NAME",
        help="The HDU or dataset to read. Repeat it for a stack.",
    ),
)


def suite(required: bool = True) -> Callable[[Command], Command]:
    argument = click.argument("path", metavar="SUITE" if required else "[SUITE]", required=required)
    return bundle("suite", open_suite, argument, suite_options)


estimator = click.option(
    "--estimator",
    type=choice("emulator", "template", "paper", "repaired"),
    default="emulator",
    help="A posterior (default), the nearest template, that with the paper's pseudo-inverse, "
    "or with a count added to its covariance.",
)
key = click.option(
    "--key", metavar="NAME", help="The HDU, array or dataset to read, such as B in a mass map."
)
how_observed = stack(
    pixel_arcmin,
    key,
    click.option(
        "--add-noise", is_flag=True, help="Add the survey's noise, to try a simulated map."
    ),
)
observed_maps = stack(
    click.argument("maps", metavar="MAP...", nargs=-1, required=True, type=PATH), how_observed
)
parameters = click.option(
    "--parameter",
    "parameters",
    multiple=True,
    metavar="NAME",
    help="One to infer. Repeatable. Default: all that vary.",
)
survey_size = stack(
    click.option("--n-maps", type=COUNT, metavar="N", help="Maps in a survey. Default: 37."),
    click.option(
        "--area", "area_deg2", type=POSITIVE, metavar="X", help="Or its area in square degrees."
    ),
)
