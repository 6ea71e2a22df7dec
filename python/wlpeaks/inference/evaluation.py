"""How well an estimator recovers the parameters of simulated maps."""

from typing import Any

import numpy as np

from wlpeaks.errors import InputError, one_of, whole_number
from wlpeaks.inference.scores import Evaluation
from wlpeaks.inference.splits import TEST_FRACTION, split_realisations
from wlpeaks.inference.templates import TemplateFit
from wlpeaks.inference.vectors import check_summaries
from wlpeaks.maps import Array
from wlpeaks.statistics.summaries import Summaries

PROTOCOLS = ("held-out", "paper")


def train_and_test(
    summaries: Summaries, protocol: str, test_fraction: float = TEST_FRACTION
) -> tuple[Summaries, Summaries]:
    if one_of("protocol", protocol, PROTOCOLS) == "paper":
        return summaries, summaries
    test, train = split_realisations(summaries.realisations, [test_fraction])
    return summaries.with_realisations(train), summaries.with_realisations(test)


def surveys_of(test: Summaries, n_maps: int) -> tuple[Array, dict[str, Array]]:
    """The means of disjoint groups of `n_maps` maps, and the true parameters of each."""
    counts = [len(rows) // n_maps for rows in test.values]
    if not any(counts):
        most = max(map(len, test.values))
        raise InputError(
            f"a survey of {n_maps} maps needs more than the {most} test maps there are"
        )
    means = [
        rows[: count * n_maps].reshape(count, n_maps, test.n_bins).mean(axis=1)
        for rows, count in zip(test.values, counts, strict=True)
    ]
    return np.concatenate(means), {k: np.repeat(v, counts) for k, v in test.parameters.items()}


def evaluate(
    summaries: Summaries,
    *,
    protocol: str = "held-out",
    test_fraction: float = TEST_FRACTION,
    n_maps: int = 1,
    covariance: str = "varying",
    fiducial: Any = None,
    threads: int | None = None,
    device: str | None = None,
) -> Evaluation:
    """Predict the parameters of simulated maps, for their RMSE and bias.

    Parameters
    ----------
    protocol
        ``held-out`` tests on realisations that the estimator has not seen. ``paper`` tests on the
        maps that built it, which flatters it.
    test_fraction
        The share of the realisation numbers to hold out.
    n_maps
        How many maps are averaged for each prediction.
    covariance, fiducial
        As in `TemplateFit`.
    """
    check_summaries(summaries)
    if len(summaries) < 2:
        raise InputError("an evaluation needs at least two cosmologies")
    train, test = train_and_test(summaries, protocol, test_fraction)
    y, true = surveys_of(test, whole_number("n_maps", n_maps))
    fit = TemplateFit(train, covariance, fiducial, threads=threads, device=device)
    return Evaluation.of(true, fit.predict(y))
