"""The PDF, the l1-norm, Minkowski functionals and Betti numbers, against plain definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special

import wlpeaks as wl
from helpers import awkward_maps, boundaries, gaussian_fields
from wlpeaks import reference

# Few, on the maps' ties, at each depth of the search, too many for a byte, and unbounded.
edge_sets = st.sampled_from(
    [
        [-0.25, 0.5],
        np.linspace(-2, 2, 17),
        np.linspace(-1, 1.1, 15),
        np.geomspace(0.01, 3, 41) - 1,
        np.linspace(-3, 3, 140),
        np.linspace(-3, 3, 253),
        np.linspace(-3, 3, 254),
        np.linspace(-3, 3, 255),
        np.linspace(-3, 3, 1201),
        [-np.inf, -1e300, 0, 0.1, 1e39, np.inf],
    ]
)


def labelled(kappa, thresholds, mask=None):
    valid = reference.holds_data(kappa) & (True if mask is None else mask)
    sets = [valid & (kappa.astype(float) >= t) for t in thresholds]
    parts = [ndimage.label(inside, np.ones((3, 3)))[1] for inside in sets]
    return parts + [ndimage.label(~np.pad(inside, 1))[1] - 1 for inside in sets]


@settings(max_examples=60)
@given(awkward_maps(), edge_sets, boundaries, st.sampled_from("=>"))
def test_one_pass_serves_three_statistics(device, sample, edges, boundary, order):
    kappa, mask = sample
    stored = kappa.astype(kappa.dtype.newbyteorder(order))
    how = {"bins": edges, "mask": mask, "boundary": boundary, "device": device}
    assert_array_equal(wl.summarise(stored, "pdf", **how), reference.pdf(kappa, edges, mask))
    assert_allclose(wl.summarise(stored, "l1", **how), reference.l1(kappa, edges, mask), 1e-13)
    expected = reference.minkowski(kappa, edges, mask, boundary).ravel()
    assert_allclose(wl.summarise(stored, "minkowski", **how), expected, 1e-13)


@settings(max_examples=40)
@given(awkward_maps(), edge_sets, st.sampled_from([0, 1.5]))
def test_betti_numbers_are_scipys_labels(device, sample, edges, blur):
    kappa, mask = sample
    if blur:
        kappa = 4 * wl.smooth(kappa, blur, 1)
    if (reference.holds_data(kappa) & (True if mask is None else mask)).any():
        found = wl.summarise(kappa, "betti", edges, mask=mask, device=device)
        assert_array_equal(found, labelled(kappa, edges, mask))


def test_large_maps_give_the_same_bits_on_any_threads(rng):
    maps = rng.normal(size=(2, 300, 4500)).astype("f4")
    mask, edges = rng.random(maps.shape[1:]) > 0.1, [-2, -0.3, 0.4, 2]
    names = ["pdf", "l1", "minkowski", "betti", "moments"]
    one, three = (wl.summarise(maps, names, edges, mask=mask, threads=n) for n in (1, 3))
    assert_array_equal(one, three)
    expected = [
        f(maps[1], edges, mask).ravel() for f in (reference.pdf, reference.l1, reference.minkowski)
    ]
    assert_allclose(one[1, :-3], np.concatenate([*expected, labelled(maps[1], edges, mask)]), 1e-12)


def test_a_gaussian_field_has_its_theorys_values():
    maps, (s0, s1, _) = gaussian_fields(60, 256, 5.0)
    nu = np.linspace(-2.5, 2.5, 11)
    found = wl.summarise(maps, ["pdf", "l1", "minkowski"], nu * s0, boundary="periodic").mean(
        axis=0
    )
    pdf, l1, v0, v1, v2 = np.split(found, [10, 20, 31, 42])
    bell = np.exp(-(nu**2) / 2)
    assert_allclose(pdf / 256**2, np.diff(special.ndtr(nu)), 0.04)
    assert_allclose(l1 / 256**2, s0 * np.abs(np.diff(bell)) / np.sqrt(2 * np.pi), 0.04)
    assert_allclose(v0, special.erfc(nu / np.sqrt(2)) / 2, atol=0.003)
    theory = s1 / s0 * bell / (8 * np.sqrt(2))
    assert_allclose(v1, theory, atol=0.012 * theory.max())
    theory = (s1 / s0) ** 2 * nu * bell / (2 * (2 * np.pi) ** 1.5)
    assert_allclose(v2, theory, atol=0.04 * theory.max())


def test_rings_have_their_area_length_and_topology():
    r = np.hypot(*(np.indices((200, 300)) - [[[99.3]], [[120.6]]]))
    ring = -np.abs(r - 50)  # At -t it is 2 t wide, until it closes.
    found = wl.summarise(ring, ["minkowski", "betti"], [-60, -10])
    v0, v1, v2, b0, b1 = found.reshape(5, 2) * [[199 * 299], [4 * 199 * 299], [199 * 299], [1], [1]]
    assert_allclose([v0[1], v1[1]], [np.pi * (60**2 - 40**2), 2 * np.pi * 100], 0.005)
    assert v2[1] == 0 and list(b0) == [1, 1] and list(b1) == [0, 1]


def test_a_periodic_map_is_a_torus():
    kappa = np.zeros((9, 12))
    kappa[4] = 1
    kappa[0, 0] = kappa[-1, -1] = 2
    found = wl.summarise(kappa, "betti", [0, 1, 2], boundary="periodic")
    assert found.tolist() == [1, 2, 1, 2, 1, 0]
    assert wl.summarise(kappa, "betti", [0, 1, 2]).tolist() == [1, 3, 2, 0, 0, 0]


@settings(max_examples=30)
@given(awkward_maps(max_side=30))
def test_periodic_betti_numbers_are_gudhis(sample):
    gudhi = pytest.importorskip("gudhi")
    kappa = np.where(reference.holds_data(sample[0]), sample[0], np.nan)
    if min(kappa.shape) < 3:
        return
    torus = gudhi.PeriodicCubicalComplex(
        top_dimensional_cells=np.nan_to_num(-kappa, nan=99), periodic_dimensions=[True, True]
    )
    torus.compute_persistence()
    thresholds = [-5, -0.5, -0.25, 0, 0.25, 1]
    expected = np.transpose([torus.persistent_betti_numbers(-t, -t)[:2] for t in thresholds])
    assert_array_equal(
        wl.summarise(kappa, "betti", thresholds, boundary="periodic"), expected.ravel()
    )


def test_the_peaks_of_a_gaussian_field_have_their_theorys_heights():
    """Bond & Efstathiou (1987), eq. A1.9."""
    maps, (s0, s1, s2) = gaussian_fields(100, 256, 4.0)
    gamma, nu = s1**2 / (s0 * s2), np.linspace(-0.5, 3.5, 801)
    x, rest = gamma * nu, 1 - gamma**2
    g = (
        (x**2 - gamma**2) * (1 - special.erfc(x / np.sqrt(2 * rest)) / 2)
        + x * np.sqrt(rest / (2 * np.pi)) * np.exp(-(x**2) / (2 * rest))
        + np.exp(-(x**2) / (1 + 2 * rest))
        / np.sqrt(1 + 2 * rest)
        * (1 - special.erfc(x / np.sqrt(2 * rest * (1 + 2 * rest))) / 2)
    )
    density = (s2 / s1) ** 2 / (4 * np.pi) * np.exp(-(nu**2) / 2) / np.sqrt(2 * np.pi) * g
    expected = maps.size * (density[1:] + density[:-1]).reshape(8, -1).sum(axis=1) * 0.005 / 2
    found = wl.peak_counts(maps, "height", nu[::100] * s0, boundary="periodic").sum(axis=0)
    assert (np.abs(found - expected) < 3 * np.sqrt(expected) + 0.02 * expected).all()


@pytest.mark.parametrize("name", ["pdf", "l1", "minkowski", "betti"])
def test_wrong_settings_are_refused(name):
    for edges in ([1, 0], [0, np.nan], [np.nan], [], [[0, 1], [2, 3]]):
        with pytest.raises(wl.InputError, match="strictly increasing"):
            wl.Statistic(name, edges)
    with pytest.raises(wl.InputError, match="no minima"):
        wl.Statistic.parse(f"{name}:minima")
    with pytest.raises(wl.InputError, match="needs the edges"):
        wl.summarise(np.eye(9), name)
