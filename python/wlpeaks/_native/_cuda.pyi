from collections.abc import Sequence
from typing import Any, TypeVar

from numpy.typing import ArrayLike, NDArray

_Array = NDArray[Any]

_Noise = tuple[_Array, int, float, _Array | None]

class OutOfMemory(MemoryError): ...

class DeviceArray:
    def __init__(
        self, array: Any, mask_shape: Sequence[int] | None = None, as_double: bool = False
    ) -> None: ...
    @property
    def device(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def reshape(self, shape: Sequence[int], /) -> DeviceArray: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

_Maps = TypeVar("_Maps", _Array, DeviceArray)

_Mask = _Array | DeviceArray | None

def devices() -> tuple[list[str], str]: ...
def count_peaks(
    maps: _Maps,
    mask: _Mask,
    measures: Sequence[str | ArrayLike],
    edges: Sequence[ArrayLike],
    periodic: bool,
    noise: _Noise | None,
    weights: tuple[_Array, int, int] | None,
    device: int,
    /,
) -> _Maps: ...
def find_peaks(
    maps: _Maps, mask: _Mask, measures: Sequence[str | ArrayLike], periodic: bool, device: int, /
) -> list[_Maps]: ...
def degrade(maps: _Maps, mask: _Mask, factor: int, device: int, /) -> _Maps: ...
def add_noise(maps: _Maps, noise: _Noise, device: int, /) -> _Maps: ...
def smooth(maps: _Maps, mask: _Mask, taps: ArrayLike, periodic: bool, device: int, /) -> _Maps: ...
def chi2(
    data: _Array | DeviceArray, means: _Array, factors: _Array, keep_all: bool, device: int, /
) -> tuple[_Array, _Array, _Array]: ...
