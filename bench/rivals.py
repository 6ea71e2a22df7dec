"""What users would otherwise write: plain NumPy, and a fused Numba loop."""

import numba
import numpy as np
from scipy import ndimage


def numpy_peaks(kappa: np.ndarray, reach: int = 1) -> np.ndarray:
    """True at the peaks that are at least `reach` pixels from the edge."""
    ny, nx = kappa.shape
    is_peak = np.zeros(kappa.shape, bool)
    inner, centre = (array[reach:-reach, reach:-reach] for array in (is_peak, kappa))
    inner[:] = True
    for dy, dx in [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]:
        inner &= centre > kappa[reach + dy : ny - reach + dy, reach + dx : nx - reach + dx]
    return is_peak


def numpy_values(kappa: np.ndarray, measure: str, places: np.ndarray) -> np.ndarray:
    """The measure at the peaks only, which is NumPy's quickest way."""
    flat, nx = kappa.ravel(), kappa.shape[1]
    if measure == "height":
        return flat[places]
    reach = range(-2, 3) if measure == "sobel" else range(-1, 2)
    at = {(y, x): flat[places + (y * nx + x)] for y in reach for x in reach}
    ring = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
    if measure == "laplace1":
        sides, corners = (sum(at[y, x] for y, x in ring if bool(y * x) == c) for c in (False, True))
        return 10 / 3 * at[0, 0] - 2 / 3 * sides - corners / 6
    if measure == "roberts":
        return sum(
            np.sqrt((at[0, 0] - at[y, x]) ** 2 + (at[y, 0] - at[0, x]) ** 2)
            for y, x in ring
            if y * x
        )
    total = 0
    for y, x in ring:
        a, b = at[y - 1, x - 1] - at[y + 1, x + 1], at[y + 1, x - 1] - at[y - 1, x + 1]
        gx, gy = (
            a + b + 2 * (at[y, x - 1] - at[y, x + 1]),
            a - b + 2 * (at[y - 1, x] - at[y + 1, x]),
        )
        total = total + np.sqrt(gx * gx + gy * gy)
    return total / 8


