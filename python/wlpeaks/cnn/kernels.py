"""What a first layer's kernels look like, and how often chance looks the same."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.statistics.kernels import TEMPLATES

_RANDOM_KERNELS = 20_000
_KEPT_POWER = 0.9
_DEAD = 1e-2  # Of the strongest kernel's norm.
_LEAST_NORM = 1e-8


@dataclass(frozen=True)
class KernelMatch:
    """One kernel, and the template that it is most like.

    Attributes
    ----------
    index, kernel, strength
        Its channel, its weights, and their root sum of squares.
    matches
        For each template, the largest cosine with it over shifts, signs and rotations.
    template, match
        The best of those.
    chance
        The probability that one of as many random kernels as the layer has would match as well.
    shuffled
        The median best match of this kernel's own weights in random order. One large weight is
        enough to resemble a Laplace kernel, so a shape is only a finding if it beats this too.
    """

    index: int
    kernel: Array
    strength: float
    matches: dict[str, float]
    template: str
    match: float
    chance: float
    shuffled: float

    @property
    def is_beyond_chance(self) -> bool:
        """Whether `chance` is under 5%, and the match a fifth better than `shuffled`."""
        return self.chance < 0.05 and self.match > 1.2 * self.shuffled

    @property
    def centred(self) -> Array:
        """The kernel as a peak's measure: about its largest weight, symmetrised and cropped.

        A convolution learns a pattern at any offset and in any direction, but a measure is read at the
        peak alone. It keeps 90% of its squared weights, since a wider one loses the peaks near edges.
        """
        side = len(self.kernel)
        row, col = divmod(int(np.abs(self.kernel).argmax()), side)
        signed = self.kernel * np.sign(self.kernel[row, col])
        window = np.pad(signed, side // 2)[
            row : row + side // 2 * 2 + 1, col : col + side // 2 * 2 + 1
        ]
        kernel = np.mean(
            [np.rot90(w, turns) for w in (window, window.T) for turns in range(4)], axis=0
        )
        least = _KEPT_POWER * (kernel**2).sum()
        while len(kernel) > 3 and (kernel[1:-1, 1:-1] ** 2).sum() >= least:
            kernel = kernel[1:-1, 1:-1]
        return kernel


def _cosines(kernels: Array) -> Array:
    """The largest cosine similarity (kernels, templates) over shifts, signs and rotations."""
    norms = np.maximum(np.linalg.norm(kernels, axis=(1, 2)), np.finfo(float).tiny)
    columns = []
    for template in TEMPLATES.values():
        windows = np.lib.stride_tricks.sliding_window_view(kernels, template.shape, axis=(1, 2))
        rotated = np.array([template, np.rot90(template)]) / np.linalg.norm(template)
        products = np.tensordot(windows, rotated, ([3, 4], [1, 2]))
        columns.append(np.abs(products).max(axis=(1, 2, 3)))
    return np.column_stack(columns) / norms[:, None]


@cache
def _random_matches(side: int) -> Array:
    return _cosines(np.random.default_rng(0).normal(size=(_RANDOM_KERNELS, side, side))).max(axis=1)


def chance_match(side: int, count: int = 1) -> float:
    """The median of the best match among `count` kernels of independent Gaussian weights."""
    return float(np.quantile(_random_matches(side), 0.5 ** (1 / count)))


def inspect_kernels(kernels: Array) -> list[KernelMatch]:
    """Compare kernels (n, side, side) with the Laplace, Roberts and Sobel ones; strongest first.

    Dead channels are left out: those with under a hundredth of the strongest one's norm, or under 1e-8.
    """
    kernels = np.asarray(kernels, float)
    if kernels.ndim != 3 or kernels.shape[1] != kernels.shape[2] or kernels.shape[1] < 3:
        raise InputError(f"kernels must have the shape (n, side, side), not {kernels.shape}")
    random = _random_matches(kernels.shape[1])
    found = []
    norms = np.linalg.norm(kernels, axis=(1, 2))
    alive = np.flatnonzero(norms > max(_DEAD * norms.max(initial=0), _LEAST_NORM)).tolist()
    for index, kernel, cosines in zip(alive, kernels[alive], _cosines(kernels)[alive], strict=True):
        matches = dict(zip(TEMPLATES, cosines.tolist(), strict=True))
        best = list(matches)[cosines.argmax()]
        # A Monte Carlo p-value, with the Sidak correction for the number of kernels.
        p_value = ((random >= matches[best]).sum() + 1) / (len(random) + 1)
        chance = 1 - (1 - p_value) ** len(kernels)
        strength = float(np.linalg.norm(kernel))
        shuffles = np.random.default_rng(0).permuted(np.tile(kernel.ravel(), (201, 1)), axis=1)
        shuffled = float(np.median(_cosines(shuffles.reshape(-1, *kernel.shape)).max(axis=1)))
        found.append(
            KernelMatch(
                index, kernel, strength, matches, best, matches[best], float(chance), shuffled
            )
        )
    return sorted(found, key=lambda match: -match.strength)
