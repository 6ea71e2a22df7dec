"""How the histograms change with one parameter at a time, for Figure 3."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError, warn
from wlpeaks.inference.emulator import Emulator
from wlpeaks.parameters import FIDUCIAL
from wlpeaks.statistics.summaries import Summaries

_STEPS = 4
SURVEYS = 50

Histograms = dict[str, Array]  # By measure.


class Trends(NamedTuple):
    edges: Histograms
    fiducial: Histograms
    # For each parameter that is varied, and each of its values: the surveys (surveys, bins).
    surveys: dict[str, dict[float, Histograms]]

    def shift(self, measure: str) -> float:
        """How far the histogram's median moves along the parameters, in interquartile ranges."""

        def quantiles(counts: Array, *shares: float) -> Array:
            return np.interp(
                shares, np.append(0, counts.cumsum()) / counts.sum(), self.edges[measure]
            )

        low, high = quantiles(self.fiducial[measure], 0.25, 0.75)
        medians = (
            [quantiles(own[measure].mean(axis=0), 0.5) for own in by_value.values()]
            for by_value in self.surveys.values()
        )
        return float(np.mean([np.ptp(own) for own in medians]) / (high - low))


def _line(emulator: Emulator, centre: dict[str, float], name: str) -> Array:
    """Values of one parameter across the simulated region, with the other at the fiducial's."""
    axis = emulator.names.index(name)
    points = np.tile([centre[k] for k in emulator.names], (201, 1))
    points[:, axis] = np.linspace(emulator.region.low[axis], emulator.region.high[axis], 201)
    inside = np.append(points[emulator.region.contains(points), axis], centre[name])
    if not np.ptp(inside):
        raise InputError(f"the simulated region has no room along {name} at the fiducial")
    return np.linspace(inside.min(), inside.max(), 2 * _STEPS + 1)[1::2]


def _trends(des: Summaries, centre: dict[str, float], n_maps: int, seed: int) -> Trends:
    des = replace(des.with_parameters(list(FIDUCIAL)), labels={})
    assert des.pipeline is not None
    emulator = Emulator(des)
    rng = np.random.default_rng(seed)

    def by_measure(vectors: Array) -> Histograms:
        return {name: np.maximum(vectors[..., block], 0) for name, block in des.blocks.items()}

    def surveys(theta: dict[str, float]) -> Histograms:
        """The emulator's mean, with the scatter of the nearest cosmology's maps."""
        distances = sum(
            ((des.parameters[k] - v) / des.parameters[k].std()) ** 2 for k, v in theta.items()
        )
        rows = des.values[np.argmin(distances)]
        drawn = rows[rng.integers(len(rows), size=(SURVEYS, n_maps))].mean(axis=1)
        return by_measure(emulator.model(theta) + drawn - rows.mean(axis=0))

    point = {name: centre[name] for name in FIDUCIAL}
    return Trends(
        {s.name: np.array(s.edges) for s in des.pipeline.statistics},
        by_measure(emulator.model(point)),
        {
            k: {v: surveys(point | {k: v}) for v in _line(emulator, point, k).tolist()}
            for k in FIDUCIAL
        },
    )


def one_at_a_time(
    des: Summaries, centre: dict[str, float], n_maps: int, seed: int
) -> Trends | None:
    """No two simulations share a parameter exactly, so the means are the emulator's."""
    try:
        return _trends(des, centre, n_maps, seed)
    except InputError as error:
        warn(f"Figure 3 was not made: {error}")
        return None
