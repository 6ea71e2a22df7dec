"""What is to be trained: a new network, or a finished one that is taken further."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from wlpeaks._runtime.digests import fingerprint
from wlpeaks._types import Array
from wlpeaks.cnn import compact, reading
from wlpeaks.cnn.data import MapStore, target_names
from wlpeaks.cnn.hybrid import Beside, asked_for
from wlpeaks.cnn.networks import COMPACT, NETWORKS, OWN, PAPER_NETWORKS
from wlpeaks.cnn.recipes import LOSSES, Recipe, usual_loss
from wlpeaks.cnn.tiles import Tiling, default_tile
from wlpeaks.cnn.trained import TrainedNetwork, new_head
from wlpeaks.errors import InputError, one_of, whole_number
from wlpeaks.forward.survey import Survey
from wlpeaks.parameters import fitted_names
from wlpeaks.statistics.presets import Measures
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.suites.suite import Suite

_MAPS_TO_SCALE = 32
# Small tiles give more labels for the work. But the less of its map that a hybrid's tile has, the less
# it can add to that map's statistics.
_LARGEST_TILES = {"paper": 256, "hybrid": 1024, "other": 128}


def _scaling(store: MapStore, training: Array, recipe: Recipe) -> dict[str, Any]:
    """From the training maps alone."""
    if not recipe.tuned:
        return {"input_scale": 1.0, "label_mean": 0.0, "label_scale": 1.0}
    sample = store.observe(training[:: -(-len(training) // _MAPS_TO_SCALE)], 0).data
    scatter = store.labels[training].std(axis=0)
    pixels = sample[~np.isnan(sample)]
    return {
        "input_scale": float(pixels.std(dtype=float)) if pixels.size and np.ptp(pixels) else 1.0,
        "label_mean": store.labels[training].mean(axis=0).tolist(),
        "label_scale": np.where(scatter > 0, scatter, 1).tolist(),
    }


@dataclass(frozen=True)
class Blueprint:
    """All that decides what a network takes and gives. `module` is a user's own."""

    network: str
    module: nn.Module | None
    survey: Survey
    names: list[str]
    loss: str
    tile: int
    beside: tuple[Statistic, ...]

    @classmethod
    def of(
        cls,
        suite: Suite,
        network: str | nn.Module | None,
        survey: Survey | str | None,
        recipe: str,
        parameters: Sequence[str] | None,
        loss: str | None,
        tile: int | None,
        beside: Measures | None,
    ) -> "Blueprint":
        if isinstance(network, type):
            raise InputError(f"give a module, such as {network.__name__}(), and not its class")
        if isinstance(network, torch.jit.ScriptModule):
            raise InputError("give the module itself, and not its TorchScript")
        module = network if isinstance(network, nn.Module) else None
        if module is not None and not any(values.requires_grad for values in module.parameters()):
            raise InputError("the module has no weights to train")
        network = ("ribli" if recipe == "paper" else COMPACT) if network is None else network
        name = OWN if module is not None else one_of("network", network, NETWORKS)
        survey = Survey.of(survey or "noiseless").for_maps_like(suite.geometry, suite.mask)
        assert survey.shape is not None
        fixed = asked_for(beside, survey)
        loss = one_of("loss", loss or ("information" if fixed else usual_loss(name)), LOSSES)
        if fixed and loss != "information":
            raise InputError("a hybrid network (`beside=`) needs the loss information")
        if tile is None:
            largest = _LARGEST_TILES[
                "hybrid" if fixed else "paper" if name in PAPER_NETWORKS else "other"
            ]
            tile = default_tile(survey.shape, recipe != "paper" and not fixed, largest)
        tile = whole_number("tile", tile, 1, min(survey.shape[-2:]))
        return cls(name, module, survey, target_names(suite, parameters), loss, tile, fixed)

    @classmethod
    def like(cls, start: TrainedNetwork, suite: Suite, survey: Survey | str | None) -> "Blueprint":
        if survey is not None:
            start.experience.check_survey(
                Survey.of(survey).for_maps_like(suite.geometry, suite.mask)
            )
        name = start.settings["network"]
        return cls(
            name,
            start.network if name == OWN else None,
            start.survey,
            target_names(suite, start.settings["parameters"]),
            start.settings.get("loss") or usual_loss(name),
            start.settings["tile"],
            start.beside.asked if start.beside else (),
        )

    @property
    def tiles_per_map(self) -> int:
        return Tiling(self.tile).count(self.survey.shape or ())

    @property
    def settings(self) -> dict[str, Any]:
        """What a run that carries on must agree with. None stands for the usual."""
        return {
            "network": self.network,
            "module": None if self.module is None else fingerprint(repr(self.module)),
            "parameters": self.names,
            "loss": None if self.loss == usual_loss(self.network) else self.loss,
            "tile": self.tile,
            "beside": [statistic.name for statistic in self.beside] or None,
        }

    def _network(self, settings: dict[str, Any], recipe: Recipe) -> tuple[nn.Module, int]:
        """The module, and its number of outputs."""
        has_head = self.loss == "information"
        if self.module is None:
            outputs = max(compact.OUTPUTS, 2 * len(self.names)) if has_head else len(self.names)
            network = reading.new_module(settings | {"outputs": outputs}, self.survey)
            recipe.initialise(network, has_head)
            return network, outputs
        network = copy.deepcopy(self.module)
        first, second = (reading.probe(network, settings, self.survey) for _ in range(2))
        if not np.allclose(first, second, rtol=1e-4, equal_nan=True):
            raise InputError(
                "the module is random even after `eval()`, so it cannot be a statistic"
            )
        outputs = first.shape[1]
        if not has_head and outputs != len(self.names):
            raise InputError(
                f"the loss {self.loss} needs an output for each of {', '.join(self.names)}, and the "
                f"module has {outputs}"
            )
        return network, outputs

    def untrained(
        self,
        store: MapStore,
        training: Array,
        settings: dict[str, Any],
        recipe: Recipe,
        split: dict[str, Array],
    ) -> TrainedNetwork:
        torch.manual_seed(settings["seed"])
        settings = settings | _scaling(store, training, recipe) | {"covers_map": True}
        network, outputs = self._network(settings, recipe)
        result = TrainedNetwork(network, self.survey, settings | {"outputs": outputs}, split)
        if self.beside:
            result.beside = Beside.fitted(self.beside, store, training, self.names)
        if self.loss == "information":
            independent = fitted_names(dict(zip(self.names, store.labels.T, strict=True)))
            result.settings["independent"] = list(map(self.names.index, independent))
            result.head = new_head(result.settings, result.beside)
        return result


def taken_further(
    start: TrainedNetwork, settings: dict[str, Any], split: dict[str, Array]
) -> TrainedNetwork:
    """A copy of a finished network, as the beginning of another run."""
    network, head = copy.deepcopy((start.network, start.head))
    settings = start.settings | settings | {"earlier_epochs": len(start.history)}
    history = list(start.history)
    return replace(
        start,
        network=network,
        head=head,
        settings=settings,
        split=split,
        history=history,
        test=None,
    )
