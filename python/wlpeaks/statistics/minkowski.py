"""The Minkowski functionals of a map's excursion sets (Mecke, Buchert & Wagner 1994)."""

from typing import NamedTuple

import numpy as np

from wlpeaks import _native
from wlpeaks._types import Array
from wlpeaks.sky.batches import Maps
from wlpeaks.statistics.levels import AtThresholds, reaching, tally
from wlpeaks.statistics.summary import Measured, Part, from_arrays


class Cells(NamedTuple):
    """How many 2 x 2 cells have each pattern of pixels in the set, as (maps, thresholds)."""

    one: Array
    side: Array
    diagonal: Array
    three: Array
    four: Array

    @classmethod
    def of(cls, tallies: Array) -> "Cells":
        """From the planes of `cell_levels` in csrc/core/levels.hpp."""
        planes = reaching(tallies[:, :5]).swapaxes(0, 1)
        any_pixel, both_diagonals, whole_diagonal, three, four = planes
        side, diagonal = both_diagonals - three, whole_diagonal - three
        return cls(any_pixel - side - diagonal - three, side, diagonal, three - four, four)

    @property
    def pixels(self) -> Array:
        return (self.one + 2 * (self.side + self.diagonal) + 3 * self.three + 4 * self.four) / 4

    @property
    def length(self) -> Array:
        """pi / 8 times the crossings of the boundary by rows, columns and both kinds of diagonal.

        That is Crofton's formula. The diagonals are 1 / sqrt(2) apart, and count for so much less.
        """
        corners = self.one + self.three
        straight = corners + self.side + 2 * self.diagonal
        return np.pi / 8 * (straight + (corners + 2 * self.side) / np.sqrt(2))

    @property
    def euler(self) -> Array:
        """The 8-connected parts less their holes (Gray 1971)."""
        return (self.one - self.three - 2 * self.diagonal) / 4


class MinkowskiFunctionals(AtThresholds):
    """V0 at every threshold, then V1, then V2. They are of the 2 x 2 cells of valid pixels.

    Notes
    -----
    For an area of N cells, and lengths in pixels::

        V0 = area of the set / N
        V1 = length of its boundary / (4 N)
        V2 = its Euler characteristic / N

    A mask's rim is no part of the boundary. A Gaussian field with the scatter s0 and the rms gradient
    s1 has, at nu = threshold / s0 (Tomita 1986)::

        V0 = erfc(nu / sqrt(2)) / 2
        V1 = (s1 / s0) exp(-nu^2 / 2) / (8 sqrt(2))
        V2 = (s1 / s0)^2 nu exp(-nu^2 / 2) / (2 (2 pi)^1.5)
    """

    kind = "minkowski"
    functions = ("V0", "V1", "V2")

    def measured(self, *fields: Maps) -> Part:
        tallies = tally(fields[0], np.array(self.edges), _native.Tallied.CELLS)
        return from_arrays(_functionals, tallies)


def _functionals(tallies: Array) -> Measured:
    cells = Cells.of(tallies)
    area = tallies[:, 0].sum(axis=1).astype(np.int64)
    totals = np.hstack([cells.pixels, cells.length / 4, cells.euler])
    return Measured.of(totals / np.maximum(area, 1)[:, None], area)
