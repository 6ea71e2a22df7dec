"""Peak counts in torch, as a user would write them for a GPU."""

import torch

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


def wl_stats_counts(maps: torch.Tensor) -> None:
    from wl_stats_torch.peaks import find_peaks_2d

    for kappa in maps:
        torch.histc(find_peaks_2d(kappa, ordered=False)[1], 22, 0, 0.22)
