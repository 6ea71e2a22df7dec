"""Each statistic beside another group's code, on real N-body maps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

import wlpeaks as wl


@pytest.fixture(params=["columbia_256", "ramses_350", "massivenus_320", "kappatng_512"])
def kappa(request, real_data):
    return wl.read_map(real_data / "maps" / f"{request.param}.fits").data.astype(float)


def levels(kappa):
    return np.quantile(kappa, [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])


def test_the_pdf_and_moments_are_numpys_and_scipys(kappa):
    assert_array_equal(
        wl.summarise(kappa, "pdf", levels(kappa)), np.histogram(kappa, levels(kappa))[0]
    )
    assert_allclose(wl.summarise(kappa, "moments"), stats.moment(kappa.ravel(), [2, 3, 4]), 1e-10)


def test_the_top_hat_is_astropys(kappa):
    from astropy.convolution import Tophat2DKernel, convolve

    kappa[40:60, 90:95] = np.nan
    expected = convolve(kappa, Tophat2DKernel(4), fill_value=np.nan, preserve_nan=True)
    assert_allclose(wl.smooth(kappa, 4, 1, "tophat"), expected, atol=1e-14)


def test_aperture_mass_is_lenspacks(kappa):
    filters = pytest.importorskip("lenspack.image.filters")
    inner = np.s_[20:-20, 20:-20]
    expected = filters.aperture_mass(kappa, 4, "jbj04")[inner]
    for found in (
        wl.smooth(kappa, 4, 1, "aperture"),
        wl.aperture_mass(wl.shear_of(kappa), 4, 1).real,
    ):
        # Theirs is cut sooner, and so is not quite compensated.
        assert_allclose(found[inner], expected, atol=0.02 * expected.std())


def test_the_starlet_l1_norm_is_that_of_wl_stats_torch(kappa):
    torch = pytest.importorskip("torch")
    theirs = pytest.importorskip("wl_stats_torch").WLStatistics(
        n_scales=4, device=torch.device("cpu")
    )
    # The two treat edges differently, so there is nothing near them.
    image = np.pad(kappa, 40)
    transform = theirs.compute_wavelet_transform(torch.tensor(image), torch.ones(image.shape))
    noise = transform["noise_levels"][:, 100, 100].numpy()
    norms = theirs.compute_wavelet_l1_norms(10, min_snr=-0.05, max_snr=0.15)[1]
    for name, sigma, expected in zip(
        ["2:starlet", "4:starlet", "8:starlet", "8:coarse"], noise, norms, strict=True
    ):
        found = wl.summarise(image, f"l1@{name}", np.linspace(-0.05, 0.15, 11) * sigma, 1) / sigma
        assert_allclose(found, expected.numpy(), 1e-4, 1e-4)


def test_minkowski_functionals_are_scikit_images(kappa):
    measure = pytest.importorskip("skimage.measure")
    thresholds = levels(kappa)
    image = np.pad(kappa, 1, constant_values=-1)
    cells = (len(image) - 1) ** 2
    v0, v1, v2 = wl.summarise(image, "minkowski", thresholds).reshape(3, -1) * cells
    assert_allclose(v0, [(image >= t).sum() for t in thresholds])
    assert_allclose(4 * v1, [measure.perimeter_crofton(image >= t, 4) for t in thresholds])
    assert_allclose(v2, [measure.euler_number(image >= t, 2) for t in thresholds], atol=1e-9)


def test_betti_numbers_are_gudhis(kappa):
    complex_ = pytest.importorskip("gudhi").CubicalComplex(top_dimensional_cells=-kappa)
    complex_.compute_persistence()
    expected = [complex_.persistent_betti_numbers(-t, -t)[:2] for t in levels(kappa)]
    assert_array_equal(wl.summarise(kappa, "betti", levels(kappa)), np.transpose(expected).ravel())
    assert expected[3][0] == ndimage.label(kappa >= levels(kappa)[3], np.ones((3, 3)))[1]


def test_scattering_is_kymatios(kappa):
    frontend = pytest.importorskip("kymatio.scattering2d.frontend.numpy_frontend")
    # It leaves out the rim of its result, so the map is a tile that fills the rest four times.
    tile = kappa[:128, :128]
    transform = frontend.ScatteringNumPy2D(4, (256, 256), L=4, pre_pad=True, out_type="list")
    paths = transform(np.pad(tile, (0, 160), "wrap"))
    mean = {j: np.mean([p["coef"] for p in paths if p["j"] == j]) for j in {p["j"] for p in paths}}
    del mean[()]
    expected = [
        mean[j] / (mean[j[:1]] if j[1:] else 1) for j in sorted(mean, key=lambda j: (len(j), j))
    ]
    found = wl.summarise(np.tile(tile, (2, 2)), "scattering", boundary="periodic")
    assert_allclose(found, expected, 0.01)
