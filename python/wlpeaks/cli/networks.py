"""The commands of the convolutional networks."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from wlpeaks._runtime import progress
from wlpeaks.cli import options, settings
from wlpeaks.cli.printing import print_json, print_records, print_scores, print_table, say

checkpoint = click.argument("checkpoint", type=options.PATH)
device = click.option(
    "--device", metavar="NAME", help="cpu, cuda or cuda:N. Default: a GPU if there is one."
)


beside = click.option(
    "--beside",
    multiple=True,
    metavar="NAME",
    callback=lambda _, __, names: list(map(settings.read_measure, names)) or None,
    help="Learn only what this statistic lacks: default, or as for measure. Repeatable.",
)
module = click.option(
    "--module",
    metavar="FILE.py:NAME",
    callback=lambda _, __, text: settings.load_module(text),
    help="Your own torch module, or a class or function that makes it.",
)


@click.command()
@options.suite()
@options.output("The checkpoint to write, an HDF5 file.")
@click.option(
    "--network",
    type=options.choice("compact", "ribli", "gupta", "interpretable"),
    help="Default: compact, or ribli with the paper's recipe.",
)
@module
@click.option(
    "--recipe",
    type=options.choice("default", "paper"),
    default="default",
    help="The tuned recipe, or the paper's.",
)
@click.option(
    "--loss",
    type=options.choice("information", "squared", "absolute"),
    help="Default: information, or the paper's for its networks.",
)
@beside
@click.option("--start", type=options.PATH, help="A finished checkpoint to train further.")
@settings.survey("noiseless")
@options.parameters
@click.option(
    "--epochs",
    type=options.COUNT,
    metavar="N",
    help="Default: 6, or more for a small suite; or the paper's 5.",
)
@click.option(
    "--batch-size",
    type=options.COUNT,
    metavar="N",
    help="Tiles per step. Default: 16 or 32.",
)
@click.option(
    "--learning-rate",
    type=options.POSITIVE,
    metavar="X",
    help="At its peak. Default: from 1e-3 to 1.2e-2 by network, or the paper's 1e-4.",
)
@click.option(
    "--l2",
    type=click.FloatRange(0),
    metavar="X",
    help="The strength of the penalty on weights. Default: 0, or 1e-4 for interpretable.",
)
@click.option(
    "--test-fraction",
    type=options.POSITIVE,
    default=0.3,
    metavar="X",
    help="The share of the realisations to leave for tests and an emulator. Default: 0.3.",
)
@click.option(
    "--hidden-fraction",
    type=click.FloatRange(0, 1),
    default=0.0,
    metavar="X",
    help="The share of the cosmologies to leave out, for evaluate and compare to test on.",
)
@click.option(
    "--tile", type=options.COUNT, metavar="N", help="The side of a tile. Default: by network."
)
@options.seed
@options.threads
@device
@options.overwrite
@options.as_json
def train(
    suite: Any, output: Path, network: Any, module: Any, survey: Any, as_json: bool, **how: Any
) -> None:
    """Train a network, and report its errors on the test maps.

    After a kill, the same command carries on. For several GPUs, start it with
    `torchrun --nproc-per-node N -m wlpeaks train ...`.
    """
    from wlpeaks import cnn

    if network and module is not None:
        raise click.UsageError("give --network or --module, not both")
    is_described = survey.is_noisy or survey.pixel_arcmin or survey.mask is not None
    is_described = is_described or not survey.subtract_mean
    if how["start"] and not (is_described or click.get_current_context().params["preset"]):
        survey = None
    speaks = os.environ.get("RANK", "0") == "0"
    with nullcontext() if speaks else progress.reporting_to(None):
        trained = cnn.train(suite, output, network or module, survey, **how)
    if speaks:
        facts = {"protocol": "held-out", "learned": trained.learned, "history": trained.history}
        print_scores({trained.settings["network"]: trained.test}, as_json, **facts)


def _of_suite(trained: Any, path: str, pixel_arcmin: float | None, add_noise: bool) -> list[Any]:
    from wlpeaks.suites.layouts import open_suite

    suite = open_suite(path, pixel_arcmin=pixel_arcmin)
    names = [model.name(i) for model in suite for i in range(len(model))]
    found = trained.predict(suite, add_noise=add_noise or None)
    found |= {f"true_{name}": suite.labels(name) for name in suite.label_names if name in found}
    return [{"map": name} | {k: v[i] for k, v in found.items()} for i, name in enumerate(names)]


@click.command()
@checkpoint
@options.observed_maps
@module
@click.option(
    "--function",
    "functions",
    multiple=True,
    metavar="FILE.py:NAME",
    help="One of your own that a hybrid was trained beside. Repeatable.",
)
@device
@options.as_json
def predict(
    checkpoint: Path,
    maps: tuple[Path, ...],
    pixel_arcmin: float | None,
    key: str | None,
    add_noise: bool,
    module: Any,
    functions: tuple[str, ...],
    device: str | None,
    as_json: bool,
) -> None:
    """Give a network's point estimates for maps, or for every map of a suite.

    A suite's simulations get the survey's noise. For error bars, use measure and fit.
    """
    from wlpeaks import cnn
    from wlpeaks.io.maps import is_map_file
    from wlpeaks.io.packed import is_packed
    from wlpeaks.workflows.fitting import observed_fields

    supplied = list(map(settings.load_function, functions))
    trained = cnn.load(checkpoint, device, module=module, functions=supplied)
    if trained.test is None:
        say(f"warning: the training of {checkpoint} has not finished")
    files = [path for path in maps if is_map_file(path.name) and not is_packed(path)]
    fields = observed_fields(files, trained.survey.redshift_bins, pixel_arcmin, key, once=False)
    records = [{"map": k.name, **trained.predict(k, add_noise=add_noise)} for k in fields]
    for path in (path for path in maps if path not in files):
        records += _of_suite(trained, str(path), pixel_arcmin, add_noise)
    print_records("predictions", records, as_json)


@click.command()
@checkpoint
@options.output(
    "A folder for kernels.png and each kernel as kernel_N.npy and kernel_N_centred.npy.",
    required=False,
)
@module
@options.overwrite
@options.as_json
def kernels(
    checkpoint: Path, output: Path | None, module: Any, overwrite: bool, as_json: bool
) -> None:
    """Rank a network's living first-layer kernels, and compare them with Laplace, Roberts and Sobel.

    An exported kernel is a measure: wlpeaks measure SUITE --measure kernel_N_centred.npy
    """
    import numpy as np

    from wlpeaks import cnn, plots
    from wlpeaks._runtime.outputs import atomic_output, check_output

    trained = cnn.load(checkpoint, module=module)
    trained.warn_if_useless()
    weights = trained.kernels
    count, side = weights.shape[:2]
    matches = cnn.inspect_kernels(weights)
    if not matches:
        raise click.ClickException(f"every first-layer channel of {checkpoint} is dead; lower --l2")
    chance = {"one": cnn.chance_match(side), "best_of_layer": cnn.chance_match(side, count)}
    caption = (
        f"A random kernel typically matches {chance['one']:.2f}, and the best of "
        f"{count} {chance['best_of_layer']:.2f}. Dead channels, which are left out: {count - len(matches)}."
    )
    if output:
        arrays = {f"kernel_{m.index}.npy": m.kernel for m in matches}
        arrays |= {f"kernel_{m.index}_centred.npy": m.centred for m in matches}
        picture, *paths = (
            check_output(output / name, overwrite) for name in ["kernels.png", *arrays]
        )
        plots.save(plots.kernel_grid(matches, caption), picture, overwrite=overwrite)
        for path, kernel in zip(paths, arrays.values(), strict=True):
            with atomic_output(path, overwrite) as draft:
                np.save(draft, kernel)
    if as_json:
        return print_json({"random_match": chance, "kernels": [vars(match) for match in matches]})
    rows = [
        [
            m.index,
            m.strength,
            *(f"{c:.2f}" for c in m.matches.values()),
            m.template,
            m.chance,
            m.shuffled,
        ]
        for m in matches
    ]
    print_table([["kernel", "strength", *matches[0].matches, "best", "chance", "shuffled"], *rows])
    say(caption)


@click.command("learn-kernels")
@options.suite()
@options.output("The JSON file to write, which --measure takes.")
@settings.survey("lsst")
@click.option(
    "--scales",
    type=click.FloatRange(0),
    multiple=True,
    metavar="ARCMIN",
    help="A smoothing to learn kernels at. Repeatable. Default: those of multiscale.",
)
@click.option("--side", type=options.COUNT, default=3, metavar="N", help="Of a kernel. Default: 3.")
@click.option(
    "--per-scale", type=options.COUNT, default=2, metavar="N", help="Kernels at each. Default: 2."
)
@beside
@options.parameters
@options.picture("--plot", "Draw them beside the Laplace and Roberts kernels.")
@options.seed
@options.threads
@options.overwrite
@options.as_json
def learn_kernels(
    suite: Any, output: Path, plot: Path | None, overwrite: bool, as_json: bool, **how: Any
) -> None:
    """Optimise small symmetric kernels for the information in their histograms over peaks.

    The table compares their Fisher errors on new maps with those of hand-made and random kernels.
    """
    from wlpeaks import cnn
    from wlpeaks._runtime.outputs import check_output

    if output.suffix.lower() != ".json":
        raise click.UsageError(f"--measure knows the kernels by their suffix; name {output} .json")
    for path in filter(None, (output, plot)):
        check_output(path, overwrite, suite.files)
    how["scales"] = how["scales"] or None
    found = cnn.learn_kernels(suite, **how)
    found.save(output, overwrite=overwrite)
    if as_json:
        weights = {s.name: kernel for s, kernel in zip(found, found.kernels, strict=True)}
        print_json({"errors": found.errors, "rivals_ahead": found.rivals_ahead, "kernels": weights})
    else:
        print_table(
            [["kernels", "error / height's"], *([k, f"{v:.3f}"] for k, v in found.errors.items())]
        )
    if plot:
        from wlpeaks import plots

        plots.save(plots.learned_kernels(found), plot, overwrite=overwrite)
