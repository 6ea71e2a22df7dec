"""The commands that make maps and summaries."""

from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import options
from wlpeaks.cli.info import summaries_facts
from wlpeaks.cli.printing import print_facts


@click.command()
@options.output("A new folder for the suite.")
@click.option(
    "--models",
    type=options.COUNT,
    default=93,
    metavar="N",
    help="How many of the paper's 93 cosmologies.",
)
@click.option(
    "--maps", type=options.COUNT, default=512, metavar="N", help="Maps per cosmology. Default: 512."
)
@click.option(
    "--pixels",
    type=options.COUNT,
    default=1024,
    metavar="N",
    help="Pixels per side. Default: 1024.",
)
@click.option(
    "--field",
    type=options.POSITIVE,
    default=3.5,
    metavar="X",
    help="Degrees per side. Default: 3.5.",
)
@click.option(
    "--redshift",
    type=options.POSITIVE,
    default=1.0,
    metavar="Z",
    help="Of the sources. Default: 1.",
)
@options.seed
@options.threads
@options.as_json
def simulate(
    output: Path,
    models: int,
    maps: int,
    field: float,
    threads: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Write a suite of mock maps in the Columbia layout.

    The defaults make 200 GB. Every command that takes a SUITE can also stream the mocks with no
    disk, as `mock` or `mock:models=20,maps=64,pixels=256`.
    """
    from wlpeaks.mocks import suite as mocks

    suite = mocks.mock_suite(models, maps, field_deg=field, **settings)
    mocks.simulate(suite, output, threads=threads)
    print_facts({"output": output, "models": len(suite), "maps": suite.n_maps}, as_json)


@click.command()
@options.suite
@options.output("The HDF5 file to write.")
@options.measures
@options.bins
@options.survey("noiseless")
@options.boundary
@options.seed
@options.threads
@options.device
@options.overwrite
@options.as_json
def measure(
    suite: Any,
    output: Path,
    measures: tuple[str, ...],
    bins: str | None,
    survey: tuple[str, Any],
    overwrite: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Histogram the peaks of every map in a suite.

    SUITE is a folder in the Columbia layout, a table of paths and parameters, or `mock`.
    """
    from wlpeaks.outputs import check_output
    from wlpeaks.statistics import measuring

    check_output(output, overwrite)
    chosen, edges = options.statistics(measures, bins, survey)
    summaries = measuring.measure(suite, chosen, survey[1], bins=edges, **settings)
    summaries.save(output, overwrite=overwrite)
    print_facts({"output": output, **summaries_facts(summaries)}, as_json)
