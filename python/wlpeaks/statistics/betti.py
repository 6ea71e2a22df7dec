"""The Betti numbers of a map's excursion sets (Heydenreich, Brück & Harnois-Déraps 2021)."""

import math

import numpy as np

from wlpeaks import _native
from wlpeaks.sky.batches import Maps
from wlpeaks.statistics.levels import AtThresholds, reaching, tally
from wlpeaks.statistics.minkowski import Cells
from wlpeaks.statistics.summary import Measured, Part


class BettiNumbers(AtThresholds):
    """b0 at every threshold, then b1: the 8-connected parts of the set, and their holes.

    Notes
    -----
    Invalid pixels are outside every set, so a mask that a set surrounds is one of its holes. The
    holes follow from the Euler characteristic chi::

        b1 = b0 + b2 - chi

    b2 is 1 if the set is the whole of a periodic map, and otherwise 0. On such a map, a loop that
    winds around it counts as a hole.
    """

    kind = "betti"
    functions = ("b0", "b1")

    def measured(self, *fields: Maps) -> Part:
        (maps,) = fields
        if maps.gpu is not None:
            return self.on_host(maps)
        # The first set is all the valid pixels.
        tallies = tally(maps, np.append(-np.inf, self.axes[0]), _native.Tallied.COMPONENTS)
        cells = Cells.of(tallies)
        b0 = reaching(tallies[:, -1])
        b2 = cells.four == math.prod(maps.grid.shape)
        b1 = b0 + b2 - cells.euler
        numbers = np.hstack([b0[:, 1:], b1[:, 1:]])
        return Measured.of(numbers.astype(np.int64), cells.pixels[:, 0].astype(np.int64))
