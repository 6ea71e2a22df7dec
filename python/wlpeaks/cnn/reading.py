"""A network's outputs for observed maps."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wlpeaks._types import Array
from wlpeaks.cnn.devices import in_full_precision, torch_threads
from wlpeaks.cnn.networks import OWN, build
from wlpeaks.cnn.tiles import Tiling
from wlpeaks.errors import InputError
from wlpeaks.forward.survey import Survey
from wlpeaks.io.formats.network import StoredNetwork
from wlpeaks.sky.batches import Maps

_PIXELS_AT_A_TIME = {"cpu": 2**17, "cuda": 2**23}

Settings = Mapping[str, Any]


def scaled(tiles: Tensor, settings: Settings) -> Tensor:
    """The network's input. Pixels with no data are 0."""
    inputs = (tiles / settings["input_scale"]).nan_to_num_(nan=0.0)
    # A user's module may call `view`, which the faster layout does not allow.
    is_own = settings["network"] == OWN
    return inputs if is_own else inputs.contiguous(memory_format=torch.channels_last)


def _outputs(network: nn.Module, tiles: Tensor, settings: Settings) -> Array:
    device = next(network.eval().parameters()).device
    parts = tiles.split(max(_PIXELS_AT_A_TIME[device.type] // tiles[0].numel(), 1))
    with torch.no_grad(), in_full_precision(device):
        outputs = torch.cat([network(scaled(part.to(device), settings)) for part in parts])
    return outputs.cpu().double().numpy()


def mean_outputs(network: nn.Module, maps: Array, settings: Settings, survey: Survey) -> Array:
    """The mean (n, outputs) over each map's usable tiles, or NaN if it has none."""
    tiling = Tiling.of(settings)
    tiles = np.require(tiling.cut(maps), np.float32, ["C", "W"])
    outputs = _outputs(network, torch.from_numpy(tiles).flatten(0, 2), settings)
    weights = tiling.weights(maps, survey).reshape(len(maps), -1, 1)
    totals = (outputs.reshape(*weights.shape[:2], -1) * weights).sum(axis=1)
    return totals / np.where(weights.any(axis=1), weights.sum(axis=1), np.nan)


def probe(network: nn.Module, settings: Settings, survey: Survey) -> Array:
    """Its outputs for two fixed tiles, by which a user's module is known again."""
    shape = (2, survey.redshift_bins or 1, settings["tile"], settings["tile"])
    tiles = settings["input_scale"] * np.sin(np.arange(np.prod(shape)) ** 2.0).reshape(shape)
    try:
        outputs = _outputs(network, torch.tensor(tiles, dtype=torch.float32), settings)
    except (RuntimeError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"the module must take float32 tiles of the shape (n, {', '.join(map(str, shape[1:]))}) and "
            f"return a tensor (n, k), but it fails: {cause}"
        ) from error
    if outputs.ndim != 2 or len(outputs) != len(tiles):
        raise InputError(
            f"the module must return a row for each tile, not the shape {outputs.shape}"
        )
    return outputs


def with_weights(module: nn.Module, weights: Mapping[str, Array]) -> nn.Module:
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return module.eval()


def new_module(settings: Settings, survey: Survey) -> nn.Module:
    outputs = settings.get("outputs", len(settings["parameters"]))
    channels = survey.redshift_bins or 1
    return build(settings["network"], settings["tile"], outputs, channels, survey.mask is not None)


def restored_module(stored: StoredNetwork, module: nn.Module | None) -> nn.Module:
    """With the stored weights. A user's module is copied, and must give the outputs that it gave."""
    if stored.settings["network"] != OWN:
        with torch.random.fork_rng(devices=[]):
            return with_weights(new_module(stored.settings, stored.survey), stored.weights)
    if not isinstance(module, nn.Module):
        raise InputError(
            "the network is a module of your own, and a file never holds code; supply the module where it "
            "is loaded (`module=`), and give that loaded network to measure and fit"
        )
    try:
        network = with_weights(copy.deepcopy(module).cpu(), stored.weights)
    except RuntimeError:
        raise InputError("this module has other layers than the one that was trained") from None
    found, wanted = probe(network, stored.settings, stored.survey), np.asarray(stored.probe)
    if found.shape != wanted.shape or np.abs(found - wanted).max() > 1e-3 * np.abs(wanted).max():
        raise InputError("this module gives other outputs than the one that was trained")
    return network


class Reader:
    """Measures batches with a stored network: on their GPU if torch has it too, or else on the CPU."""

    def __init__(self, stored: StoredNetwork, module: nn.Module | None) -> None:
        self.stored = stored
        self._on = {"cpu": restored_module(stored, module)}

    def __call__(self, maps: Maps) -> Array:
        device = "cpu" if maps.gpu is None or not torch.cuda.is_available() else f"cuda:{maps.gpu}"
        if device not in self._on:
            self._on[device] = copy.deepcopy(self._on["cpu"]).to(device)
        with torch_threads(maps.where["threads"]):
            return mean_outputs(
                self._on[device], maps.data, self.stored.settings, self.stored.survey
            )
