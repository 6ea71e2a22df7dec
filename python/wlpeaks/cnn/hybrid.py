"""The fixed statistics beside which a hybrid network is trained (Makinen et al. 2024)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.forward.survey import Survey
from wlpeaks.io.formats.network import StoredBeside
from wlpeaks.polynomials import highest_degree, monomials, orthonormal, standardised
from wlpeaks.sky.batches import Maps
from wlpeaks.statistics import registry
from wlpeaks.statistics.custom import supplied
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.presets import Measures, default_measures, listed
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.workflows.measuring import measure

if TYPE_CHECKING:
    from wlpeaks.cnn.data import MapStore

_MAPS_TO_COMPRESS = 4000
_MOST_COMPONENTS = 24


def _is_default(measure: object) -> bool:
    return isinstance(measure, str) and measure.lower() == "default"


def asked_for(beside: Measures | None, survey: Survey) -> tuple[Statistic, ...]:
    """The statistics that `beside=` names. ``default`` is what `measure` would choose."""
    if beside is None:
        return ()
    items: Any = beside if isinstance(beside, list | tuple) else [beside]
    if any(map(_is_default, items)):
        items = [default_measures(survey) if _is_default(each) else each for each in items]
        beside = items
    statistics = tuple(listed(beside, survey))
    if any(statistic.experience for statistic in statistics):
        raise InputError("`beside=` takes fixed statistics, and not a network")
    return statistics


def _compression(vectors: Array, labels: Array) -> tuple[Array, Array]:
    """The centre and axes that give linear estimates of the labels' low powers, whitened."""
    centre = vectors.mean(axis=0)
    scatter = np.where(np.ptp(vectors, axis=0) > 0, vectors.std(axis=0), np.inf)
    scaled = (vectors - centre) / scatter
    degree = highest_degree(labels.shape[1], _MOST_COMPONENTS, 3)
    powers = orthonormal(monomials(standardised(labels), degree))
    ridge = 0.1 * scaled.shape[1] * np.eye(scaled.shape[1])
    axes = np.linalg.solve(scaled.T @ scaled + ridge, scaled.T @ powers)
    _, lengths, rotation = np.linalg.svd(scaled @ axes, full_matrices=False)
    if not (is_kept := lengths > 1e-3 * lengths[0]).any():
        raise InputError("the statistics in `beside=` are the same for every map")
    whitening = rotation[is_kept].T / lengths[is_kept] * np.sqrt(len(vectors))
    return centre, axes @ whitening / scatter[:, None]


@dataclass(frozen=True, eq=False)
class Beside:
    """Measures them on the network's own noisy maps, for the density estimator to see too."""

    asked: tuple[Statistic, ...]
    pipeline: Pipeline
    centre: Array
    axes: Array

    @classmethod
    def fitted(
        cls, asked: tuple[Statistic, ...], store: "MapStore", training: Array, names: Sequence[str]
    ) -> "Beside":
        """With bins and a compression from some of the training maps."""
        is_used = np.zeros(store.suite.n_maps, bool)
        is_used[np.random.default_rng(0).permutation(training)[:_MAPS_TO_COMPRESS]] = True
        sample = store.suite.with_maps(is_used)
        summaries = measure(
            sample, asked, store.survey, bins=12, seed=store.seed, threads=store.threads
        )
        assert summaries.pipeline is not None
        labels, vectors = summaries.to_arrays(names)
        return cls(asked, summaries.pipeline, *_compression(vectors, labels))

    @classmethod
    def restored(cls, stored: StoredBeside, survey: Survey, functions: Measures) -> "Beside":
        asked, prepared = (
            supplied(map(registry.from_config, configs), listed(functions, survey))
            for configs in (stored.asked, stored.prepared)
        )
        return cls(asked, Pipeline(survey, prepared), stored.centre, stored.axes)

    def stored(self) -> StoredBeside:
        asked, prepared = (
            [s.config() for s in own] for own in (self.asked, self.pipeline.statistics)
        )
        return StoredBeside(asked, prepared, self.centre, self.axes)

    @property
    def size(self) -> int:
        return self.axes.shape[1]

    def __call__(self, observed: Maps) -> Array:
        vectors = self.pipeline.measurer(observed).values
        return np.nan_to_num((vectors - self.centre) @ self.axes).astype(np.float32)
