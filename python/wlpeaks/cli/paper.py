"""The commands that run the paper's experiments."""

from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import cluster, options, settings
from wlpeaks.cli.printing import print_json, print_remarks, print_scores, print_table, say


@click.command()
@options.output("The folder for the pictures. Default: wlpeaks-demo.", default="wlpeaks-demo")
@options.seed
@options.threads
@options.overwrite
@options.as_json
def demo(output: Path, as_json: bool, **how: Any) -> None:
    """Run the whole main job on built-in mock maps."""
    from wlpeaks.paper.demo import FILES, run_demo

    scores, posteriors = run_demo(output, **how)
    say("Errors of one noiseless mock map of 3 square degrees, of a hidden cosmology:")
    results = {title: posterior.as_dict() for title, posterior in posteriors.items()}
    print_scores(scores, as_json, estimator="emulator", protocol="hidden", posteriors=results)
    if not as_json:
        say("A mock lsst survey of 110 square degrees, at omega_m = 0.26 and sigma_8 = 0.8:")
        rows = [[title, *map(p.describe, p.mean)] for title, p in posteriors.items()]
        print_table([["statistic", *next(iter(posteriors.values())).mean], *rows])
    say(f"Wrote {', '.join(FILES)} in {output}")


@click.command()
@cluster.executor
@options.suite(required=False)
@options.output("The folder for the tables, figures and report.html.")
@click.option(
    "--cnn", is_flag=True, help="Train the three networks too. That takes hours without a GPU."
)
@click.option(
    "--recipe",
    type=options.choice("paper", "default"),
    default="paper",
    help="For --cnn. Default: paper.",
)
@click.option(
    "--checkpoint",
    "checkpoints",
    type=options.PATH,
    multiple=True,
    help="A network that is trained already. Repeatable.",
)
@click.option(
    "--n-maps",
    type=options.COUNT,
    default=37,
    metavar="N",
    help="Maps in a noisy survey. Default: 37.",
)
@click.option(
    "--surveys",
    type=options.COUNT,
    default=10_000,
    metavar="N",
    help="How many to draw. Default: 10000.",
)
@options.fiducial
@options.seed
@cluster.long_run
@options.as_json
def reproduce(suite: Any, output: Path, as_json: bool, **how: Any) -> None:
    """Redo the paper's tables and figures on SUITE, or on mocks if there is none.

    Finished stages are kept, so the same command carries on.
    """
    from wlpeaks.paper import report, reproduction

    results = reproduction.reproduce(suite, output, **how)
    if as_json:
        print_json(
            {
                "table": report.records(results),
                "claims": [claim._asdict() for claim in results.claims],
                "warnings": results.warnings,
            }
        )
    else:
        print_table(report.table_1(results))
        print_remarks(report.remarks(results))
    say(f"RMSE x 1000{'' if suite else ', on mock maps'}. See {output / 'report.html'}")


@click.command()
@cluster.executor
@options.suite()
@options.output("A JSON file for the result. With it, a killed run carries on.", required=False)
@settings.statistics("lsst")
@options.survey_size
@click.option(
    "--surveys",
    type=options.COUNT,
    metavar="N",
    help="How many to draw. Default: 10000, or 1000 for the emulator.",
)
@options.estimator
@options.parameters
@click.option(
    "--protocol",
    type=options.choice("hidden", "held-out", "paper"),
    default="hidden",
    help="Hide the fiducial from the estimator (default), only its test maps, or nothing.",
)
@options.covariance
@options.fiducial
@options.seed
@cluster.long_run
@options.as_json
def forecast(suite: Any, statistics: dict[str, Any], as_json: bool, **how: Any) -> None:
    """Report a survey's errors, from many noise draws at the fiducial.

    For the paper's forecast, add: --measure height --measure sobel_published --bins paper
    --estimator paper --protocol paper --noise-uncertainty 0 --keep-mean
    """
    from wlpeaks.workflows import forecasting

    scores = forecasting.forecast(suite, **statistics, **how)
    print_scores(scores, as_json, estimator=how["estimator"], protocol=how["protocol"])
