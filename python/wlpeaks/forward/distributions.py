"""The priors that steps state for their parameters."""

from dataclasses import dataclass

import numpy as np

from wlpeaks._types import Array

_WIDTHS = 3.5


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian that ends 3.5 standard deviations from its mean. scipy.stats is too slow to import."""

    centre: float
    sigma: float

    def logpdf(self, x: Array, /) -> Array:
        return -(((x - self.centre) / self.sigma) ** 2) / 2

    def support(self) -> tuple[float, float]:
        return self.centre - _WIDTHS * self.sigma, self.centre + _WIDTHS * self.sigma

    def median(self) -> float:
        return self.centre

    def ppf(self, quantiles: Array) -> Array:
        from scipy.special import ndtr, ndtri

        tail = ndtr(-_WIDTHS)
        return np.asarray(self.centre + self.sigma * ndtri(tail + (1 - 2 * tail) * quantiles))
