"""A quick version of the calibration in bench/inference.py, for every design of suite."""

import numpy as np
import pytest

import wlpeaks as wl
from designs import DESIGNS, World, calibration, covariance_set, nuisance, plain, steps

pytestmark = pytest.mark.filterwarnings("ignore:the emulator leaves out")


@pytest.mark.parametrize("name", DESIGNS)
def test_intervals_cover(name):
    outcome = calibration(DESIGNS[name], suites=4, truths=25, seed=3)
    score = outcome.score
    # With 100 truths and 4 suites, chance moves these shares by about 0.06 and 0.025.
    assert 0.54 < np.mean([*score.coverage(0.68).values(), score.joint_coverage(0.68)]) < 0.83
    assert np.mean([*score.coverage(0.95).values(), score.joint_coverage(0.95)]) > 0.87
    assert outcome.bad_fits == 0
    assert all(0.9 < ratio < 1.15 for ratio in outcome.widths.values())


def test_a_covariance_set_narrows_the_result(rng):
    world = World(rng, bins=60)
    modes = rng.normal(size=(60, 30))  # Strong correlations, which few maps cannot show.
    world.factor = np.linalg.cholesky(0.05 * np.eye(60) + modes @ modes.T / 30)
    suite = world.suite(world.spread(20), 3)
    extra = wl.Summaries.from_arrays([world.maps(world.centre, 1000)], {})
    y = world.mean(world.centre)
    alone, helped = (wl.Emulator(suite, covariance=c).posterior(y) for c in (None, extra))
    assert helped.std["omega_m"] < 0.95 * alone.std["omega_m"]
    with pytest.raises(wl.InputError, match="repeats the suite"):
        wl.Emulator(suite, covariance=suite.take([0]))


@pytest.mark.parametrize("column", ["on a grid", "in one simulation"])
def test_a_column_that_does_nothing_changes_nothing(rng, column):
    world = World(rng)
    points = world.spread(40)
    suite = world.suite(points, 100)
    if column == "on a grid":
        more = world.summaries(
            np.tile(points, (3, 1)), suite.values * 3, A=np.repeat([0, 1, 2], 40)
        )
    else:
        more = world.summaries(points, suite.values, w=np.r_[-0.9, -np.ones(39)])
    before, after = (wl.Emulator(s).posterior(world.mean(world.centre), 10) for s in (suite, more))
    assert after.std["S8"] == pytest.approx(before.std["S8"], rel=0.1)
    assert after.mean["S8"] == pytest.approx(before.mean["S8"], abs=0.3 * before.std["S8"])
    assert after.unconstrained == [list(more.parameters)[-1]]


def test_copies_are_noticed_without_their_groups(rng):
    world = World(rng)
    points = world.spread(30)
    suite = world.suite(points, 5)
    copied = world.summaries(points, [np.repeat(rows, 8, axis=0) for rows in suite.values])
    once, often = (wl.Emulator(s).posterior(world.mean(world.centre), 100) for s in (suite, copied))
    assert often.std["S8"] == pytest.approx(once.std["S8"], rel=0.15)


def test_steps_give_the_fisher_matrix_the_model_and_the_covariance(rng):
    case = steps(rng)
    world, emulator = case.world, wl.Emulator(case.summaries)
    theta = {"Om": 0.3, "sigma_8": 0.8}
    mean = world.mean(world.centre)
    slopes = mean * world.powers / world.centre[:, None]
    covariance = world.factor @ world.factor.T
    exact = 4 * slopes @ np.linalg.solve(covariance, slopes.T)
    assert np.linalg.inv(emulator.fisher(theta, 4)) == pytest.approx(np.linalg.inv(exact), rel=0.15)
    assert emulator.model(theta) == pytest.approx(mean, abs=0.06)
    assert emulator.covariance(theta, 4) == pytest.approx(covariance / 4, abs=0.02)
    assert emulator.residuals(mean + 1, theta, 4) == pytest.approx(np.full(16, 2), abs=0.2)
    with pytest.raises(wl.InputError, match="simulated only from"):
        emulator.model(theta | {"Om": 0.5})


