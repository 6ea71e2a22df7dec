"""Which of the files in a cosmology's folder are its realisations, and their numbers."""

import re
from collections.abc import Sequence
from functools import lru_cache

from wlpeaks.errors import InputError

_SUFFIXES = re.compile(r"(\.[A-Za-z][A-Za-z0-9]*)+$")
_LAST_NUMBER = re.compile(r"(?<![\d.])(\d{1,9})r?(?=(\.[A-Za-z][A-Za-z0-9]*)+$)")
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_REDSHIFT = re.compile(r"(?<![a-z])(?:z_?s|z|redshift)[_=]?(\d+(?:[.p]\d+)?)", re.IGNORECASE)
_OTHER_FIELD = re.compile(
    r"(?<![a-z])(wl)?(shear|gamma|mask|footprint|labels?|weights?|(?<!no_)noise(?!_?free)|psi|phi"
    r"|potential|flexion|[ge][12](?!\d))(?![a-z])",
    re.IGNORECASE,
)
_B_MODE = re.compile(r"(?<![a-z])(b_?mode|kappa_?b)(?![a-z])", re.IGNORECASE)
_CONVERGENCE = re.compile(r"kappa|conv", re.IGNORECASE)
# What comes before or after a number that is a setting, and not a realisation.
_SETTING = re.compile(
    r"(bin|tomo|plane|shell|snap|(?<![a-z])sm|smooth[a-z]*|fwhm|sigma|theta|scale|n_?gal|res|nside)[_=-]?$"
)
_UNIT = re.compile(r"_?(arc|deg|pix|px)")
_remembered = lru_cache(maxsize=2**15)  # Every cosmology's files have the same names.
_CURE = "move one kind away, or list the maps in a table"


def realisation_number(name: str) -> int | None:
    match = _LAST_NUMBER.search(name)
    return int(match[1]) if match else None


@_remembered
def redshift_in(name: str) -> float | None:
    found = _REDSHIFT.findall(name)
    return float(found[-1].lower().replace("p", ".")) if found else None


def at_redshift(redshifts: Sequence[float | None], wanted: float | None, where: str) -> list[int]:
    """The places of the maps whose sources are at the wanted redshift, or at the only one."""
    stated = sorted({z for z in redshifts if z is not None})
    listed = ", ".join(f"{z:g}" for z in stated)
    if wanted is None:
        if len(stated) > 1:
            raise InputError(f"{where} has sources at z = {listed}; choose one with `redshift=`")
        return list(range(len(redshifts)))
    nearest = min(stated, key=lambda z: abs(z - wanted), default=-1)
    if abs(nearest - wanted) > 0.0051:
        raise InputError(
            f"{where} has no maps at z = {wanted:g}, only at {listed or 'no stated redshift'}"
        )
    return [i for i, z in enumerate(redshifts) if z == nearest]


def _file(name: str) -> str:
    return name.rpartition("/")[2]


def is_other_field(name: str) -> bool:
    """Whether the name is that of shear, a mask or the like."""
    file = _file(name)
    return bool(
        _B_MODE.search(file) or (_OTHER_FIELD.search(file) and not _CONVERGENCE.search(file))
    )


def convergence_maps(names: Sequence[str], where: str) -> list[str]:
    """Without the files that are named as something else, or are not numbered like the others."""
    kept = [name for name in names if _file(name).lower().startswith("wlconv")]
    kept = kept or [name for name in names if not is_other_field(name)]
    if not kept:
        raise InputError(
            f"{where} has no convergence maps, only files like {names[0]}; "
            "if they are, list them in a table"
        )
    kept = [name for name in kept if _is_numbered(name)] or kept
    named = [name for name in kept if _CONVERGENCE.search(_file(name))]
    # Beside many maps, a few such as mean_kappa_100 are not the realisations.
    return named if 2 * len(named) >= len(kept) else kept


@_remembered
def _is_numbered(name: str) -> bool:
    return bool(_NUMBER.search(_REDSHIFT.sub("", _SUFFIXES.sub("", _file(name)))))


@_remembered
def _pieces(name: str) -> list[str]:
    """Its words and its numbers in turn."""
    return _NUMBER.split(_REDSHIFT.sub("z", _SUFFIXES.sub("", name)).lower())


def _numbers(names: Sequence[str], where: str) -> list[int]:
    """The number that tells apart files whose names are otherwise alike."""
    pieces = list(map(_pieces, names))
    words = pieces[0][::2]
    for name, own in zip(names, pieces, strict=True):
        if own[::2] != words:
            raise InputError(f"{where} has maps of two kinds, {names[0]} and {name}; {_CURE}")
    columns = list(zip(*(own[1::2] for own in pieces), strict=True))
    counters = []
    for word, column, after in zip(words, columns, words[1:], strict=False):
        is_whole = all(len(number) < 10 and "." not in number for number in column)
        if any("." in number for number in column) or _SETTING.search(word) or _UNIT.match(after):
            if other := next(
                (n for n, x in zip(names, column, strict=True) if x != column[0]), None
            ):
                raise InputError(f"{where} has maps of two kinds, {names[0]} and {other}; {_CURE}")
        elif is_whole:
            counters.append([int(number) for number in column])
    if found := [numbers for numbers in counters if len(set(numbers)) == len(names)]:
        return found[-1]
    if not any(len(set(numbers)) > 1 for numbers in counters) and len(
        set(map(tuple, pieces))
    ) == len(names):
        return list(range(1, len(names) + 1))  # Such as seeds of many digits.
    numbers = max(
        reversed(counters), key=lambda numbers: len(set(numbers)), default=[1] * len(names)
    )
    first: dict[int, str] = {}
    number, name = next(
        (x, n) for x, n in zip(numbers, names, strict=True) if first.setdefault(x, n) != n
    )
    raise InputError(
        f"{where}: {first[number]} and {name} both have the realisation number {number}; {_CURE}"
    )


def numbered(names: Sequence[str], where: str) -> dict[int, str]:
    """Convergence maps of one redshift by realisation number. A compressed copy is left out."""
    present = set(names)
    names = sorted(name for name in names if name.rpartition(".")[0] not in present)
    numbers = _numbers(names, where) if _is_numbered(names[0]) else range(1, len(names) + 1)
    return dict(sorted(zip(numbers, names, strict=True)))
