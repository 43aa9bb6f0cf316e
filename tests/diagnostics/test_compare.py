import numpy as np
import pytest
import scoringrules
from scipy import stats

import quantrecal as qr

RNG = np.random.default_rng(0)
MEAN = RNG.normal(size=500)
Y = RNG.normal(MEAN)
RIGHT, OFF = qr.Normal(mean=MEAN, sd=1), qr.Normal(mean=MEAN + 0.3, sd=2)


def by_hand(mean, sd):
    lower, upper = stats.norm.interval(0.9, mean, sd)
    return {
        "mse": (Y - mean) ** 2,
        "coverage": 1.0 * ((lower <= Y) & (upper >= Y)),
        "width": upper - lower,
        "smis": scoringrules.interval_score(Y, lower, upper, 0.1) / abs(Y).mean(),
        "crps": scoringrules.crps_normal(Y, mean, sd),
        "log_score": -stats.norm.logpdf(Y, mean, sd),
        "kl": np.log(sd) + (1 + (mean - MEAN) ** 2) / (2 * sd**2) - 0.5,
    }


def test_scores_and_paired_errors_match_other_libraries():
    row = qr.compare(Y, {"right": RIGHT, "off": OFF}, level=0.9, truth=RIGHT).loc["off"]
    baseline = by_hand(MEAN, 1)
    for name, values in by_hand(MEAN + 0.3, 2).items():
        expected = values.mean(), stats.sem(values), stats.sem(values - baseline[name])
        assert tuple(row[[name, f"{name}_se", f"{name}_diff_se"]]) == pytest.approx(expected)


def test_weights_act_as_repeats():
    repeats = np.arange(len(Y)) % 3
    rows = np.arange(len(Y)).repeat(repeats)
    weighted = qr.compare(Y, {"off": OFF}, sample_weight=repeats)
    repeated = qr.compare(Y[rows], {"off": OFF[rows]})
    np.testing.assert_allclose(weighted.loc[:, :"log_score"], repeated.loc[:, :"log_score"])


def test_masses_are_not_ranked_against_densities():
    y = np.random.default_rng(1).poisson(3, 200)
    normal = qr.Normal(mean=3, sd=1.7)
    forecasts = {
        "samples": qr.GlobalRecalibrator(smooth=False).fit(normal, y).predict_dist(normal),
        "poisson": qr.Poisson(mean=3),
        "normal": normal,
        "censored": qr.Censored(normal, low=0),
        "spread": qr.NegativeBinomial(mean=3, size=2),
    }
    table = qr.compare(y, forecasts)
    assert table["log_score"].dropna().index.tolist() == ["poisson", "spread"]
    assert np.isfinite(table["crps"]).all()


def test_an_impossible_outcome_is_an_infinite_log_score():
    table = qr.compare([0.5, -1, 2], {"gamma": qr.Gamma(mean=1, shape=2)})
    assert table["log_score"].item() == np.inf
    assert table["coverage"].item() == pytest.approx(2 / 3)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="the forecast 'short' has 10"):
        qr.compare(Y, {"short": OFF[:10]})
    with pytest.raises(TypeError, match="must name"):
        qr.compare(Y, [RIGHT, OFF])


def test_a_model_in_place_of_its_forecast_is_told_the_way():
    x = np.arange(50.0)
    model = qr.recalibrate(np.sqrt, x, x, qr.GlobalRecalibrator())
    with pytest.raises(TypeError, match=r"'after' is a model.*predict_dist"):
        qr.compare(x, {"after": model})
