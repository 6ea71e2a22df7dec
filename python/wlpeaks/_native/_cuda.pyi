from collections.abc import Sequence
from typing import Any, TypeVar

from numpy.typing import ArrayLike, NDArray

_Array = NDArray[Any]

CHUNK_BYTES: int

class OutOfMemory(MemoryError): ...

class DeviceArray:
    def __init__(
        self,
        array: Any,
        mask_shape: Sequence[int] | None = None,
        as_double: bool = False,
        on_our_stream: bool = False,
    ) -> None: ...
    @property
    def device(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def reshape(self, shape: Sequence[int], /) -> DeviceArray: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

_Maps = TypeVar("_Maps", _Array, DeviceArray)

_Mask = _Array | DeviceArray | None
_Noise = (
    tuple[_Array, int, float, _Array | None] | tuple[DeviceArray, int, float, DeviceArray | None]
)

def devices() -> tuple[list[tuple[str, str]], str]: ...
def count_peaks(
    maps: _Maps,
    mask: _Mask,
    measures: Sequence[str | ArrayLike],
    edges: Sequence[ArrayLike],
    periodic: bool,
    noise: _Noise | None,
    weights: tuple[_Array, int, int] | DeviceArray | None,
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
def stream_of(device: int, /) -> int: ...
def upload(arrays: Sequence[_Array], device: int, /) -> list[DeviceArray]: ...
def download(arrays: Sequence[DeviceArray], /) -> list[_Array]: ...
def centre(
    maps: DeviceArray, mask: _Mask, noise: _Noise | None, fill: float, /
) -> tuple[DeviceArray, DeviceArray]: ...
def mix(
    terms: Sequence[tuple[DeviceArray, int, float]], planes: int, weights: DeviceArray | None, /
) -> DeviceArray: ...
def add_galaxies(
    shear: DeviceArray,
    noise: _Noise,
    starts: DeviceArray,
    numbers: DeviceArray,
    amplitudes: DeviceArray,
    /,
) -> DeviceArray: ...
def power_sums(maps: DeviceArray, /) -> DeviceArray: ...
def band_sums(
    first: DeviceArray, second: DeviceArray, nx: int, modes: DeviceArray, ends: DeviceArray, /
) -> DeviceArray: ...
