"""The scores of several statistics, side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from wlpeaks._runtime.text import aligned
from wlpeaks.inference.scores import Evaluation
from wlpeaks.statistics.summaries import Summaries

ALL = "all"


class Compared(NamedTuple):
    """One row of a `Comparison`.

    Attributes
    ----------
    statistics
        Their names in the summaries.
    seconds
        What it takes one thread to observe a map and measure them, without reading it.
    scores
        Those of these statistics alone.
    adds
        For each parameter, the share by which these statistics narrow the posterior of all the
        others. It is below 0 if their bins cost the emulator more than they tell it.
    """

    statistics: tuple[str, ...]
    bins: int
    seconds: float
    scores: Evaluation
    adds: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[str, Compared]):
    """A mapping from each row's name to its `Compared`. The last row, ``all``, has every statistic.

    Attributes
    ----------
    n_maps
        How many maps each survey had.
    summaries
        Those of every row, to `select` from.
    """

    rows: dict[str, Compared]
    n_maps: int
    summaries: Summaries

    def __getitem__(self, name: str) -> Compared:
        return self.rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def remarks(self) -> list[str]:
        """What must be said wherever the rows are shown."""
        each = {name: row.scores.remarks for name, row in self.items()}
        shared = [r for r in next(iter(each.values())) if all(r in own for own in each.values())]
        some = dict.fromkeys(r for own in each.values() for r in own if r not in shared)
        return [
            f"maps in each survey: {self.n_maps}",
            *shared,
            *(f"{', '.join(name for name in each if r in each[name])}: {r}" for r in some),
        ]

    def table(self) -> list[list[Any]]:
        """The titles, and then a line for each row and parameter."""
        titles = ["statistic", "bins", "ms a map", "parameter", "RMSE", "+-", "width"]
        lines: list[list[Any]] = [[*titles, "in 68%", "in 95%", "adds"]]
        for name, (_, bins, seconds, scores, adds) in self.items():
            for k in scores.rmse:
                errors = (f"{own[k]:.4f}" for own in (scores.rmse, scores.rmse_error, scores.width))
                shares = (f"{scores.coverage(level)[k]:.0%}" for level in (0.68, 0.95))
                added = f"{adds[k]:+.1%}" if adds else "-"
                lines.append([name, str(bins), f"{1e3 * seconds:.3g}", k, *errors, *shares, added])
        return lines

    def __repr__(self) -> str:
        return "\n".join([*aligned(self.table()), *(f"# {remark}" for remark in self.remarks)])

    def as_dict(self) -> dict[str, Any]:
        results = {
            name: {"statistics": row.statistics, "bins": row.bins, "seconds_per_map": row.seconds}
            | row.scores.as_dict()
            | {"adds": row.adds}
            for name, row in self.items()
        }
        return {
            "estimator": "emulator",
            "protocol": "hidden",
            "n_maps": self.n_maps,
            "results": results,
        }
