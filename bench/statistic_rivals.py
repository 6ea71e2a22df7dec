"""The quickest other code for each statistic. Each function prepares it, and returns the job."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any
from unittest.mock import patch

import numpy as np

Job = Callable[[np.ndarray], Any]


def numpy_pdfs(edges: np.ndarray) -> list[Job]:
    """With edges NumPy sorts, and with a range it computes each bin. Either may be the quicker."""
    return [
        lambda kappa: np.histogram(kappa, edges),
        lambda kappa: np.histogram(kappa, len(edges) - 1, (edges[0], edges[-1])),
    ]


def gradient_minkowski(edges: np.ndarray) -> list[Job]:
    """The estimator that LensTools uses (Petri et al. 2013): sums of derivatives in each bin."""

    def functionals(kappa: np.ndarray) -> np.ndarray:
        dy, dx = np.gradient(kappa)
        dyy, dxy = np.gradient(dy)
        dxx = np.gradient(dx, axis=1)
        squared = dx * dx + dy * dy
        curvature = (2 * dx * dy * dxy - dx * dx * dyy - dy * dy * dxx) / np.maximum(squared, 1e-30)
        width = float(edges[1] - edges[0])
        bins = ((kappa - float(edges[0])) / width + 1).clip(0, len(edges)).astype(np.intp).ravel()
        area, length, turning = (
            np.bincount(bins, weights, len(edges) + 1)[1:] / kappa.size
            for weights in (None, np.sqrt(squared).ravel(), curvature.ravel())
        )
        return np.array(
            [np.cumsum(area[::-1])[::-1], length / (4 * width), turning / (2 * np.pi * width)]
        )

    return [functionals]


def torch_l1(shape: tuple[int, ...], edges: np.ndarray, levels: int) -> list[Job]:
    import torch
    from wl_stats_torch import WLStatistics

    def job(dtype: torch.dtype) -> Job:
        statistics = WLStatistics(levels + 1, torch.device("cpu"), dtype=dtype)
        sigma = torch.full(shape, 0.01, dtype=dtype)

        def norms(kappa: np.ndarray) -> Any:
            statistics.compute_wavelet_transform(torch.from_numpy(kappa).to(dtype), sigma)
            return statistics.compute_wavelet_l1_norms(len(edges) - 1, None, edges[0], edges[-1])

        return norms

    return [job(torch.float32), job(torch.float64)]


def lenspack_aperture(theta: float) -> list[Job]:
    from lenspack.image.filters import aperture_mass

    return [lambda kappa: aperture_mass(kappa, theta, "jbj04")]


def gudhi_persistence() -> list[Job]:
    """Its intervals alone: counting them at the thresholds is left out."""
    from gudhi.sklearn.cubical_persistence import CubicalPersistence

    return [lambda kappa: CubicalPersistence([0, 1]).fit_transform([-kappa])]


def kymatio_scattering(side: int) -> list[Job]:
    """On the map as it is, with no padding."""
    import torch
    from kymatio.scattering2d.frontend.numpy_frontend import ScatteringNumPy2D
    from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D

    how = {"J": 4, "shape": (side - 32, side - 32), "L": 4, "pre_pad": True}
    in_numpy = ScatteringNumPy2D(**how)
    # Its wavelets take minutes to make for a large map, so the second front end gets a copy.
    wavelets = deepcopy({"phi": in_numpy.phi, "psi": in_numpy.psi})
    with patch("kymatio.scattering2d.frontend.base_frontend.filter_bank", lambda *_: wavelets):
        in_torch = ScatteringTorch2D(**how)
    return [in_numpy, lambda kappa: in_torch(torch.from_numpy(kappa))]
