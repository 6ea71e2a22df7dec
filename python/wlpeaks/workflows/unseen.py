"""Keeping the maps that trained a network away from the emulator and from tests."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._runtime.run import Run
from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.forward.draws import Draws
from wlpeaks.forward.model import ForwardModel
from wlpeaks.sky.likeness import SIGNATURE_BYTES, signature
from wlpeaks.statistics.experience import Experience
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.suites.passes import fetched
from wlpeaks.suites.suite import Model, Suite

_MAPS_TO_JUDGE = 9


def _signed(forward: ForwardModel, model: Model, where: _native.Where) -> list[Array]:
    return [signature(forward.resample(kappa, threads=where["threads"])) for kappa in model]


def _signatures(suite: Suite, forward: ForwardModel, run: Run) -> Array:
    """Of every map, in the suite's order."""
    found = [np.empty((len(model), SIGNATURE_BYTES), np.uint8) for model in suite]
    chunks = list(suite.chunks())
    parts = run.map(partial(_signed, forward), fetched(model for _, model in chunks))
    with progress.stage("Looking for training maps", suite.n_maps) as advance:
        for (index, chunk), part in zip(chunks, parts, strict=True):
            numbers = suite[index].realisations
            order = np.argsort(numbers)
            found[index][order[np.searchsorted(numbers, chunk.realisations, sorter=order)]] = part
            advance(len(chunk))
    return np.concatenate(found)


def known_maps(suite: Suite, experiences: Sequence[Experience], run: Run) -> Array:
    """For every map, whether one of the networks, which share a survey, has learned from its sky.

    Unless it is the very suite that trained them, that takes a pass over its maps.
    """
    grouping = suite.grouping
    digests = (suite.fingerprint(), grouping)
    signatures = cache(partial(_signatures, suite, ForwardModel(experiences[0].survey), run))
    is_known = np.zeros(suite.n_maps, bool)
    for experience in experiences:
        if experience.seen is None or experience.only_suite == digests:
            is_known |= np.isin(np.concatenate(suite.skies), experience.skies)
        else:
            is_known |= experience.recognises(signatures(), suite.skies, grouping is not None)
    return is_known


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
    if (is_known := known_maps(suite, experiences, run)).all():
        raise InputError(
            f"every realisation of {suite.name} went into a network's training; give other maps"
        )
    if not is_known.any():
        return suite
    progress.note(
        f"Leaving out the {is_known.sum():,} maps of the realisations that a network was trained on"
    )
    return suite.with_maps(~is_known)
