"""wlpeaks beside torch on a GPU, with the maps already there. Usage: python bench/gpu.py"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import wlpeaks as wl
from timing import EDGES, best_times, heading, make_maps, row

# The share of the copy bandwidth (bytes read plus bytes written) at which 1024² maps should be read.
TARGETS = {"height": 0.7, "laplace1": 0.7, "roberts": 0.5, "sobel": 0.35}
RING = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]


def torch_bins(maps: torch.Tensor, measure: str) -> torch.Tensor:
    """The bin of each pixel that is a peak; other pixels and values are out of range."""
    ny, nx = maps.shape[1:]
    reach = 2 if measure == "sobel" else 1

    def at(y: int, x: int) -> torch.Tensor:
        return maps[:, reach + y : ny - reach + y, reach + x : nx - reach + x]

    def gradient(y: int, x: int) -> torch.Tensor:
        a, b = at(y - 1, x - 1) - at(y + 1, x + 1), at(y + 1, x - 1) - at(y - 1, x + 1)
        return torch.hypot(
            a + b + 2 * (at(y, x - 1) - at(y, x + 1)), a - b + 2 * (at(y - 1, x) - at(y + 1, x))
        )

    value = centre = at(0, 0)
    is_peak = centre > at(*RING[0])
    for offset in RING[1:]:
        is_peak = is_peak & (centre > at(*offset))
    if measure == "laplace1":
        value = 10 / 3 * centre - sum(at(y, x) * (1 / 6 if y * x else 2 / 3) for y, x in RING)
    elif measure == "roberts":
        value = sum(torch.hypot(centre - at(y, x), at(y, 0) - at(0, x)) for y, x in RING if y * x)
    elif measure == "sobel":
        value = sum(gradient(y, x) for y, x in RING) / 8
    return torch.where(is_peak, (value * 100).floor().clamp(-1, 22), -1).flatten(1).to(torch.int8)


def by_sums(maps: torch.Tensor, measure: str) -> torch.Tensor:
    bins = torch_bins(maps, measure)
    return torch.stack([(bins == b).sum(1, dtype=torch.int32) for b in range(22)], 1)


def by_scatter(maps: torch.Tensor, measure: str) -> torch.Tensor:
    bins = torch_bins(maps, measure).long()
    # Pixels that are not counted spread over spare slots, so that their atomics do not collide.
    slots = torch.where(bins < 0, 23 + torch.arange(bins.shape[1], device=maps.device) % 1024, bins)
    counts = maps.new_zeros((len(maps), 23 + 1024), dtype=torch.int32)
    return counts.scatter_add(1, slots, torch.ones_like(slots, dtype=torch.int32))[:, :22]


def waited(function: Callable[..., Any], *arguments: Any) -> Callable[[], None]:
    def run() -> None:
        function(*arguments)
        torch.cuda.synchronize()

    return run


def wl_stats_counts(maps: torch.Tensor) -> None:
    from wl_stats_torch.peaks import find_peaks_2d

    for kappa in maps:
        torch.histc(find_peaks_2d(kappa, ordered=False)[1], 22, 0, 0.22)


def main() -> None:
    heading(
        f"{torch.cuda.get_device_name()}, 4 GB of float32 maps on the device:",
        *(
            "Map",
            "Measure",
            "GB/s",
            "Share of copy",
            "Target",
            "torch.compile ÷",
            "wl-stats-torch ÷",
        ),
    )
    torch._dynamo.config.recompile_limit = 64
    rivals = [torch.compile(function, dynamic=False) for function in (by_sums, by_scatter)]
    for side in (1024, 204, 102):
        maps = torch.from_numpy(make_maps(2**24 // side**2, side, side)).cuda().repeat(64, 1, 1)
        copy = best_times(waited(torch.empty_like(maps).copy_, maps))[0]
        package = best_times(waited(wl_stats_counts, maps[:16]))[0] * len(maps) / 16
        for measure, target in TARGETS.items():
            ours = partial(wl.peak_counts, maps, measure, EDGES)
            t, ratio = best_times(waited(ours))[0], None
            if side == 1024:
                part = maps[:256]
                assert all(
                    (rival(part, measure) - ours()[:256]).abs().max() < 20 for rival in rivals
                )
                ratio = (
                    min(best_times(*(waited(r, part, measure) for r in rivals)))
                    * len(maps)
                    / 256
                    / t
                )
            wanted = target if side == 1024 else None
            row(
                f"{side}²",
                measure,
                maps.nbytes / t / 1e9,
                copy / (2 * t),
                wanted,
                ratio,
                package / t,
            )


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("bench/gpu.py needs a GPU and a CUDA build of torch")
    main()
