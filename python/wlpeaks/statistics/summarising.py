"""Any statistic of maps that are in memory."""

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks import _native
from wlpeaks._native.arrays import broadcast_mask, dense, host_array
from wlpeaks._types import Array
from wlpeaks.errors import InputError, whole_number
from wlpeaks.forward.survey import Survey
from wlpeaks.sky.maps import same_scale
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.planner import Plan
from wlpeaks.statistics.presets import Bins, Measures, listed, statistics_from


def summarise(
    maps: ArrayLike,
    measures: Measures,
    bins: Bins | None = None,
    pixel_arcmin: float | None = None,
    mask: ArrayLike | None = None,
    boundary: str = "drop",
    *,
    noise: ArrayLike | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Array:
    """The data vectors (..., size) of maps (..., ny, nx), as they are: no noise is added.

    A map with no valid pixel has counts of 0, and NaN for any other statistic.

    Parameters
    ----------
    measures
        One statistic or several, written as for `measure`. Their vectors are joined end to end.
    bins
        The edges of every histogram, or a mapping from names to edges. With no histogram, ``power``
        takes its multipoles from it, or the most bands to have, which by default is 12.
    mask
        True where observed: one map, or an array that broadcasts to the maps.
    noise
        For ``:snr``: the scatter of a pixel's shape noise, as a number or a map.
    """
    if pixel_arcmin is None:
        each = maps if isinstance(maps, list | tuple) else [maps]
        pixel_arcmin, *others = [getattr(kappa, "pixel_arcmin", None) for kappa in each] or [None]
        if not all(same_scale(pixel_arcmin, other) for other in others):
            raise InputError("the maps differ in pixel scale; summarise each scale by itself")
    maps = host_array(maps)
    shape = maps.shape[-2:]
    if not maps.size:
        raise InputError(f"there are no pixels in maps of shape {maps.shape}")
    mask = None if mask is None else broadcast_mask(mask, maps.shape)
    if mask is not None and mask.ndim > 2:
        maps = _native.degrade(maps, 1, mask=mask, threads=threads)
        mask = None
    sigma = None if noise is None else np.broadcast_to(noise, shape)
    survey = Survey(pixel_arcmin, mask=mask, noise=sigma, shape=shape).as_in_paper()
    statistics = listed(measures, survey)
    if isinstance(bins, list | tuple | np.ndarray) and not any(s.is_histogram for s in statistics):
        bins = {s.name: bins for s in statistics if s.pilot_maps == 0}
    draft = Pipeline(survey, statistics_from(statistics, survey, bins), boundary)
    batch = dense(maps).reshape(-1, *shape)
    where = _native.Where(threads=threads, device=device)
    count = 12 if bins is None or np.iterable(bins) else whole_number("bins", bins, 1, 2**20)
    prepared = []
    for s in draft.statistics:
        if s.pilot_maps is not None:
            # Edges from these maps would make the counts mean nothing elsewhere.
            if s.is_histogram:
                cure = "`bins=`" if s.edges is None else "wl.Statistic(against_edges=...) too"
                raise InputError(f"{s.name} needs the edges of its bins; give them with {cure}")
            (fields,) = Plan([s], draft.model).fields(draft.model.wrap(batch[:1], where))
            s = s.changed(**s.prepare(s.sample(*fields), draft.model.grid, count))
        prepared.append(s)
    pipeline = Pipeline(survey, tuple(prepared), boundary)
    values, _, area = pipeline.summarise(batch, **where)
    for statistic, block, pixels in zip(prepared, pipeline.blocks.values(), area.T, strict=True):
        if not statistic.is_histogram:
            values[pixels == 0, block] = np.nan
    return values.reshape(*maps.shape[:-2], -1)
