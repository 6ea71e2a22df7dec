"""How well an estimator recovers the parameters of simulated maps."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._types import Array, Cosmology
from wlpeaks.errors import InputError, one_of, whole_number
from wlpeaks.inference.estimators import Estimator, EstimatorChoice, GivesPosteriors, all_together
from wlpeaks.inference.sampling import ENOUGH_SAMPLES
from wlpeaks.inference.scores import Evaluation
from wlpeaks.inference.splits import TEST_FRACTION
from wlpeaks.inference.vectors import check_summaries
from wlpeaks.parameters import fitted_names
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.workflows.hiding import Hiding, kept, with_one_hidden

PROTOCOLS = ("hidden", "leave-one-out", "held-out", "paper")
_FOLDS = 10
_MOST_POSTERIORS = 1000  # More would only slow an evaluation: its errors are then near 2%.


def train_and_test(
    summaries: Summaries, protocol: str, test_fraction: float = TEST_FRACTION
) -> tuple[Summaries, Summaries]:
    """For the protocols that hide no cosmology."""
    if one_of("protocol", protocol, PROTOCOLS) == "paper":
        return summaries, summaries
    is_test = Hiding.of(summaries).held_out(test_fraction)
    return summaries.with_rows(~is_test), summaries.with_rows(is_test)


def score(fit: Estimator, y: Array, true: Mapping[str, Any], n_maps: float) -> Evaluation:
    """Fit each vector. A posterior also gives the probability that it puts below the truth."""
    if not isinstance(fit, GivesPosteriors):
        names = fitted_names(fit.summaries.parameters)
        return Evaluation.of(
            true, {name: values for name, values in fit.predict(y).items() if name in names}
        )
    with progress.stage("Fitting", len(y)) as advance:

        def posteriors() -> Iterator[Any]:
            for row in y:
                yield fit.posterior(row, n_maps, samples=ENOUGH_SAMPLES, quiet=True, test_fit=False)
                advance(1)

        return Evaluation.of_posteriors(true, posteriors())


def _surveys(hiding: Hiding, is_test: Array, n_maps: int, how: EstimatorChoice) -> Array:
    counts = np.bincount(hiding.summaries.model_indices[is_test], minlength=1)
    if counts.max() < n_maps:
        raise InputError(
            f"a survey of {n_maps} maps needs more than the {counts.max()} test maps that a model has"
        )
    most = None if how.is_template else -(-_MOST_POSTERIORS // int((counts >= n_maps).sum()))
    surveys = hiding.surveys(is_test, n_maps, most)
    return surveys if how.is_template else surveys[:: len(surveys) // (2 * _MOST_POSTERIORS) + 1]


def _scored(fit: Estimator, summaries: Summaries, surveys: Array) -> Evaluation:
    """A survey's true nuisances are the means of its maps', which holds for a linear response."""
    is_used = np.zeros(summaries.n_maps, bool)
    is_used[surveys] = True
    used = summaries.with_rows(is_used)
    places = (np.cumsum(is_used) - 1)[surveys]
    true = {name: used.per_map(name)[places[:, 0]] for name in used.parameters}
    true |= {name: used.per_map(name)[places].mean(axis=1) for name in used.labels}
    return score(fit, np.concatenate(used.values)[places].mean(axis=1), true, surveys.shape[1])


def _of_seen_cosmologies(
    hiding: Hiding, how: EstimatorChoice, is_test: Array, is_train: Array, n_maps: int
) -> Evaluation:
    surveys = _surveys(hiding, is_test, n_maps, how)
    result = _scored(how.built_on(kept(hiding.summaries, is_train)), hiding.summaries, surveys)
    if n_maps == 1:  # Maps with the same seeds err alike in every cosmology.
        result = replace(result, clusters=hiding.design.seed[surveys[:, 0]])
    if (
        result.below
        and (inside := np.isin(hiding.design.cosmology[surveys[:, 0]], hiding.interior)).any()
    ):
        # No interval can hold a truth that lies on the prior's edge, so those do not count.
        below = {name: ranks[inside] for name, ranks in result.below.items()}
        return replace(result, below=below, joint=result.joint[inside])
    return result


def _of_hidden_cosmologies(
    hiding: Hiding, how: EstimatorChoice, protocol: str, fraction: float, n_maps: int
) -> Evaluation:
    summaries, design = hiding.summaries, hiding.design
    folds = hiding.folds(_FOLDS if protocol == "hidden" else design.simulated)
    if protocol == "hidden":
        may_train, may_test = hiding.by_seed(fraction)
    else:  # The compression must not have seen the test maps.
        may_train = ~(may_test := hiding.held_out(fraction))
        whole = how.built_on(kept(summaries, may_train))
    surveys = _surveys(
        hiding, may_test & np.isin(design.cosmology, np.concatenate(folds)), n_maps, how
    )
    cosmologies = design.cosmology[surveys[:, 0]]
    parts, clusters = [], []
    with (
        progress.stage("Hiding cosmologies", len(folds)) as advance,
        progress.reporting_to(None),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "the emulator leaves out")
        for hidden in folds:
            is_hidden = np.isin(design.cosmology, hidden)
            if (are_own := np.isin(cosmologies, hidden)).any():
                if protocol == "hidden":
                    with with_one_hidden():
                        fit = how.built_on(kept(summaries, may_train & ~is_hidden))
                else:
                    is_known = (may_train & is_hidden).any()
                    fit = whole.without(design.cosmology_at(hidden[0])) if is_known else whole
                parts.append(_scored(fit, summaries, surveys[are_own]))
                clusters.append(cosmologies[are_own])
            advance(1)
    return replace(Evaluation.joined(parts), clusters=np.concatenate(clusters), notes=hiding.notes)


def scores_of(
    hiding: Hiding, how: EstimatorChoice, protocol: str, test_fraction: float, n_maps: int
) -> Evaluation:
    summaries = hiding.summaries
    if protocol in ("hidden", "leave-one-out"):
        result = _of_hidden_cosmologies(hiding, how, protocol, test_fraction, n_maps)
    else:
        every = np.ones(summaries.n_maps, bool)
        is_test = every if protocol == "paper" else hiding.held_out(test_fraction)
        result = _of_seen_cosmologies(
            hiding, how, is_test, every if protocol == "paper" else ~is_test, n_maps
        )
    if n_maps > 1:  # Such a survey has no true value of what was drawn for each map.
        result = result.without(summaries.labels)
    return replace(
        result, estimator=how.name, protocol=protocol, mock_redshifts=summaries.mock_redshifts
    )


def evaluate(
    summaries: Summaries,
    estimator: str | None = "emulator",
    *,
    protocol: str = "hidden",
    test_fraction: float = TEST_FRACTION,
    n_maps: int = 1,
    parameters: Sequence[str] | None = None,
    covariance: str | Summaries = "varying",
    fiducial: Cosmology | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Evaluation:
    """Predict the parameters of simulated maps, for their RMSE, bias and coverage.

    All the statistics are fitted together. `Summaries.select` picks some, and `evaluate_all` gives
    the table that the command line prints.

    Parameters
    ----------
    estimator
        ``emulator``, which `fit` uses; ``template``; or that with the ``paper``'s or the ``repaired``
        inverse of `TemplateFit`.
    protocol
        ``hidden`` builds the estimator anew without a tenth of the interior cosmologies at a time, and
        tests it on those, with other seeds if they are shared. ``leave-one-out`` hides one at a time,
        but keeps the compression. ``held-out`` tests on other maps of cosmologies that the estimator
        knows, and ``paper`` on the very maps that built it; both flatter templates.
    test_fraction
        The share of the seeds to hold out.
    n_maps
        How many maps are averaged for each prediction.
    parameters
        As in `Emulator`.
    covariance, fiducial
        As in `TemplateFit`; or for the emulator, the summaries of a covariance set.
    """
    check_summaries(summaries)
    _native.choose(device, threads)
    how = EstimatorChoice(
        estimator or "emulator", covariance, fiducial, threads, device, parameters
    )
    one_of("protocol", protocol, PROTOCOLS)
    n_maps = whole_number("n_maps", n_maps)
    return scores_of(Hiding.of(summaries, parameters), how, protocol, test_fraction, n_maps)


def evaluate_all(
    summaries: Summaries, estimator: str | None = "emulator", **settings: Any
) -> dict[str, Evaluation]:
    """Every row that ``wlpeaks evaluate`` prints, with the settings of `evaluate`.

    The last is what `evaluate` gives: all the statistics together. Before it comes each statistic
    alone, for templates or if all are unsmoothed peak histograms. The last row is then left out if
    there are too few realisations for it.
    """
    check_summaries(summaries)
    choice = EstimatorChoice(estimator or "emulator", settings.get("covariance", "varying"))
    scores = {}
    for label, names in choice.groups(summaries, comparing=True).items():
        own: dict[str, Any] = settings | {"covariance": choice.selecting(names).covariance}
        scores[label] = evaluate(summaries.select(*names), estimator, **own)
    (together,) = all_together(summaries)
    if together not in scores:
        try:
            scores[together] = evaluate(summaries, estimator, **settings)
        except InputError as error:
            progress.note(f"The statistics are not scored together: {error}")
    return scores
