from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

_Array = NDArray[Any]
_Noise = tuple[_Array, int, float, _Array | None]

MAX_RADIX: int
MEASURES: list[str]
PROFILE_OCTAVES: int
PROFILE_STEPS: int

def count_peaks(
    maps: _Array,
    mask: _Array | None,
    measures: Sequence[str | ArrayLike],
    edges: Sequence[ArrayLike],
    periodic: bool,
    noise: _Noise | None,
    weights: tuple[_Array, int, int] | None,
    threads: int,
    taps: _Array | None,
    /,
) -> _Array: ...
def find_peaks(
    maps: _Array,
    mask: _Array | None,
    measures: Sequence[str | ArrayLike],
    periodic: bool,
    threads: int,
    /,
) -> list[_Array]: ...
def degrade(maps: _Array, mask: _Array | None, factor: int, threads: int, /) -> _Array: ...
def add_noise(maps: _Array, noise: _Noise | None, threads: int, /) -> _Array: ...
def smooth(
    maps: _Array,
    mask: _Array | None,
    taps: ArrayLike,
    periodic: bool,
    threads: int,
    weights: tuple[_Array, int, int] | None,
    /,
) -> _Array: ...
def disc_means(
    maps: _Array, mask: _Array | None, heights: _Array, periodic: bool, threads: int, /
) -> _Array: ...
def tally(
    maps: _Array,
    mask: _Array | None,
    thresholds: _Array,
    tallied: int,
    periodic: bool,
    threads: int,
    /,
) -> _Array: ...
def power_sums(maps: _Array, mask: _Array | None, threads: int, /) -> _Array: ...
def fourier(
    maps: _Array, ny: int, nx: int, rows: int, columns: int, inverse: bool, /
) -> _Array: ...
def moduli(modes: _Array, filters: _Array, ny: int, nx: int, /) -> _Array: ...
def centre(
    maps: _Array, mask: _Array | None, noise: _Noise | None, fill: float, threads: int, /
) -> tuple[_Array, _Array]: ...
def band_sums(
    first: _Array, second: _Array | None, nx: int, modes: _Array, ends: list[int], /
) -> _Array: ...
def chi2(
    data: _Array, means: _Array, factors: _Array, keep_all: bool, threads: int, /
) -> tuple[_Array, _Array, _Array]: ...
def mapped_bytes(descriptor: int, size: int, /) -> _Array | None: ...
def fits_sum(bytes: _Array, /) -> int: ...
def may_hold_fills(maps: _Array, large: float, /) -> bool: ...
def add_galaxies(sums: _Array, pixels: _Array, weighted: _Array, weights: _Array, /) -> None: ...
def paint_map(
    diffuse: _Array,
    side: int,
    classes: _Array,
    gaussian: _Array,
    variance: _Array,
    highest: _Array,
    profiles: _Array,
    seed: int,
    realisation: int,
    /,
) -> _Array: ...
def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def cap_instruction_set(cap: str, /) -> None: ...
def available_cores() -> int: ...
