"""The order of the work on a batch: each field is made once, and read while it is in the cache.

Nothing here changes a result.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wlpeaks import _native
from wlpeaks._runtime.memory import keep_freed_memory
from wlpeaks.forward.model import ForwardModel
from wlpeaks.sky.batches import Maps
from wlpeaks.statistics.fields import Field, FieldMaker, field_maker
from wlpeaks.statistics.summary import Measured, Summary, arrived, blocks_of

CPU_BATCH_PIXELS = 2**22  # Enough to hide the cost of a call. The kernels take it tile by tile.
GPU_BATCH_PIXELS = 2**23
_ONE_PASS_PIXELS = 2**18  # A larger map is then counted where it lies, even in a file.
_UNLIMITED = 2**62


def _lineage(model: ForwardModel, field: Field | None) -> list[Field]:
    """The field, after those that it is made from."""
    return [] if field is None else [*_lineage(model, field_maker(model, field).parent), field]


class _Stage(NamedTuple):
    makes: list[FieldMaker]
    reads: tuple[Field, ...]
    drops: set[Field]


class Plan:
    """Groups statistics by their kind and their fields."""

    def __init__(self, statistics: Sequence[Summary], model: ForwardModel) -> None:
        groups: dict[tuple[tuple[Field, ...], type], list[Summary]] = {}
        # In this order, a field's readers follow one another, and its descendants follow them.
        for statistic in sorted(statistics, key=lambda s: s.fields):
            groups.setdefault((statistic.fields, type(statistic)), []).append(statistic)
        self.groups = list(groups.values())
        needs = [[a for field in reads for a in _lineage(model, field)] for reads, _ in groups]
        first_use: dict[Field, int] = {}
        last_use: dict[Field, int] = {}
        for position, needed in enumerate(needs):
            first_use = dict.fromkeys(needed, position) | first_use
            last_use |= dict.fromkeys(needed, position)
        self._readers: Counter[Field | None] = Counter(f for reads, _ in groups for f in reads)
        self._readers.update(field_maker(model, field).parent for field in last_use)
        self._stages = [
            _Stage(
                makes=[field_maker(model, f) for f in dict.fromkeys(needed) if first_use[f] == i],
                reads=reads,
                drops={f for f in needed if last_use[f] == i},
            )
            for i, ((reads, _), needed) in enumerate(zip(groups, needs, strict=True))
        ]

    def _shared(self, field: Field | None, maps: Maps) -> Maps:
        return maps.settled() if self._readers[field] > 1 else maps

    def fields(self, observed: Maps) -> Iterator[list[Maps]]:
        """The fields of each group in turn. Each is dropped after its last reader."""
        made: dict[Field | None, Maps] = {None: self._shared(None, observed.placed)}
        for stage in self._stages:
            for maker in stage.makes:
                made[maker.field] = self._shared(maker.field, maker(made[maker.parent]))
            yield [made[field] for field in stage.reads]
            for field in stage.drops:
                del made[field]


class Measurer(Plan):
    """A plan for statistics that have their bins."""

    def __init__(self, statistics: Sequence[Summary], model: ForwardModel) -> None:
        super().__init__(statistics, model)
        keep_freed_memory()
        self._measures = [type(group[0]).together(group) for group in self.groups]
        planned = [statistic for group in self.groups for statistic in group]
        blocks = blocks_of(planned)
        self._columns = np.r_[tuple(blocks[statistic.name] for statistic in statistics)]
        self._order = [list(blocks).index(statistic.name) for statistic in statistics]
        self._stores_little = all(step.only_notes for step in model.steps)
        self._stores_fields = any(
            field.smoothing_arcmin and (field.filter != "gaussian" or not s.stores_no_maps)
            for s in planned
            for field in s.fields
        )
        self._is_one_pass = (
            len(self.groups) == 1
            and planned[0].stores_no_maps
            and planned[0].fields in [(Field(),), (Field(noise_units=True),)]
            and self._stores_little
        )

    def batch_pixels(self, where: _native.Where) -> int:
        """How many pixels of signals are worth gathering for one call."""
        if _native.gpu_index(where["device"]) is not None:
            return GPU_BATCH_PIXELS
        if self._is_one_pass:
            return _ONE_PASS_PIXELS
        # Filtered fields that are stored should stay in the cache for their readers.
        return CPU_BATCH_PIXELS // (4 if self._stores_fields else 1 if self._stores_little else 3)

    def batch_size(self, pixels: int, where: _native.Where) -> int:
        """How many observations to make at once. One native pass stores none, and takes them all."""
        if self._is_one_pass and _native.gpu_index(where["device"]) is None:
            return _UNLIMITED
        return max(self.batch_pixels(where) // pixels, 1)

    def start(self, observed: Maps) -> Callable[[], Measured]:
        """Do the work, or queue it on the maps' GPU. The function that it returns gives the results."""
        pairs = zip(self._measures, self.fields(observed), strict=True)
        parts = [part for measure, fields in pairs for part in measure(*fields)]
        return lambda: self._in_order(arrived(parts))

    def _in_order(self, planned: Measured) -> Measured:
        if len(self.groups) == 1:
            return planned
        values, peaks, area = planned
        return Measured(values[:, self._columns], peaks[:, self._order], area[:, self._order])

    def __call__(self, observed: Maps) -> Measured:
        return self.start(observed)()
