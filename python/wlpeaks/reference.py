"""Plain NumPy definitions of every native kernel, for tests and benchmarks.

They take one map, are slow, and round exactly as the kernels do. Nothing falls back on them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._types import Array, Measure

Window = Callable[[int, int], Array]  # The pixels at an offset (rows, columns) from each peak.

# The weights of G at the offsets -1 ... +7.
PUBLISHED_WINDOW = np.array(
    [
        [1, 1, 1, 1, 0, 0, 0, 0, 0],
        [1, 1, 2, 2, 1, 1, 0, 0, 0],
        [1, 2, 4, 4, 3, 2, 0, 0, 0],
        [1, 2, 4, 5, 5, 4, 2, 1, 0],
        [0, 1, 3, 5, 6, 5, 3, 1, 0],
        [0, 1, 2, 4, 5, 5, 4, 2, 1],
        [0, 0, 0, 2, 3, 4, 4, 2, 1],
        [0, 0, 0, 1, 1, 2, 2, 1, 1],
        [0, 0, 0, 0, 0, 1, 1, 1, 1],
    ]
)


def holds_data(kappa: Array) -> Array:
    """False at NaN, infinities and HEALPix's blank value."""
    low, high = (kappa.dtype.type(-1.6375e30 * (1 + sign * 1e-5)) for sign in (1, -1))
    return np.isfinite(kappa) & ((kappa < low) | (kappa > high))


def _valid(kappa: Array, mask: Array | None) -> Array:
    return holds_data(kappa) if mask is None else holds_data(kappa) & mask


