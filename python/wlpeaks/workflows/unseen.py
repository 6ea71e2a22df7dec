"""Keeping the maps that trained a network away from the emulator and from tests."""

from functools import partial

import numpy as np

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.forward.draws import Draws
from wlpeaks.forward.model import ForwardModel
from wlpeaks.sky.likeness import signature
from wlpeaks.statistics.experience import Experience
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.suites.passes import fetched
from wlpeaks.suites.suite import Model, Suite

_MAPS_TO_JUDGE = 9


def _one_of_each_sky(suite: Suite, experience: Experience) -> Suite:
    """From the cosmologies that it was trained on where possible, since those are surest to match."""
    is_known = np.broadcast_to(experience.knows_cosmologies(suite.parameters), len(suite))
    found = np.empty(0, int)
    probes = []
    for index in np.argsort(~is_known, kind="stable"):
        skies, places = np.unique(suite[index].skies, return_index=True)
        if (is_new := ~np.isin(skies, found)).any():
            probes.append(suite[index].take(places[is_new]))
            found = np.append(found, skies[is_new])
    return Suite(probes, suite.name)


def _signatures(forward: ForwardModel, model: Model, where: _native.Where) -> list[Array]:
    return [signature(forward.resample(kappa, threads=where["threads"])) for kappa in model]


def known_skies(suite: Suite, experience: Experience, run: Run) -> Array:
    """The suite's realisation numbers, or groups, that the network has learned from.

    Maps are recognised by their pixels, so a suite may have been moved, converted or renumbered.
    """
    chunks = [model for _, model in _one_of_each_sky(suite, experience).chunks()]
    found = run.map(partial(_signatures, ForwardModel(experience.survey)), fetched(chunks))
    signatures = np.array([each for part in found for each in part])
    return experience.known_skies(np.concatenate([model.skies for model in chunks]), signatures)


def check_appearance(suite: Suite, experience: Experience) -> None:
    """Refuse a suite whose mock observations are unlike the training maps."""
    forward = ForwardModel(experience.survey)
    models = fetched(suite.sample(_MAPS_TO_JUDGE))
    signals = np.array([forward.resample(kappa) for model in models for kappa in model])
    observed = forward.simulate(signals, Draws.of(0, 0, range(len(signals))))
    experience.check_maps(observed.data, suite.name)


def unseen(suite: Suite, pipeline: Pipeline, run: Run) -> Suite:
    """The suite without what any of the statistics has learned from."""
    if not (experiences := pipeline.experiences):
        return suite
    for experience in experiences:
        check_appearance(suite, experience)
    known = np.concatenate([known_skies(suite, experience, run) for experience in experiences])
    if all(np.isin(model.skies, known).all() for model in suite):
        raise InputError(
            f"every realisation of {suite.name} went into a network's training; give other maps"
        )
    rest = suite.without_skies(known)
    if dropped := suite.n_maps - rest.n_maps:
        progress.note(
            f"Leaving out the {dropped:,} maps of the realisations that a network was trained on"
        )
    return rest
