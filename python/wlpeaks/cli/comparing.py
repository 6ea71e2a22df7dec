"""The command that compares statistics."""

from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import cluster, options, settings
from wlpeaks.cli.printing import print_json, print_remarks, print_table


@click.command()
@cluster.executor
@options.suite()
@settings.statistics("lsst", in_rows=True)
@click.option(
    "--n-maps", type=options.COUNT, default=1, metavar="N", help="Maps in a survey. Default: 1."
)
@click.option(
    "--parameter", "parameters", multiple=True, metavar="NAME", help="Fit only these. Repeatable."
)
@options.picture("--plot", "Save the table as a picture.")
@options.output(
    "An HDF5 file for the summaries. After a kill, the same command carries on.", required=False
)
@options.seed
@cluster.long_run
@options.as_json
def compare(
    suite: Any, statistics: dict[str, Any], plot: Path | None, as_json: bool, **how: Any
) -> None:
    """Compare statistics on the same noisy maps: error, coverage, cost, and what each adds.

    The suite is measured once, and every row is scored by the emulator on hidden cosmologies.
    `adds` is how much a row narrows the posterior of all the other statistics.
    """
    from wlpeaks._runtime.outputs import check_output
    from wlpeaks.workflows import comparing

    if plot and how["output"] and plot.resolve() == how["output"].resolve():
        raise click.UsageError("--plot and --output need a file each")
    plot = plot and check_output(plot, how["overwrite"])
    how["parameters"] = how["parameters"] or None
    result = comparing.compare(suite, **statistics, **how)
    if as_json:
        print_json(result.as_dict())
    else:
        print_table(result.table())
        print_remarks(result.remarks)
    if plot:
        from wlpeaks import plots

        plots.save(plots.comparison(result), plot, overwrite=how["overwrite"])
