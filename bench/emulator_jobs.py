"""One timed job of the emulator, in calls that every version has. It prints seconds and peak GB."""

import resource
import sys
import time
import warnings

import numpy as np

import wlpeaks as wl

NAMES = ["omega_m", "sigma_8", "h", "w", "n_s", "omega_b", "m_nu", "a", "b", "c"]


def suite(cosmologies: int, maps: int, dims: int, bins: int) -> tuple[wl.Summaries, np.ndarray]:
    """Correlated counts whose means are power laws, and the mean of 10 maps near the middle."""
    rng = np.random.default_rng(5)
    points = rng.uniform(0.7, 1.3, (cosmologies, dims))
    powers = rng.normal(0, 0.3, (dims, bins)) * np.geomspace(1, 0.05, dims)[:, None]

    def counts(point: np.ndarray, count: int) -> np.ndarray:
        white = rng.standard_normal((count, bins), np.float32)
        noise = white + 0.5 * np.roll(white, 1, axis=1)
        return np.rint(400 * np.exp(np.log(point) @ powers) + 8 * bins**0.5 / 5 * noise).astype(int)

    values = [counts(point, maps) for point in points]
    summaries = wl.Summaries.from_arrays(values, dict(zip(NAMES, points.T, strict=False)))
    return summaries, counts(np.full(dims, 1.05), 10).mean(axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job, *sizes = sys.argv[1:]
    summaries, y = suite(*map(int, sizes))
    build = wl.Emulator
    if job == "posterior":
        emulator = build(summaries)
        emulator.posterior(y + 1, 10)
    start = time.perf_counter()
    if job == "posterior":
        emulator.posterior(y, 10).as_dict()
    elif job == "evaluate":
        wl.evaluate(summaries, "emulator")
    elif job == "build":
        build(summaries)
    else:
        build(summaries).posterior(y, 10)
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
