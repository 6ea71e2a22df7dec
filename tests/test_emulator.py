import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import wlpeaks as wl
from wlpeaks.inference.regression import Noise, Regression
from wlpeaks.workflows.evaluation import score


class Linear:
    """y = A theta + Gaussian noise, whose posterior under a flat prior is known exactly."""

    def __init__(self, dims, models=40, realisations=1500, bins=14, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.names = ["omega_m", "sigma_8", *"abcd"][:dims]
        self.truth = np.array([0.3, 0.8, 0, 0, 0, 0])[:dims]
        self.points = self.truth + rng.uniform(-0.2, 0.2, (models, dims))
        self.slopes, self.noise = (
            rng.normal(0, 30, (dims, bins)),
            np.eye(bins) + rng.normal(0, 0.15, (bins, bins)),
        )
        self.values = [self.draw(point, realisations) for point in self.points]

    def draw(self, point, count):
        return point @ self.slopes + self.rng.normal(size=(count, len(self.noise))) @ self.noise

    def summaries(self):
        return wl.Summaries.from_arrays(
            self.values, dict(zip(self.names, self.points.T, strict=True))
        )

    def exact(self, y, n_maps):
        weighted = self.slopes @ np.linalg.inv(self.noise.T @ self.noise)
        covariance = np.linalg.inv(weighted @ self.slopes.T)
        return covariance @ weighted @ y, covariance / n_maps


@pytest.fixture(scope="module")
def linear():
    model = Linear(2)
    return model, wl.Emulator(model.summaries())


@pytest.mark.parametrize(("dims", "n_maps"), [(1, 1), (2, 1), (2, 37), (3, 10), (4, 4), (6, 4)])
def test_a_linear_gaussian_case_gives_the_exact_posterior(dims, n_maps):
    model = Linear(dims)
    y = model.draw(model.truth, n_maps).mean(axis=0)
    posterior, (mean, covariance) = (
        wl.Emulator(model.summaries()).posterior(y, n_maps),
        model.exact(y, n_maps),
    )
    sigma = np.sqrt(np.diag(covariance))
    # The covariance is estimated from 3000 maps, which fixes a width to 1.3%; emcee adds its own noise.
    assert_allclose([posterior.std[name] for name in model.names], sigma, rtol=0.06)
    assert_allclose(([posterior.mean[name] for name in model.names] - mean) / sigma, 0, atol=0.15)
    assert_allclose(
        (posterior.interval("omega_m", 0.95) - mean[0]) / sigma[0], [-1.96, 1.96], atol=0.25
    )
    assert posterior.good_fit and not posterior.at_edge


def test_the_samplers_and_the_likelihood_agree(linear):
    model, emulator = linear
    y = model.truth @ model.slopes
    grid, chain = (emulator.posterior(y, sampler=name) for name in ("importance", "emcee"))
    assert chain.std == pytest.approx(grid.std, rel=0.06)
    assert grid.mean["S8"] == pytest.approx(
        grid.weights @ (grid.samples["sigma_8"] * np.sqrt(grid.samples["omega_m"] / 0.3))
    )
    thetas = model.truth + model.rng.normal(0, 0.005, (3, 5, 2))
    exact = stats.multivariate_normal(*model.exact(y, 1)).logpdf(thetas)
    assert np.std(emulator.log_likelihood(thetas, y) - exact) < 0.1 * exact.std()
    assert emulator.log_likelihood({"omega_m": 0.9, "sigma_8": 0.8}, y) == -np.inf


def test_priors_multiply_the_likelihood(linear):
    model, emulator = linear
    y = model.truth @ model.slopes
    sigma = emulator.posterior(y).std["omega_m"]
    narrowed = emulator.posterior(y, priors={"Om": stats.norm(0.3 + sigma, sigma)})
    assert narrowed.std["omega_m"] == pytest.approx(sigma / np.sqrt(2), rel=0.02)
    assert narrowed.mean["omega_m"] == pytest.approx(0.3 + sigma / 2, abs=0.05 * sigma)
    assert emulator.posterior(y, priors={"S8": (0.8, 2)}).samples["S8"].min() >= 0.8
    for priors, message in [
        ({"h": (0, 1)}, "prior on h"),
        ({"S8": (5, 6)}, "leave nothing"),
        ({"S8": 1}, "low, high"),
    ]:
        with pytest.raises(wl.InputError, match=message):
            emulator.posterior(y, priors=priors)


def test_the_edge_and_a_bad_fit_are_reported(linear):
    model, emulator = linear
    with pytest.warns(wl.DataWarning) as caught:
        assert emulator.posterior(np.array([0.53, 0.8]) @ model.slopes).at_edge
    assert any("piles up at the edge" in str(warning.message) for warning in caught)
    unlike = model.truth @ model.slopes + 12 * np.linalg.svd(model.slopes)[2][-1]
    with pytest.warns(wl.DataWarning, match="bad fit"):
        emulator.posterior(unlike)
    p_values = [emulator.posterior(y, quiet=True).p_value for y in model.draw(model.truth, 300)]
    assert 0.01 < np.mean(np.less(p_values, 0.05)) < 0.1


@pytest.mark.parametrize("n_maps", [1, 37])
def test_coverage_with_curvature_few_maps_and_many_bins(n_maps):
    """Truths come from the prior, so intervals must cover as often as they claim."""
    rng = np.random.default_rng(1)
    powers, levels = rng.uniform(-0.5, 1.5, (2, 120)), np.geomspace(200, 0.02, 120)

    def rate(point):
        return levels * np.prod((point / [0.3, 0.8])[:, None] ** powers, axis=0)

    ranks = []
    for _ in range(6):
        points = rng.uniform([0.2, 0.6], [0.4, 1.0], (30, 2))
        summaries = wl.Summaries.from_arrays(
            [rng.poisson(rate(p), (40, 120)) for p in points],
            {"omega_m": points[:, 0], "sigma_8": points[:, 1]},
        )
        emulator = wl.Emulator(summaries)
        truths = rng.permutation(emulator.region.fill(2000))[:80]
        y = np.array([rng.poisson(n_maps * rate(p)) / n_maps for p in truths])
        ranks.append(score(emulator, y, dict(zip(emulator.names, truths.T, strict=True)), n_maps))
    result = wl.Evaluation.joined(ranks)
    assert all(0.62 < share < 0.78 for share in result.coverage(0.68).values())
    assert min(result.coverage(0.95).values()) > 0.92


def test_empty_repeated_and_tiny_bins_change_nothing(linear):
    model, emulator = linear

    def padded(rows):
        return np.column_stack([1e-12 * rows[:, :3], rows[:, 2:], 0 * rows[:, 0]])

    y = model.draw(model.truth, 1)
    other = wl.Emulator(
        wl.Summaries.from_arrays(
            [padded(rows) for rows in model.values], emulator.summaries.parameters
        )
    )
    assert other.posterior(padded(y)[0]).mean == pytest.approx(
        emulator.posterior(y[0]).mean, abs=2e-4
    )


def test_a_faulty_simulation_is_left_out():
    model = Linear(2)
    faulty = np.abs(model.points - model.truth).sum(axis=1).argmin()
    model.values[faulty] += 0.02 * model.slopes[0]
    with pytest.warns(wl.DataWarning, match="leaves out"):
        emulator = wl.Emulator(model.summaries())
    assert emulator.outliers == [model.summaries().model(faulty)]


def test_labels_that_vary_by_map_do_not_average_away():
    model = Linear(2, realisations=400)
    nuisance = [model.rng.normal(0, 0.02, 400) for _ in model.points]
    values = [
        rows + np.outer(shift, model.slopes[0])
        for rows, shift in zip(model.values, nuisance, strict=True)
    ]
    summaries = wl.Summaries(
        values, model.summaries().parameters, [np.arange(400)] * 40, labels={"bias": nuisance}
    )
    priors = {"bias": stats.norm(0, 0.02)}
    posterior = wl.Emulator(summaries).posterior(model.truth @ model.slopes, 100, priors=priors)
    assert posterior.std["omega_m"] == pytest.approx(0.02, rel=0.1)


def test_constant_and_dependent_parameters_are_not_fitted(linear):
    model, emulator = linear
    parameters = emulator.summaries.parameters | {
        "w": [-1] * 40,
        "omega_de": 1 - model.points[:, 0],
    }
    assert wl.Emulator(wl.Summaries.from_arrays(model.values, parameters)).names == [
        "omega_m",
        "sigma_8",
    ]


def test_getdist_opens_the_chains(linear, tmp_path):
    getdist = pytest.importorskip("getdist")
    posterior = linear[1].posterior(linear[0].truth @ linear[0].slopes)
    posterior.save_chains(tmp_path / "chain")
    samples = getdist.loadMCSamples(str(tmp_path / "chain"), no_cache=True)
    assert samples.mean("S8") == pytest.approx(posterior.mean["S8"], abs=1e-6)
    assert samples.paramNames.parWithName("S8").isDerived
    with pytest.raises(FileExistsError):
        posterior.save_chains(tmp_path / "chain")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the emulator leaves out")
def test_real_histograms(real_data):
    arrays = np.load(real_data / "histograms" / "massivenus_peak_heights.npz")
    summaries = wl.Summaries.from_arrays(
        arrays["counts"], {k: arrays[k] for k in ("omega_m", "sigma_8", "m_nu")}
    )
    emulated, nearest = (
        wl.evaluate(summaries, name, protocol="leave-one-out", n_maps=37)
        for name in ("emulator", "template")
    )
    assert emulated.rmse["S8"] < 0.8 * nearest.rmse["S8"]
    assert (
        0.6 < emulated.coverage(0.68)["S8"] < 0.75 and min(emulated.coverage(0.95).values()) > 0.9
    )
    surveys = arrays["independent_run"][:1998].reshape(54, 37, -1).mean(axis=1)
    independent = score(
        wl.Emulator(summaries), surveys, {"omega_m": 0.3, "sigma_8": 0.8523, "m_nu": 0}, 37
    )
    assert abs(independent.bias["S8"]) < emulated.rmse["S8"]


@pytest.mark.filterwarnings("default::wlpeaks.errors.DataWarning")
def test_fit_and_evaluate_on_the_command_line(run, grid_suite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wl.measure(grid_suite, survey=wl.Survey(1, 100), output="a.h5")
    maps = [f"{i}.fits" for i in range(12)]
    for name, kappa in zip(
        maps, wl.mock_suite([(0.3, 0.75)], 12, pixels=48, field_deg=0.8, seed=9)[0], strict=True
    ):
        wl.write_map(name, kappa)
    extras = ["--prior", "omega_m=0.3+-0.1", "--chains", "chain", "--plot", "corner.png"]
    (fit,) = json.loads(run("fit", "a.h5", *maps, "--add-noise", "--json", *extras)[0])["fits"]
    assert (
        fit["interval_95"]["S8"][0] < 0.75 < fit["interval_95"]["S8"][1] and fit["std"]["S8"] < 0.08
    )
    assert "bad fit" in run("fit", "a.h5", *maps, status=3)[1]
    assert "twice" in run("fit", "a.h5", "1.fits", "1.fits", fails=True)[1]
    report = json.loads(
        run(
            "evaluate", "a.h5", "--protocol", "leave-one-out", "--coverage-plot", "c.png", "--json"
        )[0]
    )
    assert (
        report["estimator"] == "emulator"
        and report["results"]["combined"]["coverage_95"]["S8"] > 0.8
    )
    assert all((tmp_path / name).stat().st_size for name in ("chain.txt", "corner.png", "c.png"))


def test_a_regression_whose_trend_leaves_no_features_is_least_squares(rng):
    trend = np.column_stack([np.ones(50), rng.normal(size=50)])
    targets = trend @ [[1.0], [2.0]] + rng.normal(0, 0.1, (50, 1))
    fit = Regression(trend, trend[:, 1:], targets, np.ones(50), Noise.exactly(np.full(1, 0.01)))
    np.testing.assert_allclose(fit.coefficients[:2], np.linalg.lstsq(trend, targets, rcond=None)[0])
    assert np.isfinite(fit.amplitude).all()
