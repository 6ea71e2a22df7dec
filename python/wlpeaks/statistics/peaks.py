"""Peaks of maps: as a catalogue, or as histograms."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks import _native
from wlpeaks._types import Array, MapsLike, Measure
from wlpeaks.errors import InputError


def _is_row_of_numbers(row: Any) -> bool:
    if isinstance(row, list | tuple):
        return all(isinstance(item, Number) for item in row)
    return np.ndim(row) == 1


def is_one_measure(measures: Any) -> bool:
    """Whether this is a name or a kernel, as against a collection of them."""
    if isinstance(measures, list | tuple):
        return len(measures) > 0 and all(map(_is_row_of_numbers, measures))
    return not isinstance(measures, Mapping)


def unique_names(names: Iterable[str]) -> list[str]:
    """Number the repeats: kernel, kernel_2, ..."""
    result: list[str] = []
    for name in names:
        candidates = [name, *(f"{name}_{n}" for n in range(2, len(result) + 2))]
        result.append(next(c for c in candidates if c not in result))
    return result


def named_measures(measures: Any) -> dict[str, Any]:
    if isinstance(measures, Mapping):
        return dict(measures)
    measures = [measures] if is_one_measure(measures) else list(measures)
    names = unique_names(m if isinstance(m, str) else "kernel" for m in measures)
    return dict(zip(names, measures, strict=True))


def find_peaks(
    kappa: MapsLike,
    measures: Measure | Sequence[Measure] | Mapping[str, Measure] = "height",
    mask: MapsLike | None = None,
    boundary: str = "drop",
    *,
    threads: int | None = None,
    device: str | None = None,
) -> dict[str, Array]:
    """List the pixels of one map that are strictly above their 8 neighbours.

    Parameters
    ----------
    kappa
        An array (ny, nx).
    measures
        A measure, a list of them, or a mapping from column names to them. A measure is ``height``,
        ``laplace1``, ``laplace2``, ``roberts``, ``sobel``, ``sobel_published`` or an odd-sized array.
    mask
        True where observed.
    boundary
        ``drop`` or ``periodic``.

    Returns
    -------
    The columns ``row`` and ``col``, in row-major order, and one for each measure. A peak is listed
    if every pixel that any of the measures reads is valid.

    Notes
    -----
    With c the peak, s its four sides and d its four corners (Ribli, Pataki & Csabai 2019)::

        laplace1 = 10/3 c - 2/3 sum(s) - 1/6 sum(d)
        laplace2 = 4 c - sum(s)
        roberts  = sum over the four 2 x 2 blocks of sqrt((c - d)^2 + (s1 - s2)^2)
        sobel    = mean over the 8 neighbours of sqrt(Gx^2 + Gy^2)

    where Gx and Gy are the map correlated with [1, 0, -1] along one axis and [1, 2, 1] along the other.
    """
    if len(np.shape(kappa)) != 2:
        raise InputError(f"find_peaks takes one map (ny, nx), not the shape {np.shape(kappa)}")
    named = named_measures(measures)
    if "row" in named or "col" in named:
        raise InputError("row and col are always given, and are not the names of measures")
    columns = _native.find_peaks(
        kappa,
        list(named.values()) or ["height"],
        mask=mask,
        boundary=boundary,
        threads=threads,
        device=device,
    )
    return dict(zip(["row", "col", *named], columns, strict=False))


def peak_counts(
    maps: MapsLike,
    measure: Measure | Sequence[Measure],
    bins: ArrayLike | Sequence[ArrayLike],
    mask: MapsLike | None = None,
    boundary: str = "drop",
    threads: int | None = None,
    device: str | None = None,
) -> Array:
    """Histogram a measure over the peaks of each map, in one pass.

    Parameters
    ----------
    maps
        An array (..., ny, nx). float16 is measured as float32, and integers as float64.
    measure
        A measure as in `find_peaks`, or a list of them, which then share the pass.
    bins
        Increasing edges. As in `numpy.histogram`, bins are half-open and the last is closed. A list
        of measures takes one array of edges for all, or a list with one for each.
    mask
        True where observed: one map, or an array that broadcasts to the maps.
    boundary
        ``drop`` or ``periodic``.
    threads
        By default, every core that the process may use. The counts do not depend on it.

    Returns
    -------
    int64 counts (..., len(bins) - 1). The histograms of several measures are joined end to end.
    """
    if isinstance(measure, str) or is_one_measure(measure):
        measures: list[Any] = [measure]
        edges: list[Any] = [bins]
    else:
        measures = list(named_measures(measure).values())
        one_each = np.iterable(bins) and any(np.iterable(item) for item in bins)
        edges = list(bins) if one_each else [bins] * len(measures)  # type: ignore[arg-type]
        if len(edges) != len(measures):
            raise InputError(
                f"{len(measures)} measures need as many sets of bins, not {len(edges)}"
            )
    rows = _native.count_peaks(
        maps, measures, edges, mask=mask, boundary=boundary, threads=threads, device=device
    )
    return _native.histograms_in(rows, len(measures))
