"""Setting up a training run, or finding the one to carry on."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._runtime.digests import fingerprint
from wlpeaks._runtime.journal import journal_path
from wlpeaks._runtime.outputs import check_output, exclusive
from wlpeaks._types import Array, PathLike
from wlpeaks.cnn.data import MapStore, default_tile
from wlpeaks.cnn.distributed import join_team
from wlpeaks.cnn.loop import Trainer
from wlpeaks.cnn.networks import build
from wlpeaks.cnn.recipes import RECIPES, Recipe
from wlpeaks.cnn.trained import TrainedNetwork
from wlpeaks.errors import InputError, one_of, positive_number, valid_seed, whole_number
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.splits import TEST_FRACTION, split_realisations
from wlpeaks.io.formats import survey as survey_format
from wlpeaks.parameters import fitted_names
from wlpeaks.suites.suite import Suite


def _recipe(name: str, epochs: int | None, batch_size: int | None, rate: float | None) -> Recipe:
    recipe = RECIPES[one_of("recipe", name, RECIPES)]
    return replace(
        recipe,
        epochs=recipe.epochs if epochs is None else whole_number("epochs", epochs, 1, 10**6),
        batch_size=recipe.batch_size
        if batch_size is None
        else whole_number("batch_size", batch_size),
        learning_rate=recipe.learning_rate
        if rate is None
        else positive_number("learning_rate", rate),
    )


def _scaling(store: MapStore, training: Array, recipe: Recipe) -> dict[str, Any]:
    """From the training maps alone."""
    if not recipe.tuned:
        return {"input_scale": 1.0, "label_mean": 0.0, "label_scale": 1.0}
    indices = np.flatnonzero(np.isin(store.skies, training))
    sample = store.observe(indices[:: -(-len(indices) // 32)], 0)
    scatter = store.labels[indices].std(axis=0)
    pixels = sample[~np.isnan(sample)]
    return {
        "input_scale": float(pixels.std(dtype=float)) if pixels.size and np.ptp(pixels) else 1.0,
        "label_mean": store.labels[indices].mean(axis=0).tolist(),
        "label_scale": np.where(scatter > 0, scatter, 1).tolist(),
    }


def _unfinished(path: Path) -> TrainedNetwork | None:
    with suppress(InputError, FileNotFoundError):
        earlier = TrainedNetwork.load(path)
        return earlier if earlier.test is None else None
    return None


def _checkpoint(
    output: Path, settings: dict[str, Any], overwrite: bool, inputs: Sequence[PathLike]
) -> tuple[Path, TrainedNetwork | None]:
    """Where the run saves as it goes, and the unfinished run there if it has these settings.

    That is the output itself, unless it holds something else, which must last until the run ends.
    """
    earlier = _unfinished(check_output(output, True, inputs))
    path = output
    if earlier is None and (output.exists() or journal_path(output).exists()):
        check_output(output, overwrite)
        path = check_output(journal_path(output), True, inputs)
        earlier = _unfinished(path)
        if earlier is None:
            check_output(path, overwrite)
    changed = [
        key for key, value in settings.items() if earlier and earlier.settings.get(key) != value
    ]
    if changed and not overwrite:
        raise InputError(
            f"{path} is an unfinished run with another {', '.join(changed)}; "
            "repeat its command, or start again with `overwrite=True`"
        )
    return path, None if changed else earlier


@contextmanager
def _repeatable(device: torch.device, threads: int | None) -> Iterator[None]:
    """Use deterministic kernels, and leave the caller's generators and threads as they were."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with (
            torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
            torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
        ):
            yield
    finally:
        torch.set_num_threads(before)


def train(
    suite: Suite,
    output: PathLike | None = None,
    network: str = "ribli",
    survey: Survey | str = "noiseless",
    *,
    recipe: str = "default",
    parameters: Sequence[str] | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    tile: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | torch.device | None = None,
    overwrite: bool = False,
) -> TrainedNetwork:
    """Train a network on 60% of a suite's realisations, choose its epoch on 10% and test on 30%.

    If the maps have groups, those are split instead.

    Parameters
    ----------
    output
        The checkpoint, saved every minute. If it holds the same run unfinished, that carries on.
        A finished network there, if it may be overwritten, stays until the new one is complete.
    network
        ``ribli``, ``gupta`` or ``interpretable``.
    survey
        As in `measure`. Every epoch has new noise.
    recipe
        ``default``, or the ``paper``'s. `epochs`, `batch_size` and `learning_rate` replace its own.
    parameters
        Those to predict. By default, all that vary.
    tile
        The side of the tiles that maps are cut into. By default, at most 256.
    device
        By default, a GPU if torch has one.
    """
    plan = _recipe(recipe, epochs, batch_size, learning_rate)
    seed = valid_seed(seed)
    survey = Survey.of(survey).for_maps_like(suite.geometry, suite.mask)
    assert survey.shape is not None
    if len(survey.shape) != 2:
        raise InputError("the networks take single maps, not stacks of redshift bins")
    names = fitted_names({name: suite.labels(name) for name in suite.label_names}, parameters)
    side = (
        default_tile(survey.shape, plan.tuned)
        if tile is None
        else whole_number("tile", tile, 1, min(survey.shape))
    )
    store = MapStore(suite, survey, names, seed, _native.thread_count(threads))
    parts = split_realisations([store.skies], [TEST_FRACTION, 0.1])
    split = dict(zip(["test", "validation", "train"], parts, strict=True))
    path = None if output is None else Path(output)
    with join_team(device) as team, _repeatable(team.device, threads), ExitStack() as locks:
        settings = {
            "network": network,
            "recipe": recipe,
            "epochs": plan.epochs,
            "batch_size": plan.batch_size,
            "learning_rate": plan.learning_rate,
            "symmetries": plan.symmetries,
            "tuned": plan.tuned,
            "tile": side,
            "seed": seed,
        }
        settings |= {"parameters": names, "processes": team.size}
        settings |= {
            "suite": suite.fingerprint(),
            "grouping": None if suite[0].groups is None else fingerprint(store.skies),
            "survey": fingerprint(survey_format.record(survey)),
        }
        if path and team.rank == 0:
            locks.enter_context(exclusive(path))
        checkpoint, result = None, None
        if path:
            stored = json.loads(json.dumps(settings))
            checkpoint, result = _checkpoint(path, stored, overwrite, suite.files)
        if result is None:
            torch.manual_seed(seed)
            module = build(network, side, len(names))
            plan.initialise(module)
            result = TrainedNetwork(
                module, survey, settings | _scaling(store, split["train"], plan), split
            )
        else:
            progress.note(f"Carrying on with {checkpoint}")
        Trainer(result, plan, store, team, checkpoint).run()
        if path and checkpoint and team.rank == 0:
            result.save(path, overwrite=True)
            if checkpoint != path:
                checkpoint.unlink(missing_ok=True)
    return result