def _offsets(measure: Measure) -> set[tuple[int, int]]:
    """The pixels that a measure reads."""
    if isinstance(measure, str):
        wider = {"sobel": range(-2, 3), "sobel_published": range(-2, 9)}
        rows = cols = wider.get(measure, range(-1, 2))
    else:
        rows, cols = (range(-max(n // 2, 1), max(n // 2, 1) + 1) for n in np.shape(measure))
    return {(dy, dx) for dy in rows for dx in cols}


def _shifted(image: Array, dy: int, dx: int, boundary: str) -> Array:
    """image[y + dy, x + dx], and zero beyond a boundary that is not periodic."""
    result = np.roll(image, (-dy, -dx), (0, 1))
    if boundary == "drop":
        y = np.arange(image.shape[0]) + dy
        x = np.arange(image.shape[1]) + dx
        result[(y < 0) | (y >= len(y))] = 0
        result[:, (x < 0) | (x >= len(x))] = 0
    return result


def usable(kappa: Array, measures: Sequence[Measure], mask: Array | None, boundary: str) -> Array:
    """True where every pixel that the measures read is valid."""
    valid = _valid(kappa, mask)
    offsets = set().union(*map(_offsets, measures))
    rows, cols = ({offset[axis] for offset in offsets} for axis in (0, 1))
    valid = np.all([_shifted(valid, dy, 0, boundary) for dy in rows], axis=0)
    return np.all([_shifted(valid, 0, dx, boundary) for dx in cols], axis=0)


def _magnitude(x: Array, y: Array) -> Array:
    return np.sqrt(x * x + y * y)


def _sides(at: Window) -> Array:
    return (at(-1, 0) + at(1, 0)) + (at(0, -1) + at(0, 1))


def _corners(at: Window) -> Array:
    return (at(-1, -1) + at(1, 1)) + (at(-1, 1) + at(1, -1))


def _gradient(at: Window) -> Window:
    """The Sobel gradient magnitude G = sqrt(Gx^2 + Gy^2), with the kernels of the paper's eq. 4."""

    def at_offset(y: int, x: int) -> Array:
        falling = at(y - 1, x - 1) - at(y + 1, x + 1)
        rising = at(y + 1, x - 1) - at(y - 1, x + 1)
        across = at(y, x - 1) - at(y, x + 1)
        along = at(y - 1, x) - at(y + 1, x)
        return _magnitude((falling + rising) + 2 * across, (falling - rising) + 2 * along)

    return at_offset


def _weighted(at: Window, weights: Array, top: int, left: int, *, skip_zeros: bool) -> Any:
    return sum(
        sum(w * at(top + y, left + x) for x, w in enumerate(row) if w or not skip_zeros)
        for y, row in enumerate(weights)
    )


def _evaluate(at: Window, measure: Measure, real: type[np.floating[Any]]) -> Array:
    centre = at(0, 0)
    if not isinstance(measure, str):
        weights = np.asarray(measure, float).astype(real)
        top, left = (-(n // 2) for n in weights.shape)
        return _weighted(at, weights, top, left, skip_zeros=False)
    if measure == "laplace1":
        return (real(10 / 3) * centre - real(2 / 3) * _sides(at)) - real(1 / 6) * _corners(at)
    if measure == "laplace2":
        return 4 * centre - _sides(at)
    if measure == "roberts":
        a, b, c, d = (
            _magnitude(centre - at(y, x), at(y, 0) - at(0, x))
            for y, x in [(-1, -1), (1, 1), (-1, 1), (1, -1)]
        )
        return (a + b) + (c + d)
    if measure == "sobel":
        return (_sides(_gradient(at)) + _corners(_gradient(at))) / 8
    if measure == "sobel_published":
        total = _weighted(_gradient(at), PUBLISHED_WINDOW.astype(real), -1, -1, skip_zeros=True)
        return total * real(1 / (32 * np.sqrt(2)))
    return {"height": centre}[measure]


def find_peaks(
    kappa: Array, measures: Sequence[Measure], mask: Array | None = None, boundary: str = "drop"
) -> list[Array]:
    """The rows, the columns and each measure's values."""
    is_peak = usable(kappa, measures, mask, boundary)
    for dy, dx in _offsets("height") - {(0, 0)}:
        is_peak &= kappa > np.roll(kappa, (dy, dx), (0, 1))
    rows, cols = np.nonzero(is_peak)
    ny, nx = kappa.shape

    def at(dy: int, dx: int) -> Array:
        return kappa[(rows + dy) % ny, (cols + dx) % nx]

    with np.errstate(over="ignore", invalid="ignore"):
        return [rows, cols, *(_evaluate(at, measure, kappa.dtype.type) for measure in measures)]


def peak_counts(
    kappa: Array,
    measure: Measure,
    bins: ArrayLike,
    mask: Array | None = None,
    boundary: str = "drop",
) -> Array:
    values = find_peaks(kappa, [measure], mask, boundary)[2].astype(float)
    return np.histogram(values[~np.isnan(values)], np.asarray(bins, float))[0]


def degrade(kappa: Array, factor: int, mask: Array | None = None) -> Array:
    """The mean over blocks of factor x factor pixels, and NaN where any of them is invalid."""
    ny, nx = (n // factor * factor for n in kappa.shape)
    valid = _valid(kappa, mask)
    kappa = np.where(valid, kappa, kappa.dtype.type(np.nan))[:ny, :nx]
    columns: Any = sum(kappa[i::factor] for i in range(factor))
    return sum(columns[:, i::factor] for i in range(factor)) / kappa.dtype.type(factor**2)


def smooth(kappa: Array, taps: Array, mask: Array | None = None, boundary: str = "drop") -> Array:
    """The weighted mean of the valid pixels, for a separable filter's taps at distances 0, 1, ..."""
    taps = np.asarray(taps, kappa.dtype)

    def filtered(image: Array) -> Array:
        for dy, dx in [(1, 0), (0, 1)]:
            total = taps[0] * image
            for k in range(1, len(taps)):
                before, after = (_shifted(image, s * dy, s * dx, boundary) for s in (-k, k))
                total = total + taps[k] * (before + after)
            image = total
        return image

    valid = _valid(kappa, mask)
    with np.errstate(invalid="ignore"):
        means = filtered(np.where(valid, kappa, 0)) / filtered(valid.astype(kappa.dtype))
    return _keeping_plateaus(means, kappa, valid, 8 * int(np.ceil(np.sqrt(len(taps) - 1))))


def _keeping_plateaus(means: Array, kappa: Array, valid: Array, steps: int) -> Array:
    """A mean that is its own pixel to within rounding becomes that pixel, so a plateau stays flat."""
    bits = f"u{kappa.itemsize}"
    own = kappa.astype(means.dtype)
    means = np.where(means.view(bits) - (own.view(bits) - steps) <= 2 * steps, own, means)
    return np.where(valid, means, kappa.dtype.type(np.nan))


def disc_means(
    kappa: Array, radius: float, mask: Array | None = None, boundary: str = "drop"
) -> Array:
    """The mean of the valid pixels within a radius."""

    def summed(image: Array) -> Array:
        def column(dx: int) -> Array:
            total = _shifted(image, 0, dx, boundary)
            for dy in range(1, int(np.sqrt(radius**2 - dx**2)) + 1):
                total = total + (
                    _shifted(image, -dy, dx, boundary) + _shifted(image, dy, dx, boundary)
                )
            return total

        return sum(column(-dx) + column(dx) for dx in range(int(radius), 0, -1)) + column(0)

    valid = _valid(kappa, mask)
    with np.errstate(invalid="ignore"):
        means = summed(np.where(valid, kappa, 0)) / summed(valid.astype(kappa.dtype))
    return _keeping_plateaus(means, kappa, valid, 3 * int(radius) + 4)


def pdf(kappa: Array, bins: ArrayLike, mask: Array | None = None) -> Array:
    return np.histogram(kappa[_valid(kappa, mask)].astype(float), np.asarray(bins, float))[0]


def l1(kappa: Array, bins: ArrayLike, mask: Array | None = None) -> Array:
    values, edges = kappa[_valid(kappa, mask)].astype(float), np.asarray(bins, float)
    places = np.searchsorted(edges, values, "right") - (values == edges[-1])
    return np.bincount(places, np.abs(values), len(edges) + 1)[1:-1]


def minkowski(
    kappa: Array, thresholds: ArrayLike, mask: Array | None = None, boundary: str = "drop"
) -> Array:
    """(3, thresholds), for the cells [a b; c d] of valid pixels."""
    corners = [(0, 0), (0, 1), (1, 0), (1, 1)]
    valid = np.all([_shifted(_valid(kappa, mask), *at, boundary) for at in corners], axis=0)
    pixels = np.array([_shifted(kappa, *at, boundary)[valid] for at in corners], float)
    found = []
    for threshold in np.ravel(thresholds):
        a, b, c, d = inside = pixels >= threshold
        # Each side is shared by two cells, and each pixel by four.
        straight = np.sum([a != b, c != d, a != c, b != d]) / 2
        diagonal = np.sum([a != d, b != c]) / np.sqrt(2)
        # With pixels as closed squares, the Euler characteristic is vertices - edges + faces.
        faces = inside.sum() / 4
        euler = np.sum(a | b | c | d) - np.sum([a | b, c | d, a | c, b | d]) / 2 + faces
        found.append([faces, np.pi / 8 * (straight + diagonal) / 4, euler])
    return np.transpose(found) / (valid.sum() or np.nan)


def philox(counter: Sequence[ArrayLike], seed: int) -> list[Array]:
    """Philox4x32-7 (Salmon et al. 2011)."""
    a, b, c, d = (np.asarray(word, np.uint64) for word in np.broadcast_arrays(*counter))
    low = np.uint64(0xFFFFFFFF)
    shift = np.uint64(32)
    for i in range(7):
        key0 = np.uint64((seed + i * 0x9E3779B9) % 2**32)
        key1 = np.uint64(((seed >> 32) + i * 0xBB67AE85) % 2**32)
        p = a * np.uint64(0xD2511F53)
        q = c * np.uint64(0xCD9E8D57)
        a, b, c, d = (q >> shift) ^ b ^ key0, q & low, (p >> shift) ^ d ^ key1, p & low
    return [word.astype(np.uint32) for word in (a, b, c, d)]


def unit_noise(
    shape: tuple[int, int], seed: int, model: int = 0, realisation: int = 0, draw: int = 0
) -> Array:
    """One draw's Box-Muller unit normals, with float64 functions where the kernels use series."""
    size = shape[0] * shape[1]
    words = philox([np.arange((size + 3) // 4), draw, realisation, model], seed)
    normals = []
    for for_radius, for_angle in (words[:2], words[2:]):
        uniform = ((for_radius >> 1) | 1).astype(np.float32).astype(float) / 2**31
        radius = np.sqrt(-2 * np.log(uniform))
        angle = np.pi / 4 * (1 + for_angle.view(np.int32) / 2**31)
        normals.append(radius * np.cos(angle) * np.where(for_radius & 1, -1, 1))
        normals.append(radius * np.sin(angle) * np.where(for_angle & 1, -1, 1))
    return np.stack(normals, axis=1).ravel()[:size].reshape(shape)


def chi2(data: Array, means: Array, covariances: Array) -> Array:
    """Eq. 5 of the paper, for data (n, bins) against every template."""
    columns = []
    for mean, covariance in zip(means, covariances, strict=True):
        residuals = data - mean
        columns.append(np.einsum("ij,ij->i", residuals @ np.linalg.pinv(covariance), residuals))
    return np.stack(columns, axis=-1)
