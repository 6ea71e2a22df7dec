"""The names of cosmological parameters, and sets of their values."""

import re
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from wlpeaks._types import Array, Cosmology
from wlpeaks.errors import InputError
from wlpeaks.polynomials import are_positive, highest_degree, monomials, orthonormal, standardised

FIDUCIAL = {"omega_m": 0.26, "sigma_8": 0.8}
CORE = ("omega_m", "sigma_8", "S8")

_DERIVED_WITHIN = 0.02  # Of a column's scatter.
_MOST_ROWS = 600
_MOST_TERMS = 200

# Keys have no case or punctuation. S8 is a parameter of its own, never a spelling of sigma_8.
_SPELLINGS = {
    "omega_m": ["om", "om0", "omegam", "omegam0", "omegamatter", "ωm"],
    "sigma_8": ["si", "sig8", "sigma8", "σ8"],
    "S8": ["s8"],
    "omega_de": ["ode", "ol", "omegade", "omegalambda"],
    "omega_b": ["ob", "omegab"],
    "m_nu": ["mnv", "mnu"],
    "A_s": ["as"],
    "n_s": ["ns"],
}
_CANONICAL = {key: name for name, keys in _SPELLINGS.items() for key in keys}

KNOWN_NAMES = {*_SPELLINGS, "w", "w0", "wa", "h"}


@lru_cache(maxsize=1024)
def canonical_name(name: str) -> str:
    """`omega_m` for `Om` or `Omega_m`, and so on. Other names go to lower case."""
    plain = name.strip().lower()
    # Without units or punctuation, as in 10^9*A_s or M_nu(eV).
    bare = re.sub(r"[(\[](ev|derived)[)\]]|^10\^\d+|[\W_]", "", plain)
    return _CANONICAL.get(bare, re.sub(r"\s+", "_", plain))


def with_s8(values: Mapping[str, Any]) -> dict[str, Any]:
    """Add S8 = sigma_8 sqrt(omega_m / 0.3), or sigma_8 if it is S8 that is given."""
    result = dict(values)
    known = {canonical_name(name): v for name, v in values.items()}
    if "omega_m" in known and ("sigma_8" in known) != ("S8" in known):
        root = np.sqrt(np.maximum(known["omega_m"], 0) / 0.3)
        if "sigma_8" in known:
            result["S8"] = known["sigma_8"] * root
        else:
            result["sigma_8"] = known["S8"] / root
    return result


def describe(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:g}" for name, value in values.items()) or "no parameters"


def model_key(values: Mapping[str, float]) -> int:
    """The 31 bits that key a model's noise. They do not depend on which other models there are."""
    text = repr(sorted((name, float(value)) for name, value in values.items()))
    return zlib.crc32(text.encode()) >> 1


def matching(parameters: Mapping[str, Array], wanted: Cosmology) -> Array:
    """The indices of the models with these values: a mapping, or a pair (omega_m, sigma_8)."""
    if not isinstance(wanted, Mapping):
        if np.shape(wanted) != (2,):
            raise InputError(f"a cosmology is a mapping or (omega_m, sigma_8), not {wanted!r}")
        wanted = dict(zip(FIDUCIAL, wanted, strict=True))
    parameters = with_s8({canonical_name(k): v for k, v in parameters.items()} | dict(parameters))
    wanted = {k if k in parameters else canonical_name(k): float(v) for k, v in wanted.items()}
    if not wanted or not set(wanted) <= set(parameters):
        raise InputError(
            f"cannot look for {describe(wanted)}: the parameters are {', '.join(parameters) or 'none'}"
        )
    misses = np.array([np.abs(parameters[name] - value) for name, value in wanted.items()])
    scales = np.array([[abs(value) or 1e-6] for value in wanted.values()])
    found = np.flatnonzero((misses <= 1e-4 * scales).all(axis=0))
    if not len(found):
        nearest = np.argmin(((misses / scales) ** 2).sum(axis=0))
        raise InputError(
            f"no cosmology has {describe(wanted)}; "
            f"the nearest has {describe({name: parameters[name][nearest] for name in wanted})}"
        )
    return found


def fiducial_index(parameters: Mapping[str, Array], fiducial: Cosmology | None = None) -> int:
    """The one model at the fiducial, which by default is the paper's."""
    cure = "name the fiducial with `fiducial=`"
    try:
        found = matching(parameters, FIDUCIAL if fiducial is None else fiducial)
    except InputError as error:
        raise InputError(f"{error}; {cure}") from None
    if len(found) > 1:
        raise InputError(f"{len(found)} cosmologies match; {cure}, with {', '.join(parameters)}")
    return int(found[0])


def _follows_from(column: Array, others: Array) -> bool:
    """Whether a polynomial of the others, or of their logarithms, predicts each value from the rest."""
    linear = orthonormal(monomials(standardised(others), 1))
    if (column - linear @ (linear.T @ column)).std() <= 1e-3 * column.std():
        return True
    rows = np.unique(np.column_stack([others, column]), axis=0)
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    logarithms = np.log(rows, out=rows.copy(), where=are_positive(rows))
    highest = highest_degree(others.shape[1], min(len(rows) / 2, _MOST_TERMS), 4)
    for table in map(standardised, (rows, logarithms)):
        for degree in {1, highest}:
            basis = orthonormal(monomials(table[:, :-1], degree))
            residuals = table[:, -1] - basis @ (basis.T @ table[:, -1])
            freedom = 1 - (basis**2).sum(axis=1)
            if freedom.min() > 1e-6 and (residuals / freedom).std() < _DERIVED_WITHIN:
                return True
    return False


def fitted_names(values: Mapping[str, Array], wanted: Sequence[str] | None = None) -> list[str]:
    """The parameters asked for, or else all that vary and do not follow from the others.

    That leaves out omega_de in a flat suite, a baryon fraction at a fixed omega_b, and S8 and A_s
    where there are omega_m and sigma_8.
    """
    names: list[str] = []
    if wanted:
        names = list(dict.fromkeys(n if n in values else canonical_name(n) for n in wanted))
        if missing := [name for name in names if name not in values or np.ptp(values[name]) == 0]:
            raise InputError(
                f"{', '.join(missing)} is not among the parameters that vary: "
                f"{', '.join(name for name in values if np.ptp(values[name]))}"
            )
        return names
    meanings = {name: canonical_name(name) for name in values if np.ptp(values[name]) > 0}
    has_both = set(FIDUCIAL) <= set(meanings.values())
    # Of columns that follow from each other, the best known is the parameter.
    for name in sorted(
        meanings, key=lambda n: (meanings[n] not in CORE, meanings[n] not in KNOWN_NAMES)
    ):
        if has_both and meanings[name] in ("S8", "A_s"):
            continue
        is_needed = not names or meanings[name] in CORE
        if is_needed or not _follows_from(
            values[name], np.column_stack([values[n] for n in names])
        ):
            names.append(name)
    if not names:
        raise InputError("no parameter varies between these maps, so there is nothing to infer")
    return [name for name in values if name in names]