def test_what_the_range_sets_is_not_a_measurement(rng, tmp_path):
    case = steps(rng)
    posterior = wl.Emulator(case.summaries).posterior(case.world.mean(case.world.centre), 0.1)
    assert posterior.as_dict()["mean"]["omega_m"] is None
    assert "omega_m not constrained (0.28 to 0.32)" in repr(posterior)
    assert "not constrained" in wl.plots.corner(posterior).axes[0].get_title()
    posterior.save_chains(tmp_path / "a")
    assert "omega_m 0.28 0.32" in (tmp_path / "a.ranges").read_text()
    assert "# omega_m is not constrained" in (tmp_path / "a.txt").read_text()

    case = plain(60, 100)(rng)
    emulator = wl.Emulator(case.summaries)
    inside, beyond = (
        emulator.posterior(case.world.mean(np.array([m, 0.8])), 4, quiet=True) for m in (0.3, 0.17)
    )
    assert not inside.unconstrained and "omega_m" in beyond.unconstrained


def test_only_one_combination_is_measured(rng):
    world = World(rng)
    world.powers = np.outer([0.5, 1], np.ones(16))
    posterior = wl.Emulator(world.suite(world.spread(60), 100)).posterior(
        world.mean(world.centre), 10
    )
    assert posterior.constrained == {"omega_m": False, "sigma_8": False, "S8": True}


def test_chi2_and_p_belong_together_and_empty_bins_count(rng):
    from scipy import stats

    world = World(rng)
    points = world.spread(30)
    counts = [np.pad(rng.poisson(10 * world.mean(p), (100, 16)), [(0, 0), (0, 1)]) for p in points]
    emulator = wl.Emulator(world.summaries(points, counts))
    y = rng.poisson(10 * world.mean(world.centre))
    usual, stray, odd = (emulator.posterior(np.r_[y, n], quiet=True) for n in (0, 1, 20))
    assert usual.p_value == pytest.approx(stats.chi2.sf(usual.chi2, usual.dof))
    assert usual.good_fit and stray.good_fit and "BAD FIT" in repr(odd)


def test_a_nuisance_that_is_not_named_is_marginalised(rng):
    case = nuisance("on a grid")(rng)
    y = case.world.mean(case.world.centre)
    whole, named = wl.Emulator(case.summaries), wl.Emulator(case.summaries, ["sigma_8", "omega_m"])
    assert list(named.posterior(y, 10).std) == ["sigma_8", "omega_m", "S8"]
    assert named.posterior(y, 10).std["omega_m"] == pytest.approx(
        whole.posterior(y, 10).std["omega_m"], rel=0.03
    )
    points = whole.region.fill(20_000)[:, :2]
    weights = np.exp((found := whole.log_likelihood(points, y, 10)) - found.max())
    width = np.sqrt(np.cov(points[:, 0], aweights=weights))
    assert width == pytest.approx(whole.posterior(y, 10).std["omega_m"], rel=0.25)
    hidden = whole.without(tuple(case.summaries.parameters[k][5] for k in ("omega_m", "sigma_8")))
    assert len(hidden.leave_one_out_errors) == 39


@pytest.mark.parametrize("make", [covariance_set, nuisance("for each map")])
def test_a_saved_emulator_gives_the_same(rng, tmp_path, make):
    case = make(rng)
    emulator = wl.Emulator(case.summaries, covariance=case.covariance)
    emulator.save(tmp_path / "a.h5")
    y = case.world.maps(case.world.centre, 1)[0]
    first, again = (
        e.posterior(y, quiet=True) for e in (emulator, wl.Emulator.load(tmp_path / "a.h5"))
    )
    assert again.mean == pytest.approx(first.mean) and again.p_value == pytest.approx(first.p_value)


