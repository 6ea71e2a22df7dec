"""The paper's discovery, made automatic: kernels that are optimised for their peak histograms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wlpeaks import _native
from wlpeaks._runtime import progress
from wlpeaks._types import Array
from wlpeaks.cnn.data import MapStore, labels_of, target_names
from wlpeaks.cnn.devices import torch_threads
from wlpeaks.cnn.hybrid import Beside, asked_for
from wlpeaks.cnn.information import BINS, Information, Peaks, rings
from wlpeaks.cnn.splitting import split_skies
from wlpeaks.errors import InputError, expect, positive_number, valid_seed, warn, whole_number
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.splits import TEST_FRACTION
from wlpeaks.parameters import fitted_names, with_s8
from wlpeaks.statistics.kernels import LEARNED, RANDOM, TEMPLATES, LearnedKernels
from wlpeaks.statistics.planner import Plan
from wlpeaks.statistics.presets import Measures, for_each_bin
from wlpeaks.statistics.recipes import at_scales
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.statistics.summaries import AREA_TOLERANCE
from wlpeaks.suites.suite import Suite

_MOST_MAPS = 6000
_MOST_VALUES = 2**27  # At the peaks of the maps that are searched.
_MAPS_A_STEP = 1000
_MAPS_FOR_EACH_BIN = 2
_RATE = 0.08
_RANDOM_TRIALS = 9


def _templates(survey: Survey, scales: Sequence[float] | None) -> list[Statistic]:
    """Peak heights at each scale, whose fields the kernels are to read."""
    if scales is not None:
        widths = [positive_number("a scale", x, or_zero=True) for x in np.ravel(scales).tolist()]
        if not widths:
            raise InputError("give at least one scale")
        unique = dict.fromkeys(widths)
        return [Statistic(smoothing_arcmin=x, noise_units=survey.is_noisy) for x in unique]
    if survey.pixel_arcmin is None:
        return [Statistic(noise_units=survey.is_noisy)]
    return [at("height") for at in at_scales(survey)]


@dataclass
class _Sample:
    """Some mock observations, as their peaks at each scale and redshift bin."""

    peaks: list[list[Peaks]]  # By scale, and then by redshift bin.
    others: Tensor
    labels: Array

    @classmethod
    def of(
        cls,
        store: MapStore,
        indices: Array,
        heights: Sequence[Statistic],
        side: int,
        beside: Beside | None,
    ) -> "_Sample":
        by_scale = [for_each_bin(s, store.survey.redshift_bins, False) for s in heights]
        plan = Plan([s for own in by_scale for s in own], store.forward)
        measures = list(rings(side))
        found: dict[Statistic, list[Array]] = {s: [] for own in by_scale for s in own}
        others, kept = [], []
        with progress.stage("Finding peaks", len(indices)) as advance:
            for part, maps in store.observed(indices):
                is_whole = maps.area >= (1 - AREA_TOLERANCE) * maps.area.max()
                for (statistic,), (field,) in zip(plan.groups, plan.fields(maps), strict=True):
                    for pixels in field.data[is_whole]:
                        columns = _native.find_peaks(pixels, measures, threads=1)[2:]
                        found[statistic].append(np.column_stack(columns))  # type: ignore[index]
                others.append((beside(maps) if beside else np.empty((len(part), 0)))[is_whole])
                kept.append(part[is_whole])
                advance(len(part))
        for statistic, by_map in found.items():
            if sum(map(len, by_map)) < 3 * len(by_map):
                raise InputError(
                    f"the maps have too few peaks in {statistic.name}; give smaller `scales=`"
                )
        peaks = [[Peaks.of(found.pop(s)) for s in own] for own in by_scale]
        return cls(peaks, torch.tensor(np.concatenate(others)), store.labels[np.concatenate(kept)])

    def __post_init__(self) -> None:
        self._information = Information(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def information(self, weights: Sequence[Tensor], maps: Sequence[int] | None = None) -> Tensor:
        """For each scale's weights (kernels, rings), which all the redshift bins share."""
        maps = range(len(self)) if maps is None else maps
        counts = [
            peaks.histograms(maps, own @ torch.tensor(np.linalg.inv(peaks.whitening).T).float())
            for own, by_bin in zip(weights, self.peaks, strict=True)
            for peaks in by_bin
        ]
        return self._information(maps, torch.cat(counts, dim=1), self.others[list(maps)])


def _optimised(sample: _Sample, count: int, steps: int, rng: np.random.Generator) -> list[Tensor]:
    """By Adam, from the height and from what the nearest rings add to it."""
    whitenings = [torch.tensor(by_bin[-1].whitening.T).float() for by_bin in sample.peaks]
    free = [torch.eye(count, len(whitening)).requires_grad_() for whitening in whitenings]
    optimiser = torch.optim.Adam(free, betas=(0.8, 0.99))
    with progress.stage("Learning kernels", steps) as advance:
        for step in range(steps):
            weights = [own @ whitening for own, whitening in zip(free, whitenings, strict=True)]
            maps = rng.permutation(len(sample))[:_MAPS_A_STEP].tolist()
            optimiser.param_groups[0]["lr"] = _RATE * (1 - step / steps)
            optimiser.zero_grad()
            (-sample.information(weights, maps)).backward()
            optimiser.step()
            advance(1)
    return [own.detach() @ whitening for own, whitening in zip(free, whitenings, strict=True)]


