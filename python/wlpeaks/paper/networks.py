"""The paper's network experiments."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._types import PathLike
from wlpeaks.errors import InputError
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.scores import Evaluation
from wlpeaks.sky.maps import same_scale
from wlpeaks.suites.passes import fetched
from wlpeaks.suites.suite import Suite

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
        if name in networks:
            raise InputError(f"{path} is a second {name}")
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
    if trained.settings["suite"] == suite.fingerprint():
        assert trained.test is not None  # Only finished networks are scored.
        return trained.test
    parts = []
    for model in fetched(model for _, model in suite.chunks()):
        held_out = model.take(np.isin(model.skies, trained.split["test"]))
        if len(held_out):
            true: dict[str, ArrayLike] = {**held_out.parameters, **held_out.labels}
            parts.append(Evaluation.of(true, trained.predict(list(held_out))))
    if not parts:
        raise InputError("the suite has none of the realisations that the network held out")
    return Evaluation.joined(parts)
