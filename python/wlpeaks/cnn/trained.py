"""A trained network, with all that is needed to use it, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from wlpeaks._runtime.digests import fingerprint
from wlpeaks._types import Array, PathLike
from wlpeaks.cnn import predicting, reading
from wlpeaks.cnn.density import DensityHead
from wlpeaks.cnn.devices import torch_device
from wlpeaks.cnn.hybrid import Beside
from wlpeaks.cnn.networks import OWN
from wlpeaks.errors import InputError, warn
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.scores import Evaluation
from wlpeaks.io import hdf5
from wlpeaks.io.formats import network as network_format
from wlpeaks.io.formats.network import Seen, StoredNetwork
from wlpeaks.sky.batches import Maps
from wlpeaks.statistics.experience import Experience
from wlpeaks.statistics.network import NetworkOutputs
from wlpeaks.statistics.presets import Measures
from wlpeaks.suites.suite import Suite

LEARNED_NOTHING = "the network has learned nothing"


def judged(test: Evaluation, settings: Mapping[str, Any]) -> Evaluation:
    """With a remark on each parameter that it predicts no better than their mean would."""
    names = settings["parameters"]
    failed = [name for name in names if not test.beats_scatter[name]]
    errors = ", ".join(f"{k} {test.rmse[k]:.3g} against {test.true[k].std():.3g}" for k in failed)
    of = "" if failed == names else f" of {', '.join(failed)}"
    note = f"{LEARNED_NOTHING}{of}: its RMSE is not clearly below the labels' scatter ({errors})"
    mocks = tuple(settings.get("mock_redshifts", ()))
    return replace(test, notes=(note,) if failed else (), mock_redshifts=mocks)


def stored_test(stored: StoredNetwork) -> Evaluation | None:
    if stored.test is None:
        return None
    names = stored.settings["parameters"]
    test = Evaluation.of(*(dict(zip(names, side, strict=True)) for side in stored.test))
    return judged(replace(test, clusters=stored.test_skies), stored.settings)


def new_head(settings: Mapping[str, Any], beside: Beside | None) -> DensityHead:
    inputs = settings["outputs"] + (beside.size if beside else 0)
    return DensityHead(inputs, len(settings["parameters"]), settings["independent"])


def _arrays(module: nn.Module | None) -> dict[str, Array]:
    tensors = {} if module is None else module.state_dict()
    return {name: values.detach().cpu().numpy().copy() for name, values in tensors.items()}


@dataclass(eq=False)
class TrainedNetwork:
    """A network that summarises maps. `measure` takes it like any statistic, which gives posteriors.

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
    resume: dict[str, Array] = field(default_factory=dict)
    head: DensityHead | None = None
    calibration: Array | None = None
    seen: Seen | None = None
    beside: Beside | None = None

    def __repr__(self) -> str:
        state = "unfinished" if self.test is None else repr(self.test)[1:-1].partition(": ")[2]
        return f"<TrainedNetwork {self.settings['network']} for {self.survey.describe()}: {state}>"

    @property
    def kernels(self) -> Array:
        """The first layer's kernels (n, side, side), summed over any redshift bins."""
        for layer in self.network.modules():
            if isinstance(layer, nn.Conv2d):
                return layer.weight.detach().cpu().double().sum(dim=1).numpy()
        raise InputError("the module has no Conv2d layer, and so no kernels")

    @property
    def learned(self) -> dict[str, bool]:
        """For each parameter, whether its test error is clearly below the labels' scatter."""
        beats = self.test.beats_scatter if self.test else {}
        return {name: beats.get(name, False) for name in self.settings["parameters"]}

    @property
    def experience(self) -> Experience:
        return Experience.of(self.survey, self.split, self.seen, self.settings)

    def warn_if_useless(self) -> None:
        if self.test is not None and not any(self.learned.values()):
            warn(
                f"{self.test.notes[0]}; train {self.settings['network']} on more maps, or for more epochs"
            )

    def as_statistic(self) -> NetworkOutputs:
        """What `measure` makes of it: the mean of its outputs over a map's tiles."""
        if self.test is None:
            raise InputError("the network's training has not finished; repeat its command")
        self.warn_if_useless()
        stored = self.stored()
        return NetworkOutputs(
            "network",
            digest=fingerprint(sorted(stored.weights.items()), self.settings["input_scale"]),
            length=self.settings.get("outputs", len(self.settings["parameters"])),
            trained=stored,
            module=self.network if self.settings["network"] == OWN else None,
            beside=self.beside.asked if self.beside else (),
        )

    def estimates(self, observed: Maps) -> Array:
        outputs = reading.mean_outputs(self.network, observed.data, self.settings, self.survey)
        if self.head is not None:
            inputs = np.hstack([outputs, self.beside(observed)]) if self.beside else outputs
            with torch.no_grad():
                tensor = torch.tensor(inputs).to(next(self.head.parameters()))
                outputs = self.head(tensor).cpu().double().numpy()
        outputs = outputs * self.settings["label_scale"] + self.settings["label_mean"]
        if self.calibration is None:
            return outputs
        return outputs @ self.calibration[:-1] + self.calibration[-1]

    def predict(
        self,
        maps: ArrayLike | Suite,
        pixel_arcmin: float | None = None,
        *,
        add_noise: bool | None = None,
    ) -> dict[str, Array]:
        """Point estimates for maps (..., ny, nx) or stacks, or for every map of a suite in its order.

        They lean towards the middle of the training range, and have no error bars; for those, `measure`
        the suite with the network and `fit`. A map unlike the training maps is refused.

        Parameters
        ----------
        add_noise
            For simulated maps, which lack the survey's noise. By default, only for a suite that has
            parameters.
        """
        self.warn_if_useless()
        if isinstance(maps, Suite):
            if pixel_arcmin is not None:
                raise InputError("a suite has its own scale; give `pixel_arcmin=` to wl.open_suite")
            rows = predicting.of_suite(self, maps, add_noise)
        else:
            rows = predicting.of_maps(self, maps, pixel_arcmin, bool(add_noise))
        return {name: rows[..., i] for i, name in enumerate(self.settings["parameters"])}

    def stored(self) -> StoredNetwork:
        test = probe = None
        if self.test is not None:
            sides = (self.test.true, self.test.predicted)
            test = np.array(
                [[side[name] for name in self.settings["parameters"]] for side in sides]
            )
        if self.settings["network"] == OWN:
            probe = reading.probe(self.network, self.settings, self.survey)
        return StoredNetwork(
            self.settings,
            self.history,
            self.survey,
            _arrays(self.network),
            self.split,
            self.resume,
            test,
            _arrays(self.head),
            self.calibration,
            None if self.test is None else self.test.clusters,
            probe,
            self.seen,
            self.beside.stored() if self.beside else None,
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write an HDF5 file of plain arrays and JSON."""
        network_format.write(path, self.stored(), overwrite)

    @classmethod
    def restored(
        cls, stored: StoredNetwork, module: nn.Module | None, functions: Measures
    ) -> "TrainedNetwork":
        beside = Beside.restored(stored.beside, stored.survey, functions) if stored.beside else None
        head = None
        if stored.head:
            with torch.random.fork_rng(devices=[]):
                head = new_head(stored.settings, beside)
            reading.with_weights(head, stored.head)
        return cls(
            reading.restored_module(stored, module),
            stored.survey,
            stored.settings,
            stored.split,
            stored.history,
            stored_test(stored),
            stored.resume,
            head,
            stored.calibration,
            stored.seen,
            beside,
        )

    def to(self, device: torch.device) -> "TrainedNetwork":
        self.network.to(device)
        if self.head is not None:
            self.head.to(device)
        return self

    @classmethod
    def load(
        cls,
        path: PathLike,
        device: str | torch.device | None = "cpu",
        *,
        module: nn.Module | None = None,
        functions: Measures = (),
    ) -> "TrainedNetwork":
        """Read a file that `train` wrote. Nothing in it is executed, imported or unpickled.

        Parameters
        ----------
        module
            If you trained your own: another like it. A copy gets the stored weights.
        functions
            Any functions of your own that a hybrid network was trained beside.
        """
        target = torch_device(device)
        with hdf5.reading(path, network_format.FORMAT) as file:
            return cls.restored(network_format.read(file), module, functions).to(target)
