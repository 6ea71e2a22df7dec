"""The errors and coverage of the estimators. Usage: python bench/accuracy.py [SECTION...]

`masked` needs the mask in the folder that WLPEAKS_TEST_DATA names.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import wlpeaks as wl
from timing import heading, row, run_sections
from wlpeaks.workflows.evaluation import score
from wlpeaks.workflows.hiding import Hiding

SEED = 2  # The presets were chosen on seed 1.
NAMES = ("omega_m", "sigma_8", "S8")


def shares(result: wl.Evaluation, level: float) -> str | None:
    return (
        " / ".join(f"{result.coverage(level)[name]:.0%}" for name in NAMES)
        if result.below
        else None
    )


def _compared(title: str, suite: wl.Suite, survey: str, measures: Any = None) -> None:
    compared = wl.compare(suite, measures, survey, n_maps=37, bins=12, seed=SEED)
    heading(
        f"{title}, `{survey}`, 37 maps, RMSE × 1000:",
        *("Statistic", "Bins", "ms a map", "Ω_m", "σ_8", "S8", "Typical width of Ω_m / σ_8"),
        *("In 68%", "In 95%", "Adds to σ_8"),
    )

    def line(
        name: str, bins: int, ms: float | None, scores: wl.Evaluation, adds: float | None
    ) -> None:
        widths = " / ".join(f"{1e3 * gmean(scores.widths[k]):.1f}" for k in NAMES[:2])
        rmse = (1e3 * scores.rmse[k] for k in NAMES)
        row(
            name,
            bins,
            ms,
            *rmse,
            widths,
            shares(scores, 0.68),
            shares(scores, 0.95),
            adds and f"{adds:+.1%}",
        )

    for name, own in compared.items():
        line(f"`{name}`", own.bins, 1e3 * own.seconds, own.scores, own.adds.get("sigma_8"))
    if measures is None:
        peaks = compared.summaries.select(
            *compared["height"].statistics, *compared["steepness"].statistics
        )
        line("`height` and `steepness`", peaks.n_bins, None, wl.evaluate(peaks, n_maps=37), None)
        default = wl.measure(suite, survey=survey, seed=SEED)
        line(
            "the default, with its own bins",
            default.n_bins,
            None,
            wl.evaluate(default, n_maps=37),
            None,
        )


def in_memory(suite: wl.Suite) -> wl.Suite:
    maps = [np.array([kappa.data for kappa in model]) for model in suite]
    return wl.array_suite(maps, suite.parameters, suite.geometry.pixel_arcmin)


def _statistics(title: str, suite: wl.Suite) -> None:
    suite = in_memory(suite)
    _compared(title, suite, "lsst")
    _compared(title, suite, "des", ["power", "multiscale", "multiscale_pdf"])


def haloes() -> None:
    _statistics("The halo model", wl.mock_suite(93, 400, pixels=204, seed=SEED))


def fresh() -> None:
    """The halo model's cosmologies share their seeds, so `haloes` tests on few independent skies.

    Here every hidden cosmology is tested on seeds of its own.
    """
    suite = wl.mock_suite(93, 400, pixels=204, seed=SEED)
    summaries = wl.measure(suite, ["multiscale", "multiscale_pdf"], "lsst", bins=12, seed=SEED)
    names = list(summaries.blocks)
    last = names.index("power") + 1
    rows = {"power": ["power"], "multiscale": names[:last], "multiscale_pdf": names[last:]}
    scores: dict[str, list[wl.Evaluation]] = {name: [] for name in rows}
    for hidden in Hiding.of(summaries).folds(10):
        known = summaries.take(np.setdiff1d(np.arange(len(suite)), hidden))
        emulators = {name: wl.Emulator(known.select(*own)) for name, own in rows.items()}
        for i in hidden:
            truth = summaries.model(i)
            others = wl.mock_suite([tuple(truth.values())], 8 * 37, pixels=204, seed=1000 + i)
            tests = wl.measure(others, same_as=summaries)
            by_level = np.argsort(tests.labels["noise_level"][0])  # A survey has one level.
            for name, own in rows.items():
                surveys = tests.select(*own).values[0][by_level].reshape(8, 37, -1).mean(axis=1)
                scores[name].append(score(emulators[name], surveys, truth, 37))
    heading(
        "The halo model, `lsst`, on fresh seeds:",
        "Statistic",
        "Ω_m",
        "σ_8",
        "S8",
        "In 68%",
        "In 95%",
    )
    for name, parts in scores.items():
        result = wl.Evaluation.joined(parts)
        row(
            f"`{name}`",
            *(1e3 * result.rmse[k] for k in NAMES),
            shares(result, 0.68),
            shares(result, 0.95),
        )


def lognormal() -> None:
    from lognormal import lognormal_suite

    _statistics("Lognormal fields", lognormal_suite(400, SEED))


def paper() -> None:
    """The paper's statistics and estimator, on the maps of `haloes`."""
    suite = in_memory(wl.mock_suite(93, 400, pixels=204, seed=SEED))
    heading("Unsmoothed peaks, 37 maps, RMSE × 1000:", "Survey", "Method", "Ω_m", "σ_8", "S8")
    for survey in ("lsst", "des"):
        summaries = wl.measure(suite, ["height", "sobel", "sobel_published"], survey, seed=SEED)
        for name, estimator in [
            *((name, "template") for name in summaries.blocks),
            ("height", "emulator"),
        ]:
            rmse = wl.evaluate(summaries.select(name), estimator, n_maps=37).rmse
            row(f"`{survey}`", f"`{name}`, {estimator}", *(1e3 * rmse[k] for k in NAMES))


def masked() -> None:
    """A real mask at 0.81', with noise that varies by a factor of two, through shear and inversion."""
    mask = (
        wl.degrade(
            wl.read_map(Path(os.environ["WLPEAKS_TEST_DATA"], "maps", "cfht_like_mask_512.fit")), 2
        )
        > 0.5
    )
    noise = 0.05 * (1.5 + 0.5 * np.sin(np.arange(256) / 25)[:, None] * np.cos(np.arange(256) / 35))
    survey = wl.Survey(0.8119, mask=mask, noise=noise, from_shear=True, shape=mask.shape)
    summaries = wl.measure(wl.mock_suite(40, 250, pixels=512, seed=SEED), survey=survey, seed=SEED)
    heading("The CFHT-like mask, held-out mocks:", "Maps", "Bias ÷ RMSE", "In 68%", "In 95%")
    for n_maps in (1, 8):
        result = wl.evaluate(summaries, n_maps=n_maps)
        bias = " / ".join(f"{result.bias[k] / result.rmse[k]:+.2f}" for k in NAMES)
        row(n_maps, bias, shares(result, 0.68), shares(result, 0.95))


if __name__ == "__main__":
    with threadpool_limits(1):
        run_sections([haloes, fresh, lognormal, paper, masked], sys.argv[1:])
