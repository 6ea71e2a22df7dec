"""The peaks of an observed map, with their places on the sky and their significance."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._native.arrays import host_array
from wlpeaks._runtime import progress
from wlpeaks._types import Array, PathLike
from wlpeaks.errors import InputError
from wlpeaks.forward.massmap import MassMap
from wlpeaks.forward.noise import SIGMA_E, noise_sigma
from wlpeaks.io import fits
from wlpeaks.io.formats import mass_map as mass_map_format
from wlpeaks.io.maps import read_header, read_map, reading
from wlpeaks.io.wcs import sky_positions
from wlpeaks.sky.fills import without_fills
from wlpeaks.sky.filters import make_filter, smooth
from wlpeaks.sky.gaps import bridged
from wlpeaks.sky.maps import Map, known_scale
from wlpeaks.sky.shear import inverted_scatter
from wlpeaks.statistics.peaks import find_peaks

MASS_MAP_SMOOTHING_ARCMIN = 1.5  # The peaks of an unsmoothed mass map are nearly all noise.


def _has_extensions(path: PathLike) -> bool:
    """A user's own map may have been saved with a mass map's header."""
    with open(path, "rb") as file, reading(path), fits.opened(file) as hdus:
        return len(hdus) > 1


def _read(
    path: PathLike, pixel_arcmin: float | None, key: str | None
) -> tuple[MassMap | Map, dict[str, Any]]:
    kappa = read_map(path, pixel_arcmin, key=key)
    header = read_header(path, key)
    if mass_map_format.FORMAT_KEY not in header or not _has_extensions(path):
        return kappa, header
    return replace(mass_map_format.read_mass_map(path), e=kappa), header


def peak_catalogue(
    source: MassMap | Map | Array | PathLike,
    smoothing_arcmin: float | None = None,
    *,
    noise: ArrayLike | None = None,
    n_gal: float | None = None,
    sigma_e: float = SIGMA_E,
    header: Mapping[str, Any] | None = None,
    pixel_arcmin: float | None = None,
    key: str | None = None,
    redshift_bin: int | None = None,
    min_snr: float = -np.inf,
) -> tuple[dict[str, Array], Map]:
    """The peaks of a map after smoothing, highest first; and the smoothed map.

    The columns are ``ra`` and ``dec`` if there is a WCS, ``row``, ``col``, ``height``, ``snr`` and
    ``steepness``, which is the ``sobel`` measure. Fill values are masked, and small gaps are bridged.

    Parameters
    ----------
    source
        A mass map, a map, or the file of either. `pixel_arcmin` and `key` are as in `read_map`, and
        the key ``B`` gives a mass map's B mode.
    smoothing_arcmin
        A Gaussian's sigma. By default, 1.5 for a mass map that is not smoothed yet, and else none.
    noise
        Each pixel's noise before any smoothing. A mass map has its own. With none, the noise is the
        smoothed map's scatter, from its median absolute deviation.
    n_gal, sigma_e
        In place of `noise`: the galaxies per square arcminute, and their ellipticities' scatter.
    header
        The WCS keys. A mass map or a file has its own.
    redshift_bin
        Which map of a stack to use.
    """
    if isinstance(source, str | os.PathLike):
        source, own_header = _read(source, pixel_arcmin, key)
        header = header or own_header
    elif isinstance(source, MassMap) and str(key).upper() == "B":
        source = replace(source, e=source.b)
    elif key is not None:
        raise InputError("`key=` chooses within a file, or a mass map's B mode")
    kappa = source.e if isinstance(source, MassMap) else source
    kappa = kappa if isinstance(kappa, Map) else Map(host_array(kappa))
    kappa = replace(kappa, pixel_arcmin=pixel_arcmin or kappa.pixel_arcmin)
    if n_gal is not None:
        if noise is not None:
            raise InputError("give either n_gal or the noise, not both")
        noise = noise_sigma(known_scale(kappa, None, "`n_gal=`"), n_gal, sigma_e)
    if isinstance(source, MassMap):
        noise = source.noise if noise is None else noise
        header = header or source.header
        if smoothing_arcmin is None and not kappa.smoothing_arcmin:
            smoothing_arcmin = MASS_MAP_SMOOTHING_ARCMIN
    smoothing_arcmin = smoothing_arcmin or 0.0
    if redshift_bin not in (range(len(kappa)) if kappa.ndim == 3 else [None]):
        raise InputError(
            f"{kappa.name} has the shape {kappa.shape}; `redshift_bin=` chooses one map of a stack, from 0"
        )
    plane = ... if redshift_bin is None else redshift_bin
    total = float(np.hypot(smoothing_arcmin, kappa.smoothing_arcmin))
    pixel = known_scale(kappa, None, "smoothing") if total else 1.0
    raw = without_fills(kappa.data[plane])
    observed = smooth(raw, smoothing_arcmin, pixel)
    smoothed = bridged(observed, raw, smoothing_arcmin / pixel)
    peaks = find_peaks(smoothed, {"height": "height", "steepness": "sobel"})
    if noise is None:
        sigma = 1.4826 * np.nanmedian(np.abs(observed - np.nanmedian(observed)))
    else:
        per_pixel = np.where(np.isnan(observed), np.nan, np.broadcast_to(noise, kappa.shape)[plane])
        filter = make_filter("gaussian", total / pixel)
        if isinstance(source, MassMap):
            scatter = inverted_scatter(per_pixel, filter, "drop")
        else:
            scatter = filter.scatter(per_pixel, "drop")
        sigma = bridged(scatter, scatter, smoothing_arcmin / pixel)[peaks["row"], peaks["col"]]
    with np.errstate(divide="ignore", invalid="ignore"):
        peaks["snr"] = peaks["height"] / sigma
    order = np.argsort(-peaks["height"], kind="stable")
    order = order[~(peaks["snr"][order] < min_snr)]
    columns = {name: peaks[name][order] for name in ("row", "col", "height", "snr", "steepness")}
    table = sky_positions(header or {}, columns["row"], columns["col"]) | columns
    unit = "the map's own scatter" if noise is None else "the shape noise"
    progress.note(
        f"{len(order):,} peaks at {total:g} arcmin of smoothing; snr is in units of {unit}"
    )
    return table, replace(kappa, data=smoothed, smoothing_arcmin=total)
