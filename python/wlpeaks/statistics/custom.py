"""A user's own function of maps as a statistic."""

import inspect
import pickle
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._runtime.digests import fingerprint
from wlpeaks._types import Array
from wlpeaks.errors import InputError, whole_number
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.grids import Grid
from wlpeaks.statistics.statistic import MakesStatistic, Statistic

MapFunction = Callable[[Array], ArrayLike]
MAX_SIZE = 2**20


def _compiled(code: CodeType) -> list[Any]:
    constants = [_compiled(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    stable = [sorted(map(repr, c)) if isinstance(c, frozenset) else repr(c) for c in constants]
    return [code.co_code.hex(), code.co_names, stable]


def _text(function: FunctionType) -> str:
    if function.__name__ != "<lambda>":  # A lambda's source is the whole line that it is on.
        with suppress(OSError):  # There is none for what was typed at a prompt.
            return inspect.getsource(function)
    return ""


def _as_tuple(value: Any) -> Any:
    if is_dataclass(value) and not callable(value):
        return _as_tuple(vars(value))
    if isinstance(value, dict):
        return _as_tuple(list(value.items()))
    return tuple(map(_as_tuple, value)) if isinstance(value, list | tuple) else value


def _has_own_name(function: MapFunction) -> bool:
    """Lambdas, partials, closures and callable objects share their names with unlike ones."""
    return (
        inspect.isfunction(function)
        and function.__name__ != "<lambda>"
        and not function.__closure__
    )


def _definition(value: Any, seen: set[int]) -> Iterator[Any]:
    """A function's source text, and the numbers, text, arrays and functions that are bound to it.

    Other lists and dictionaries than a partial's are left out, and so are global variables: they often
    hold what changes as it runs. A resumed run checks the function's results too.
    """
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield value
    elif isinstance(value, str | bytes | int | float | complex | slice | np.generic | None):
        yield repr(value)
    elif isinstance(value, tuple):
        for item in value:
            yield from _definition(item, seen)
    elif callable(value) and id(value) not in seen:
        seen.add(id(value))
        bound: Iterable[Any]
        if isinstance(value, partial):
            given = [*enumerate(value.args), *value.keywords.items()]
            bound = [value.func, *((key, _as_tuple(argument)) for key, argument in given)]
        elif inspect.ismethod(value):
            bound = [value.__func__, *getattr(value.__self__, "__dict__", {}).items()]
        elif inspect.isfunction(value):
            yield _text(value), _compiled(value.__code__)
            enclosed = inspect.getclosurevars(value).nonlocals
            bound = [value.__defaults__, *(value.__kwdefaults__ or {}).items(), *enclosed.items()]
        elif inspect.ismethod(value.__call__):
            bound = [value.__call__]
        else:
            owners = (value, getattr(value, "__self__", None))
            bound = [getattr(each, "__name__", type(each).__name__) for each in owners]
        yield from _definition(tuple(bound), seen)


@dataclass(frozen=True)
class Custom(Statistic):
    """`measure` is the function's name. In a file, that is all there is of the function."""

    version: int = 1
    source_digest: str = ""
    length: int | None = None
    function: MapFunction | None = field(default=None, compare=False, repr=False)
    is_named: bool = field(default=True, compare=False, repr=False)

    kind = "custom"
    is_users_code = True

    @property
    def size(self) -> int:
        assert self.length is not None
        return self.length

    @property
    def pilot_maps(self) -> int | None:
        return 1 if self.length is None else None

    def sample(self, *fields: Maps) -> list[Array]:
        values = self(*fields)
        if fields[0].area.all() and not np.isfinite(values).all():
            raise InputError(
                f"{self.name} gives NaN or infinity; maps are NaN where masked, "
                "so use np.nanmean and the like"
            )
        return [np.array([values.shape[1]])]

    def prepare(self, pilot: list[Array], grid: Grid | None, bins: int) -> dict[str, Any]:
        return {"length": whole_number(f"the length of {self.name}", int(pilot[0][0]), 1, MAX_SIZE)}

    def __call__(self, *fields: Maps) -> Array:
        if self.function is None:
            raise InputError(
                f"measuring a new map needs your function {self.measure!s}, version {self.version}; "
                "supply it with `functions=`"
            )
        (maps,) = fields
        try:
            # It gets a copy, because other statistics read the same maps after it.
            values = np.asarray(self.function(maps.data.copy()))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:2]
            place = "".join(f" ({Path(frame.filename).name}:{frame.lineno})" for frame in frames)
            error.add_note(f"in the statistic {self.name}{place}")
            raise
        rows = values[:, None] if values.ndim == 1 else values
        is_table = rows.ndim == 2 and len(rows) == len(maps) and rows.dtype.kind in "fiub"
        if not is_table or self.length not in (None, rows.shape[1]):
            raise InputError(
                f"{self.name} must return real numbers (n, {self.length or 'k'}) for maps "
                f"(n, ny, nx), but gave {values.dtype} {values.shape} for {maps.data.shape}"
            )
        return rows.astype(float)

    def supplied_with(self, offered: Statistic) -> Statistic | None:
        if not isinstance(offered, Custom) or offered.measure != self.measure:
            return None
        if self.version != offered.version:
            raise InputError(
                f"it was measured with version {self.version} of {offered.measure!s}, not "
                f"{offered.version}; give that version, or measure the suite again"
            )
        if not offered.is_named and self.source_digest != offered.source_digest:
            raise InputError(
                f"{offered.measure!s} has other code or arguments than it was measured with; if its "
                f"results are the same, say so with wl.custom(function, name={offered.measure!r})"
            )
        return self.changed(function=offered.function)

    # A worker may be unable to import the function: it may be a lambda, or be in a notebook.
    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle

        return vars(self) | {"function": cloudpickle.dumps(self.function)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, function=pickle.loads(state["function"]))


def custom(
    function: MapFunction,
    name: str | None = None,
    version: int = 1,
    *,
    smoothing_arcmin: float = 0.0,
    filter: str = "gaussian",
    noise_units: bool = False,
) -> Custom:
    """Your own function as a statistic, which sees just the maps that the built-in ones see.

    Parameters
    ----------
    function
        Takes maps (n, ny, nx), which are NaN where masked, and returns a row (n, k) for each. A row
        must depend on its own map alone. Several threads may call it at once.
    name, version
        These are stored, and checked when the function is supplied again to measure new maps. Raise
        the version when its results change. By default, the name is the function's.
    smoothing_arcmin, filter, noise_units
        As in `Statistic`.
    """
    if not callable(function):
        raise InputError(f"a statistic of your own is a function, not {type(function).__name__}")
    named = function.func if isinstance(function, partial) else function
    is_named = bool(name) or _has_own_name(function)
    name = name or getattr(named, "__name__", type(named).__name__).strip("<>")
    return Custom(
        str(name),
        smoothing_arcmin=smoothing_arcmin,
        filter=filter,
        noise_units=noise_units,
        version=whole_number("version", version, 0),
        source_digest=fingerprint(list(_definition(function, set()))),
        function=function,
        is_named=is_named,
    )


def as_typed(found: Any, name: str, filter: str) -> Statistic:
    """A function or statistic that the command line calls `name`, with a filter such as ``@2:snr``."""
    if isinstance(found, MakesStatistic):
        found = found.as_statistic().changed(name=name)
    elif not isinstance(found, Statistic):
        found = custom(found)
        found = found if found.is_named else found.changed(measure=name, name="")
    if not filter:
        return found
    parsed = Statistic.parse("height" + filter)
    settings = ("smoothing_arcmin", "filter", "noise_units", "minima")
    return found.changed(name="", **{key: getattr(parsed, key) for key in settings})


def check_distinct(statistics: Iterable[Statistic]) -> None:
    """A name is all that tells functions apart when they are supplied again."""
    digests: dict[Any, str] = {}
    functions: dict[Any, Any] = {}
    for s in statistics:
        if not isinstance(s, Custom) or s.function is None:
            continue
        is_same = digests.setdefault(s.measure, s.source_digest) == s.source_digest
        if not is_same or functions.setdefault(s.measure, s.function) != s.function:
            raise InputError(f"two functions are called {s.measure!s}; name each with wl.custom")


def supplied(stored: Iterable[Statistic], given: Iterable[Statistic]) -> tuple[Statistic, ...]:
    """The stored statistics, each with any code of its own that is among those given."""
    result = list(stored)
    for offered in given:
        filled = [statistic.supplied_with(offered) for statistic in result]
        if isinstance(offered, Custom) and not any(filled):
            own = dict.fromkeys(str(s.measure) for s in result if isinstance(s, Custom))
            names = ", ".join(own) or "none"
            raise InputError(f"no function is called {offered.measure!s} there; it has {names}")
        result = [new or old for new, old in zip(filled, result, strict=True)]
    return tuple(result)
