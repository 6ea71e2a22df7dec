"""A network's point estimates, for maps and for suites."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array
from wlpeaks.cnn.data import MapStore
from wlpeaks.errors import InputError, warn
from wlpeaks.forward.model import ForwardModel
from wlpeaks.sky.maps import as_maps
from wlpeaks.suites.suite import Suite
from wlpeaks.workflows.unseen import check_appearance, known_maps

if TYPE_CHECKING:
    from wlpeaks.cnn.trained import TrainedNetwork


def of_maps(
    trained: "TrainedNetwork", maps: ArrayLike, pixel_arcmin: float | None, add_noise: bool
) -> Array:
    model = ForwardModel(trained.survey)
    listed, leading = as_maps(maps, pixel_arcmin, len(model.shape))
    rows = np.empty((len(listed), len(trained.settings["parameters"])))
    experience, seed = trained.experience, trained.settings["seed"]
    for i, kappa in enumerate(listed):
        observed = model.stand_in(kappa, seed) if add_noise else model.accept(kappa)
        rows[i] = trained.estimates(observed)[0]
        if np.isnan(rows[i]).any():
            raise InputError(
                f"{kappa.name} has another mask or a fill value: every tile lacks pixels that training had"
            )
        experience.check_maps(observed.data, kappa.name)
    return rows.reshape(*leading, rows.shape[1])


def of_suite(trained: "TrainedNetwork", suite: Suite, add_noise: bool | None) -> Array:
    """A simulated map has the noise that `measure` gives it, and NaN if it lacks data."""
    is_simulated = bool(suite.label_names)
    if not is_simulated or (add_noise is False and trained.survey.is_noisy):
        rows = [of_maps(trained, k, None, bool(add_noise)) for model in suite for k in model]
        return np.array(rows)
    check_appearance(suite, trained.experience)
    store = MapStore(
        suite, trained.survey, [], trained.settings["seed"], _native.thread_count(None)
    )
    store.room = 0
    if known := known_maps(suite, [trained.experience], Run()).sum():
        warn(
            f"{known:,} of these {suite.n_maps:,} maps have realisations that the network was trained "
            "on, so their errors are too small"
        )
    parts = []
    with progress.stage("Predicting", suite.n_maps) as advance:
        for indices, observed in store.observed(np.arange(suite.n_maps)):
            parts.append(trained.estimates(observed))
            advance(len(indices))
    return np.concatenate(parts)
