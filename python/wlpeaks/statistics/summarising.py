"""Any statistic of maps that are in memory."""

from functools import lru_cache
from typing import Any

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

_NO_KEY = object()


def _pipeline(
    measures: Measures, bins: Bins | None, survey: Survey, boundary: str, example: Array
) -> Pipeline:
    statistics = listed(measures, survey)
    if isinstance(bins, list | tuple | np.ndarray) and not any(s.takes_edges for s in statistics):
        takers = [s for s in statistics if s.pilot_maps == 0]
        if len({s.kind for s in takers}) > 1:
            raise InputError(
                "these statistics have unlike bins; give a mapping from names in `bins=`"
            )
        bins = {s.name: bins for s in takers}
    draft = Pipeline(survey, statistics_from(statistics, survey, bins), boundary)
    count = 12 if bins is None or np.iterable(bins) else whole_number("bins", bins, 1, 2**20)
    prepared = []
    for s in draft.statistics:
        if s.pilot_maps is not None:
            # Edges from these maps would make the counts mean nothing elsewhere.
            if s.takes_edges:
                cure = (
                    "`bins=`, as an array"
                    if s.edges is None
                    else "wl.Statistic(against_edges=...) too"
                )
                raise InputError(f"{s.name} needs the edges of its bins; give them with {cure}")
            pilot = []
            if s.pilot_maps:
                (fields,) = Plan([s], draft.model).fields(
                    draft.model.wrap(example, _native.ANYWHERE)
                )
                pilot = s.sample(*fields)
            s = s.changed(**s.prepare(pilot, draft.model.grid, count))
        prepared.append(s)
    return Pipeline(survey, tuple(prepared), boundary)


def _survey(shape: tuple[int, ...], pixel_arcmin: float | None, mask: Any, noise: Any) -> Survey:
    sigma = None if noise is None else np.broadcast_to(noise, shape)
    return Survey(pixel_arcmin, mask=mask, noise=sigma, shape=shape).as_in_paper()


@lru_cache(maxsize=4, typed=True)
def _usual_pipeline(names: Any, edges: Any, boundary: str, *survey: Any) -> Pipeline:
    """Planning takes longer than measuring a small map, and users call in loops."""
    return _pipeline(names, edges, _survey(*survey), boundary, np.empty(0))


def _as_key(value: Any) -> Any:
    """A setting that is None, text, a number or a flat list of those, as one that can be hashed."""
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "fi":
        return tuple(value.tolist())
    if isinstance(value, list | tuple) and all(isinstance(v, str | float | int) for v in value):
        return tuple(value)
    return value if value is None or isinstance(value, str | float | int) else _NO_KEY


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
        The edges of every histogram, which are also the thresholds of ``minkowski`` and ``betti``;
        or a mapping from names to edges. With none of those, ``power`` takes its multipoles from it,
        or the most bands to have, which by default is 12; and ``scattering`` its scales.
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
    batch = dense(maps).reshape(-1, *shape)
    keys = tuple(map(_as_key, (measures, bins, boundary, shape, pixel_arcmin, mask, noise)))
    if _NO_KEY in keys:
        survey = _survey(shape, pixel_arcmin, mask, noise)
        pipeline = _pipeline(measures, bins, survey, boundary, batch[:1])
    else:
        pipeline = _usual_pipeline(*keys)
    values, _, area = pipeline.summarise(batch, threads=threads, device=device)
    if not area.all():
        for s, block, pixels in zip(
            pipeline.statistics, pipeline.blocks.values(), area.T, strict=True
        ):
            if not s.is_histogram:
                values = values.astype(float, copy=False)
                values[pixels == 0, block] = np.nan
    return values.reshape(*maps.shape[:-2], -1)
