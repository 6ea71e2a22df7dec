"""What a reproduction finds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wlpeaks.errors import InputError, warn
from wlpeaks.inference.scores import Evaluation

HELD_OUT = "held-out"
REPAIRED = "held-out repaired"
ALIKE = "hidden emulator"
# The estimator and protocol of each column of Table 1.
COLUMNS = {
    "paper": ("paper", "paper"),
    HELD_OUT: ("paper", HELD_OUT),
    REPAIRED: ("repaired", HELD_OUT),
}
UNSEEN = (HELD_OUT, REPAIRED)
SCATTER = "labels' scatter"
FIXED = "fixed covariance"

Outcome = Evaluation | str  # A result, or why there is none.


class Claim(NamedTuple):
    """One of the paper's claims, with a verdict and its grounds for each estimator."""

    claim: str
    paper_estimator: str
    repaired_estimator: str


@dataclass
class Results:
    # By (set-up, method, column).
    table: dict[tuple[str, str, str], Outcome] = field(default_factory=dict)
    # By (set-up, method, change, column).
    checks: dict[tuple[str, str, str, str], Outcome] = field(default_factory=dict)
    # By (measure, pixel size, column).
    scan: dict[tuple[str, float, str], Outcome] = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)

    def scanned(self, measure: str, column: str) -> dict[float, Evaluation]:
        """The results of the resolution scan, from the finest pixels."""
        return {
            pixel: outcome
            for (name, pixel, own), outcome in sorted(self.scan.items(), key=lambda item: item[0])
            if (name, own) == (measure, column) and isinstance(outcome, Evaluation)
        }


def attempt(what: str, compute: Callable[[], Evaluation]) -> Outcome:
    """One experiment that the suite cannot support does not stop the others."""
    try:
        return compute()
    except InputError as error:
        warn(f"{what} was not run: {error}")
        return str(error)
