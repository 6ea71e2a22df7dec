"""The filtered maps that statistics read."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.forward.model import ForwardModel
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.filters import Filter, make_filter


class Field(NamedTuple):
    """A map (ny, nx) that follows from an observation. Statistics of one field share it."""

    redshift_bins: tuple[int, ...] = ()  # Of a stack: one, or the mean of several.
    smoothing_arcmin: float = 0.0
    filter: str = "gaussian"
    noise_units: bool = False

    @property
    def parent(self) -> "Field | None":
        """The field that this one is made from, or None if that is the observation itself."""
        if self.noise_units:
            return self._replace(noise_units=False)
        return Field(self.redshift_bins) if self.smoothing_arcmin else None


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


def _inverse_noise(model: ForwardModel, field: Field) -> Array:
    """One over the scatter that shape noise has at each pixel of the filtered field."""
    if not model.survey.is_noisy:
        raise InputError("units of the noise need a survey with noise, from `n_gal=` or `noise=`")
    sigma = _pixel_noise(model)
    if bins := field.redshift_bins:
        sigma = np.sqrt(np.einsum("b,byx->yx", _shares(model, bins) ** 2, sigma[list(bins)] ** 2))
    arcmin = float(np.hypot(field.smoothing_arcmin, model.survey.smoothing_arcmin))
    filter = _filter(model, field.filter, arcmin)
    if model.survey.from_shear:
        from wlpeaks.sky.shear import inverted_scatter

        sigma = inverted_scatter(sigma, filter, model.boundary)
    else:
        sigma = filter.scatter(sigma, model.boundary)
    return (1 / np.where(sigma > 0, sigma, np.nan)).astype(np.float32)


class FieldMaker:
    """Makes one field from its parent, with all that does not depend on the maps worked out."""

    def __init__(self, model: ForwardModel, field: Field) -> None:
        self.field = field
        self.parent = field.parent
        if field.noise_units:
            self._weights = _native.Weights.of(_inverse_noise(model, field))
        elif field.smoothing_arcmin:
            self._filter = _filter(model, field.filter, field.smoothing_arcmin)
        elif field.redshift_bins:
            self._shares = _shares(model, field.redshift_bins)

    def __call__(self, parent: Maps) -> Maps:
        if self.field.noise_units:
            return parent.weighted(self._weights)
        if self.field.smoothing_arcmin:
            return self._filter.of(parent)
        if not self.field.redshift_bins:
            return parent
        pairs = zip(self._shares.tolist(), self.field.redshift_bins, strict=True)
        return parent.holding(_native.mixed(*(_native.Term(parent.pixels, *own) for own in pairs)))


@lru_cache(maxsize=2)
def _makers(model: ForwardModel) -> dict[Field, FieldMaker]:
    return {}


def field_maker(model: ForwardModel, field: Field) -> FieldMaker:
    """The noise of a large field is slow to work out, so a process keeps its latest surveys'."""
    makers = _makers(model)
    if field not in makers:
        makers[field] = FieldMaker(model, field)
    return makers[field]
