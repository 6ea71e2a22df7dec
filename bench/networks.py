"""The networks on mock maps at 2′, and the route from a learned kernel to a peak statistic.

Usage: python bench/networks.py FOLDER. It takes about 20 minutes on two cores, and reuses the
checkpoints that the folder already has. On a GPU it also reports how busy that was.
"""

import sys
import threading
import time
from pathlib import Path

import numpy as np
import torch

import wlpeaks as wl
from timing import heading, row

RUNS = [
    ("ribli", "default"),
    ("ribli", "paper"),
    ("gupta", "default"),
    ("gupta", "paper"),
    ("interpretable", "default"),
]


def watch_gpu(readings: list[int]) -> None:
    while True:
        readings.append(torch.cuda.utilization())
        time.sleep(0.2)


def main(folder: Path) -> None:
    if not (folder / "suite").exists():
        wl.simulate(wl.mock_suite(93, 60, pixels=102), folder / "suite")
    suite, trained, busy = wl.open_suite(folder / "suite"), {}, []
    if torch.cuda.is_available():
        threading.Thread(target=watch_gpu, args=[busy], daemon=True).start()
    names = list(suite.parameters)
    heading("RMSE on the test maps:", "Method", *names, "Training seconds", "GPU busy, %")
    row(
        "the labels' scatter",
        *(float(values.std()) for values in suite.parameters.values()),
        None,
        None,
    )
    for network, recipe in RUNS:
        path = folder / f"{network}_{recipe}.h5"
        busy.clear()
        if not path.exists() or wl.cnn.load(path).test is None:
            wl.cnn.train(suite, path, network, recipe=recipe)
        run = trained[network, recipe] = wl.cnn.load(path)
        errors = (run.test.rmse[name] for name in names)
        row(
            f"`{network}`, {recipe} recipe",
            *errors,
            run.history[-1]["seconds"],
            float(np.median(busy)) if busy else None,
        )

    matches = wl.cnn.inspect_kernels(trained["interpretable", "default"].kernels)
    best = max(matches[:8], key=lambda match: match.match)
    measures = {name: name for name in ("height", "laplace1", "roberts", "sobel")}
    for title, match in [("the strongest kernel", matches[0]), ("the best-matching kernel", best)]:
        measures |= {title: match.kernel, f"{title}, centred": match.centred}
    summaries = wl.measure(suite, measures)
    for name in summaries.blocks:
        rmse = wl.evaluate(summaries.select(name), "template", protocol="held-out").rmse
        row(f"peaks: {name}", *(rmse[n] for n in names), None, None)

    heading(
        "The strongest kernels:", "Channel", "Strength", "Template", "Match", "Chance", "Shuffled"
    )
    for match in matches[:8]:
        row(match.index, match.strength, match.template, match.match, match.chance, match.shuffled)
    goal = trained["ribli", "paper"].history[-1]
    reached = next(
        (e["seconds"] for e in trained["ribli", "default"].history if e["error"] <= goal["error"]),
        np.inf,
    )
    print(
        "\nThe default recipe reaches the paper recipe's last validation error in "
        f"{reached / goal['seconds']:.2f} of its time."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
