"""Peak measures that were learned from a suite. They are plain kernels, and need no torch."""

from collections.abc import Iterable, Mapping

import numpy as np

from wlpeaks._types import Array, PathLike
from wlpeaks.io.formats import kernels as kernels_format
from wlpeaks.statistics.statistic import Statistic

TEMPLATES = {
    "laplace1": np.array([[-1, -4, -1], [-4, 20, -4], [-1, -4, -1]]),
    "laplace2": np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]),
    "roberts": np.array([[0, 1], [-1, 0]]),
    "sobel": np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]]),
}
LEARNED = "learned"
RANDOM = "random"


class LearnedKernels(list[Statistic]):
    """A list of peak statistics, as `measure` takes it, from `wl.cnn.learn_kernels`.

    Attributes
    ----------
    errors
        A Fisher error on maps that the search did not use, as a share of that of peak heights at the same
        scales: for the ``learned`` kernels, for hand-made ones, and the median for ``random`` ones.
    """

    def __init__(self, statistics: Iterable[Statistic], errors: Mapping[str, float]) -> None:
        super().__init__(statistics)
        self.errors = dict(errors)

    @property
    def kernels(self) -> list[Array]:
        """Each one's weights (side, side)."""
        return [np.array(statistic.measure) for statistic in self]

    @property
    def laplace_cosines(self) -> list[float]:
        """The cosine of each kernel with ``laplace1``. The height's is 0.92, since the centre rules."""
        laplace = TEMPLATES["laplace1"] / np.linalg.norm(TEMPLATES["laplace1"])
        padded = (np.pad(laplace, len(kernel) // 2 - 1) for kernel in self.kernels)
        return [
            float((k * p).sum() / np.linalg.norm(k))
            for k, p in zip(self.kernels, padded, strict=True)
        ]

    @property
    def rivals_ahead(self) -> list[str]:
        """The baselines that they do not beat. If there are any, they are no discovery."""
        own = self.errors[LEARNED]
        return [name for name, error in self.errors.items() if name != LEARNED and error <= own]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a JSON file, which ``--measure`` takes."""
        records = [
            kernels_format.StoredKernel(s.name, kernel.tolist(), s.smoothing_arcmin, s.noise_units)
            for s, kernel in zip(self, self.kernels, strict=True)
        ]
        kernels_format.write(path, records, self.errors, overwrite)

    @classmethod
    def load(cls, path: PathLike) -> "LearnedKernels":
        """Read a file that `save` wrote."""
        records, errors = kernels_format.read(path)
        statistics = [
            Statistic(
                np.array(weights), name=name, smoothing_arcmin=arcmin, noise_units=noise_units
            )
            for name, weights, arcmin, noise_units in records
        ]
        return cls(statistics, errors)
