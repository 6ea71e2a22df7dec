import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import wlpeaks as wl
from wlpeaks import reference
from wlpeaks.inference.scores import bootstrap_rmse_error
from wlpeaks.inference.splits import split_realisations
from wlpeaks.workflows.evaluation import train_and_test

PARAMETERS = {"omega_m": [0.2, 0.26, 0.3], "sigma_8": [0.9, 0.8, 0.7]}


def counts(rng, lengths=(60, 80, 70), bins=6):
    return [
        rng.poisson(np.linspace(20, 90, bins) * (1 + 0.1 * i), (n, bins))
        for i, n in enumerate(lengths)
    ]


def fit_of(values, **settings):
    return wl.TemplateFit(wl.Summaries.from_arrays(values, PARAMETERS), **settings)


@pytest.mark.parametrize("covariance", ["varying", "fixed"])
def test_it_is_the_papers_estimator(device, rng, covariance):
    values, y = counts(rng), np.concatenate(counts(rng))
    values[0][:, 2] = 0
    sources = values if covariance == "varying" else [values[1]] * 3
    expected = reference.chi2(y, [v.mean(axis=0) for v in values], [np.cov(v.T) for v in sources])
    fit = fit_of(values, covariance=covariance, inverse="pseudo", device=device)
    assert_allclose(fit.chi2(y), expected, rtol=1e-9)
    assert_array_equal(
        fit.predict(y)["sigma_8"], np.array(PARAMETERS["sigma_8"])[expected.argmin(axis=1)]
    )
    assert fit.predict(y.reshape(7, 30, 6))["omega_m"].shape == (7, 30)
    assert fit.predict(y[0])["omega_m"].shape == ()


def test_empty_and_duplicated_bins_change_nothing(rng):
    def padded(rows):
        return np.column_stack([rows, rows[:, 1], 0 * rows[:, 0], rows[:, 2] + rows[:, 3]])

    values, y = counts(rng), counts(rng)[1]
    fit = fit_of([padded(rows) for rows in values])
    assert_allclose(fit.chi2(padded(y)), fit_of(values).chi2(y), rtol=1e-9)
    assert set(fit.fit(padded(y)).dof) == {6}


def test_what_cannot_be_fitted_says_why(rng):
    with pytest.raises(wl.InputError, match=r"omega_m=0\.26.*6 realisation.*6 bins"):
        fit_of(counts(rng, (60, 6, 70)))
    with pytest.raises(wl.InputError, match="same values in every map"):
        fit_of([np.zeros((9, 2))] * 3)
    with pytest.raises(wl.InputError, match="nearest has omega_m=0.3.*`fiducial=`"):
        fit_of(counts(rng), covariance="fixed", fiducial=(0.31, 0.7))
    for y, message in [(np.ones(5), "6 bins"), (np.full(6, np.nan), "NaN")]:
        with pytest.raises(wl.InputError, match=message):
            fit_of(counts(rng)).predict(y)


@pytest.mark.parametrize("n_maps", [1, 37])
def test_p_values_are_uniform_for_the_true_template(rng, n_maps):
    def p_value():
        values = [rng.normal(100 * i, 1, (15, 5)) for i in range(3)]
        return fit_of(values).fit(rng.normal(100, 1, (n_maps, 5)).mean(axis=0), n_maps).p_value

    assert stats.kstest([p_value() for _ in range(500)], "uniform").pvalue > 0.01


def test_data_unlike_every_template_are_a_bad_fit(rng):
    values = [np.column_stack([rows, 0 * rows[:, 0]]) for rows in counts(rng)]
    typical, stray = values[1].mean(axis=0), np.eye(7)[6]
    match = fit_of(values).fit([typical, typical + stray, 3 * typical, typical + 50 * stray])
    assert match.good_fit.tolist() == [True, True, False, False]


def test_splits_go_by_realisation_number(rng):
    numbers = [np.arange(1, 61), np.arange(80, 0, -1), np.arange(11, 81)]
    train, test = train_and_test(
        wl.Summaries.from_arrays(counts(rng), PARAMETERS, numbers), "held-out"
    )
    assert not set(np.concatenate(train.realisations)) & set(np.concatenate(test.realisations))
    assert (train.n_maps + test.n_maps, len(test.values[1])) == (210, 24)
    running = [np.arange(100 * i, 100 * i + 100) for i in range(9)]
    held_out = split_realisations(running, [0.3])[0]
    assert all(28 <= np.isin(part, held_out).sum() <= 32 for part in running)


def test_the_papers_protocol_flatters_pure_noise(rng):
    summaries = wl.Summaries.from_arrays(rng.normal(size=(3, 40, 20)), PARAMETERS)
    honest, flattered = (
        wl.evaluate(summaries, "paper", protocol=p).rmse["sigma_8"] for p in ("held-out", "paper")
    )
    assert flattered < 0.6 * honest


def test_scores():
    score = wl.Evaluation.of(
        {"omega_m": 0.3, "sigma_8": 1}, {"omega_m": [0.3, 0.3], "sigma_8": [1.3, 0.9]}
    )
    assert score.rmse == pytest.approx({"omega_m": 0, "sigma_8": 0.05**0.5, "S8": 0.05**0.5})
    assert score.bias["sigma_8"] == pytest.approx(0.1)


@pytest.mark.parametrize("decimals", [0, 9])
def test_bootstrap_errors_match_the_large_sample_formula(rng, decimals):
    errors = rng.normal(0, 3, 2000).round(decimals)
    expected = (errors**2).std() / np.sqrt(2000) / (2 * np.sqrt(np.mean(errors**2)))
    assert bootstrap_rmse_error(errors) == pytest.approx(expected, rel=0.03)


def test_steepness_recovers_mock_cosmologies(summaries):
    score = wl.evaluate(summaries.select("roberts"), "template", protocol="held-out")
    assert (score.errors["sigma_8"] == 0).mean() > 0.9
