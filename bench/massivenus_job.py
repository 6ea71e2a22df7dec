"""The emulator on MassiveNuS's peak heights, in calls that every version has. It prints JSON."""

import json
import os
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull

import wlpeaks as wl

NAMES = ("omega_m", "sigma_8", "m_nu")
TRAINING, FOLDS = 1400, 10


def scores(posteriors: list, truths: list[float]) -> list[float]:
    """S8's RMSE, bias, mean width, and shares in the 68% and 95% intervals."""
    errors = np.array([p.mean["S8"] for p in posteriors]) - truths
    ranks = np.array(
        [p.probability_below("S8", s) for p, s in zip(posteriors, truths, strict=True)]
    )
    width = np.mean([p.std["S8"] for p in posteriors])
    shares = (np.mean(np.abs(ranks - 0.5) <= level / 2) for level in (0.68, 0.95))
    return [np.sqrt(np.mean(errors**2)), errors.mean(), width, *shares]


def main() -> None:
    file = np.load(Path(os.environ["WLPEAKS_TEST_DATA"], "histograms/massivenus_peak_heights.npz"))
    counts, points = file["counts"], np.column_stack([file[name] for name in NAMES])
    s8 = points[:, 1] * np.sqrt(points[:, 0] / 0.3)
    faces = ConvexHull(points).equations
    interior = np.flatnonzero((points @ faces[:, :3].T + faces[:, 3]).max(axis=1) < -1e-9)
    rng = np.random.default_rng(int(os.environ.get("SEED", 2)))
    order = rng.permutation(counts.shape[1])
    found = defaultdict(lambda: ([], []))

    def built(models: np.ndarray, maps: np.ndarray) -> wl.Emulator:
        parameters = dict(zip(NAMES, points[models].T, strict=True))
        return wl.Emulator(wl.Summaries.from_arrays(counts[models][:, maps], parameters))

    def fit(test: str, emulator: wl.Emulator, surveys: np.ndarray, truth: float) -> None:
        posteriors, truths = found[f"{test}|{surveys.shape[1]}"]
        for maps in surveys:
            posteriors.append(
                emulator.posterior(maps.mean(axis=0), len(maps), samples=400, quiet=True)
            )
            truths.append(truth)

    for hidden in (interior[fold::FOLDS] for fold in range(FOLDS)):
        emulator = built(np.setdiff1d(np.arange(len(points)), hidden), order[:TRAINING])
        for i in hidden:
            for n_maps, count in [(37, 16), (400, 3)]:
                maps = [rng.choice(order[TRAINING:], n_maps, replace=False) for _ in range(count)]
                fit("Hidden cosmologies", emulator, counts[i][np.array(maps)], s8[i])
    emulator, run = built(np.arange(len(points)), order), file["independent_run"]
    for n_maps in (37, 400):
        surveys = run[: len(run) // n_maps * n_maps].reshape(-1, n_maps, run.shape[1])
        fit("The independent run", emulator, surveys, 0.8523)
    bad = {key: np.mean([not p.good_fit for p in own]) for key, (own, _) in found.items()}
    print(json.dumps({key: [*scores(*own), bad[key]] for key, own in found.items()}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
