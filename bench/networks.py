"""Networks and learned kernels on mock maps. Usage: python bench/networks.py RELEASE_PYTHON [SECTION...]

`des`, `lsst` and `deep` take up to 15 minutes and 8 GB each on one core. Only `speed` uses
RELEASE_PYTHON, the interpreter of an environment that has version 0.1.0 and torch.
"""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import gmean

import wlpeaks as wl
from accuracy import NAMES, SEED, in_memory, shares
from timing import best_times, heading, row, run_sections
from wlpeaks.cnn.data import MapStore, TileStream
from wlpeaks.cnn.discovery import random_kernel
from wlpeaks.cnn.tiles import Tiling
from wlpeaks.statistics.recipes import at_scales
from wlpeaks.workflows.evaluation import score

MAPS_A_SURVEY = 37
COSMOLOGIES = 300
SINGLE_MAPS = 4  # Of each.
RANDOM_SETS = 5


@cache
def _suite() -> wl.Suite:
    return in_memory(wl.mock_suite(93, 400, pixels=204, seed=SEED))


def _fresh(region: Any) -> wl.Suite:
    """A survey at each of many cosmologies from the prior. They share no seeds with anything."""
    points = np.random.default_rng(SEED).uniform(region.low, region.high, (10 * COSMOLOGIES, 3))
    pairs = points[region.contains(points)][:COSMOLOGIES, :2].round(4).tolist()
    each = [
        wl.mock_suite([c], MAPS_A_SURVEY, pixels=204, seed=1000 + i) for i, c in enumerate(pairs)
    ]
    return wl.Suite([suite[0] for suite in each], "fresh mocks")


def _observed(suite: wl.Suite, pipeline: wl.Pipeline) -> wl.Summaries:
    """The maps of one survey share a noise level."""
    values = []
    for model in suite:
        draws = pipeline.draws(model.key, model.realisations)
        level = np.full(len(model), draws.values["noise_level"][0])
        signals = np.array([pipeline.model.resample(kappa) for kappa in model])
        values.append(
            pipeline.summarise(signals, replace(draws, values={"noise_level": level})).values
        )
    return replace(wl.Summaries.from_arrays(values, suite.parameters), pipeline=pipeline)


