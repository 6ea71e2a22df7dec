"""One histogram of a data vector."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wlpeaks import backend


@dataclass(frozen=True)
class Statistic:
    """A histogram of one measure over the peaks of a map.

    Attributes
    ----------
    measure
        The name of a measure, or an odd-sized kernel.
    edges
        The bin edges. If there are none, `measure` takes them from the suite.
    name
        What to call it in tables and files. By default, the measure's name.
    """

    measure: Any = "height"
    edges: Any = None
    name: str = ""

    def __post_init__(self) -> None:
        # The native code is the judge of what is a valid measure and valid edges.
        edges = [0, 1] if self.edges is None else self.edges
        backend.count_peaks(np.empty((0, 3, 3)), [self.measure], [edges])
        if not isinstance(self.measure, str):
            rows = np.asarray(self.measure, float).tolist()
            object.__setattr__(self, "measure", tuple(map(tuple, rows)))
        if self.edges is not None:
            object.__setattr__(self, "edges", tuple(np.asarray(self.edges, float).tolist()))
        if not self.name:
            name = self.measure if isinstance(self.measure, str) else "kernel"
            object.__setattr__(self, "name", name)

    @property
    def size(self) -> int:
        return len(self.edges) - 1
