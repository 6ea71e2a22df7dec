"""The command that scores an estimator."""

from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import options
from wlpeaks.cli.printing import print_scores
from wlpeaks.cli.simulations import Simulations, simulations


def _network_scores(file: Path) -> dict[str, Any]:
    from wlpeaks.cnn.trained import stored_test
    from wlpeaks.io.formats import network

    stored = network.load(file)
    if (test := stored_test(stored)) is None:
        raise click.ClickException(f"the training of {file} has not finished; repeat its command")
    return {stored.settings["network"]: test}


@click.command()
@simulations
@options.estimator
@click.option(
    "--protocol",
    type=options.choice("hidden", "leave-one-out", "held-out", "paper"),
    default="hidden",
    help="Test on hidden cosmologies, a tenth at a time (default) or one at a time; on unseen maps of "
    "known cosmologies; or on the estimator's own maps, as the paper does.",
)
@click.option(
    "--test-fraction",
    type=options.POSITIVE,
    default=0.3,
    metavar="X",
    help="The share held out. Default: 0.3.",
)
@click.option(
    "--n-maps",
    type=options.COUNT,
    default=1,
    metavar="N",
    help="Maps averaged for each prediction.",
)
@options.covariance
@options.fiducial
@options.picture("--plot", "Save predicted against true as a picture.")
@options.picture("--coverage-plot", "Save the emulator's coverage as a picture.")
@options.threads
@options.device
@options.overwrite
@options.as_json
def evaluate(
    source: Simulations,
    estimator: str,
    plot: Path | None,
    coverage_plot: Path | None,
    overwrite: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Report errors and bias on cosmologies that the estimator has not seen.

    FILE is from measure or train. The last rows are of all the statistics together; unsmoothed
    peak histograms are scored alone too.
    """
    from wlpeaks._runtime.outputs import check_output
    from wlpeaks.io import hdf5
    from wlpeaks.workflows import evaluation

    if plot and coverage_plot and plot.resolve() == coverage_plot.resolve():
        raise click.UsageError("--plot and --coverage-plot need a file each")
    pictures = {
        kind: check_output(path, overwrite)
        for kind, path in [("predictions", plot), ("coverage", coverage_plot)]
        if path
    }
    if hdf5.format_of(source.file) == "wlpeaks network":
        is_usual = estimator == "emulator" and how["protocol"] in ("hidden", "held-out")
        if source.is_changed or coverage_plot or not is_usual or how["n_maps"] != 1:
            raise click.UsageError(
                "a network has only the errors of its own test maps; for the other options, evaluate "
                f"the summaries from wlpeaks measure SUITE --measure {source.file}"
            )
        scores = _network_scores(source.file)
        estimator, how["protocol"] = "network", "held-out"
    else:
        if coverage_plot and estimator != "emulator":
            raise click.UsageError(
                "templates give no intervals; --coverage-plot needs --estimator emulator"
            )
        scores = evaluation.evaluate_all(
            source.summaries(), estimator, **how | source.settings(how)
        )
    print_scores(
        scores, as_json, estimator=estimator, protocol=how["protocol"], n_maps=how["n_maps"]
    )
    for kind, path in pictures.items():
        from wlpeaks import plots

        plots.save(getattr(plots, kind)(scores), path, overwrite=overwrite)
