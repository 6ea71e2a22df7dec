"""The scattering transform, against sums at full resolution and against theory."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import wlpeaks as wl


def wavelets(scale, orientations=4):
    """In real space, from the formula."""
    y, x = np.mgrid[-8 * scale : 8 * scale + 1, -8 * scale : 8 * scale + 1]
    sigma, slant = 0.8 * scale, 4 / orientations
    for angle in np.arange(orientations) * np.pi / orientations:
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        envelope = np.exp(-(along**2 + (slant * across) ** 2) / (2 * sigma**2))
        wave = np.exp(0.75j * np.pi * along / scale)
        beta = (wave * envelope).sum() / envelope.sum()
        yield (wave - beta) * envelope * slant / (2 * np.pi * sigma**2)


def plainly(kappa, scales, boundary, orientations=4):
    valid, margin = np.isfinite(kappa), 16 * scales[-1]
    mode = "wrap" if boundary == "periodic" else "constant"
    field = np.pad(np.nan_to_num(kappa - np.nanmean(kappa)), margin, mode)
    valid = np.pad(valid, margin)

    def moduli(fields, scale):
        bank = list(wavelets(scale, orientations))
        return np.abs([signal.fftconvolve(f, psi, "same") for f in fields for psi in bank])

    first = {scale: moduli([field], scale) for scale in scales}
    s1 = {scale: first[scale][:, valid].mean() for scale in scales}
    ratios = [moduli(first[a], b)[:, valid].mean() / s1[a] for a, b in combinations(scales, 2)]
    return np.array([*s1.values(), *ratios])


@pytest.mark.parametrize(
    ("shape", "boundary", "is_masked", "orientations"),
    [
        ((128, 128), "periodic", False, 4),
        ((131, 102), "periodic", False, 8),
        ((131, 102), "drop", False, 4),
        ((128, 140), "drop", True, 5),
    ],
)
def test_it_is_the_plain_transform(rng, shape, boundary, is_masked, orientations):
    kappa = np.exp(3 * wl.smooth(rng.normal(size=shape), 1, 1, boundary="periodic")).astype("f4")
    if is_masked:
        kappa[np.hypot(*(np.indices(shape) - 50)) < 25] = np.nan
    statistic = wl.Statistic("scattering", [1, 2, 4], orientations=orientations)
    found = wl.summarise(kappa, statistic, boundary=boundary)
    # Responses are sampled every 2^j pixels, which costs most at an edge.
    tolerance = 0.005 if boundary == "periodic" else 0.02
    assert_allclose(found, plainly(kappa, [1, 2, 4], boundary, orientations), tolerance)


def test_white_noise_has_the_mean_modulus_of_a_complex_gaussian(rng):
    found = wl.summarise(rng.normal(size=(20, 256, 256)), "scattering", boundary="periodic").mean(
        axis=0
    )
    power = [np.mean([(np.abs(psi) ** 2).sum() for psi in wavelets(scale)]) for scale in (2, 4, 8)]
    assert_allclose(found[1:4], np.sqrt(np.pi * np.array(power)) / 2, 0.01)
    assert len(found) == 10


def test_a_map_has_the_same_bits_in_any_batch_and_instruction_set(rng, device):
    maps = rng.normal(size=(5, 40, 44)).astype("f4")
    maps[3, 5:9] = np.nan
    together = wl.summarise(maps, "scattering", device=device)
    assert_array_equal(
        together, [wl.summarise(kappa, "scattering", device=device) for kappa in maps]
    )


def test_a_mask_counts_the_same_on_and_off_the_samples(rng):
    kappa, stripes = rng.normal(size=(128, 128)), np.indices((128, 128))[0] % 8
    on, off = (wl.summarise(kappa, "scattering", mask=stripes != row) for row in (0, 3))
    assert_allclose(on, off, 0.1)
    with pytest.raises(wl.InputError, match="twice as wide"):
        wl.summarise(kappa, "scattering", [1, 128])


def test_maps_with_nothing_in_them():
    assert_array_equal(wl.summarise(np.ones((9, 9)), "scattering"), [0, 0, 0])
    assert np.isnan(wl.summarise(np.full((9, 9), np.nan), "scattering")).all()


@pytest.mark.parametrize("scales", [[1, 3], [2, 1], [0.5], [2048], []])
def test_other_scales_are_refused(scales):
    with pytest.raises(wl.InputError, match="powers of two"):
        wl.Statistic("scattering", scales)
