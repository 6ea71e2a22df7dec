"""The paper's network experiments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wlpeaks._types import PathLike
from wlpeaks.errors import InputError
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.scores import Evaluation
from wlpeaks.paper.results import ALIKE, HELD_OUT, Results, attempt
from wlpeaks.parameters import FIDUCIAL
from wlpeaks.sky.maps import same_scale
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.suites.suite import Suite
from wlpeaks.workflows.evaluation import evaluate, train_and_test

if TYPE_CHECKING:
    from wlpeaks.cnn.trained import TrainedNetwork

TABLE_NETWORKS = ("gupta", "ribli")

NETWORKS = (*TABLE_NETWORKS, "interpretable")


def given_networks(
    checkpoints: Sequence[PathLike], suite: Suite, device: str | None
) -> dict[str, "TrainedNetwork"]:
    """Checkpoints by the name of their network. Those for Table 1 must suit the suite's maps."""
    networks: dict[str, TrainedNetwork] = {}
    for path in checkpoints:
        from wlpeaks import cnn

        trained = cnn.load(path, device)
        name = trained.settings["network"]
        survey = trained.survey
        if trained.test is None:
            raise InputError(f"{path} is unfinished")
        if name not in NETWORKS:
            raise InputError(
                f"{path} is {name}, and the paper's networks are {', '.join(NETWORKS)}"
            )
        if name in networks:
            raise InputError(f"{path} is a second {name}")
        if name in TABLE_NETWORKS and not set(FIDUCIAL) <= set(trained.test.rmse):
            raise InputError(f"{path} does not predict omega_m and sigma_8, which Table 1 needs")
        if name in TABLE_NETWORKS and (
            survey.is_noisy or not same_scale(survey.pixel_arcmin, suite.geometry.pixel_arcmin)
        ):
            raise InputError(
                f"{path} was trained on {survey.describe()}; Table 1 needs the suite's own noiseless maps"
            )
        networks[name] = trained
    return networks


def train_missing(
    networks: dict[str, "TrainedNetwork"],
    suite: Suite,
    folder: Path,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Train, or carry on with, each of the paper's networks that was not given."""
    from wlpeaks import cnn

    for name in NETWORKS:
        path = folder / f"{name}.h5"
        if name not in networks and path.exists():
            earlier = cnn.load(path)
            wanted = {
                "suite": suite.fingerprint(),
                "recipe": settings["recipe"],
                "seed": settings["seed"],
            }
            if earlier.test is not None and wanted.items() <= earlier.settings.items():
                networks[name] = earlier
        if name not in networks:
            survey = Survey(2.0 if name == "interpretable" else None)
            networks[name] = cnn.train(suite, path, name, survey, overwrite=overwrite, **settings)


def test_score(trained: "TrainedNetwork", suite: Suite) -> Evaluation:
    """The errors on this suite's maps with the realisation numbers that the network held out."""
    from wlpeaks.cnn.trained import judged

    if trained.settings["suite"] == suite.fingerprint():
        assert trained.test is not None  # Only finished networks are scored.
        return trained.test
    skies = np.concatenate(suite.skies)
    if not (is_test := np.isin(skies, trained.split["test"])).any():
        raise InputError("the suite has none of the realisations that the network held out")
    test = suite.with_maps(is_test)
    predicted = trained.predict(test)
    kept = ~np.isnan(list(predicted.values())).any(axis=0)
    true = {name: test.labels(name)[kept] for name in test.label_names}
    found = Evaluation.of(true, {name: values[kept] for name, values in predicted.items()})
    return judged(replace(found, clusters=skies[is_test][kept]), trained.settings)


def as_summaries(test: Evaluation) -> Summaries:
    """A network's predictions for its test maps, as data vectors."""
    true, vectors = (
        np.column_stack([side[k] for k in FIDUCIAL]) for side in (test.true, test.predicted)
    )
    cosmologies, models = np.unique(true, axis=0, return_inverse=True)
    members = [models.ravel() == i for i in range(len(cosmologies))]
    return Summaries.from_arrays(
        [vectors[rows] for rows in members],
        dict(zip(FIDUCIAL, cosmologies.T, strict=True)),
        groups=None if test.clusters is None else [test.clusters[rows] for rows in members],
    )


def score_alike(results: Results, noiseless: Summaries) -> None:
    """Peaks and networks with one estimator, which is built and tested on the held-out maps alone."""

    def of_peaks(name: str) -> Evaluation:
        return evaluate(train_and_test(noiseless.select(name), HELD_OUT)[1].without_empty())

    def of_network(test: Evaluation) -> Evaluation:
        return replace(evaluate(as_summaries(test)), notes=test.notes)

    for name in (name for name in noiseless.blocks if ", " not in name):
        results.table["noiseless", name, ALIKE] = attempt(name, partial(of_peaks, name))
    for name in TABLE_NETWORKS:
        if isinstance(test := results.table["noiseless", name, HELD_OUT], Evaluation):
            results.table["noiseless", name, ALIKE] = attempt(name, partial(of_network, test))


def describe(trained: "TrainedNetwork") -> str:
    """How it was trained, for the report."""
    settings = trained.settings
    return (
        f"{settings['recipe']} recipe on {trained.survey.describe()}: {len(trained.history)} epochs of "
        f"{len(trained.split['train'])} realisations, tiles of {settings['tile']} pixels, batches of "
        f"{settings['batch_size']}, learning rate {settings['learning_rate']:g}, seed {settings['seed']}"
    )
