"""Setting up a training run, or carrying on with one."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._runtime.digests import fingerprint
from wlpeaks._runtime.outputs import exclusive
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array, PathLike
from wlpeaks.cnn import splitting
from wlpeaks.cnn.blueprint import Blueprint, taken_further
from wlpeaks.cnn.checkpoints import find_checkpoint, network_under_way
from wlpeaks.cnn.data import MapStore
from wlpeaks.cnn.devices import repeatable
from wlpeaks.cnn.distributed import join_team
from wlpeaks.cnn.hybrid import asked_for
from wlpeaks.cnn.loop import Trainer
from wlpeaks.cnn.networks import OWN
from wlpeaks.cnn.recipes import Recipe
from wlpeaks.cnn.trained import TrainedNetwork
from wlpeaks.errors import InputError, expect, valid_seed, warn
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.splits import TEST_FRACTION
from wlpeaks.io.formats import survey as survey_format
from wlpeaks.io.formats.network import Seen
from wlpeaks.sky.likeness import Appearance
from wlpeaks.statistics.presets import Measures
from wlpeaks.suites.suite import Suite
from wlpeaks.workflows.unseen import check_appearance, known_maps

_MAPS_TO_DESCRIBE = 512
_PIXELS_TO_DESCRIBE = 2**26


def _finished(
    start: TrainedNetwork | PathLike,
    network: Any,
    beside: Measures | None,
    recipe: str,
    **fixed: Any,
) -> TrainedNetwork:
    """The network to take further. With its file come any module and functions of the user's own."""
    module = network if isinstance(network, nn.Module) else None
    if not isinstance(start, TrainedNetwork):
        start = TrainedNetwork.load(start, module=module, functions=beside or ())
    earlier = start.settings
    fixed["network"] = (OWN if module is not None else network) not in (None, earlier["network"])
    fixed["recipe"] = recipe not in ("default", earlier["recipe"])
    names = {statistic.name for statistic in asked_for(beside, start.survey)}
    fixed["beside"] = names - set(earlier.get("beside") or ())
    if given := [name for name, value in fixed.items() if value]:
        raise InputError(f"a run that is taken further keeps its `{given[0]}=`; leave that out")
    if start.test is None:
        raise InputError("that run has not finished; repeat its command to carry on")
    return start


def _warn_if_unlike(suite: Suite, start: TrainedNetwork) -> None:
    try:
        check_appearance(suite, start.experience)
    except InputError:
        warn(
            f"{suite.name} is unlike the earlier training maps, which the new network may then refuse"
        )


def _maps_of_parts(store: MapStore, split: dict[str, Array], hidden: list[int]) -> dict[str, Array]:
    is_hidden = np.isin(store.keys, hidden)
    maps = {
        part: np.flatnonzero(np.isin(store.skies, skies) & (~is_hidden | (part == "test")))
        for part, skies in split.items()
    }
    for part in (part for part, indices in maps.items() if not len(indices)):
        raise InputError(f"{store.suite.name} has too few realisations to leave any {part} maps")
    return maps