@pytest.mark.parametrize(
    "name", ["200 × 3", "Four rotated copies of 10 skies", "300 × 1, for a large survey"]
)
def test_evaluate_hides_cosmologies_and_finds_the_width(rng, name, monkeypatch):
    monkeypatch.setattr("wlpeaks.workflows.evaluation._FOLDS", 3)
    monkeypatch.setattr("wlpeaks.workflows.evaluation._MOST_POSTERIORS", 150)
    score = wl.evaluate(DESIGNS[name].make(rng).summaries)
    assert (score.estimator, score.protocol) == ("emulator", "hidden")
    assert score.rmse["S8"] == pytest.approx(score.width["S8"], rel=0.25)


def test_limits_are_refused_at_once():
    with pytest.raises(wl.InputError, match="up to 8,000 bins"):
        wl.Emulator(wl.Summaries.from_arrays(np.zeros((5, 2, 9000)), {"a": range(5)}))
    with pytest.raises(wl.InputError, match="mask"):
        wl.Summaries.from_arrays([np.ma.masked_less(np.eye(3), 1)] * 2, {"a": [1, 2]})


def width_of(world, summaries, n_maps=4, covariance=None, **how):
    emulator = wl.Emulator(summaries, covariance=covariance)
    return emulator.posterior(world.mean(world.centre), n_maps, quiet=True, **how).std["omega_m"]


@pytest.mark.parametrize("labels", [{}, {"Om": [0.3], "si": [0.65]}])
def test_a_covariance_set_where_maps_scatter_less_shrinks_nothing(rng, labels):
    world = World(rng, scatter_power=3)
    suite = world.suite(world.spread(40), 100)
    extra = wl.Summaries.from_arrays([world.maps(np.array([0.3, 0.65]), 1000)], labels)
    assert width_of(world, suite, covariance=extra) == pytest.approx(
        width_of(world, suite), rel=0.1
    )


def test_scatter_may_depend_on_a_nuisance(rng):
    world = World(rng)
    points, drawn = world.spread(30), rng.uniform(-2, 2, (30, 200))
    normals = world.normals(30, 200) * np.exp(0.25 * drawn)[..., None]
    values = [world.maps(p, None, normals=own) for p, own in zip(points, normals, strict=True)]
    suite = world.summaries(points, values, A=drawn)
    low, high = (width_of(world, suite, fixed={"A": a}) for a in (-1.5, 1.5))
    assert high / low == pytest.approx(np.exp(0.75), rel=0.1)


def test_one_sky_of_each_cosmology_with_a_grid_of_nuisances(rng):
    world = World(rng)
    points = world.spread(150)
    suite = world.suite(points, 1)
    thrice = world.summaries(np.tile(points, (3, 1)), suite.values * 3, A=np.repeat([0, 1, 2], 150))
    assert width_of(world, thrice) == pytest.approx(width_of(world, suite), rel=0.2)


def test_a_cosmology_that_alone_has_a_nuisance_is_never_hidden(rng):
    case = nuisance("at one cosmology")(rng)
    assert "A_IA" in wl.evaluate(case.summaries, n_maps=100).rmse
    with pytest.raises(wl.InputError, match="A_IA varies at no other"):
        wl.Emulator(case.summaries).without((0.3, 0.8))


def test_a_rounded_constant_is_no_bad_fit_and_vectors_with_no_scatter_are_refused(rng):
    world = World(rng)
    points = world.spread(40)
    padded = [np.pad(world.maps(p, 50), [(0, 0), (0, 1)], constant_values=1 / 3) for p in points]
    emulator = wl.Emulator(world.summaries(points, padded))
    assert emulator.posterior(np.r_[world.mean(world.centre), 0.333333], 1000).good_fit
    with pytest.raises(wl.InputError, match="covariance="):
        wl.Emulator(world.summaries(points, world.mean(points)[:, None]))


def test_only_the_parameters_whose_truth_is_given_are_scored(rng):
    world = World(rng)
    emulator = wl.Emulator(world.suite(world.spread(20), 30))
    posterior = emulator.posterior(world.maps(world.centre, 1)[0], quiet=True)
    score = wl.Evaluation.of_posteriors({"sigma_8": 0.8}, [posterior])
    assert score.bias == {"sigma_8": pytest.approx(posterior.mean["sigma_8"] - 0.8)}
