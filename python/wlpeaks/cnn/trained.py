"""A trained network, with all that is needed to use it, and its file."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from wlpeaks import _native
from wlpeaks._types import Array, PathLike
from wlpeaks.cnn.data import cut, usable_tiles
from wlpeaks.cnn.networks import build
from wlpeaks.errors import InputError
from wlpeaks.forward.model import ForwardModel
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.scores import Evaluation
from wlpeaks.io import hdf5
from wlpeaks.io.formats import network as network_format
from wlpeaks.sky.maps import as_maps

_PREDICTION_PIXELS = {"cpu": 2**17, "cuda": 2**23}


def torch_device(device: str | torch.device | None, default_gpu: int = 0) -> torch.device:
    """A GPU if torch has one, unless `device` says otherwise."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    index = _native.gpu_index(device, default_gpu)
    if index is not None and index >= torch.cuda.device_count():
        raise InputError(f"cannot use cuda:{index}: torch sees {torch.cuda.device_count()} GPU(s)")
    return torch.device("cpu") if index is None else torch.device("cuda", index)


@dataclass(eq=False)
class TrainedNetwork:
    """A network that predicts parameters from maps.

    Attributes
    ----------
    network
        The module, with the weights of the best validation error. It works on scaled values.
    survey
        What its maps must be like.
    settings
        The network's name, the recipe, the seed, the tile, the parameters and their scaling.
    split
        The realisation numbers, or groups, of ``train``, ``validation`` and ``test``.
    history
        For each epoch: the seconds so far, the training loss and the validation errors.
    test
        Its predictions for the test maps; None until the training has finished.
    """

    network: nn.Module
    survey: Survey
    settings: dict[str, Any]
    split: dict[str, Array]
    history: list[dict[str, Any]] = field(default_factory=list)
    test: Evaluation | None = None
    resume: dict[str, Array] = field(default_factory=dict, repr=False)

    @property
    def kernels(self) -> Array:
        """The first layer's kernels (n, side, side)."""
        return next(self.network.parameters()).detach().cpu().numpy()[:, 0].astype(float)

    def scaled(self, tiles: Tensor) -> Tensor:
        """The network's input. Pixels with no data are 0."""
        scaled = torch.nan_to_num(tiles / self.settings["input_scale"], nan=0.0)
        return scaled.contiguous(memory_format=torch.channels_last)

    def predict_observed(self, maps: Array, network: nn.Module | None = None) -> Array:
        """The mean prediction over each map's usable tiles, or NaN if it has none."""
        network = (network or self.network).eval()
        side = self.settings["tile"]
        device = next(network.parameters()).device
        tiles = torch.from_numpy(np.ascontiguousarray(cut(maps, side))).view(-1, 1, side, side)
        with torch.no_grad():
            parts = tiles.split(max(_PREDICTION_PIXELS[device.type] // side**2, 1))
            outputs = torch.cat([network(self.scaled(part.to(device))) for part in parts])
        usable = usable_tiles(maps, self.survey, side).reshape(len(maps), -1, 1)
        totals = (outputs.cpu().double().numpy().reshape(*usable.shape[:2], -1) * usable).sum(
            axis=1
        )
        means = totals / np.where(usable.any(axis=1), usable.sum(axis=1), np.nan)
        return means * self.settings["label_scale"] + self.settings["label_mean"]

    def predict(
        self, maps: ArrayLike, pixel_arcmin: float | None = None, *, add_noise: bool = False
    ) -> dict[str, Array]:
        """The parameters of maps (..., ny, nx), each the mean over its tiles.

        A map of another pixel scale or shape than the training maps is refused. Observed maps
        already have their noise; `add_noise` is for a simulated map that stands in for one.
        """
        listed, leading = as_maps(maps, pixel_arcmin)
        names = self.settings["parameters"]
        rows = np.empty((len(listed), len(names)))
        model = ForwardModel(self.survey)
        seed = self.settings["seed"]
        for i, kappa in enumerate(listed):
            observed = model.stand_in(kappa, seed) if add_noise else model.accept(kappa)
            rows[i] = self.predict_observed(observed.data.astype(np.float32, copy=False))[0]
            if np.isnan(rows[i]).any():
                raise InputError(
                    f"{kappa.name} has another mask: every tile lacks pixels that training had"
                )
        return {name: column.reshape(leading) for name, column in zip(names, rows.T, strict=True)}

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write an HDF5 file of plain arrays and JSON."""
        weights = {k: v.detach().cpu().numpy() for k, v in self.network.state_dict().items()}
        test = None
        if self.test is not None:
            names = self.settings["parameters"]
            sides = (self.test.true, self.test.predicted)
            test = np.array([[side[name] for name in names] for side in sides])
        stored = network_format.StoredNetwork(
            self.settings, self.history, self.survey, weights, self.split, self.resume, test
        )
        network_format.write(path, stored, overwrite)

    @classmethod
    def load(cls, path: PathLike, device: str | torch.device | None = "cpu") -> "TrainedNetwork":
        """Read a file that `train` wrote. Nothing in it is executed or unpickled."""
        target = torch_device(device)
        with hdf5.reading(path, network_format.FORMAT) as file:
            stored = network_format.read(file)
            names = stored.settings["parameters"]
            with torch.random.fork_rng(devices=[]):
                network = build(stored.settings["network"], stored.settings["tile"], len(names))
            network.load_state_dict({k: torch.from_numpy(v) for k, v in stored.weights.items()})
            test = None
            if stored.test is not None:
                test = Evaluation.of(*(dict(zip(names, side, strict=True)) for side in stored.test))
        network = network.to(target).eval()
        return cls(
            network,
            stored.survey,
            stored.settings,
            stored.split,
            stored.history,
            test,
            stored.resume,
        )
