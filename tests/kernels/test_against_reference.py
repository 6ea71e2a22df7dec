"""The native kernels against the NumPy reference, on every back end."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import wlpeaks as wl
from helpers import EDGES, awkward_maps, boundaries, measures
from wlpeaks import _native, reference
from wlpeaks._native import MEASURES


@given(awkward_maps(), st.lists(measures, min_size=1, max_size=3), boundaries)
def test_counts_totals_and_area(device, case, chosen, boundary):
    kappa, mask = case
    edges = [EDGES[i:] for i in range(len(chosen))]
    row = _native.count_peaks(kappa, chosen, edges, mask=mask, boundary=boundary, device=device)
    expected = [
        reference.peak_counts(kappa, m, e, mask, boundary)
        for m, e in zip(chosen, edges, strict=True)
    ]
    totals = [len(reference.find_peaks(kappa, [m], mask, boundary)[0]) for m in chosen]
    areas = [reference.usable(kappa, [m], mask, boundary).sum() for m in chosen]
    assert_array_equal(row, np.concatenate([*expected, totals, areas]))


@given(awkward_maps(), st.lists(measures, min_size=1, max_size=3), boundaries)
def test_catalogue_is_identical_to_the_last_bit(device, case, chosen, boundary):
    kappa, mask = case
    found = wl.find_peaks(kappa, chosen, mask, boundary, device=device)
    expected = reference.find_peaks(kappa, chosen, mask, boundary)
    for column, wanted in zip(found.values(), expected, strict=True):
        assert_array_equal(column, wanted, strict=True)


@settings(max_examples=40)
@given(awkward_maps(), measures, measures, boundaries)
def test_joint_histograms(device, case, first, second, boundary):
    kappa, mask = case
    edges = [(EDGES[:9], EDGES[2::3]), EDGES, (EDGES[::4], EDGES)]
    chosen = [_native.Joint(first, second), "height", _native.Joint(second, first)]
    row = _native.count_peaks(kappa, chosen, edges, mask=mask, boundary=boundary, device=device)
    x, y = (
        v.astype(float) for v in reference.find_peaks(kappa, [first, second], mask, boundary)[2:]
    )
    heights = reference.peak_counts(kappa, "height", EDGES, mask, boundary)
    expected = [
        np.histogram2d(x, y, edges[0])[0].ravel(),
        heights,
        np.histogram2d(y, x, edges[2])[0].ravel(),
    ]
    assert_array_equal(row[:-6], np.concatenate(expected))


@pytest.mark.parametrize("boundary", ["drop", "periodic"])
@pytest.mark.parametrize(("shape", "dtype"), [((1100, 1001), "f4"), ((70, 9000), ">f8")])
def test_large_maps_cross_tiles_and_threads(device, rng, shape, dtype, boundary):
    kappa = rng.normal(0, 0.4, shape).astype(dtype)
    kappa[rng.integers(shape[0], size=12), rng.integers(shape[1], size=12)] = np.nan
    native, chosen = kappa.astype(kappa.dtype.newbyteorder("=")), ["roberts", "sobel_published"]
    expected = np.concatenate(
        [reference.peak_counts(native, m, EDGES, None, boundary) for m in chosen]
    )
    assert expected.sum() > 10_000
    for threads in (1, 2, 5):
        assert_array_equal(
            wl.peak_counts(kappa, chosen, EDGES, None, boundary, threads, device), expected
        )
    found = wl.find_peaks(kappa, "sobel", None, boundary, threads=3, device=device)
    for column, wanted in zip(
        found.values(), reference.find_peaks(native, ["sobel"], None, boundary), strict=True
    ):
        assert_array_equal(column, wanted)


@pytest.mark.parametrize("measure", MEASURES)
def test_maps_of_a_batch_do_not_touch(device, rng, measure):
    maps = rng.normal(0, 0.4, (3, 4, 37, 45)).astype("f4")
    maps[1, 2, 0], maps[0, 1, -1] = np.nan, 50
    masks = rng.random(maps.shape) > 0.003
    for mask in (None, masks, masks[0, 0], masks[:, :1]):
        full = np.broadcast_to(True if mask is None else mask, maps.shape)
        expected = [
            reference.peak_counts(maps[i], measure, EDGES, full[i]) for i in np.ndindex(3, 4)
        ]
        counts = wl.peak_counts(maps, measure, EDGES, mask, device=device)
        assert counts.dtype == np.int64 and counts.any()
        assert_array_equal(counts, np.reshape(expected, (3, 4, -1)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("bins", [1, 2, 7, 22, 90, 1000, 20_000])
def test_values_on_and_beside_uneven_edges(device, rng, dtype, bins):
    edges = 0.1 + np.cumsum(rng.uniform(0.1, 1, bins + 1)) / (bins + 2)
    edges[::2] = edges[::2].astype("f4")
    near = np.append(edges[:300], edges[-1]).astype(dtype)
    values = np.concatenate([near, np.nextafter(near, 0), np.nextafter(near, 2)])
    kappa = np.zeros((3, 2 * len(values) + 1), dtype)
    kappa[1, 1::2] = values
    expected = np.histogram(values.astype(float), edges)[0]
    assert_array_equal(wl.peak_counts(kappa, "height", edges, device=device), expected)


def test_edges_beyond_the_range_of_float32(device, rng):
    kappa = rng.normal(size=(40, 40)).astype("f4")
    kappa[5, 5], kappa[20, 20] = 3e38, 1e31
    for edges in ([-np.inf, 1, np.inf], [-1e300, 1e-300, 1e300], [1e39, 1e40]):
        for measure in ("height", "laplace2"):
            expected = reference.peak_counts(kappa, measure, edges)
            assert_array_equal(wl.peak_counts(kappa, measure, edges, device=device), expected)


def test_the_densest_pattern_and_the_largest_kernel(device, rng):
    kappa = rng.random((130, 192), "f4")
    kappa[::2, ::2] += 2
    counts = wl.peak_counts(kappa, "height", [0, 9], boundary="periodic", device=device)
    assert counts.tolist() == [kappa.size // 4]
    kernel = rng.normal(size=(63, 63))
    kappa[100, 150] = np.nan
    found = wl.find_peaks(kappa, kernel, device=device)["kernel"]
    assert_array_equal(found, reference.find_peaks(kappa, [kernel])[2])


@settings(max_examples=50)
@given(awkward_maps(), st.integers(1, 11))
def test_degrade(device, case, factor):
    kappa, mask = case
    factor = min(factor, *kappa.shape)
    result = wl.degrade(kappa, factor, mask=mask, device=device)
    assert_array_equal(result, reference.degrade(kappa, factor, mask), strict=True)


@settings(max_examples=50)
@given(awkward_maps(), st.integers(0, 20), boundaries)
def test_smooth(device, case, radius, boundary):
    kappa, mask = case
    taps = np.exp(-np.arange(radius + 1) / 4)
    maps = np.stack([kappa, np.ones_like(kappa), kappa[::-1], kappa[::-1]])
    result = _native.smooth(maps, taps, mask=mask, boundary=boundary, device=device)
    assert_array_equal(
        result, [reference.smooth(m, taps, mask, boundary) for m in maps], strict=True
    )


def test_transforms_of_a_large_map(device, rng):
    kappa = rng.normal(size=(1031, 1100)).astype("f4")
    kappa[500, 7] = np.nan
    swapped, taps = kappa.astype(">f4"), np.array([1, 0.5, 0.1])
    assert_array_equal(
        wl.degrade(swapped, 3, threads=3, device=device), reference.degrade(kappa, 3)
    )
    assert_array_equal(
        _native.smooth(swapped, taps, threads=3, device=device), reference.smooth(kappa, taps)
    )
    noisy = wl.add_shape_noise(swapped, 1, 0.5, 1, seed=4, threads=3, device=device)
    assert_allclose(noisy, kappa + reference.unit_noise(kappa.shape, 4), atol=5e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_noise_follows_its_key(device, dtype):
    seed = 2**63 + 12345
    keys = {"model": 7, "realisation": 11, "draw": 3}
    noise = wl.add_shape_noise(np.zeros((2, 33, 47), dtype), 1, 0.5, 1, seed, **keys, device=device)
    assert noise.dtype == dtype
    # The kernels' float32 series are good to a few parts in 1e7 of values up to 5.
    assert_allclose(
        noise, [reference.unit_noise((33, 47), seed, 7, r, 3) for r in (11, 12)], atol=3e-6
    )
    _native.cap_instruction_set("baseline")
    assert_array_equal(
        noise, wl.add_shape_noise(np.zeros((2, 33, 47), dtype), 1, 0.5, 1, seed, **keys)
    )


@settings(max_examples=40)
@given(awkward_maps(), measures, boundaries)
def test_fused_noise_equals_unfused(device, case, measure, boundary):
    kappa, mask = case
    maps = np.stack([kappa, kappa[::-1]])
    noise = _native.Noise(wl.Draws.of(77, 5, [2, 1, 2], [0, 0, 9], [1, 0, 1]).keys, 77, 0.3)
    how = {"mask": mask, "boundary": boundary}
    fused = _native.count_peaks(maps, [measure], [EDGES], noise=noise, device=device, **how)
    assert_array_equal(
        fused, _native.count_peaks(_native.add_noise(maps, noise), [measure], [EDGES], **how)
    )


@settings(max_examples=60)
@given(awkward_maps(), st.lists(measures, min_size=1, max_size=3), boundaries, st.booleans())
def test_minima_and_weights_share_a_pass_with_maxima(device, case, chosen, boundary, is_weighted):
    kappa, mask = case
    weights = np.random.default_rng(kappa.size).uniform(0.5, 2, kappa.shape).astype("f4")
    plain = reference.degrade(kappa, 1) * (weights if is_weighted else 1)
    signs = [(-1) ** (i + len(chosen)) for i in range(len(chosen))]
    row = _native.count_peaks(
        kappa,
        [m if sign > 0 else _native.Minima(m) for m, sign in zip(chosen, signs, strict=True)],
        [EDGES] * len(chosen),
        mask=mask,
        boundary=boundary,
        weights=_native.Weights.of(weights) if is_weighted else None,
        device=device,
    )
    expected = [
        reference.peak_counts(sign * plain, m, EDGES, mask, boundary)
        for m, sign in zip(chosen, signs, strict=True)
    ]
    assert_array_equal(_native.split_counts(row, len(chosen))[0], np.concatenate(expected))


@settings(max_examples=40)
@given(awkward_maps(), measures, st.integers(0, 20), boundaries, st.booleans())
def test_fused_smoothing_equals_unfused(device, case, measure, radius, boundary, is_noisy):
    kappa, mask = case
    maps = np.stack([kappa, np.zeros_like(kappa), kappa[::-1]])
    noise = _native.Noise(wl.Draws.of(1, 2, [3, 4, 5]).keys, 1, 0.3) if is_noisy else None
    taps = np.exp(-np.arange(radius + 1.0))
    weights = np.random.default_rng(radius).uniform(2, 4, kappa.shape).astype("f4")
    how = {
        "measures": [measure, _native.Minima(measure)],
        "edges": [EDGES] * 2,
        "boundary": boundary,
    }
    fused = _native.count_peaks(
        maps,
        **how,
        mask=mask,
        noise=noise,
        taps=taps,
        weights=_native.Weights.of(weights),
        device=device,
    )
    noisy = _native.add_noise(maps, noise) if is_noisy else maps
    smoothed = np.array([reference.smooth(m, taps, mask, boundary) for m in noisy])
    assert_array_equal(fused, _native.count_peaks(smoothed * weights, **how))


@pytest.mark.parametrize(("count", "bins"), [(1, 1), (37, 2), (700, 9), (0, 4), (40, 150)])
def test_chi2(device, rng, count, bins):
    factors = np.triu(rng.normal(size=(6, bins, bins)))
    means, data = rng.normal(size=(6, bins)), rng.normal(size=(count, bins))
    factors[4], means[4] = factors[1], means[1]
    best, lowest, every = _native.chi2(
        data, means, factors, keep_all=True, threads=2, device=device
    )
    expected = (np.einsum("tij,ntj->nti", factors, data[:, None] - means) ** 2).sum(axis=2)
    assert_allclose(every, expected, rtol=1e-10)
    assert_array_equal(best, every.argmin(axis=1))
    assert_array_equal(lowest, every.min(axis=1))


def centred(maps, fill, device, **how):
    placed = _native.sent(maps, None, 0)[0] if device == "cuda" else maps
    return _native.download(_native.centre(placed, fill, **how))


@settings(max_examples=40)
@given(awkward_maps(), st.booleans())
def test_centring_takes_out_the_mean_of_the_valid_pixels(device, case, is_noisy):
    kappa, mask = case
    maps = np.stack([kappa, kappa[::-1]])
    noise = _native.Noise(wl.Draws.of(1, 2, [3, 4]).keys, 1, 0.3) if is_noisy else None
    found, areas = centred(maps, np.nan, device, mask=mask, noise=noise)
    for own, area, pixels in zip(
        found, areas, _native.add_noise(maps, noise) if noise else maps, strict=True
    ):
        pixels = reference.degrade(pixels, 1, mask).astype(float)
        valid = pixels[~np.isnan(pixels)]
        assert area == valid.size
        expected = pixels - valid.sum() / max(area, 1)
        assert_allclose(own, expected, atol=1e-6 * np.abs(valid).max(initial=0))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_mean_has_the_same_bits_however_it_is_summed(device, rng, dtype):
    maps = rng.normal(3, 1, (1, 733, 801)).astype(dtype)
    maps[0, 5:9] = np.nan
    lanes = np.resize(np.append(np.nan_to_num(maps), np.zeros(4096, dtype)), (144, 32, 32, 4))
    lanes = sum(lanes.swapaxes(0, 1))
    sums = (lanes[..., 0] + lanes[..., 1]) + (lanes[..., 2] + lanes[..., 3])
    for half in (16, 8, 4, 2, 1):
        sums = sums[:, :half] + sums[:, half:]
    mean = (np.cumsum(sums, dtype=float)[-1] / (729 * 801)).astype(dtype)
    for threads in (1, 2):
        found, _ = centred(maps, 0, device, threads=threads)
        assert_array_equal(found, np.nan_to_num(maps - mean), strict=True)


def test_each_plane_of_a_stack_has_its_own_noise_map_and_stream(device, rng):
    stacks = rng.normal(size=(2, 3, 9, 14)).astype("f4")
    sigma = rng.uniform(1, 2, stacks.shape[1:]).astype("f4")
    keys = wl.Draws.of(7, 5, [2, 1, 2], [0, 0, 9], [1, 0, 1]).keys
    levels = np.array([1, 1.5, 0.5], "f4")
    found = _native.add_noise(stacks, _native.Noise(keys, 7, sigma, levels), device=device)
    for (i, plane), _ in np.ndenumerate(found[..., 0, 0]):
        key = np.array([[0, *keys[i, 1:3], keys[i, 3] + plane * 2**24]], np.uint32)
        (normals,) = _native.add_noise(np.zeros((9, 14), "f4"), _native.Noise(key, 7, 1.0))
        expected = stacks[keys[i, 0], plane] + levels[i] * (normals * sigma[plane])
        assert_array_equal(found[i, plane], expected)