def random_kernel(side: int, rng: np.random.Generator) -> Array:
    """Gaussian weights, averaged over the square's symmetries, less their mean."""
    kernel = np.tensordot(_ring_weights(rng.normal(size=(side, side)), side), rings(side), 1)
    return (kernel - kernel.mean()) * np.sign(kernel[side // 2, side // 2] - kernel.mean())


def _ring_weights(kernel: Array, side: int) -> Array:
    return np.tensordot(rings(side) > 0, np.pad(kernel, (side - len(kernel)) // 2), 2)


def _errors(
    sample: _Sample, learned: list[Tensor], side: int, rng: np.random.Generator
) -> dict[str, float]:
    """The geometric mean of the Fisher errors, over that of the height's."""
    count = len(learned[0])

    def of(*kernels: Array) -> float:
        weights = torch.tensor(np.array([_ring_weights(k, side) for k in kernels])).float()
        return float(sample.information([weights] * len(learned)))

    height = np.ones((1, 1))
    found = {LEARNED: float(sample.information(learned)), "height": of(height)}
    for name in ("laplace1", "laplace2"):
        found[name if count == 1 else f"height + {name}"] = of(
            *[height][: count - 1], TEMPLATES[name]
        )
    trials = [of(*(random_kernel(side, rng) for _ in range(count))) for _ in range(_RANDOM_TRIALS)]
    found[RANDOM] = float(np.median(trials))
    dims = sample.labels.shape[1]
    return {
        name: float(np.exp((found["height"] - own) / (2 * dims))) for name, own in found.items()
    }


def learn_kernels(
    suite: Suite,
    survey: Survey | str = "lsst",
    *,
    scales: Sequence[float] | None = None,
    side: int = 3,
    per_scale: int = 2,
    beside: Measures | None = None,
    parameters: Sequence[str] | None = None,
    steps: int = 80,
    seed: int = 0,
    threads: int | None = None,
) -> LearnedKernels:
    """Find the symmetric kernels whose histograms over peaks tell the most about the parameters.

    They are searched for on the realisations that `train` would learn from, and scored on the others. If
    they do not beat the height, the Laplacians and random kernels there, a warning says so.

    Parameters
    ----------
    scales
        The Gaussian smoothings in arcmin. By default, those of ``multiscale``.
    side, per_scale
        The odd side of a kernel, and how many there are at each scale.
    beside
        Statistics as `measure` takes them, or ``default``. The kernels are then to add to those.
    parameters
        Those to learn about. By default, all that vary.
    """
    expect(suite, Suite, "wl.open_suite(path)")
    if whole_number("side", side, 3, 9) % 2 == 0:
        raise InputError(f"side must be odd, not {side}")
    per_scale = whole_number("per_scale", per_scale, 1, len(rings(side)) - 1)
    steps = whole_number("steps", steps, 1, 10**5)
    survey = Survey.of(survey).for_maps_like(suite.geometry, suite.mask)
    heights = _templates(survey, scales)
    targets = target_names(suite, parameters)
    names = fitted_names({k: v for k, v in with_s8(labels_of(suite)).items() if k in targets})
    store = MapStore(suite, survey, names, valid_seed(seed), _native.thread_count(threads))
    store.room = 0
    rng = np.random.default_rng(store.seed)
    is_test = np.isin(store.skies, split_skies(store.skies, TEST_FRACTION)["test"])
    bins = len(heights) * per_scale * (BINS + 1) * (survey.redshift_bins or 1)
    if is_test.sum() < _MAPS_FOR_EACH_BIN * bins:
        raise InputError(
            f"these kernels need {int(_MAPS_FOR_EACH_BIN * bins / TEST_FRACTION) + 1:,} maps or more to be "
            f"learned and tested, and {suite.name} has {suite.n_maps:,}; give fewer `scales=`"
        )
    affordable = _MOST_VALUES // (store.map_bytes // 4 // 6 * len(rings(side)) + 1)
    most = int(np.clip(affordable, 2 * _MAPS_FOR_EACH_BIN * bins, _MOST_MAPS))
    searched, tested = (
        np.sort(rng.permutation(np.flatnonzero(m))[:most]) for m in (~is_test, is_test)
    )
    asked = asked_for(beside, survey)
    fixed = Beside.fitted(asked, store, searched, names) if asked else None
    with torch_threads(threads):
        weights = _optimised(
            _Sample.of(store, searched, heights, side, fixed), per_scale, steps, rng
        )
        errors = _errors(_Sample.of(store, tested, heights, side, fixed), weights, side, rng)
    statistics = []
    for height, own in zip(heights, weights, strict=True):
        for number, kernel in enumerate(np.tensordot(own.double().numpy(), rings(side), 1), 1):
            name = height.name.replace("height", f"{LEARNED}{number}" if per_scale > 1 else LEARNED)
            statistics.append(
                Statistic(
                    kernel / np.abs(kernel).max(),
                    name=name,
                    smoothing_arcmin=height.smoothing_arcmin,
                    noise_units=height.noise_units,
                )
            )
    found = LearnedKernels(statistics, errors)
    if ahead := found.rivals_ahead:
        warn(
            f"the learned kernels are no discovery: they do not beat {', '.join(ahead)} on new maps"
        )
    return found