def _seen(store: MapStore, indices: Array, earlier: Seen | None) -> Seen:
    """The record of the maps that a network has learned from, with those of any earlier run."""
    count = int(np.clip(4 * _PIXELS_TO_DESCRIBE // store.map_bytes, 16, _MAPS_TO_DESCRIBE))
    sample = np.sort(np.random.default_rng(0).permutation(indices)[:count])
    looks = Appearance.of(pixels for _, maps in store.observed(sample) for pixels in maps.data)
    models = np.unique(store.models[indices])
    cosmologies = {name: values[models] for name, values in store.suite.parameters.items()}
    records = np.column_stack([store.skies[indices], store.signatures(indices)])
    if earlier is not None:
        records = np.vstack([records, np.column_stack([earlier.skies, earlier.signatures])])
        shared = cosmologies.keys() & earlier.cosmologies.keys()
        cosmologies = {k: np.append(cosmologies[k], earlier.cosmologies[k]) for k in sorted(shared)}
    records = records[
        np.unique(records[:, 1:], axis=0, return_index=True)[1]
    ]  # With the latest number.
    return Seen(records[:, 0], records[:, 1:].astype(np.uint8), cosmologies, *looks)


def train(
    suite: Suite,
    output: PathLike | None = None,
    network: str | nn.Module | None = None,
    survey: Survey | str | None = None,
    *,
    recipe: str = "default",
    parameters: Sequence[str] | None = None,
    loss: str | None = None,
    beside: Measures | None = None,
    start: TrainedNetwork | PathLike | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    l2: float | None = None,
    tile: int | None = None,
    test_fraction: float = TEST_FRACTION,
    hidden_fraction: float = 0.0,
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
        ``compact``, which is the default; the paper's ``ribli``, ``gupta`` or ``interpretable``; or your
        own module, from tiles (n, redshift bins, side, side) to (n, k). A copy of it is trained.
    survey
        As in `measure`; by default, ``noiseless``. Every epoch has new noise.
    recipe
        ``default``, or the ``paper``'s, whose network is ``ribli``. `epochs`, `batch_size` and
        `learning_rate` replace its own.
    parameters
        The targets, which may include S8. By default, all that vary.
    loss
        ``information``, through a density estimator; or the ``squared`` or ``absolute`` error. The
        paper's networks have the paper's by default, and the others ``information``.
    beside
        Statistics as `measure` takes them, or ``default``. The network then learns only what they lack,
        and they are measured with it.
    start
        A finished network or its file, to train further with its own survey, targets and split.
    l2
        The loss gains half of this times the sum of the squared weights. By default, only
        ``interpretable`` has any: 1e-4, and 200 times that in its first layer.
    tile
        The side of the tiles that maps are cut into. By default, at most 128; or 256 for the paper's
        networks, and 1024 for a hybrid.
    test_fraction
        The share of the realisations that is left for tests, and for an emulator.
    hidden_fraction
        The share of the cosmologies to leave out of the training. `evaluate` then tests on those.
    device
        By default, a GPU if torch has one.
    """
    expect(suite, Suite, "wl.open_suite(path)")
    if not isinstance(output, str | os.PathLike | None):
        raise InputError(
            "the second argument is the output file; give `network=` and `survey=` by name"
        )
    if start is None:
        network = network_under_way(output) if network is None and not overwrite else network
        blueprint = Blueprint.of(suite, network, survey, recipe, parameters, loss, tile, beside)
    else:
        kept: dict[str, Any] = {"parameters": parameters, "loss": loss, "tile": tile}
        kept |= {
            "hidden_fraction": hidden_fraction,
            "test_fraction": test_fraction != TEST_FRACTION,
        }
        start = _finished(start, network, beside, recipe, **kept)
        blueprint, recipe = Blueprint.like(start, suite, survey), start.settings["recipe"]
        l2 = start.settings.get("l2") if l2 is None else l2
    seed = valid_seed(seed)
    store = MapStore(suite, blueprint.survey, blueprint.names, seed, _native.thread_count(threads))
    if start is None:
        split = splitting.split_skies(store.skies, test_fraction)
        hidden = splitting.hidden_models(suite, hidden_fraction)
    else:
        _warn_if_unlike(suite, start)
        known = np.unique(store.skies[known_maps(suite, [start.experience], Run(threads))])
        split = splitting.extended(start.split, store.skies, known)
        hidden = start.settings.get("hidden") or []
    maps = _maps_of_parts(store, split, hidden)
    tiles = len(maps["train"]) * blueprint.tiles_per_map
    plan = Recipe.named(recipe, blueprint.network, tiles, bool(blueprint.beside))
    plan = plan.changed(epochs, batch_size, learning_rate, l2)
    path = None if output is None else Path(output)
    with join_team(device) as team, repeatable(team.device, threads), ExitStack() as locks:
        settings = blueprint.settings | vars(plan) | {"recipe": recipe, "seed": seed}
        settings |= {
            "test_fraction": None if test_fraction == TEST_FRACTION else test_fraction,
            "hidden": hidden or None,
            "start": None if start is None else fingerprint(sorted(start.stored().weights.items())),
            "processes": team.size,
            "suite": suite.fingerprint(),
            "grouping": suite.grouping,
            "survey": fingerprint(survey_format.record(blueprint.survey)),
        }
        if path and team.rank == 0:
            locks.enter_context(exclusive(path))
        checkpoint, earlier = None, None
        if path:
            checkpoint, earlier = find_checkpoint(path, settings, overwrite, suite.files)
        settings["mock_redshifts"] = list(suite.geometry.mock_redshifts)
        if earlier is not None:
            progress.note(f"Carrying on with {checkpoint}")
            result = TrainedNetwork.restored(earlier, blueprint.module, blueprint.beside)
        elif start is not None:
            result = taken_further(start, settings, split)
        else:
            result = blueprint.untrained(store, maps["train"], settings, plan, split)
        Trainer(result, plan, store, maps, team, checkpoint).run()
        result.seen = _seen(store, np.append(maps["train"], maps["validation"]), result.seen)
        if path and checkpoint and team.rank == 0:
            result.save(path, overwrite=True)
            if checkpoint != path:
                checkpoint.unlink(missing_ok=True)
    result.warn_if_useless()
    return result
