"""The commands that make maps and summaries."""

from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import cluster, options, settings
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
    "field_deg",
    type=options.POSITIVE,
    default=3.5,
    metavar="X",
    help="Degrees per side. Default: 3.5.",
)
@click.option(
    "--redshift",
    type=options.POSITIVE,
    default=[1.0],
    multiple=True,
    metavar="Z",
    help="Of the sources. Repeatable. Default: 1.",
)
@options.seed
@options.threads
@cluster.executor
@options.as_json
def simulate(
    output: Path, redshift: Any, threads: int | None, executor: Any, as_json: bool, **how: Any
) -> None:
    """Write a suite of mock maps in the Columbia layout.

    The defaults make 200 GB. After a kill, the same command carries on. Every command that takes a
    SUITE can also stream the mocks with no disk, as `mock` or `mock:models=20,maps=64,pixels=256`.
    """
    from wlpeaks.suites.mocks.suite import mock_suite
    from wlpeaks.workflows import simulating

    suite = mock_suite(redshift=redshift, **how)
    simulating.simulate(suite, output, threads=threads, executor=executor)
    print_facts({"output": output, "models": len(suite), "maps": suite.n_maps}, as_json)


@click.command()
@cluster.executor
@options.suite()
@options.output("The HDF5 file to write.")
@settings.statistics("noiseless")
@click.option(
    "--same-as",
    type=options.PATH,
    help="Use these summaries' survey, statistics and bins: for a covariance set.",
)
@options.seed
@cluster.long_run
@options.as_json
def measure(
    suite: Any, statistics: dict[str, Any], same_as: Path | None, as_json: bool, **how: Any
) -> None:
    """Measure the statistics of every map in a suite.

    SUITE is a folder, an archive, a table of paths and parameters, an array of maps, or `mock`.
    After a kill, the same command carries on.
    """
    from wlpeaks.statistics.summaries import Summaries
    from wlpeaks.workflows import measuring

    how["same_as"] = same_as and Summaries.load(same_as)
    print_facts(
        {"output": how["output"], **summaries_facts(measuring.measure(suite, **statistics, **how))},
        as_json,
    )
