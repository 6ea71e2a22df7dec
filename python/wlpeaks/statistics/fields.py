"""The filtered maps that statistics read."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.forward.model import ForwardModel
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.filters import Filter, ShearFilter, make_filter
from wlpeaks.sky.shear import inverted_scatter


class Field(NamedTuple):
    """A map (ny, nx) that follows from an observation. Statistics of one field share it."""

    redshift_bins: tuple[int, ...] = ()  # Of a stack: one, or the mean of several.
    smoothing_arcmin: float = 0.0
    filter: str = "gaussian"
    noise_units: bool = False


def _pixel_noise(model: ForwardModel) -> Array:
    mask = True if model.survey.mask is None else model.survey.mask
    return np.where(mask, np.broadcast_to(model.survey.sigma, model.shape), np.nan)


def _shares(model: ForwardModel, bins: tuple[int, ...]) -> Array:
    """Each redshift bin's share of their mean: as 1 / sigma^2, or equal without noise."""
    if len(bins) == 1 or not model.survey.is_noisy:
        return np.full(len(bins), 1 / len(bins), np.float32)
    precision = 1 / np.nanmean(_pixel_noise(model)[list(bins)] ** 2, axis=(1, 2))
    return (precision / precision.sum()).astype(np.float32)


def _filter(model: ForwardModel, kind: str, arcmin: float) -> Filter:
    return make_filter(kind, arcmin and arcmin / model.grid.scale("smoothing"))


def _shear_filter(model: ForwardModel, field: Field) -> ShearFilter | None:
    if not model.survey.from_shear:
        return None
    filter = _filter(model, field.filter, field.smoothing_arcmin)
    return filter if isinstance(filter, ShearFilter) else None


def _inverse_noise(model: ForwardModel, field: Field) -> Array:
    """One over the scatter that shape noise has at each pixel of the filtered field."""
    if not model.survey.is_noisy:
        raise InputError("units of the noise need a survey with noise, from `n_gal=` or `noise=`")
    sigma = _pixel_noise(model)
    if bins := field.redshift_bins:
        sigma = np.sqrt(np.einsum("b,byx->yx", _shares(model, bins) ** 2, sigma[list(bins)] ** 2))
    arcmin = float(np.hypot(field.smoothing_arcmin, model.survey.smoothing_arcmin))
    filter = _filter(model, field.filter, arcmin)
    if on_shear := _shear_filter(model, field):
        sigma = on_shear.scatter_of_shear(sigma, model.boundary)
    elif model.survey.from_shear:
        sigma = inverted_scatter(sigma, filter, model.boundary)
    else:
        sigma = filter.scatter(sigma, model.boundary)
    return (1 / np.where(sigma > 0, sigma, np.nan)).astype(np.float32)


def _mean_of_bins(model: ForwardModel, bins: tuple[int, ...]) -> Callable[[Any], Any]:
    """From the pixels of stacks to those of one redshift bin, or of the mean of several."""
    if not bins:
        return lambda pixels: pixels
    terms = list(zip(_shares(model, bins).tolist(), bins, strict=True))
    return lambda pixels: _native.mixed(*(_native.Term(pixels, *own) for own in terms))


def _from_shear(model: ForwardModel, field: Field, filter: ShearFilter) -> Callable[[Maps], Maps]:
    mean = _mean_of_bins(model, field.redshift_bins)
    unobserved = None if model.survey.mask is None else ~model.survey.mask

    def make(observed: Maps) -> Maps:
        if observed.shear is None:
            raise InputError(
                f"the filter {field.filter} is applied to this survey's shear, which this map does not "
                "hold; give the mass map itself, or its file from this version of wlpeaks"
            )
        return observed.holding(filter.of_shear(mean(observed.shear), unobserved, model.boundary))

    return make


class FieldMaker(NamedTuple):
    """Makes a field from its parent, with all that does not depend on the maps worked out."""

    field: Field
    parent: Field | None  # None is the observation itself.
    make: Callable[[Maps], Maps]

    def __call__(self, parent: Maps) -> Maps:
        return self.make(parent)

    @classmethod
    def of(cls, model: ForwardModel, field: Field) -> "FieldMaker":
        if field.noise_units:
            weights = _native.Weights.of(_inverse_noise(model, field))
            return cls(
                field, field._replace(noise_units=False), lambda maps: maps.weighted(weights)
            )
        if on_shear := _shear_filter(model, field):
            return cls(field, None, _from_shear(model, field, on_shear))
        if field.smoothing_arcmin:
            filter = _filter(model, field.filter, field.smoothing_arcmin)
            return cls(field, Field(field.redshift_bins), filter.of)
        if field.redshift_bins:
            mean = _mean_of_bins(model, field.redshift_bins)
            return cls(field, None, lambda maps: maps.holding(mean(maps.pixels)))
        return cls(field, None, lambda maps: maps)


@lru_cache(maxsize=2)
def _makers(model: ForwardModel) -> dict[Field, FieldMaker]:
    return {}


def field_maker(model: ForwardModel, field: Field) -> FieldMaker:
    """The noise of a large field is slow to work out, so a process keeps its latest surveys'."""
    makers = _makers(model)
    if field not in makers:
        makers[field] = FieldMaker.of(model, field)
    return makers[field]
