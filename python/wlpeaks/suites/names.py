"""What the name of a cosmology's folder says."""

import re
from collections.abc import Mapping

from wlpeaks.errors import InputError
from wlpeaks.parameters import KNOWN_NAMES, canonical_name
from wlpeaks.suites.naming import REDSHIFT_NAMES, is_bookkeeping

UNFINISHED = ".unfinished"  # In a suite's folder while simulate is writing it.
# The digit of sigma8, S8 and w0 belongs to the name, and 0p26 is 0.26.
_PARAMETER = re.compile(
    r"(?<![a-z])(omega_?(?:m|b|de)|sig(?:ma)?_?8|s_?8|[anz]_s|m_nu|w0(?=[_=-])"
    r"|[a-z]+(?:\d(?=[_=][-+]?\d))?)[_=]?"
    r"([-+]?(?:\d+[.p]\d+|\d+|\.\d+)(?:e[-+]?\d+)?)(?!\d|[.,p]\d)",
    re.IGNORECASE | re.ASCII,
)
_SET_UP = re.compile(
    r"v|ver|r|l|n|np|npix|nside|box|res|ic|cone|snap|part|set|copy|bin|tomo", re.IGNORECASE
)
_MOST = {"omega_m": 1.5, "sigma_8": 3.0, "S8": 3.0}


def _is_parameter(match: re.Match[str]) -> bool:
    """Not Maps10, run3, v2 or a piece of 512b240."""
    key, value = match.groups()
    if canonical_name(key) in KNOWN_NAMES or key.lower() in REDSHIFT_NAMES:
        is_named = True
    else:
        is_named = not is_bookkeeping(key) and not (
            value.isdigit() and _SET_UP.fullmatch(key.rstrip("0123456789"))
        )
    before, after = match.string[: match.start()], match.string[match.end() :]
    is_glued = re.search(r"(?<![.\d])\d+$", before) or re.match(
        r"(?![mkg]?ev)[a-z]", after, re.IGNORECASE
    )
    return is_named and not (value.lstrip("+-").isdigit() and is_glued)


def is_cosmology(name: str) -> bool:
    return any(
        canonical_name(m[1]) == "omega_m" and _is_parameter(m) for m in _PARAMETER.finditer(name)
    )


def folder_numbers(name: str, every: bool = False) -> dict[str, float]:
    """{"Om": 0.26, "si": 0.8} from Om0.260_si0.800. A name that is read only in part is refused.

    With `every`, the caller will choose among them, so none is left out or missed.
    """
    found = [m.groups() for m in _PARAMETER.finditer(name) if every or _is_parameter(m)]
    values = {key: float(value.lower().replace("p", ".")) for key, value in found}
    cure = "rename the folders like Om0.260_si0.800, or list the maps in a table"
    unread = re.search(r"\S*\d[.,]\d\S*", _PARAMETER.sub(" ", name))
    if not every and (unread or len({canonical_name(key) for key in values}) < len(found)):
        what = f"what {unread[0].strip('_-')} is" if unread else "two numbers of one name apart"
        raise InputError(
            f"cannot tell {what} in {name}; choose its parameters with `names=`, {cure}"
        )
    for key, value in values.items():
        if ((most := _MOST.get(canonical_name(key))) and not 0 < value <= most) or abs(
            value
        ) > 1e300:
            raise InputError(f"{name} gives {key} = {value:g}, which cannot be; {cure}")
    return values


def folder_name(parameters: Mapping[str, float]) -> str:
    def digits(value: float) -> str:
        return f"{value:.3f}" if round(value, 3) == value else repr(float(value))

    return f"Om{digits(parameters['omega_m'])}_si{digits(parameters['sigma_8'])}"


def map_name(redshift: float, realisation: int) -> str:
    return f"WLconv_z{redshift:.2f}_{realisation:04d}r.fits"
