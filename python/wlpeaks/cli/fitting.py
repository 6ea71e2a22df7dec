"""The commands that infer parameters from summaries."""

from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import options
from wlpeaks.cli.printing import print_json, print_records, print_scores, print_table
from wlpeaks.cli.settings import load_function

summaries_file = options.stack(
    click.argument("file", type=options.PATH),
    click.option(
        "--measure",
        "measures",
        multiple=True,
        metavar="NAME",
        help="Use only this statistic. Repeatable.",
    ),
    options.exclude,
    options.parameters,
)


def _load(
    file: Path,
    measures: tuple[str, ...],
    exclude: Any,
    parameters: tuple[str, ...],
    functions: tuple[str, ...] = (),
) -> Any:
    from wlpeaks.statistics.summaries import Summaries

    summaries = Summaries.load(file, list(map(load_function, functions))).without(*exclude)
    summaries = summaries.with_parameters(parameters or None)
    return summaries.select(*dict.fromkeys(measures)) if measures else summaries


def _network_scores(file: Path) -> dict[str, Any]:
    from wlpeaks import cnn

    trained = cnn.load(file)
    if trained.test is None:
        raise click.ClickException(f"the training of {file} has not finished; repeat its command")
    return {trained.settings["network"]: trained.test}


@click.command()
@summaries_file
@options.estimator()
@click.option(
    "--protocol",
    type=options.choice("held-out", "leave-one-out", "paper"),
    default="held-out",
    help="Test on unseen realisations (default), also hiding each cosmology, or on the "
    "estimator's own maps as the paper does.",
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
    file: Path,
    measures: tuple[str, ...],
    exclude: Any,
    parameters: tuple[str, ...],
    estimator: str | None,
    plot: Path | None,
    coverage_plot: Path | None,
    overwrite: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Report errors and bias on held-out maps.

    FILE is from measure or train. The last rows are of all the statistics together; templates score
    each alone too.
    """
    from wlpeaks._runtime.outputs import check_output
    from wlpeaks.inference.estimators import usual_estimator
    from wlpeaks.io import hdf5
    from wlpeaks.workflows import evaluation

    if plot and coverage_plot and plot.resolve() == coverage_plot.resolve():
        raise click.UsageError("--plot and --coverage-plot need a file each")
    pictures = {
        kind: check_output(path, overwrite)
        for kind, path in [("predictions", plot), ("coverage", coverage_plot)]
        if path
    }
    if hdf5.format_of(file) == "wlpeaks network":
        if (
            measures
            or exclude
            or parameters
            or estimator
            or coverage_plot
            or (how["protocol"], how["n_maps"]) != ("held-out", 1)
        ):
            raise click.UsageError(
                "a network has only the errors of its own test maps; leave out the other options"
            )
        scores = _network_scores(file)
        estimator = "network"
    else:
        summaries = _load(file, measures, exclude, parameters)
        estimator = estimator or ("emulator" if coverage_plot else usual_estimator(summaries))
        if coverage_plot and estimator == "template":
            raise click.UsageError(
                "templates give no intervals; --coverage-plot needs --estimator emulator"
            )
        scores = evaluation.evaluate_all(summaries, estimator, **how)
    print_scores(
        scores, as_json, estimator=estimator, protocol=how["protocol"], n_maps=how["n_maps"]
    )
    for kind, path in pictures.items():
        from wlpeaks import plots

        plots.save(getattr(plots, kind)(scores), path, overwrite=overwrite)


def _print_matches(fits: list[Any], as_json: bool) -> None:
    records = []
    for name, statistic, match in fits:
        quality = {key: getattr(match, key) for key in ("chi2", "dof", "p_value", "good_fit")}
        records.append({"map": name, "statistic": statistic, **match.parameters, **quality})
    print_records("fits", records, as_json)


def _priors(texts: tuple[str, ...]) -> dict[str, Any]:
    priors: dict[str, Any] = {}
    for text in texts:
        name, _, value = text.partition("=")
        try:
            first, second = map(float, value.split("+-" if "+-" in value else ":"))
        except ValueError:
            raise click.UsageError(
                f"write --prior like omega_m=0.2:0.4 or omega_m=0.3+-0.02, not {text!r}"
            ) from None
        if "+-" in value:
            from scipy.stats import norm
        priors[name] = norm(first, second) if "+-" in value else (first, second)
    return priors


def _print_posteriors(fits: list[Any], as_json: bool) -> None:
    if as_json:
        return print_json({"fits": [{"map": name, **p.mean, **p.as_dict()} for name, _, p in fits]})
    rows: list[list[Any]] = [
        ["map", "parameter", "mean", "+-", "68%", "95%", "chi2/dof", "p_value"]
    ]
    for name, _, p in fits:
        for key in p.mean:
            intervals = (
                "{:.4f} to {:.4f}".format(*p.interval(key, level)) for level in (0.68, 0.95)
            )
            rows.append(
                [
                    name,
                    key,
                    f"{p.mean[key]:.4f}",
                    f"{p.std[key]:.4f}",
                    *intervals,
                    f"{p.chi2:.1f}/{p.dof}",
                    p.p_value,
                ]
            )
    print_table(rows)


@click.command()
@summaries_file
@options.observed_maps
@options.estimator("emulator")
@click.option(
    "--function",
    "functions",
    multiple=True,
    metavar="FILE.py:NAME",
    help="A statistic of your own that FILE was measured with. Repeatable.",
)
@click.option("--each", is_flag=True, help="Fit each map alone too.")
@click.option(
    "--prior",
    "priors",
    multiple=True,
    metavar="PRIOR",
    help="NAME=LOW:HIGH or NAME=MEAN+-SIGMA. Repeatable.",
)
@click.option(
    "--chains",
    type=options.OUTPUT,
    help="Save the samples for GetDist, as PATH.txt and PATH.paramnames.",
)
@options.picture("--plot", "Save a corner plot.")
@options.covariance
@options.fiducial
@options.seed
@options.threads
@options.device
@options.overwrite
@options.as_json
def fit(
    file: Path,
    measures: tuple[str, ...],
    exclude: Any,
    parameters: tuple[str, ...],
    maps: tuple[Path, ...],
    functions: tuple[str, ...],
    estimator: str,
    priors: tuple[str, ...],
    chains: Path | None,
    plot: Path | None,
    overwrite: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Infer the parameters of observed maps, as one survey.

    They are measured just as the simulations in FILE were, but get no noise added. For redshift
    bins, give stacks, or the files of each field in the bins' order.
    """
    from wlpeaks._runtime.outputs import check_output
    from wlpeaks.io.formats.chain import chain_paths
    from wlpeaks.workflows.fitting import fit_all

    if estimator == "template" and (chains or plot):
        raise click.UsageError("--chains and --plot need a posterior (--estimator emulator)")
    if chains:
        chain_paths(chains, overwrite)
    if plot:
        check_output(plot, overwrite)
    summaries = _load(file, measures, exclude, parameters, functions)
    fits: list[Any] = fit_all(summaries, maps, estimator, priors=_priors(priors), **how)
    (_print_matches if estimator == "template" else _print_posteriors)(fits, as_json)
    if chains:
        fits[-1].result.save_chains(chains, overwrite=overwrite)
    if plot:
        from wlpeaks import plots

        plots.save(plots.corner(fits[-1].result), plot, overwrite=overwrite)
