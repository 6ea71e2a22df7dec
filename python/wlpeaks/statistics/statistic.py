"""How users describe a statistic, and what every kind of it has in common."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._types import Array, Measure
from wlpeaks.errors import InputError, one_of, positive_number, whole_number
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.filters import FILTERS
from wlpeaks.sky.grids import Grid
from wlpeaks.statistics import registry
from wlpeaks.statistics.experience import Experience
from wlpeaks.statistics.fields import Field
from wlpeaks.statistics.summary import Awaited, Measured, Part, arrived

FLAGS = (*FILTERS, "snr", "minima")


def _frozen(name: str, values: Any) -> Any:
    if values is None or (isinstance(values, str) and "edges" not in name):
        return values
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, not {values!r}") from None
    listed = np.atleast_1d(array).tolist()
    return tuple(map(tuple, listed)) if array.ndim == 2 else tuple(listed)


class Curve(NamedTuple):
    """A part of a statistic's vector, as it is drawn."""

    name: str
    columns: slice
    along: str
    places: Sequence[Any]


@dataclass(frozen=True)
class Statistic:
    """One part of a data vector: a histogram of a measure over peaks, or another named kind.

    Attributes
    ----------
    measure
        The name of a peak's measure, an odd-sized kernel, or a kind such as ``power``.
    edges
        The bin edges, which for ``power`` are multipoles. For ``minkowski`` and ``betti`` they are the
        thresholds, and for ``scattering`` the scales. If there are none, `measure` chooses them.
    name
        What to call it in tables and files. By default, such as ``sobel@2`` or ``height:minima``.
    smoothing_arcmin, filter
        It is measured on the map after this filter, as in `smooth`.
    noise_units
        Whether the filtered map is first divided by its noise at each pixel.
    minima
        Whether to count the peaks of minus the map. Their height is then a depth.
    against, against_edges
        A second measure and its edges, for a joint histogram in row-major order.
    redshift_bins
        For stacks: one bin, or two for their noise-weighted mean or their cross-spectrum. If there
        are none, `measure` repeats the statistic for every bin.
    """

    measure: Measure = "height"
    edges: ArrayLike | None = None
    name: str = ""
    smoothing_arcmin: float = 0.0
    filter: str = "gaussian"
    noise_units: bool = False
    minima: bool = False
    against: Measure | None = None
    against_edges: ArrayLike | None = None
    redshift_bins: tuple[int, ...] = ()

    kind: ClassVar[str]
    kind_version: ClassVar[int] = 1  # Raised when its definition changes.
    is_histogram: ClassVar[bool] = False
    counted: ClassVar[str] = "peaks"  # What a histogram holds.
    takes_edges: ClassVar[bool] = False  # Whether its bins are in the values of the field.
    stores_no_maps: ClassVar[bool] = False
    is_users_code: ClassVar[bool] = False
    reads_stacks: ClassVar[bool] = False

    def __new__(cls, measure: Measure = "height", *_: Any, **__: Any) -> Self:
        # As with pathlib.Path, the instance is of the subclass that knows how to do the work.
        return object.__new__(registry.kind_of(measure) if cls is Statistic else cls)

    def __post_init__(self) -> None:
        arrays = ("measure", "edges", "against", "against_edges")
        cleaned = {name: _frozen(name, getattr(self, name)) for name in arrays}
        cleaned["smoothing_arcmin"] = positive_number(
            "smoothing_arcmin", self.smoothing_arcmin, or_zero=True
        )
        cleaned["redshift_bins"] = tuple(
            whole_number("a redshift bin", i, 0) for i in self.redshift_bins
        )
        vars(self).update(cleaned)
        vars(self).update(name=self.name or self._default_name())
        if one_of("filter", self.filter, FILTERS) != "gaussian" and not self.smoothing_arcmin:
            raise InputError(
                f"the filter {self.filter} needs a scale, such as height@4:{self.filter}"
            )
        self.check()

    def _default_name(self) -> str:
        name = "*".join(m if isinstance(m, str) else "kernel" for m in self.measures)
        name += f"@{self.smoothing_arcmin:.3g}" if self.smoothing_arcmin else ""
        flags = {
            self.filter: self.filter != "gaussian",
            "snr": self.noise_units,
            "minima": self.minima,
        }
        return name + "".join(f":{flag}" for flag, is_set in flags.items() if is_set)

    @classmethod
    def parse(cls, text: str) -> "Statistic":
        """From ``MEASURE[*MEASURE][@ARCMIN][:FILTER][:snr][:minima]``, such as ``sobel@2:snr``."""
        head, *flags = text.strip().lower().split(":")
        measures, _, scale = head.partition("@")
        measure, _, against = measures.partition("*")
        filters = set(flags) & set(FILTERS)
        is_number = (scale or "0").replace(".", "", 1).isdecimal()
        if set(flags) - set(FLAGS) or len(filters) > 1 or not is_number:
            raise InputError(
                f"cannot read the measure {text!r}; write it like sobel@2:starlet:snr:minima, "
                f"with at most one of the filters {', '.join(FILTERS)}"
            )
        return Statistic(
            measure,
            smoothing_arcmin=float(scale or 0),
            filter=filters.pop() if filters else "gaussian",
            noise_units="snr" in flags,
            minima="minima" in flags,
            against=against or None,
        )

    @property
    def measures(self) -> list[Measure]:
        return [self.measure] if self.against is None else [self.measure, self.against]

    @property
    def axes(self) -> list[Any]:
        """The edges of each measure."""
        return [self.edges, self.against_edges][: len(self.measures)]

    @property
    def quantities(self) -> dict[str, tuple[Any, Any]]:
        """For each thing that `Summaries.cut` can limit, where each bin starts and ends in it."""
        return {"scales": (self.smoothing_arcmin, self.smoothing_arcmin)}

    @property
    def curves(self) -> list[Curve]:
        """How to draw it, unless it is a histogram."""
        return []

    def with_bins(self, kept: Array) -> Self:
        """With only these of its bins: a run, which must be whole rows of a joint histogram."""
        edges = self.axes[0]
        row = self.size // (len(edges) - 1)
        return self.changed(edges=edges[kept[0] // row : kept[-1] // row + 2])

    def supplied_with(self, offered: "Statistic") -> "Statistic | None":
        """With the user's code that a file cannot hold, if `offered` has it."""
        return None

    # What follows is the `Summary` protocol, with the defaults of a statistic that has no bins.

    def check(self) -> None:
        if self.minima or self.against is not None or self.edges is not None:
            raise InputError(f"{self.measure!s} takes no bins, minima or second measure")

    @property
    def fields(self) -> tuple[Field, ...]:
        return (Field(self.redshift_bins, self.smoothing_arcmin, self.filter, self.noise_units),)

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def suits_templates(self) -> bool:
        return False

    @property
    def pilot_maps(self) -> int | None:
        return None

    @property
    def companions(self) -> tuple["Statistic", ...]:
        return ()

    @property
    def experience(self) -> Experience | None:
        return None

    def sample(self, *fields: Maps) -> list[Array]:
        return []

    def prepare(self, pilot: list[Array], grid: Grid | None, bins: int) -> dict[str, Any]:
        return {}

    def changed(self, **settings: Any) -> Self:
        return replace(self, **settings)

    def __call__(self, *fields: Maps) -> Array:
        raise NotImplementedError

    def measured(self, *fields: Maps) -> Part:
        """By `__call__`, on the CPU."""
        if fields[0].gpu is not None:
            return self.on_host(*fields)
        return Measured.of(self(*fields), fields[0].area)

    def on_host(self, *fields: Maps) -> Part:
        """For maps on a GPU: the CPU's work on them, which it does while the GPU is busy."""
        copies = [field.on_host for field in fields]
        return Awaited((), lambda: arrived([self.measured(*copies)]))

    @classmethod
    def together(cls, summaries: Sequence[Self]) -> Callable[..., list[Part]]:
        return lambda *fields: [s.measured(*fields) for s in summaries]

    def config(self) -> dict[str, Any]:
        stored = (field.name for field in dataclasses.fields(self) if field.compare)
        tags = {"kind": self.kind, "kind_version": self.kind_version}
        return tags | {name: getattr(self, name) for name in stored}


@runtime_checkable
class MakesStatistic(Protocol):
    """Something that `measure` takes in a statistic's place, such as a trained network."""

    def as_statistic(self) -> Statistic: ...


class NativeStatistic(Statistic):
    """One that works on the maps' device, through its own `measured` or `together`."""

    def __call__(self, *fields: Maps) -> Array:
        return arrived(self.together([self])(*fields)).values
