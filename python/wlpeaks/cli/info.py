"""The command that says what is installed, or what a file or suite holds."""

from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import options
from wlpeaks.cli.printing import print_facts


def _ranges(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: [values.min(), values.max()] for name, values in parameters.items()}


def _installation_facts(check: bool) -> dict[str, Any]:
    import wlpeaks
    from wlpeaks import _native

    facts: dict[str, Any] = {
        "version": wlpeaks.__version__,
        "instruction_set": _native.instruction_set(),
        "instruction_sets": _native.instruction_sets(),
        "threads": _native.available_cores(),
        "cuda_built": _native.cuda_built(),
        "cuda_devices": _native.cuda_devices(),
    }
    if unusable := _native.unusable_gpus():
        facts["unusable"] = unusable
    if check:
        from wlpeaks._native.check import differences

        found = differences()
        if wrong := [
            f"{name} ({', '.join(kernels)})" for name, kernels in found.items() if kernels
        ]:
            raise click.ClickException(
                f"do not use {'; '.join(wrong)}: the results are not the CPU's"
            )
        facts["check"] = dict.fromkeys(found, "agrees with the baseline CPU kernels")
        for gpu in _native.usable_gpus():
            library = _native.gpu_fourier.library(gpu)
            facts["check"][f"cuda:{gpu}"] += (
                f"; FFTs by {library.__name__ if library else 'the CPU'}"
            )
    return facts


def summaries_facts(summaries: Any) -> dict[str, Any]:
    facts = {
        "models": len(summaries),
        "maps": summaries.n_maps,
        "range": _ranges(summaries.parameters),
    }
    facts["bins"] = {name: block.stop - block.start for name, block in summaries.blocks.items()}
    if pipeline := summaries.pipeline:
        facts |= {"survey": pipeline.survey.describe(), "boundary": pipeline.boundary}
        facts |= {"seed": pipeline.seed, "source": summaries.source}
    if summaries.mock_redshifts:
        facts["mock_redshifts"] = summaries.mock_redshifts
    if summaries.labels:
        facts["varying_by_map"] = list(summaries.labels)
    return facts | {"skipped": summaries.skipped}


def emulator_facts(emulator: Any) -> dict[str, Any]:
    from wlpeaks.parameters import describe

    facts = {"parameters": emulator.names, "components": emulator.compression.size}
    if emulator.covariance_set:
        facts["covariance_maps"] = emulator.covariance_set.n_maps
    return (
        facts
        | {"outliers": list(map(describe, emulator.outliers))}
        | summaries_facts(emulator.summaries)
    )


def _map_facts(kappa: Any) -> dict[str, Any]:
    from wlpeaks.sky.resolution import degrade

    values = degrade(kappa.data.astype(float), 1)  # Every kind of invalid pixel becomes NaN.
    values = values[values == values]
    facts = {"shape": kappa.shape, "type": kappa.dtype.name, "pixel_arcmin": kappa.pixel_arcmin}
    facts["invalid_pixels"] = kappa.data.size - values.size
    return facts | ({"mean": values.mean(), "std": values.std()} if values.size else {})


def _suite_facts(suite: Any) -> dict[str, Any]:
    example = suite.geometry
    counts = [len(model) for model in suite]
    return {
        "models": len(suite),
        "maps": suite.n_maps,
        "maps_per_model": [min(counts), max(counts)],
        "range": _ranges(suite.parameters),
        "varying_by_map": list(suite[0].labels),
        "shape": example.shape,
        "pixel_arcmin": example.pixel_arcmin,
        "skipped": suite.skipped,
    }


def _file_facts(path: str, settings: dict[str, Any]) -> dict[str, Any]:
    from wlpeaks.io import hdf5
    from wlpeaks.io.maps import is_map_file, read_map
    from wlpeaks.io.packed import is_packed
    from wlpeaks.statistics.summaries import Summaries
    from wlpeaks.suites.listing import is_listing

    written_by_us = hdf5.format_of(path)
    if path.endswith(".partial") and not written_by_us:
        raise click.ClickException(
            f"{path} is of an unfinished run; repeat its command to carry on"
        )
    if written_by_us == "wlpeaks network":
        from wlpeaks.io.formats import network

        trained = network.load(path)
        given = {name: value for name, value in trained.settings.items() if value is not None}
        facts = {"kind": "network", **given, "survey": trained.survey.describe()}
        return facts | {"epochs_done": len(trained.history), "finished": trained.test is not None}
    if written_by_us == "wlpeaks emulator":
        from wlpeaks.inference.emulator import Emulator

        return {"kind": "emulator", **emulator_facts(Emulator.load(path))}
    if written_by_us:
        return {"kind": "summaries", **summaries_facts(Summaries.load(path))}
    has_many = settings["labels"] or settings["key"] or settings["pixel_mask"]
    if is_map_file(Path(path).name) and not (has_many or is_packed(path) or is_listing(Path(path))):
        return {"kind": "map", **_map_facts(read_map(path, settings["pixel_arcmin"]))}
    return {"kind": "suite", **_suite_facts(options.open_suite(path, **settings))}


@click.command()
@click.argument("path", metavar="[FILE]", required=False)
@options.suite_options
@click.option(
    "--check", is_flag=True, help="Compare each GPU and instruction set with the plain CPU."
)
@options.as_json
def info(path: str | None, check: bool, as_json: bool, **settings: Any) -> None:
    """Show the version, back ends and threads; or what a file or suite holds."""
    print_facts(
        _installation_facts(check) if path is None else _file_facts(path, settings), as_json
    )
