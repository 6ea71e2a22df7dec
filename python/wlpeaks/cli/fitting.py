"""The commands that infer parameters from summaries."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import options
from wlpeaks.cli.info import emulator_facts
from wlpeaks.cli.printing import print_facts, print_json, print_records, print_remarks, print_table
from wlpeaks.cli.simulations import Simulations, simulations

BAD_FIT_STATUS = 3


@click.command()
@simulations
@options.output("The HDF5 file to write.")
@options.overwrite
@options.as_json
def emulate(source: Simulations, output: Path, overwrite: bool, as_json: bool) -> None:
    """Build an emulator once, for fit to use in place of the summaries in FILE."""
    from wlpeaks._runtime.outputs import check_output
    from wlpeaks.inference.emulator import Emulator

    check_output(output, overwrite)
    emulator = Emulator(source.summaries(), **source.settings({}))
    emulator.save(output, overwrite=overwrite)
    print_facts({"output": output, **emulator_facts(emulator)}, as_json)


def _print_matches(fits: list[Any], remarks: list[str], as_json: bool) -> None:
    records = []
    for name, statistic, match in fits:
        quality = {key: getattr(match, key) for key in ("chi2", "dof", "p_value", "good_fit")}
        records.append({"map": name, "statistic": statistic, **match.parameters, **quality})
    if as_json:
        return print_json({"fits": records, "remarks": remarks})
    print_records("fits", records, as_json)
    print_remarks(remarks)


def _priors(texts: tuple[str, ...]) -> dict[str, list[Any]]:
    priors = defaultdict(list)
    for text in texts:
        name, _, value = text.partition("=")
        try:
            first, second = map(float, value.split("+-" if "+-" in value else ":"))
        except ValueError:
            raise click.UsageError(
                f"write --prior like omega_m=0.2:0.4 or omega_m=0.3+-0.02, not {text!r}"
            ) from None
        if "+-" in value:
            if not second > 0:
                raise click.UsageError(
                    f"--prior {text} needs a width above 0; for a known value, use --fix"
                )
            from scipy.stats import norm
        priors[name.strip()].append(norm(first, second) if "+-" in value else (first, second))
    return priors


def _fixed(texts: tuple[str, ...]) -> dict[str, float]:
    try:
        fixed = {name.strip(): float(value) for name, value in (text.split("=") for text in texts)}
    except ValueError:
        raise click.UsageError("write --fix like noise_level=1") from None
    if len(fixed) < len(texts):
        raise click.UsageError("--fix names one parameter twice")
    return fixed


def _print_posteriors(fits: list[Any], as_json: bool) -> None:
    if as_json:
        records = [(name, posterior.as_dict()) for name, _, posterior in fits]
        return print_json({"fits": [{"map": name, **own["mean"], **own} for name, own in records]})
    rows: list[list[Any]] = [
        ["map", "parameter", "mean", "+-", "68%", "95%", "from suite", "chi2/dof", "p_value"]
    ]
    remarks = []
    for name, _, p in fits:
        for key in p.mean:
            intervals = ("{:.4f} to {:.4f}".format(*p.interval(key, x)) for x in (0.68, 0.95))
            cells = [
                f"{p.mean[key]:.4f}",
                f"{p.std[key]:.4f}",
                *intervals,
                f"{p.suite_share[key]:.0%}",
            ]
            if key in p.unconstrained:
                cells = [p.describe(key), "-", "-", "-", "-"]
            verdict = f"{p.p_value:.4g}{'' if p.good_fit else ' BAD FIT'}"
            rows.append([name, key, *cells, f"{p.chi2:.1f}/{p.dof}", verdict])
        remarks += [f"{key} is fixed at {value:g}" for key, value in p.fixed.items()] + p.remarks
    print_table(rows)
    print_remarks(remarks)


@click.command()
@simulations
@click.argument("maps", metavar="MAP...", nargs=-1, type=options.PATH)
@options.how_observed
@options.estimator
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
    help="NAME=LOW:HIGH or NAME=MEAN+-SIGMA. Repeatable; priors multiply.",
)
@click.option(
    "--fix", multiple=True, metavar="NAME=X", help="A parameter that is known. Repeatable."
)
@click.option(
    "--vector", type=options.PATH, help="In place of maps: a data vector, as .npy or text."
)
@click.option(
    "--n-maps",
    type=options.POSITIVE,
    metavar="N",
    help="The maps that --vector is the mean of. Default: 1.",
)
@click.option(
    "--chains",
    type=options.OUTPUT,
    help="Save the samples for GetDist, as PATH.txt, PATH.paramnames and PATH.ranges.",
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
    source: Simulations,
    maps: tuple[Path, ...],
    functions: tuple[str, ...],
    estimator: str,
    priors: tuple[str, ...],
    fix: tuple[str, ...],
    vector: Path | None,
    chains: Path | None,
    plot: Path | None,
    overwrite: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Infer the parameters of observed maps, as one survey.

    FILE is from measure or emulate. The maps are measured just as its simulations were, but get no
    noise added. For redshift bins, give stacks, or the files of each field in the bins' order. After
    a bad fit, the exit status is 3.
    """
    from wlpeaks._runtime.outputs import check_output
    from wlpeaks.inference.vectors import mock_remarks
    from wlpeaks.io.formats.chain import chain_paths
    from wlpeaks.io.vectors import read_vector
    from wlpeaks.workflows.fitting import fit_all

    if estimator != "emulator" and (chains or plot):
        raise click.UsageError("--chains and --plot need a posterior (--estimator emulator)")
    if chains:
        chain_paths(chains, overwrite)
    if plot:
        check_output(plot, overwrite)
    how |= {
        "priors": _priors(priors),
        "fixed": _fixed(fix),
        "vector": vector and read_vector(vector),
    }
    simulated = source.summaries_or_emulator(functions)
    fits: list[Any] = fit_all(simulated, maps, estimator, **how | source.settings(how))
    if estimator == "emulator":
        _print_posteriors(fits, as_json)
        print_remarks(() if as_json else (f"with the prior {text}" for text in priors))
    else:
        _print_matches(fits, mock_remarks(simulated.mock_redshifts), as_json)
    if chains:
        fits[-1].result.save_chains(chains, overwrite=overwrite)
    if plot:
        from wlpeaks import plots

        plots.save(plots.corner(fits[-1].result), plot, overwrite=overwrite)
    if not all(found.result.good_fit for found in fits):
        sys.exit(BAD_FIT_STATUS)
