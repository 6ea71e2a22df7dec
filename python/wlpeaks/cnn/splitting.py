"""Which of a suite's maps train a network, choose its epoch and test it."""

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError, positive_number
from wlpeaks.inference.design import Design
from wlpeaks.inference.region import INTERIOR, Region
from wlpeaks.inference.splits import TEST_FRACTION, split_realisations
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.suites.suite import Suite

PARTS = ("test", "validation", "train")
_VALIDATION_FRACTION = 0.1


def split_skies(skies: Array, test_fraction: float) -> dict[str, Array]:
    """The realisation numbers, or groups, of each part."""
    if not 0 < positive_number("test_fraction", test_fraction) < 1 - _VALIDATION_FRACTION:
        raise InputError(f"test_fraction must be below {1 - _VALIDATION_FRACTION:g}")
    parts = split_realisations([skies], [test_fraction, _VALIDATION_FRACTION])
    return dict(zip(PARTS, parts, strict=True))


def extended(split: dict[str, Array], skies: Array, known: Array) -> dict[str, Array]:
    """An earlier run's split, with any new skies shared out. None that is `known` is for testing."""
    new = np.setdiff1d(skies, np.concatenate(list(split.values())))
    added = split_skies(new, TEST_FRACTION) if len(new) >= len(PARTS) else {"train": new}
    parts = {part: np.union1d(split[part], added.get(part, new[:0])) for part in PARTS}
    if np.isin(parts["test"], known).any():  # The suite has been renumbered.
        unknown = np.setdiff1d(skies, known)
        validation = split_realisations([known], [_VALIDATION_FRACTION])[0]
        return {"test": unknown, "validation": validation, "train": np.setdiff1d(known, validation)}
    return parts


def hidden_models(suite: Suite, fraction: float) -> list[int]:
    """The keys of the models at a share of the cosmologies, all of which the others surround."""
    if not positive_number("hidden_fraction", fraction, or_zero=True):
        return []
    design = Design.of(Summaries.from_arrays(np.zeros((len(suite), 1, 1)), suite.parameters))
    interior = np.flatnonzero(Region(design).reach(design.points) < INTERIOR)
    count = max(round(fraction * design.simulated), 1)
    if count > len(interior):
        raise InputError(
            f"`hidden_fraction=` asks for {count} cosmologies, but only {len(interior)} lie inside the others"
        )
    hidden = np.random.default_rng(0).permutation(interior)[:count]
    return [suite[i].key for i in np.flatnonzero(np.isin(design.cosmology, hidden)).tolist()]