def _scores(known: wl.Summaries, tests: wl.Summaries, n_maps: int) -> wl.Evaluation:
    vectors = np.array(tests.values)
    y = vectors.mean(axis=1) if n_maps > 1 else np.concatenate(vectors[:, :SINGLE_MAPS])
    true = {k: np.repeat(own, len(y) // len(own)) for k, own in tests.parameters.items()}
    return score(wl.Emulator(known), y, true, n_maps)


def _ratio(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Of the geometric means, with its error from the scatter between cosmologies."""
    logs = np.log(ours / theirs).reshape(COSMOLOGIES, -1).mean(axis=1)
    return f"{np.exp(logs.mean()):.3f} ± {logs.std(ddof=1) / np.sqrt(COSMOLOGIES):.3f}"


def _milliseconds(pipeline: wl.Pipeline, kappa: wl.Map) -> float:
    batch = np.repeat(pipeline.model.resample(kappa)[None], 32, axis=0)
    draws = pipeline.draws(0, range(len(batch)))
    (seconds,) = best_times(lambda: pipeline.summarise(batch, draws, threads=1), rounds=5)
    return 1e3 * seconds / len(batch)


def _rows(suite: wl.Suite, survey: wl.Survey) -> dict[str, list[Any]]:
    alone = wl.cnn.train(suite, survey=survey, seed=SEED)
    hybrid = wl.cnn.train(suite, survey=survey, beside="default", seed=SEED)
    start = time.perf_counter()
    kernels = wl.cnn.learn_kernels(suite, survey, seed=SEED)
    seconds = [*(n.history[-1]["seconds"] for n in (alone, hybrid)), time.perf_counter() - start]
    print("\nSeconds to train `compact`, the hybrid and the kernels:", *map(round, seconds))
    scales = at_scales(survey)
    default = list(hybrid.beside.asked)
    by_hand = {
        name: [at(name) for at in scales] for name in ("height", "laplace1", "roberts", "sobel")
    }
    rows = {
        "the default": default,
        "`compact`": [alone.as_statistic().changed(name="compact")],
        "the hybrid": [*default, hybrid.as_statistic().changed(name="hybrid")],
        "the default and learned kernels": [*default, *kernels],
        "learned kernels": kernels,
        "`height`": by_hand["height"],
    }
    rows |= {f"`height` and `{k}`": by_hand["height"] + by_hand[k] for k in list(by_hand)[1:]}
    rng = np.random.default_rng(SEED)
    for i in range(RANDOM_SETS):
        kernels = [at(random_kernel(3, rng)) for at in scales for _ in range(2)]
        rows[f"random kernels {i}"] = [
            s.changed(name=f"random {i} {j}") for j, s in enumerate(kernels)
        ]
    return rows


def _posteriors(title: str, survey: wl.Survey) -> None:
    suite = _suite()
    survey = survey.for_maps_like(suite.geometry)
    rows = _rows(suite, survey)
    wanted = list(dict.fromkeys(s for own in rows.values() for s in own))
    known = wl.measure(suite, wanted, survey, bins=12, seed=SEED)
    tests = _observed(_fresh(wl.Emulator(known.select("power")).region), known.pipeline)
    chosen = {label: [s.name for s in own] for label, own in rows.items()}
    for n_maps in (1, MAPS_A_SURVEY):
        found = {k: _scores(known.select(*v), tests.select(*v), n_maps) for k, v in chosen.items()}
        randoms = [found.pop(label) for label in chosen if label.startswith("random")]
        by_width = sorted(randoms, key=lambda scores: gmean(scores.widths["sigma_8"]))
        found["the median of random kernels"] = by_width[RANDOM_SETS // 2]
        heading(
            f"{title}, {n_maps} map(s), {len(by_width[0])} surveys, RMSE × 1000:",
            *("Method", "Ω_m", "σ_8", "S8", "Width of σ_8 ÷ the default's", "In 68%", "In 95%"),
        )
        for label, scores in found.items():
            widths = (own.widths["sigma_8"] for own in (scores, found["the default"]))
            row(
                label,
                *(1e3 * scores.rmse[k] for k in NAMES),
                _ratio(*widths),
                *(shares(scores, level) for level in (0.68, 0.95)),
            )


def des() -> None:
    _posteriors("`des`", wl.Survey.of("des"))


def lsst() -> None:
    _posteriors("`lsst`", wl.Survey.of("lsst"))


def deep() -> None:
    _posteriors("100 galaxies per arcmin²", wl.Survey(1.0, 100))


def _trained_by(python: str, suite: Path, output: Path, *options: str) -> tuple[list[Any], float]:
    """The command's history, and its seconds before the first step and after the last epoch."""
    start = time.perf_counter()
    line = [
        python,
        "-m",
        "wlpeaks",
        "train",
        suite,
        "-o",
        output,
        "--json",
        "--overwrite",
        *options,
    ]
    history = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)["history"]
    return history, time.perf_counter() - start - history[-1]["seconds"]


def _loading_share(suite: wl.Suite, trained: Any) -> float:
    """The processor time to make an epoch's batches from maps in memory, over an epoch's time."""
    settings = trained.settings
    store = MapStore(suite, trained.survey, settings["parameters"], 0, 1)
    indices = np.flatnonzero(np.isin(store.skies, trained.split["train"]))
    stream = TileStream(store, indices, Tiling.of(settings), settings["batch_size"], 8)
    store.signals(indices)
    start = time.process_time()
    for _ in stream.batches(0, 1):
        pass
    epochs = np.diff([epoch["seconds"] for epoch in trained.history])
    return (time.process_time() - start) / float(np.median(epochs))


def speed() -> None:
    """The command `train` with its defaults, in this version and in 0.1.0, one after the other."""
    heading(
        "Training on 93 × 60 maps of 102² at 2′:",
        *(
            "Survey",
            "0.1.0's best error",
            "Its seconds",
            "Ours to reach it",
            "Ratio",
            "Our best error",
        ),
        *("Our seconds", "Loading and noise"),
    )
    with tempfile.TemporaryDirectory() as name:
        suite, output = Path(name, "suite"), Path(name, "network.h5")
        wl.simulate(wl.mock_suite(93, 60, pixels=102, seed=SEED), suite)
        for survey in ("noiseless", "des"):
            theirs, their_rest = _trained_by(sys.argv[1], suite, output, "--survey", survey)
            as_released = ["--noise-uncertainty", "0", "--keep-mean"]
            ours, our_rest = _trained_by(
                sys.executable, suite, output, "--survey", survey, *as_released
            )
            goal = min(theirs, key=lambda epoch: epoch["error"])
            reached = next((e["seconds"] for e in ours if e["error"] <= goal["error"]), np.inf)
            row(
                f"`{survey}`",
                goal["error"],
                goal["seconds"] + their_rest,
                reached + our_rest,
                (reached + our_rest) / (goal["seconds"] + their_rest),
                min(epoch["error"] for epoch in ours),
                ours[-1]["seconds"] + our_rest,
                f"{_loading_share(wl.open_suite(suite), wl.cnn.load(output)):.1%}",
            )


def cost() -> None:
    """One thread's time to observe and measure a map. It does not depend on how well they are trained."""
    suite = in_memory(wl.mock_suite(93, 10, pixels=204, seed=SEED))
    few = replace(suite, models=suite.models[::20])
    kernels = wl.cnn.learn_kernels(suite, steps=1)
    methods = {"learned kernels": kernels, "the default and those": ["multiscale_pdf", kernels]}
    methods["`compact`"] = wl.cnn.train(few, survey="lsst", epochs=1)
    methods["the hybrid"] = wl.cnn.train(few, survey="lsst", epochs=1, beside="default")
    methods["`ribli`"] = wl.cnn.train(few, network="ribli", survey="lsst", epochs=1)
    heading("A map of 204², `lsst`:", "Method", "ms")
    for label, measures in methods.items():
        pipeline = wl.measure(few, measures, "lsst", bins=12).pipeline
        row(label, _milliseconds(pipeline, suite[0].load(0)))


if __name__ == "__main__":
    print(f"torch has {torch.get_num_threads()} thread(s).")
    run_sections([des, lsst, deep, speed, cost], sys.argv[2:])
