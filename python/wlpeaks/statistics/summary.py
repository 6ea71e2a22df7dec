"""What the pipeline asks of a statistic."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.grids import Grid
from wlpeaks.statistics.experience import Experience
from wlpeaks.statistics.fields import Field


class Measured(NamedTuple):
    """The results of some statistics for n maps."""

    values: Array  # (n, bins)
    peaks: Array  # (n, statistics): how many things a histogram met, in or out of its bins
    area: Array  # (n, statistics): the pixels that each could use

    @classmethod
    def of(cls, values: Array, area: Array) -> "Measured":
        """For one statistic that counts nothing."""
        return cls(values, np.zeros((len(area), 1), int), area[:, None])

    @classmethod
    def joined(cls, parts: Sequence["Measured"], axis: int = 0) -> "Measured":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(arrays, axis) for arrays in zip(*parts, strict=True)))

    def take(self, rows: Array) -> "Measured":
        return Measured(*(array[rows] for array in self))


class Awaited(NamedTuple):
    """Results that a GPU is still working on: `finish` gets its arrays, once they are on the host.

    With no arrays, it is work for the CPU to do in the meantime.
    """

    arrays: Sequence[_native.Resident]
    finish: Callable[..., Measured]


Part: TypeAlias = Measured | Awaited


def from_arrays(finish: Callable[..., Measured], *arrays: Array | _native.Resident) -> Part:
    return Awaited(arrays, finish) if any(map(_native.is_resident, arrays)) else finish(*arrays)


def arrived(parts: Sequence[Part]) -> Measured:
    """The parts side by side, after one download for all."""
    parts = [p.finish() if isinstance(p, Awaited) and not p.arrays else p for p in parts]
    arrays = iter(_native.download([a for p in parts if isinstance(p, Awaited) for a in p.arrays]))
    finished = [
        p.finish(*islice(arrays, len(p.arrays))) if isinstance(p, Awaited) else p for p in parts
    ]
    return Measured.joined(finished, axis=1)


class Summary(Protocol):
    """One part of a data vector. `Statistic` gives all but `size` and `__call__` a default."""

    is_histogram: ClassVar[bool]  # Whether it counts things that may fall outside its bins.
    stores_no_maps: ClassVar[bool]  # Whether its kernel applies what is noted in the `Maps` itself.
    is_users_code: ClassVar[bool]  # Whether it may change while a run is stopped.
    reads_stacks: ClassVar[bool]  # Whether it takes all the redshift bins at once.

    @property
    def name(self) -> str: ...

    @property
    def fields(self) -> tuple[Field, ...]:
        """The filtered maps that it reads."""

    @property
    def size(self) -> int:
        """The length of its vector, once it is prepared."""

    @property
    def suits_templates(self) -> bool:
        """Whether it is of the paper's kind, for which the paper's estimator is the default."""

    @property
    def pilot_maps(self) -> int | None:
        """The most maps that `prepare` can use, or None if it is prepared already."""

    @property
    def companions(self) -> Sequence["Summary"]:
        """The statistics that it was made to complement, and that are measured with it."""

    @property
    def experience(self) -> Experience | None:
        """The maps that it has learned from, if it was trained."""

    def sample(self, *fields: Maps) -> list[Array]:
        """What `prepare` needs of one map, as arrays that may be thinned."""

    def prepare(self, pilot: list[Array], grid: Grid | None, bins: int) -> dict[str, Any]:
        """The settings to change, such as its edges, given the samples of the pilot's maps."""

    def changed(self, **settings: Any) -> Self: ...

    def __call__(self, *fields: Maps) -> Array:
        """The vectors (n, size)."""

    @classmethod
    def together(cls, summaries: Sequence[Self]) -> Callable[..., list[Part]]:
        """The function that measures several of this kind on the same fields."""

    def config(self) -> dict[str, Any]:
        """Its kind, version and settings as plain values, for the file and for resuming."""


def blocks_of(summaries: Sequence[Summary]) -> dict[str, slice]:
    """Where each lies in their joint vector."""
    ends = np.cumsum([summary.size for summary in summaries]).tolist()
    return {s.name: slice(end - s.size, end) for s, end in zip(summaries, ends, strict=True)}
