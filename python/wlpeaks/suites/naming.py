"""Which of a table's columns, or of the numbers in folders' names, are parameters."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.parameters import KNOWN_NAMES, canonical_name

REDSHIFT_NAMES = (
    "z",
    "zs",
    "z_s",
    "zsource",
    "z_source",
    "redshift",
    "source_redshift",
    "source_z",
    "z_src",
    "zsrc",
    "tomo_bin",
    "z_bin",
    "redshift_bin",
)
_SPELLINGS = {"file": "path", "filename": "path", "realization": "realisation"}
_BOOKKEEPING = re.compile(
    r"((path|reali[sz]ation|seed|group|name|model|run|sim|simulation|cosmo|cosmology|id|idx|index|no|number"
    r"|num|nr|row|job|jid|slurm|pbs|lsf|task|batch|node|rank|core|cpu|gpu|wall|clock|time|stamp|date|hour|minute|second"
    r"|elapsed|duration|total|mem|memory|gb|mb|byte|status|exit|code|version|los|map|n_?map|file_?size"
    r"|unnamed)s?[\W_\d]*)+|.*[_ ](id|idx|no|number)|#?"
)
_FEWEST_COUNTED = 5


def column_name(cell: str) -> str:
    name = canonical_name(cell)
    return _SPELLINGS.get(name, name)


def is_bookkeeping(name: str) -> bool:
    """Whether a name is one like run, cosmo_id or "RunTime (hours)"."""
    return bool(_BOOKKEEPING.fullmatch(re.sub(r"_?[(\[].*", "", column_name(name))))


def _is_ambiguous_s8(name: str, others: Iterable[str]) -> bool:
    is_lower_case = canonical_name(name) == "S8" and "S" not in name
    return is_lower_case and "sigma_8" not in map(canonical_name, others)


def check_s8(names: Sequence[str], where: str, cure: str) -> None:
    for name in names:
        if _is_ambiguous_s8(name, names):
            raise InputError(
                f"{where} has {name}, which is sigma_8 in some suites and S8 in others; {cure}"
            )


def meanings(present: Sequence[str], names: Sequence[str] | None, where: str) -> dict[str, str]:
    """For each name that is a parameter, our name for it.

    `names` chooses them, and one like ``s8=sigma_8`` says what it means too.
    """
    if names is None:
        chosen = {own: own for own in present if not is_bookkeeping(own)}
    else:
        chosen = {}
        for name in names:
            key, _, meaning = (part.strip() for part in name.partition("="))
            found = [own for own in present if own == key]
            found = found or [own for own in present if column_name(own) == column_name(key)]
            if not found:
                raise InputError(f"{where} has no {key}, only {', '.join(filter(None, present))}")
            chosen[found[0]] = meaning or key
    listed = ",".join(f"{own}=sigma_8" if canonical_name(own) == "S8" else own for own in chosen)
    check_s8(list(chosen.values()), where, f"rename it, or say which like `names='{listed}'`")
    result = {own: canonical_name(meaning) for own, meaning in chosen.items()}
    for name in result.values():
        if list(result.values()).count(name) > 1:
            raise InputError(f"{where} has two columns that mean {name}; remove or rename one")
    return result


def check_counters(values: Mapping[str, Array], where: str) -> None:
    """A whole number that never repeats is more likely to count the runs than to be a parameter."""
    for name, column in values.items():
        is_counter = (
            len(np.unique(column)) == len(column) >= _FEWEST_COUNTED and not (column % 1).any()
        )
        if is_counter and name not in KNOWN_NAMES and len(values) > 1:
            others = ",".join(other for other in values if other != name)
            raise InputError(
                f"in {where}, {name} may just number the runs; list the parameters, "
                f"with it or without, like `names='{others}'`"
            )
