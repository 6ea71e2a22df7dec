"""Putting maps on a survey's pixels without their fill values, and refusing those that do not fit."""

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.errors import InputError, warn
from wlpeaks.sky.fills import without_fills
from wlpeaks.sky.maps import Map, describe_geometry, known_scale, same_scale
from wlpeaks.sky.resolution import degrade, resample


def check_stack(kappa: Map, redshift_bins: int | None) -> None:
    if kappa.shape[:-2] != ((redshift_bins,) if redshift_bins else ()):
        wanted = f"a stack of {redshift_bins} redshift bins" if redshift_bins else "one map"
        cure = (
            ""
            if redshift_bins
            else "; give `labels=` for many maps, or the survey's `redshift_bins=` for a stack"
        )
        raise InputError(f"{kappa.name} holds an array of shape {kappa.shape}, not {wanted}{cure}")


def nearest_factor(example: Map, pixel_arcmin: float | None) -> tuple[int, float]:
    """The whole number of pixels to average for this pixel size, and the size that it gives."""
    scale = known_scale(example, None, "a survey's resolution or noise")
    factor = max(round((pixel_arcmin or scale) / scale), 1)
    if pixel_arcmin and abs(factor * scale / pixel_arcmin - 1) > 0.25:
        warn(
            f"the nearest that these maps come to {pixel_arcmin:g} arcmin pixels is "
            f"{factor * scale:.3g} arcmin, which is what is used"
        )
    return factor, factor * scale


def _mismatch(
    kappa: Map, what: str, shape: tuple[int, ...], pixel_arcmin: float | None
) -> InputError:
    return InputError(
        f"{kappa.name} has another {what}: it has {describe_geometry(kappa.shape, kappa.pixel_arcmin)}, "
        f"and the simulations have {describe_geometry(shape, pixel_arcmin)}. Their counts cannot be compared"
    )


def matched(
    kappa: Map,
    shape: tuple[int, ...],
    pixel_arcmin: float | None,
    finer: bool,
    where: _native.Where,
) -> Array:
    """The map in this geometry. With `finer`, it may have a whole number of pixels to each."""
    factor = 1
    if pixel_arcmin is not None:
        scale = known_scale(kappa, None, "matching it to the other maps")
        factor = max(round(pixel_arcmin / scale), 1) if finer else 1
        if not same_scale(scale * factor, pixel_arcmin):
            raise _mismatch(kappa, "pixel scale", shape, pixel_arcmin)
    if tuple(side // factor for side in kappa.shape[-2:]) != shape[-2:]:
        raise _mismatch(kappa, "shape", shape, pixel_arcmin)
    pixels = without_fills(kappa.data)
    return pixels if factor == 1 else degrade(pixels, factor, **where)


def covering(kappa: Map, shape: tuple[int, ...], pixel_arcmin: float, threads: int | None) -> Array:
    """The whole map on pixels of exactly this size. It must be at least as large as `shape`."""
    check_stack(kappa, shape[0] if len(shape) == 3 else None)
    scale = known_scale(kappa, None, "matching it to the observed map")
    ratio = 1 if same_scale(scale, pixel_arcmin) else pixel_arcmin / scale
    if ratio < 1 or any(
        n / ratio + 1e-6 < needed for n, needed in zip(kappa.shape[-2:], shape[-2:], strict=True)
    ):
        raise InputError(
            f"{kappa.name} has {describe_geometry(kappa.shape, scale)}, which is too "
            f"{'coarse' if ratio < 1 else 'small'} for the observed {describe_geometry(shape, pixel_arcmin)}"
        )
    pixels = without_fills(kappa.data)
    pixels = pixels if ratio == 1 else resample(pixels, ratio, threads=threads)
    return pixels.astype(np.float32, copy=False)
