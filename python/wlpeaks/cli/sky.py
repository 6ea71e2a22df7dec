"""The commands for observed data."""

from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import options
from wlpeaks.cli.printing import print_facts, print_records

_PRINTED = 10


def _numbers(_: Any, option: Any, text: str | None) -> tuple[float, ...] | None:
    try:
        numbers = tuple(map(float, text.split(","))) if text else ()
    except ValueError:
        numbers = (0.0,)
    if len(numbers) == 1 or (option.name == "centre" and len(numbers) > 2):
        raise click.BadParameter(f"write it like {option.metavar}, not {text!r}")
    return numbers or (None if option.name == "centre" else ())


@click.command()
@click.argument("catalogue", type=options.PATH)
@options.output("The FITS file to write: E, then B, MASK and NOISE.")
@click.option(
    "--pixel-arcmin",
    type=options.POSITIVE,
    metavar="X",
    help="The map's pixel size. Default: 1, or more where galaxies are sparse.",
)
@click.option(
    "--smoothing",
    "smoothing_arcmin",
    type=click.FloatRange(0),
    default=0.0,
    metavar="X",
    help="A Gaussian's sigma in arcmin. Default: none.",
)
@options.stack(
    *(
        click.option(f"--{n}", default=n, metavar="COLUMN", help=f"Default: {n}.")
        for n in ("ra", "dec", "e1", "e2")
    )
)
@click.option("--weight", metavar="COLUMN", help="Default: weight, if there is one.")
@click.option(
    "--unit", metavar="UNIT", help="Of the positions, such as rad or h,deg; replaces the table's."
)
@click.option("--flip-e1/--no-flip-e1", default=None, help="Change the sign of e1, or keep it.")
@click.option("--flip-e2/--no-flip-e2", default=None, help="Change the sign of e2, or keep it.")
@click.option("--redshift", metavar="COLUMN", help="For a stack of redshift bins.")
@click.option("--redshift-edges", callback=_numbers, metavar="0.2,0.7,1.5", help="Their edges.")
@click.option(
    "--centre",
    callback=_numbers,
    metavar="RA,DEC",
    help="The tangent point. Default: the galaxies' mean.",
)
@click.option("--keep-galaxies", is_flag=True, help="Store what measure --rotate-galaxies needs.")
@options.overwrite
@options.as_json
def massmap(catalogue: Path, output: Path, overwrite: bool, as_json: bool, **how: Any) -> None:
    """Make a convergence map from a shear catalogue.

    CATALOGUE is a FITS, HDF5, Parquet or text table. Shear is for x along increasing RA and y along
    increasing Dec: give --no-flip-e2 if the catalogue's is, or --flip-e2 if its x runs the other
    way. With neither, it goes on only if the data confirm the signs.
    """
    from wlpeaks._runtime.outputs import check_output
    from wlpeaks.io.formats.mass_map import write_mass_map
    from wlpeaks.workflows.mass_mapping import mass_map

    check_output(output, overwrite)
    mass = mass_map(catalogue, **how)
    write_mass_map(output, mass, overwrite=overwrite)
    facts = {
        "output": output,
        "galaxies": mass.header["NGAL"],
        "invalid_rows": mass.header["NINVALID"],
    }
    facts |= {
        "shape": mass.e.shape,
        "pixel_arcmin": mass.e.pixel_arcmin,
        "observed_share": mass.mask.mean(),
    }
    print_facts(
        facts | {"std_e": mass.e[..., mass.mask].std(), "std_b": mass.b[..., mass.mask].std()},
        as_json,
    )


@click.command()
@click.argument("path", metavar="MAP", type=options.PATH)
@options.output("A .fits or .csv file for the catalogue. A picture goes beside it.", required=False)
@click.option(
    "--smoothing",
    "smoothing_arcmin",
    type=click.FloatRange(0),
    metavar="X",
    help="A Gaussian's sigma in arcmin. Default: 1.5 for an unsmoothed mass map, else none.",
)
@click.option(
    "--min-snr",
    type=float,
    default=float("-inf"),
    metavar="X",
    help="Leave out less significant peaks.",
)
@click.option(
    "--n-gal",
    type=options.POSITIVE,
    metavar="X",
    help="Galaxies per square arcmin, for the noise of a map that has none.",
)
@click.option(
    "--sigma-e",
    type=options.POSITIVE,
    default=0.4,
    metavar="X",
    help="Their ellipticity scatter. Default: 0.4.",
)
@click.option(
    "--redshift-bin", type=click.IntRange(0), metavar="N", help="Which map of a stack, from 0."
)
@options.pixel_arcmin
@options.key
@options.picture("--plot", "Another name for the picture.")
@options.overwrite
@options.as_json
def peaks(
    path: Path,
    output: Path | None,
    plot: Path | None,
    overwrite: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """List a map's peaks with sky position, height, signal-to-noise and steepness.

    It prints the ten highest, or with --json all of them.
    """
    from wlpeaks._runtime.outputs import check_output
    from wlpeaks.io import catalogues
    from wlpeaks.workflows.peak_catalogue import peak_catalogue

    plot = plot or (output and output.with_suffix(".png"))
    for target in filter(None, (output, plot)):
        check_output(target, overwrite)
    table, smoothed = peak_catalogue(path, **how)
    if output:
        catalogues.write_columns(output, table, overwrite)
    if plot:
        from wlpeaks import plots

        plots.save(plots.peak_map(smoothed, table, path.name), plot, overwrite=overwrite)
    rows = zip(
        *(values[: None if as_json else _PRINTED].tolist() for values in table.values()),
        strict=True,
    )
    records = [dict(zip(table, row, strict=True)) for row in rows]
    if not as_json:
        records = [
            {k: f"{v:.4f}" if isinstance(v, float) else v for k, v in r.items()} for r in records
        ]
    if records or as_json:
        print_records("peaks", records, as_json)
