"""Side-by-side timing, test maps and table printing for the benchmarks."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

EDGES = np.linspace(0, 0.22, 23)


def best_times(*functions: Callable[[], Any], rounds: int = 7, seconds: float = 3) -> list[float]:
    """The least time of each function, run in turn so that all meet the same machine."""
    best, spent = [np.inf] * len(functions), [0.0] * len(functions)
    for done in range(rounds):
        for i, function in enumerate(functions):
            if done < 2 or spent[i] < seconds:
                start = time.perf_counter()
                function()
                elapsed = time.perf_counter() - start
                best[i], spent[i] = min(best[i], elapsed), spent[i] + elapsed
    return best


def make_maps(count: int, ny: int, nx: int, blur: float = 0.66) -> np.ndarray:
    """Smoothed noise in float32. The default blur puts peaks on 7% of the pixels."""
    noise = np.random.default_rng(0).standard_normal((count, ny, nx), np.float32)
    return np.float32(0.03) * ndimage.gaussian_filter(noise, (0, blur, blur), mode="wrap")


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}", flush=True)


def row(*cells: Any) -> None:
    print("| " + " | ".join(_cell(cell) for cell in cells) + " |", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if value < 1000 else f"{value:.0f}"
    return "" if value is None else str(value)


def run_sections(sections: Sequence[Callable[[], None]], wanted: Sequence[str]) -> None:
    """Run the sections named on the command line, or all of them."""
    by_name = {section.__name__: section for section in sections}
    for name in wanted or by_name:
        by_name[name]()
