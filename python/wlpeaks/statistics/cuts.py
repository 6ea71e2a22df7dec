"""Choosing parts of a data vector after it is measured."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypeAlias

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.statistics.statistic import Statistic
from wlpeaks.statistics.summary import blocks_of

Limits: TypeAlias = tuple[float | None, float | None]

_ROUNDING = 5e-3  # Names give a scale to three digits, and users copy it from there.
_WHAT = {
    "scales": "has a smoothing scale",
    "multipoles": "is a power spectrum",
    "snr": "is of heights or pixels in units of the noise, such as height@2:snr",
}


def named(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Each name that is one of the patterns or matches it, once. Brackets are not special."""
    found: list[str] = []
    for pattern in patterns or [""]:
        plain = pattern.replace("[", "[[]")
        matches = [pattern] if pattern in names else [n for n in names if fnmatchcase(n, plain)]
        if not matches:
            raise InputError(f"cannot select {pattern}; choose from {', '.join(names)}")
        found += matches
    return list(dict.fromkeys(found))


def _bounds(name: str, limits: Limits) -> tuple[float, float]:
    low, high = limits if np.array(limits, object).shape == (2,) else (np.nan, np.nan)
    low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    if not low <= high:
        raise InputError(f"`{name}=` needs a lower and an upper limit, not {limits!r}")
    return low, high


def within(
    statistics: Sequence[Statistic], limits: Mapping[str, Limits | None]
) -> tuple[list[Statistic], Array]:
    """The statistics with only their bins inside the limits, and those bins' places in the vector."""
    bounds = {name: _bounds(name, given) for name, given in limits.items() if given is not None}
    for name in bounds:
        if not any(name in s.quantities for s in statistics):
            raise InputError(f"`{name}=` cuts nothing, since no statistic {_WHAT[name]}")
    kept, columns = [], []
    for statistic, block in zip(statistics, blocks_of(statistics).values(), strict=True):
        is_inside = np.ones(statistic.size, bool)
        for name in bounds.keys() & statistic.quantities.keys():
            low, high = bounds[name]
            starts, ends = statistic.quantities[name]
            slack = _ROUNDING if name == "scales" else 1e-9
            is_inside &= (starts >= low - slack * abs(low)) & (ends <= high + slack * abs(high))
        if len(bins := np.flatnonzero(is_inside)):
            kept.append(statistic if is_inside.all() else statistic.with_bins(bins))
            columns.append(block.start + bins)
    if not kept:
        raise InputError("the cuts leave no bin; widen them")
    return kept, np.concatenate(columns)