def numpy_counts(kappa: np.ndarray, measure: str, edges: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(numpy_peaks(kappa, 2 if measure == "sobel" else 1))
    return np.histogram(numpy_values(kappa, measure, places), edges)[0]


def plain_roberts_counts(kappa: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """As the paper describes it: filter the whole map, then read it at the peaks."""
    cross = np.sqrt((kappa[:-1, :-1] - kappa[1:, 1:]) ** 2 + (kappa[:-1, 1:] - kappa[1:, :-1]) ** 2)
    total = cross[:-1, :-1] + cross[:-1, 1:] + cross[1:, :-1] + cross[1:, 1:]
    return np.histogram(total[numpy_peaks(kappa)[1:-1, 1:-1]], edges)[0]


@numba.njit(inline="always", fastmath=True)
def _numba_value(k: np.ndarray, y: int, x: int, measure: int) -> float:
    if measure == 0:
        return k[y, x]
    if measure == 1:
        sides = k[y - 1, x] + k[y + 1, x] + k[y, x - 1] + k[y, x + 1]
        corners = k[y - 1, x - 1] + k[y - 1, x + 1] + k[y + 1, x - 1] + k[y + 1, x + 1]
        return 10 / 3 * k[y, x] - 2 / 3 * sides - 1 / 6 * corners
    total = np.float32(0)
    if measure == 2:
        for j in range(y - 1, y + 1):
            for i in range(x - 1, x + 1):
                a, b = k[j, i] - k[j + 1, i + 1], k[j, i + 1] - k[j + 1, i]
                total += np.sqrt(a * a + b * b)
        return total
    for j in range(y - 1, y + 2):
        for i in range(x - 1, x + 2):
            if j != y or i != x:
                a, b = k[j - 1, i - 1] - k[j + 1, i + 1], k[j + 1, i - 1] - k[j - 1, i + 1]
                c, d = k[j, i - 1] - k[j, i + 1], k[j - 1, i] - k[j + 1, i]
                gx, gy = a + b + c + c, a - b + d + d
                total += np.sqrt(gx * gx + gy * gy)
    return total / 8


@numba.njit(fastmath=True)
def _numba_counts(maps: np.ndarray, measure: int, edges: np.ndarray, even: bool) -> np.ndarray:
    count, ny, nx = maps.shape
    bins, reach = len(edges) - 1, 2 if measure == 3 else 1
    scale = bins / (edges[-1] - edges[0])
    counts = np.zeros((count, bins), np.int64)
    flags, places = np.zeros(nx, np.uint8), np.zeros(nx, np.uint32)
    for n in range(count):
        k = maps[n]
        for y in range(reach, ny - reach):
            # A loop that vectorises, then a list made without branches.
            up, mid, down = k[y - 1], k[y], k[y + 1]
            for x in range(nx - 2):
                c = mid[x + 1]
                flags[x + 1] = (
                    (c > up[x]) & (c > up[x + 1]) & (c > up[x + 2]) & (c > mid[x])
                    & (c > mid[x + 2]) & (c > down[x]) & (c > down[x + 1]) & (c > down[x + 2])
                )  # fmt: skip
            found = np.uint64(0)
            for x in range(np.uint64(reach), np.uint64(nx - reach)):
                places[found] = x
                found += flags[x]
            for i in range(found):
                value = _numba_value(k, y, np.int64(places[i]), measure)
                if edges[0] <= value < edges[-1]:
                    b = (
                        int((value - edges[0]) * scale)
                        if even
                        else np.searchsorted(edges, value, "right") - 1
                    )
                    counts[n, min(b, bins - 1)] += 1
    return counts


def numba_counts(maps: np.ndarray, measure: str, edges: np.ndarray) -> np.ndarray:
    even = np.allclose(np.diff(edges), edges[1] - edges[0], atol=0)
    return _numba_counts(
        maps, ["height", "laplace1", "roberts", "sobel"].index(measure), edges, even
    )


def numpy_survey(
    maps: np.ndarray, sigma: float, edges: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The mean height and Sobel histograms of maps with fresh noise."""
    total = np.zeros((2, len(edges) - 1))
    for kappa in maps:
        noisy = rng.standard_normal(kappa.shape, np.float32)
        noisy *= sigma
        noisy += kappa
        places = np.flatnonzero(numpy_peaks(noisy, 2))
        total += [
            np.histogram(numpy_values(noisy, m, places), edges)[0] for m in ("height", "sobel")
        ]
    return total / len(maps)


def scipy_multiscale(kappa: np.ndarray, statistics: list, pixel_arcmin: float) -> list[np.ndarray]:
    """Each scale is smoothed once, and its peaks and minima are found once."""
    result, fields, found = [], {0: kappa}, {}
    for s in statistics:
        scale = s.smoothing_arcmin / pixel_arcmin
        if scale not in fields:
            fields[scale] = ndimage.gaussian_filter(kappa, scale)
        field = -fields[scale] if s.minima else fields[scale]
        if (scale, s.minima) not in found:
            found[scale, s.minima] = np.flatnonzero(numpy_peaks(field, 2))
        result.append(
            np.histogram(numpy_values(field, s.measure, found[scale, s.minima]), s.edges)[0]
        )
    return result


def scipy_filters_multiscale(
    kappa: np.ndarray, statistics: list, pixel_arcmin: float
) -> list[np.ndarray]:
    """The same, with SciPy's filters for the peaks and the steepness too."""
    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)
    laplace = np.array([[-1, -4, -1], [-4, 20, -4], [-1, -4, -1]], np.float32) / 6
    result, fields, found = [], {0: kappa}, {}
    for s in statistics:
        scale = s.smoothing_arcmin / pixel_arcmin
        if scale not in fields:
            fields[scale] = ndimage.gaussian_filter(kappa, scale)
        field = -fields[scale] if s.minima else fields[scale]
        if (scale, s.minima) not in found:
            found[scale, s.minima] = field > ndimage.maximum_filter(field, footprint=ring)
        if s.measure == "sobel":
            gx, gy = ndimage.sobel(field, 0), ndimage.sobel(field, 1)
            field = ndimage.correlate(np.sqrt(gx * gx + gy * gy), ring / 8)
        elif s.measure == "laplace1":
            field = ndimage.correlate(field, laplace)
        result.append(np.histogram(field[found[scale, s.minima]], s.edges)[0])
    return result
