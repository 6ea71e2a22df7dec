"""The commands that infer parameters from summaries."""

from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import options
from wlpeaks.cli.printing import print_json, print_scores, print_table, say


def _load(file: Path, measures: tuple[str, ...], exclude: Any) -> Any:
    from wlpeaks.statistics.summaries import Summaries

    summaries = Summaries.load(file).without(*exclude)
    return summaries.select(*dict.fromkeys(measures)) if measures else summaries


summaries_file = options.bundle(
    "summaries",
    _load,
    click.argument("file", type=options.PATH),
    click.option(
        "--measure",
        "measures",
        multiple=True,
        metavar="NAME",
        help="Use only this statistic. Repeatable.",
    ),
    options.exclude,
)


@click.command()
@summaries_file
@click.option(
    "--protocol",
    type=click.Choice(["held-out", "paper"], case_sensitive=False),
    default="held-out",
    help="Test on unseen realisations (default), or on the templates' own maps as the paper does.",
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
@click.option("--plot", type=options.PATH, help="Save predicted against true as a picture.")
@options.threads
@options.device
@options.overwrite
@options.as_json
def evaluate(
    summaries: Any, plot: Path | None, overwrite: bool, as_json: bool, **settings: Any
) -> None:
    """Report the error and bias of each statistic in FILE, on held-out maps."""
    from wlpeaks.inference import evaluation
    from wlpeaks.outputs import check_output

    if plot:
        check_output(plot, overwrite)
    scores = {
        name: evaluation.evaluate(summaries.select(name), **settings) for name in summaries.blocks
    }
    print_scores(scores, as_json, protocol=settings["protocol"], n_maps=settings["n_maps"])
    if plot:
        from wlpeaks import plots

        plots.save(plots.predictions(scores), plot, overwrite=overwrite)


@click.command()
@summaries_file
@click.argument("maps", metavar="MAP...", nargs=-1, required=True, type=options.PATH)
@options.pixel_arcmin
@click.option("--add-noise", is_flag=True, help="Add the survey's noise, to try a simulated map.")
@options.covariance
@options.fiducial
@options.threads
@options.device
@options.as_json
def fit(
    summaries: Any,
    maps: tuple[Path, ...],
    pixel_arcmin: float | None,
    add_noise: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Estimate the parameters of observed maps: of each, and of all together.

    They are measured just as the simulations in FILE were, but get no noise added.
    """
    import numpy as np

    from wlpeaks.inference.templates import TemplateFit
    from wlpeaks.io.maps import read_map

    vectors = [
        summaries.measure(read_map(path, pixel_arcmin), add_noise=add_noise) for path in maps
    ]
    cases = [(str(path), y, 1) for path, y in zip(maps, vectors, strict=True)]
    if len(maps) > 1:
        cases.append(("all", np.mean(vectors, axis=0), len(maps)))
    results = []
    for statistic, block in summaries.blocks.items():
        templates = TemplateFit(summaries.select(statistic), **settings)
        for name, y, n_maps in cases:
            match = templates.fit(y[block], n_maps)
            quality = {key: getattr(match, key) for key in ("chi2", "dof", "p_value", "good_fit")}
            results.append({"map": name, "statistic": statistic, **match.parameters, **quality})
    if as_json:
        print_json({"fits": results})
    else:
        print_table([list(results[0]), *(list(result.values()) for result in results)])
    if not all(result["good_fit"] for result in results):
        say(
            "warning: bad fit: no simulation looks like these data, so do not trust such an estimate"
        )
