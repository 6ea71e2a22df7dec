"""Gathering a model's maps into batches of signals. No map, and so no open file, is kept waiting."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.forward.model import ForwardModel
from wlpeaks.sky.fills import without_fills
from wlpeaks.sky.maps import Map
from wlpeaks.statistics.pipeline import Pipeline

_geometry = attrgetter("data.shape", "data.dtype", "pixel_arcmin", "smoothing_arcmin")


class Batch(NamedTuple):
    is_constant: Array  # For each map.
    pipelines: list[Pipeline]  # With these maps' geometry.
    signals: list[Array]  # For each pipeline.


class _Signals:
    """Maps of one geometry on a survey's pixels. Those that follow each other in memory stay there."""

    def __init__(self, model: ForwardModel, kappa: Map, where: _native.Where) -> None:
        self._model = model
        # To average a map here is quicker than to send it to a GPU.
        self._threads = where["threads"]
        self._first = model.resample(kappa, threads=self._threads)
        self._needs_resampling = model.survey.from_shear or self._first.shape != kappa.shape
        self._copies = self._first[None]
        self._count = 1
        self._in_place = 1  # How many lie one after another from the first.
        self._start = self._first.ctypes.data
        self.pixels = self._first.size

    def reserve(self, count: int) -> None:
        if count > 1:
            self._copies = np.empty((count, *self._first.shape), self._first.dtype)
            self._copies[0] = self._first  # A source may use that memory again.

    def _is_next(self, signal: Array) -> bool:
        is_of_the_same_array = signal.base is not None and signal.base is self._first.base
        return (
            is_of_the_same_array and signal.ctypes.data == self._start + self._count * signal.nbytes
        )

    def _view(self) -> Array:
        first = self._first
        shape = (self._in_place, *first.shape)
        return np.lib.stride_tricks.as_strided(
            first, shape, (first.nbytes, *first.strides), writeable=False
        )

    def add(self, kappa: Map) -> None:
        if self._needs_resampling:
            signal = self._model.resample(kappa, threads=self._threads)
        else:
            signal = without_fills(kappa.data)
        if self._in_place == self._count and self._is_next(signal):
            self._in_place += 1
        else:
            if self._in_place == self._count:
                self._copies[1 : self._count] = self._view()[1:]
            self._copies[self._count] = signal
        self._count += 1

    def array(self) -> Array:
        return self._view() if self._in_place == self._count > 1 else self._copies[: self._count]


def _is_constant(pixels: Array) -> bool:
    first = pixels.flat[0]
    return bool(first == pixels.flat[pixels.size // 2] and (pixels == first).all())


def _gathered(
    first: Map, others: Iterator[Map], pipelines: Sequence[Pipeline], where: _native.Where
) -> Batch:
    pipelines = [pipeline.for_maps_like(first) for pipeline in pipelines]
    models = {id(pipeline.survey): pipeline.model for pipeline in pipelines}
    signals = {survey: _Signals(model, first, where) for survey, model in models.items()}
    wanted = max(pipeline.measurer.batch_pixels(where) for pipeline in pipelines)
    count = max(wanted // sum(each.pixels for each in signals.values()), 1)
    for each in signals.values():
        each.reserve(count)
    is_constant = [_is_constant(first.data)]
    for kappa in islice(others, count - 1):
        is_constant.append(_is_constant(kappa.data))
        for each in signals.values():
            each.add(kappa)
    arrays = [signals[id(pipeline.survey)].array() for pipeline in pipelines]
    return Batch(np.array(is_constant), pipelines, arrays)


def _in_batches(
    alike: Iterator[Map], pipelines: Sequence[Pipeline], where: _native.Where
) -> Iterator[Batch]:
    return (_gathered(first, alike, pipelines, where) for first in alike)


def batches(
    maps: Iterable[Map], pipelines: Sequence[Pipeline], where: _native.Where
) -> Iterator[Batch]:
    """The maps in order, in runs of one geometry and type. Pipelines of one survey share signals."""
    for _, alike in groupby(maps, _geometry):
        yield from _in_batches(alike, pipelines, where)
