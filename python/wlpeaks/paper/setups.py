"""The paper's resolution scan and published results."""

import numpy as np

from wlpeaks._types import Array
from wlpeaks.statistics.paper_bins import paper_edges


def scan_edges(measure: str, pixel_arcmin: float) -> Array:
    """In the resolution scan, bins widen linearly from 0.01 at its 0.205 arcmin to 0.02 at 2."""
    width = np.interp(pixel_arcmin, [3.5 * 60 / 1024, 2], [0.01, 0.02])
    return paper_edges(measure)[0] + np.arange(23) * width


LEFT_OUT = {"omega_m": 0.285, "sigma_8": 1.134}  # The simulation that the paper calls an outlier.

# Table 1: 1000 times the RMSE of omega_m and sigma_8 on the Columbia suite. The paper's noisy Sobel
# rows very probably come from the published code's window.
TABLE_1 = {
    ("noiseless", "height"): (11.2, 22.8),
    ("noiseless", "gupta"): (35.1, 40.3),
    ("noiseless", "ribli"): (5.5, 13.5),
    ("noiseless", "laplace1"): (4.7, 11.6),
    ("noiseless", "laplace2"): (4.6, 10.9),
    ("noiseless", "roberts"): (4.3, 9.7),
    ("des", "height"): (43.9, 64.4),
    ("des", "sobel_published"): (30.3, 56.7),
    ("lsst", "height"): (19.6, 34.5),
    ("lsst", "sobel_published"): (14.8, 30.9),
}
