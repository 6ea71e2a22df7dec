"""Lowering the resolution of maps."""

from typing import Any

import numpy as np

from wlpeaks import backend
from wlpeaks.errors import InputError, whole_number


def degrade(
    maps: Any,
    factor: int,
    *,
    mask: Any = None,
    threads: int | None = None,
    device: str | None = None,
) -> Any:
    """Replace each block of `factor` x `factor` pixels by its mean.

    Rows and columns left over are dropped. A block with a masked, non-finite or blank pixel is NaN.

    Parameters
    ----------
    maps
        An array (..., ny, nx).
    mask
        True where observed.

    Returns
    -------
    An array (..., ny // factor, nx // factor).
    """
    factor = whole_number("factor", factor)
    shape = tuple(np.shape(maps))
    if factor > min(shape[-2:], default=factor):
        raise InputError(f"a factor of {factor} is larger than maps of shape {shape[-2:]}")
    return backend.degrade(maps, factor, mask=mask, threads=threads, device=device)
