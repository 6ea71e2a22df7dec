"""The options that describe a survey and its statistics."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from wlpeaks._runtime.outputs import note_inputs
from wlpeaks.cli.options import COUNT, PATH, POSITIVE, Command, bundle, choice, stack


def _like(path: Path, rotate: bool) -> Any:
    from wlpeaks.io.formats.mass_map import read_mass_map

    return read_mass_map(path).survey(rotate_galaxies=rotate)


def _survey(
    preset: str | None,
    default: str,
    resolution: float | None,
    n_gal: tuple[float, ...],
    sigma_e: float | None,
    mask: Path | None,
    noise_map: Path | None,
    redshift_bins: int | None,
    like: Path | None,
    rotate_galaxies: bool,
    noise_uncertainty: float | None,
    keep_mean: bool,
) -> Any:
    from wlpeaks.forward.survey import Survey
    from wlpeaks.io.maps import read_layer

    given: dict[str, Any] = {
        "pixel_arcmin": resolution,
        "sigma_e": sigma_e,
        "redshift_bins": redshift_bins,
    }
    given |= {"n_gal": n_gal[0] if len(n_gal) == 1 else n_gal or None}
    layers = {"mask": mask, "noise": noise_map}
    given |= {name: read_layer(path, name) for name, path in layers.items() if path}
    given = {name: value for name, value in given.items() if value is not None}
    unknowns: dict[str, Any] = {"subtract_mean": not keep_mean}
    if noise_uncertainty is not None:
        unknowns["noise_uncertainty"] = noise_uncertainty
    if like:
        if given or preset:
            raise click.UsageError(
                "--like sets the whole survey; leave out the other survey options"
            )
        return replace(_like(like, rotate_galaxies), **unknowns)
    if rotate_galaxies:
        raise click.UsageError("--rotate-galaxies needs the mass map that holds them; add --like")
    if noise_map:
        given.setdefault("n_gal", None)
    survey = replace(Survey.of(preset or default, redshift_bins), **given, **unknowns)
    if sigma_e is not None and survey.n_gal is None:
        raise click.UsageError("--sigma-e needs a galaxy density; add --n-gal")
    return survey


def survey(default: str) -> Callable[[Command], Command]:
    """The command gets `survey=` a Survey."""
    presets = (
        f"des is 2' pixels and 8 galaxies per square arcmin; lsst is 1' and 26. Default: {default}."
    )
    return bundle(
        "survey",
        _survey,
        click.option("--survey", "preset", type=choice("noiseless", "des", "lsst"), help=presets),
        click.option(
            "--resolution", type=POSITIVE, metavar="X", help="The survey's pixel size in arcmin."
        ),
        click.option(
            "--n-gal",
            type=POSITIVE,
            multiple=True,
            metavar="X",
            help="Galaxies per square arcmin. Repeat it for each redshift bin.",
        ),
        click.option(
            "--sigma-e", type=POSITIVE, metavar="X", help="Their ellipticity scatter. Default: 0.4."
        ),
        click.option("--mask", type=PATH, help="A map that is 1 where observed and 0 elsewhere."),
        click.option(
            "--noise-map", type=PATH, help="A map of each pixel's noise, in place of --n-gal."
        ),
        click.option(
            "--redshift-bins", type=COUNT, metavar="N", help="Each map is a stack of so many."
        ),
        click.option(
            "--like", type=PATH, help="Observe the simulations like this file from massmap."
        ),
        click.option(
            "--rotate-galaxies", is_flag=True, help="With --like, take the noise from its galaxies."
        ),
        click.option(
            "--noise-uncertainty",
            type=click.FloatRange(0),
            metavar="X",
            help="How well the noise level is known; 0 if exactly. Default: 0.03.",
        ),
        click.option("--keep-mean", is_flag=True, help="Do not subtract each noisy map's mean."),
        default=default,
    )


def _imported(module: str, name: str) -> Any:
    import pkgutil
    import runpy

    file = Path(module if module.endswith(".py") else module.replace(".", "/") + ".py")
    if not file.is_file():
        return pkgutil.resolve_name(f"{module}:{name}")
    note_inputs([file])
    # Code that is run, not imported, travels whole to workers that have no such file.
    sys.path.append(str(file.absolute().parent))
    return runpy.run_path(str(file))[name]


def _named(text: str, advice: str) -> tuple[Any, str, str]:
    """What FILE.py:NAME or MODULE:NAME names, that name, and any filter that follows it."""
    if not (parts := re.fullmatch(r"(.+?):([^\W\d][\w.]*)([@:][^/]*)?", text)):
        raise click.UsageError(f"cannot read {text!r}; {advice}")
    module, name, filter = parts.groups("")
    try:
        found = _imported(module, name)
    except Exception as error:
        cause = f"it has no {name}" if error.args == (name,) else f"{type(error).__name__}: {error}"
        raise click.UsageError(f"cannot load {text} ({cause}); {advice}") from None
    return found, name, filter


def load_function(text: str) -> Any:
    from wlpeaks.statistics.custom import as_typed

    return as_typed(
        *_named(text, "name a function like mine.py:skewness or package.module:skewness@2")
    )


def load_module(text: str | None) -> Any:
    """A torch module: one that is so named, or what a class or function of that name returns."""
    if text is None:
        return None
    found = _named(text, "name a torch module, or what makes one, like mine.py:Net")[0]
    if hasattr(found, "state_dict") and not isinstance(found, type):
        return found
    try:
        return found()
    except TypeError as error:
        raise click.UsageError(f"cannot make a module by calling {text}: {error}") from None


def read_measure(text: str) -> Any:
    from wlpeaks.io import hdf5
    from wlpeaks.io.maps import is_map_file, read_map
    from wlpeaks.statistics.kernels import LearnedKernels
    from wlpeaks.statistics.registry import built_in_names
    from wlpeaks.statistics.statistic import Statistic

    if text.lower().endswith(".h5") and not Path(text).exists():
        raise FileNotFoundError(f"there is no file {text}")
    if hdf5.format_of(text):
        from wlpeaks import cnn

        note_inputs([text])
        return cnn.load(text).as_statistic().changed(name=Path(text).stem)
    if text.lower().endswith(".json"):
        note_inputs([text])
        return tuple(LearnedKernels.load(text))
    if is_map_file(Path(text).name):
        note_inputs([text])
        return Statistic(read_map(text).data, name=Path(text).stem)
    is_known = re.split("[:@*]", text.strip().lower())[0] in built_in_names()
    if not is_known and (":" in text or text.endswith(".py")):
        return load_function(text)
    return text.lower()


def _edges(text: str) -> Any:
    import numpy as np

    from wlpeaks.errors import whole_number

    try:
        low, high, count = map(float, text.split(":"))
    except ValueError:
        raise click.UsageError(
            f"--bins takes a number, paper or LOW:HIGH:NUMBER, not {text!r}"
        ) from None
    return np.linspace(low, high, whole_number("--bins", count, 1, 2**20) + 1)


def _statistics(
    names: tuple[str, ...], bins: str | None, survey: Any, boundary: str, pairs: bool, in_rows: bool
) -> dict[str, Any]:
    measures: Any
    if in_rows:
        measures = {
            name: [read_measure(part.strip()) for part in name.split("+")] for name in names
        }
    else:
        measures = list(dict.fromkeys(map(read_measure, dict.fromkeys(names))))
    edges: Any = bins
    if bins is not None and bins.lower() != "paper":
        edges = int(bins) if bins.isdecimal() else _edges(bins)
    return {
        "measures": measures or None,
        "survey": survey,
        "bins": edges,
        "boundary": boundary,
        "pairs": pairs,
    }


def statistics(default_survey: str, in_rows: bool = False) -> Callable[[Command], Command]:
    """The command gets `statistics=` the keywords of `measure`, or with `in_rows` of `compare`."""
    names = (
        "A peak's measure such as height, roberts or sobel; power, pdf, l1, moments, minkowski, betti or "
        "scattering; the presets multiscale, multiscale_pdf, starlet_l1 or aperture_peaks; a kernel's .npy "
        "file; a file from train or learn-kernels; "
        "or your own function, as FILE.py:NAME or MODULE:NAME. Add @ARCMIN to smooth, and :starlet, "
        ":coarse, :tophat, :aperture, :snr or :minima; A*B is a joint histogram. Repeatable. "
    ) + (
        "Each is a row, and A+B is one row of both. Default: every kind and preset."
        if in_rows
        else "Default: height and roberts, or with noise multiscale_pdf."
    )
    pipeline = bundle(
        "statistics",
        _statistics,
        click.option("--measure", "names", multiple=True, metavar="NAME", help=names),
        click.option(
            "--bins",
            metavar="BINS",
            help="A number of bins, 'paper', or LOW:HIGH:NUMBER. Default: from the data.",
        ),
        click.option(
            "--boundary",
            type=choice("drop", "periodic"),
            default="drop",
            help="Drop the peaks near the edge (default), or wrap the map.",
        ),
        click.option("--pairs", is_flag=True, help="Measure each pair of redshift bins too."),
        in_rows=in_rows,
    )
    return stack(survey(default_survey), pipeline)
