"""Options that several commands share, and the objects that they describe."""

import functools
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]

PATH = click.Path(path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)
COUNT = click.IntRange(1)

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
        name and import_module("wlpeaks.backend").choose(name, None) and name
    ),
    help="cpu (default), cuda or cuda:N.",
)
pixel_arcmin = click.option(
    "--pixel-arcmin",
    type=POSITIVE,
    metavar="X",
    help="The pixel size in the files; replaces their headers'.",
)
boundary = click.option(
    "--boundary",
    type=click.Choice(["drop", "periodic"], case_sensitive=False),
    default="drop",
    help="Drop the peaks near the edge (default), or wrap the map.",
)


def output(help: str, **settings: Any) -> Callable[[Command], Command]:
    settings.setdefault("required", "default" not in settings)
    return click.option("-o", "--output", type=PATH, help=help, **settings)


class Cosmology(click.ParamType):
    """0.26,0.8 or omega_m=0.26,sigma_8=0.8 or Om0.260_si0.800."""

    name = "cosmology"

    def get_metavar(self, *_: Any, **__: Any) -> str:
        return "OMEGA_M,SIGMA_8"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        from wlpeaks.io.names import folder_parameters

        parts = [part.rpartition("=") for part in value.split(",")]
        try:
            if all(name for name, _, _ in parts):
                return {name.strip(): float(number) for name, _, number in parts}
            if named := folder_parameters(value):
                return named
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
    type=click.Choice(["varying", "fixed"], case_sensitive=False),
    default="varying",
    help="Each template's own (default), or the fiducial's.",
)


def stack(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda c, option: option(c), reversed(options), command)


def bundle(
    name: str, build: Command, *options: Callable[[Command], Command]
) -> Callable[[Command], Command]:
    """Add options to a command, which gets `name=build(their values)` in their place."""
    keys = build.__code__.co_varnames[: build.__code__.co_argcount]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapped(**values: Any) -> Any:
            built = build(*(values.pop(key) for key in keys))
            return command(**values, **{name: built})

        return stack(*options)(wrapped)

    return decorate


_MOCK_SETTINGS = {
    "models": int,
    "maps": int,
    "pixels": int,
    "field": float,
    "redshift": float,
    "seed": int,
}


def _mock_suite(text: str) -> Any:
    from wlpeaks.mocks.suite import mock_suite

    settings = {}
    for part in filter(None, text.split(",")):
        key, _, value = part.partition("=")
        try:
            settings[{"field": "field_deg"}.get(key, key)] = _MOCK_SETTINGS[key](value)
        except (KeyError, ValueError):
            raise click.UsageError(
                f"cannot read {part!r}; write like mock:models=20,maps=64, "
                f"with any of {', '.join(_MOCK_SETTINGS)}"
            ) from None
    return mock_suite(**settings)


def open_suite(path: str, pixel_arcmin: float | None, redshift: float | None, exclude: Any) -> Any:
    from wlpeaks.io import layouts

    if path.partition(":")[0] == "mock" and not Path(path).exists():
        return _mock_suite(path[5:]).without(*exclude)
    return layouts.open_suite(path, pixel_arcmin=pixel_arcmin, redshift=redshift, exclude=exclude)


suite_options = (
    pixel_arcmin,
    click.option(
        "--redshift", type=POSITIVE, metavar="Z", help="The source redshift, if there are several."
    ),
    exclude,
)
suite = bundle("suite", open_suite, click.argument("path", metavar="SUITE"), *suite_options)


def _survey(preset: str, resolution: Any, n_gal: Any, sigma_e: Any, mask: Path | None) -> Any:
    from dataclasses import replace

    from wlpeaks.io.maps import read_map
    from wlpeaks.survey.survey import Survey

    given = {"pixel_arcmin": resolution, "n_gal": n_gal, "sigma_e": sigma_e}
    given["mask"] = read_map(mask, 1.0) if mask else None
    survey = replace(Survey.of(preset), **{k: v for k, v in given.items() if v is not None})
    if sigma_e is not None and not survey.is_noisy:
        raise click.UsageError("--sigma-e needs a galaxy density; add --n-gal")
    return preset, survey


def survey(default: str) -> Callable[[Command], Command]:
    """The command gets `survey=(the preset's name, a Survey)`."""
    return bundle(
        "survey",
        _survey,
        click.option(
            "--survey",
            "preset",
            type=click.Choice(["noiseless", "des", "lsst"], case_sensitive=False),
            default=default,
            help=f"des is 2' pixels and 8 galaxies per square arcmin; lsst is 1' and 26. Default: {default}.",
        ),
        click.option(
            "--resolution", type=POSITIVE, metavar="X", help="The survey's pixel size in arcmin."
        ),
        click.option("--n-gal", type=POSITIVE, metavar="X", help="Galaxies per square arcmin."),
        click.option(
            "--sigma-e", type=POSITIVE, metavar="X", help="Their ellipticity scatter. Default: 0.4."
        ),
        click.option("--mask", type=PATH, help="A map that is 1 where observed and 0 elsewhere."),
    )


measures = click.option(
    "--measure",
    "measures",
    multiple=True,
    metavar="NAME",
    help="height, laplace1, laplace2, roberts, sobel, sobel_published, or a kernel's .npy file. "
    "Repeatable. Default: height and roberts, or with noise height and sobel.",
)
bins = click.option(
    "--bins",
    metavar="BINS",
    help="A number of bins, 'paper', or LOW:HIGH:NUMBER. Default: from the data.",
)


def statistics(
    names: tuple[str, ...], bins: str | None, survey: tuple[str, Any]
) -> tuple[Any, Any]:
    """The `measures` and `bins` arguments that --measure and --bins stand for."""
    import numpy as np

    from wlpeaks.errors import whole_number
    from wlpeaks.io.maps import is_map_file, read_map
    from wlpeaks.paper.setups import paper_edges
    from wlpeaks.statistics.statistic import Statistic

    chosen = [
        Statistic(read_map(name).data, name=Path(name).stem)
        if is_map_file(Path(name).name)
        else name
        for name in dict.fromkeys(n if is_map_file(Path(n).name) else n.lower() for n in names)
    ]
    if bins is None or bins.isdecimal():
        return chosen or None, bins and int(bins)
    if bins.lower() == "paper":
        chosen = chosen or ["height", "sobel_published" if survey[1].is_noisy else "roberts"]
        listed = [m if isinstance(m, str) else m.name for m in chosen]
        return chosen, {name: paper_edges(name, survey[0]) for name in listed}
    try:
        low, high, count = map(float, bins.split(":"))
    except ValueError:
        raise click.UsageError(
            f"--bins takes a number, paper or LOW:HIGH:NUMBER, not {bins!r}"
        ) from None
    return chosen or None, np.linspace(low, high, whole_number("--bins", count, 1, 2**20) + 1)
