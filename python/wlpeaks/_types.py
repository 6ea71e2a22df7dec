"""The array and path types of the public signatures."""

import os
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
PathLike: TypeAlias = str | os.PathLike[str]


class GpuArray(Protocol):
    """A torch, CuPy or JAX array. A result from one is of the same library."""

    def __array__(self) -> Array: ...

    def __dlpack_device__(self) -> tuple[Any, int]: ...


MapsLike: TypeAlias = ArrayLike | GpuArray  # A `Map` is an ArrayLike.
Measure: TypeAlias = str | ArrayLike  # The name of a peak's measure, or an odd-sized kernel.
Cosmology: TypeAlias = Mapping[str, float] | tuple[float, float]  # Or (omega_m, sigma_8).


class Distribution(Protocol):
    """A frozen distribution of `scipy.stats`, or anything else with a log density."""

    def logpdf(self, x: Array, /) -> Array: ...
