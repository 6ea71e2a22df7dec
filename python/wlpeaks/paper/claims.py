"""A verdict on each of the paper's claims, from the results and their errors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from wlpeaks.inference.scores import Evaluation
from wlpeaks.paper.networks import TABLE_NETWORKS
from wlpeaks.paper.results import ALIKE, FIXED, HELD_OUT, UNSEEN, Claim, Outcome, Results
from wlpeaks.paper.trends import Trends
from wlpeaks.parameters import FIDUCIAL

if TYPE_CHECKING:
    from wlpeaks.cnn.kernels import KernelMatch

HOLDS, FAILS, UNDECIDED, NOT_RUN = "Holds", "Does not hold", "Undecided", "Not run"
_SIGMAS = 2
_SMALL_CHANGE = 1.25
_LEAST_SLOPE = 0.9

Pair = tuple[Outcome | None, Outcome | None]


def _spread(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.2f}" for value in (min(values), max(values))))


def ratio_verdict(pairs: Sequence[Pair], most: float = 1.0) -> str:
    """Whether each pair's first RMSE is under `most` times its second, for both parameters.

    It holds if all are under by two standard errors, and fails if any is over by as much.
    """
    scored = [(a, b) for a, b in pairs if isinstance(a, Evaluation) and isinstance(b, Evaluation)]
    if not pairs or len(scored) < len(pairs):
        return NOT_RUN
    margins, grounds = [], []
    for name in FIDUCIAL:
        for ours, theirs in scored:
            error = np.hypot(ours.rmse_error[name], most * theirs.rmse_error[name])
            margins.append((most * theirs.rmse[name] - ours.rmse[name]) / max(error, 1e-12))
        ratios = [ours.rmse[name] / max(theirs.rmse[name], 1e-12) for ours, theirs in scored]
        grounds.append(_spread(ratios))
    verdict = HOLDS if min(margins) > _SIGMAS else FAILS if min(margins) < -_SIGMAS else UNDECIDED
    return f"{verdict}: ratio {' / '.join(grounds)}"


def _useless(results: Results, methods: Sequence[str]) -> str | None:
    """A training that failed is no evidence for or against anything."""
    for name in set(methods) & set(TABLE_NETWORKS):
        test = results.table["noiseless", name, HELD_OUT]
        if isinstance(test, Evaluation):
            failed = [k for k in FIDUCIAL if not test.beats_scatter[k]]
            if failed:
                return f"{UNDECIDED}: {name} learned nothing of {' or '.join(failed)}"
    return None


def _beats(
    results: Results, setup: str, winners: Sequence[str], loser: str, most: float, column: str
) -> str:
    def outcome(method: str) -> Outcome | None:
        is_direct = method in TABLE_NETWORKS and column != ALIKE
        return results.table.get((setup, method, HELD_OUT if is_direct else column))

    pairs = [(outcome(winner), outcome(loser)) for winner in winners]
    return _useless(results, [*winners, loser]) or ratio_verdict(pairs, most)


def _unbiased(results: Results, _: str) -> str:
    test = results.table["noiseless", "ribli", HELD_OUT]
    if not isinstance(test, Evaluation):
        return NOT_RUN
    slopes = [np.polyfit(test.true[k], test.predicted[k], 1)[0] for k in FIDUCIAL]
    verdict = HOLDS if all(_LEAST_SLOPE < slope < 1 / _LEAST_SLOPE for slope in slopes) else FAILS
    return _useless(results, ["ribli"]) or f"{verdict}: slope {slopes[0]:.2f} / {slopes[1]:.2f}"


def _finds_the_kernels(kernels: Sequence["KernelMatch"], _: str) -> str:
    if not kernels:
        return NOT_RUN
    best = {
        family: max(
            (m.match for m in kernels if m.is_beyond_chance and family in m.template), default=0
        )
        for family in ("laplace", "roberts")
    }
    grounds = (f"{k} matches {v:.2f}" if v else f"no {k} beyond chance" for k, v in best.items())
    return f"{HOLDS if all(best.values()) else FAILS}: {', '.join(grounds)}"


def _ahead_at_every_resolution(results: Results, column: str) -> str:
    steepness, height = (results.scanned(name, column) for name in ("roberts", "height"))
    return ratio_verdict(
        [(own, height[pixel]) for pixel, own in steepness.items() if pixel in height]
    )


def _shifts(trends: Trends | None, _: str) -> str:
    if trends is None:
        return NOT_RUN
    steepness, height = trends.shift("sobel"), trends.shift("height")
    verdict = HOLDS if steepness > 2 * height else UNDECIDED if steepness > height else FAILS
    return f"{verdict}: the medians move by {steepness:.2f} and {height:.2f} interquartile ranges"


def _varying_wins(results: Results, column: str) -> str:
    fixed = results.checks.get(("noiseless", "height", FIXED, column))
    return ratio_verdict([(results.table.get(("noiseless", "height", column)), fixed)])


def _bins_do_not_matter(results: Results, column: str) -> str:
    pairs = [
        (outcome, results.table[setup, method, column])
        for (setup, method, change, own), outcome in results.checks.items()
        if own == column and change != FIXED and isinstance(outcome, Evaluation)
    ]
    return ratio_verdict([*pairs, *((b, a) for a, b in pairs)], _SMALL_CHANGE)


def verdicts(
    results: Results, kernels: Sequence["KernelMatch"], trends: Trends | None
) -> list[Claim]:
    """Ratios are of the RMSEs of omega_m / sigma_8."""

    def beats(
        *winners: str, loser: str, setup: str = "noiseless", most: float = 1
    ) -> Callable[[str], str]:
        return partial(_beats, results, setup, winners, loser, most)

    def alike(judge: Callable[[str], str]) -> Callable[[str], str]:
        return lambda _: judge(ALIKE)

    judges: dict[str, Callable[[str], str]] = {
        "ribli is more accurate than gupta": beats("ribli", loser="gupta"),
        "ribli is more accurate than peak height": beats("ribli", loser="height"),
        "The same, with the emulator for both": alike(beats("ribli", loser="height")),
        "ribli has no strong bias (a slope within 10% of 1)": partial(_unbiased, results),
        "The network learns Laplace and Roberts kernels": partial(_finds_the_kernels, kernels),
        "Roberts steepness at least halves height's error": beats(
            "roberts", loser="height", most=0.5
        ),
        "So does Laplace steepness": beats("laplace1", "laplace2", loser="height", most=0.5),
        "Roberts steepness is more accurate than ribli": beats("roberts", loser="ribli"),
        "That too, with the emulator for both": alike(beats("roberts", loser="ribli")),
        "Steepness stays ahead of height down to 2′": partial(_ahead_at_every_resolution, results),
    }
    for setup in ("lsst", "des"):
        for measure in ("sobel", "sobel_published"):
            judges[f"With {setup} noise, {measure} is ahead of height"] = beats(
                measure, loser="height", setup=setup
            )
    judges |= {
        "The steepness histogram shifts, at least twice as far as height's": partial(
            _shifts, trends
        ),
        "Without noise, a varying covariance beats a fixed one for height": partial(
            _varying_wins, results
        ),
        "Small changes to the bins move no error by a quarter": partial(
            _bins_do_not_matter, results
        ),
    }
    return [Claim(claim, *map(judge, UNSEEN)) for claim, judge in judges.items()]
