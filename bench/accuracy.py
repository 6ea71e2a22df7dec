"""The errors and coverage of the estimators. Usage: python bench/accuracy.py [SECTION...]

`masked` needs the mask in the folder that WLPEAKS_TEST_DATA names.
"""

import os
import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import wlpeaks as wl
from timing import heading, row, run_sections
from wlpeaks._runtime.run import Run
from wlpeaks.inference.estimators import EstimatorChoice
from wlpeaks.workflows.binning import prepared
from wlpeaks.workflows.evaluation import score, train_and_test
from wlpeaks.workflows.hiding import Hiding
from wlpeaks.workflows.measuring import make_pipeline, measure_many

SEED = 2  # The preset was chosen on seed 1.
NAMES = ("omega_m", "sigma_8", "S8")


def is_interior(summaries: wl.Summaries) -> np.ndarray:
    hiding = Hiding.of(summaries)
    firsts = np.cumsum([0, *map(len, summaries.values)])[:-1]
    return np.isin(hiding.design.cosmology[firsts], hiding.interior)


def hidden_cosmologies(
    summaries: wl.Summaries, estimator: str, n_maps: int, folds: int, each: int
) -> wl.Evaluation:
    """Hide a share of the interior cosmologies in turn, and fit surveys of their held-out maps."""
    train, test = train_and_test(summaries, "held-out")
    interior = np.flatnonzero(is_interior(summaries))
    rng = np.random.default_rng(0)
    parts = []
    for hidden in (interior[fold::folds] for fold in range(folds)):
        fit = EstimatorChoice(estimator).built_on(
            train.take(np.setdiff1d(np.arange(len(train)), hidden))
        )
        for i in hidden:
            rows = test.values[i]
            y = np.array(
                [rng.choice(rows, n_maps, replace=False).mean(axis=0) for _ in range(each)]
            )
            parts.append(score(fit, y, test.model(i), n_maps))
    return wl.Evaluation.joined(parts)


def shares(result: wl.Evaluation, level: float) -> str | None:
    return (
        " / ".join(f"{result.coverage(level)[name]:.0%}" for name in NAMES)
        if result.below
        else None
    )


def mocks() -> None:
    suite = wl.mock_suite(93, 400, pixels=204, seed=SEED)
    choices = {"paper": ["height", "sobel", "sobel_published"], "many": "multiscale"}
    pipelines = {
        f"{setup} {name}": make_pipeline(suite, measures, setup, seed=SEED)
        for setup in ("lsst", "des")
        for name, measures in choices.items()
    }
    measured = measure_many(suite, prepared(suite, pipelines, None, Run()), Run())[0]
    for setup in ("lsst", "des"):
        paper = measured[f"{setup} paper"]
        many = measured[f"{setup} many"]
        heights = [
            name for name in many.blocks if name.startswith("height") and "minima" not in name
        ]
        steep = [name for name in many.blocks if name.startswith(("sobel", "laplace"))]
        methods = [(f"`{name}`, template", paper.select(name), "template") for name in paper.blocks]
        methods += [
            ("`power`, emulator", many.select("power"), "emulator"),
            ("`height`, emulator", paper.select("height"), "emulator"),
            ("height at four scales", many.select(*heights), "emulator"),
            ("with steepness", many.select(*heights, *steep), "emulator"),
            ("with minima and power: `multiscale`", many, "emulator"),
        ]
        heading(
            f"`{setup}`, 37 maps, RMSE × 1000:",
            "Method",
            "Ω_m",
            "σ_8",
            "S8",
            "Median Ω_m / σ_8",
            "In 68%",
            "In 95%",
        )
        for title, summaries, estimator in methods:
            result = hidden_cosmologies(summaries, estimator, 37, 5, 25)
            each = [
                np.sqrt((result.errors[name].reshape(-1, 25) ** 2).mean(axis=1))
                for name in NAMES[:2]
            ]
            median = " / ".join(f"{1e3 * np.median(errors):.0f}" for errors in each)
            row(
                title,
                *(1e3 * result.rmse[name] for name in NAMES),
                median,
                shares(result, 0.68),
                shares(result, 0.95),
            )
        print(f"\n{len(result) // 25} cosmologies were hidden, a fifth at a time.")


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
        run_sections([mocks, masked], sys.argv[1:])
