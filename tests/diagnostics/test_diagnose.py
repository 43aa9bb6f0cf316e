import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression

import quantrecal as qr
from quantrecal.diagnostics.columns import bin_column

STANDARD = qr.Normal(mean=0, sd=1)


def table(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(0, 10, rows), "b": rng.normal(size=rows)})
    X["shop"] = rng.choice(["east", "north", "west"], rows)
    return X, rng.normal(size=rows)


def first(diagnosis):
    return diagnosis.findings.query("where != 'Overall'").iloc[0]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda e: e + 0.5, "the model predicts too low, by 0.5 sd"),
        (lambda e: e - 50, "the model predicts too high, by over 1.5 sd"),
        (lambda e: e * 1.4, "the intervals are too narrow"),
        (lambda e: e * 100, "the intervals are too narrow"),
        (lambda e: e * 0.7, "the intervals are too wide"),
        (lambda e: -stats.norm.logsf(e) - 1, "the lower tail is too long"),
        (
            lambda e: stats.t.ppf(stats.norm.cdf(e), 3) / 3**0.5,
            "the forecast is too wide in the middle, though not in the tails",
        ),
        (lambda e: np.where(e > 1.5, e + 0.5, e), "the upper tail is too short"),
        (lambda e: np.where(abs(e) < 1, np.sign(e) * 0.55, e), "the forecast has the wrong shape"),
    ],
)
def test_a_fault_everywhere_is_named_once(spoil, words):
    X, e = table()
    diagnosis = qr.diagnose(STANDARD, X, spoil(e))
    assert diagnosis.calibrated is False
    assert diagnosis.findings["where"].tolist() == ["Overall"]
    assert diagnosis.findings["fault"][0].split(" (")[0] == words
    assert words in str(diagnosis)


def test_overdispersed_counts_with_the_right_mean_are_not_called_biased():
    y = np.random.default_rng(0).negative_binomial(1, 1 / 4, 4000)
    fault = qr.diagnose(qr.Poisson(mean=3), None, y).findings["fault"].item()
    assert fault.endswith("outcomes fall below the predicted median; the intervals are too narrow")


def test_a_significant_but_small_fault_is_let_pass():
    X, e = table(60_000)
    diagnosis = qr.diagnose(STANDARD, X, 1.04 * e + 0.04)
    assert diagnosis.frosini.pvalue < 1e-6
    assert diagnosis.calibrated is True
    assert diagnosis.findings.empty


@pytest.mark.parametrize(
    ("shift", "factor", "words"),
    [
        (0.05, 1.1, "Calibrated"),
        (0.3, 1, "predicts too low"),
        (-0.3, 1, "predicts too high"),
        (0, 1.3, "too narrow"),
    ],
)
def test_a_large_but_unproven_fault_leaves_the_verdict_undecided(shift, factor, words):
    quantiles = np.random.default_rng(0).permutation(stats.norm.ppf((np.arange(60) + 0.5) / 60))
    diagnosis = qr.diagnose(STANDARD, None, shift + factor * quantiles)
    assert diagnosis.calibrated is (True if words == "Calibrated" else None)
    assert words in diagnosis.verdict.splitlines()[0]
    assert ("<strong>Undecided." in diagnosis.to_html()) == (diagnosis.calibrated is None)


def test_the_numbers_of_a_finding_are_those_of_the_rows_that_it_names():
    X, e = table()
    y = e - 1.0 * (X["a"] > 7)
    diagnosis = qr.diagnose(STANDARD, X, y)
    finding = first(diagnosis)
    assert finding["where"] == "a above 7"
    hits = abs(y[X["a"] > 7]) < stats.norm.ppf(0.975)
    assert (finding["rows"], finding["coverage"]) == pytest.approx((len(hits), hits.mean()))
    exact = stats.binomtest(hits.sum(), len(hits)).proportion_ci(method="wilson")
    assert (finding["coverage_low"], finding["coverage_high"]) == pytest.approx(exact, abs=2e-3)
    assert diagnosis.frosini == pytest.approx(qr.frosini_test(qr.pit(y, STANDARD)))


def test_two_separate_faults_are_both_reported_and_echoes_are_not():
    X, e = table(6000)
    X["twin"] = 2 * X["a"] + X["b"] / 3
    y = e * np.where(X["shop"] == "west", 0.6, 1) + 1.0 * (X["a"] > 8)
    where = set(qr.diagnose(STANDARD, X, y).findings["where"])
    assert {"a above 8", "shop = west"} <= where
    assert not any("twin" in text for text in where)


def test_a_fault_that_no_single_feature_shows_is_found_in_a_box():
    X, e = table(8000)
    y = e + 0.8 * np.sign(X["a"] - 5) * np.sign(X["b"])
    where = first(qr.diagnose(qr.Normal(mean=0, sd=y.std()), X, y))["where"]
    assert where.startswith("a ")
    assert " and b " in where


def test_missing_values_dates_and_ordered_levels_are_places():
    X, e = table()
    odd = (X["a"] > 8).to_numpy()
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta((100 * X["a"]).round(), "D")
    grades = pd.cut(X["a"], [0, 5, 8, 9, 10], labels=["low", "mid", "high", "top"])
    for column, words in [
        (X["b"].mask(odd), "c missing"),
        (X["shop"].mask(odd), "c missing"),
        (pd.Series(odd), "c = True"),
        (pd.Series(odd, dtype="Int64"), "c = 1"),
        (grades, "c from high to top"),
        (days, "c above 2026-0"),
        (days.dt.to_period("M"), "c above 2026-0"),
        (np.where(odd, "9999-12-31", "2024-01-01").astype("datetime64[s]"), "c = 9999-12-31"),
        (pd.Series(pd.to_datetime(1 * odd, unit="D")).dt.tz_localize("Japan"), "c = 1970-01-02"),
        (days - days.min(), "c above 800 days"),
        (pd.Series(odd + 10**15), "c = 1,000,000,000,000,001"),
        (pd.Series([date(2024, 1, 1) if each else 0.5 for each in odd]), "c = 2024-01-01"),
    ]:
        assert first(qr.diagnose(STANDARD, {"c": column}, e + odd))["where"].startswith(words)


def test_a_column_of_lists_is_no_place():
    X, e = table()
    y = e + (X["a"] > 8)
    found = qr.diagnose(STANDARD, X.assign(tags=[[row] for row in range(len(X))]), y)
    assert first(found)["where"] == first(qr.diagnose(STANDARD, X, y))["where"]


def test_groups_come_as_labels_names_or_a_dict():
    X, e = table()
    store = np.arange(len(X)) % 30
    y = e + 1.5 * (store == 7)
    for groups, words in [
        (store, "group = 7"),
        (store.astype(float), "group = 7"),
        (store.astype(str).tolist(), "group = 7"),
        ({"store": pd.Series(store)}, "store = 7"),
        ("store", "store = 7"),
        (["shop", "store"], "store = 7"),
    ]:
        found = qr.diagnose(STANDARD, X.assign(store=store), y, groups=groups)
        assert first(found)["where"] == words


def test_without_features_it_looks_along_the_forecast():
    X, e = table()
    by_mean = qr.diagnose(qr.Normal(mean=X["b"], sd=1), None, X["b"] / 2 + e)
    assert first(by_mean)["where"].startswith("prediction ")
    by_sd = qr.diagnose(qr.Normal(mean=0, sd=np.exp(X["b"] / 2)), y=e)
    assert first(by_sd)["where"].startswith("predicted spread ")


def test_rows_are_never_grouped_by_their_outcome():
    X, e = table()
    assert qr.diagnose(STANDARD, X.assign(y=e, minus_exp=-np.exp(e)), "y").calibrated
    with pytest.raises(ValueError, match="restates y"):
        qr.diagnose(STANDARD, X, e, groups=e)


def test_order_library_and_the_weights_scale_change_nothing():
    X, _ = table()
    rng = np.random.default_rng(1)
    rate, weights = 1 + X["a"].to_numpy() / 5, rng.uniform(0.5, 2, len(X))
    y = rng.poisson(rate * np.where(X["b"] > 0.5, 1.6, 1))
    expected = qr.diagnose(qr.Poisson(mean=rate), X, y, sample_weight=weights)
    assert not expected.calibrated
    mix = rng.permutation(len(X))
    other = pl.DataFrame(X.iloc[mix].to_dict("list"))
    again = qr.diagnose(qr.Poisson(mean=rate[mix]), other, y[mix], sample_weight=8 * weights[mix])
    assert again.verdict == expected.verdict == pickle.loads(pickle.dumps(expected)).verdict


def test_rows_that_differ_only_within_their_bins_get_the_same_draws_in_any_order():
    rng = np.random.default_rng(0)
    rate = rng.uniform(0.5, 3, 600)
    y, mix = rng.poisson(rate), rng.permutation(len(rate))
    expected = qr.diagnose(qr.Poisson(mean=rate), rate, y).frosini.statistic
    assert qr.diagnose(qr.Poisson(mean=rate[mix]), rate[mix], y[mix]).frosini.statistic == expected


def test_rows_without_weight_do_not_count():
    X, e = table()
    odd = X["a"] > 8
    assert qr.diagnose(STANDARD, X, e + 3 * odd, sample_weight=~odd).calibrated


def test_scipy_distributions_and_arrays_are_read():
    X, e = table()
    found = qr.diagnose(stats.norm(np.zeros(len(X)), 1), X[["b", "a"]].to_numpy(), e + (X["a"] > 7))
    assert first(found)["where"] == "x1 above 7"


@pytest.fixture(scope="module")
def fanned():
    X, e = table(9000)
    X, y = X[["a", "b"]], X["b"] + e * (0.3 + X["a"] / 5)
    train, calibration, test = ((X[j::3], y[j::3]) for j in range(3))
    return LinearRegression().fit(*train), calibration, test


def test_local_recalibration_passes_where_raw_and_global_fail(fanned):
    fit, calibration, test = fanned
    raw = qr.diagnose(fit, *test)
    assert first(raw)["where"].startswith("a ")
    assert "dispersion" in raw.verdict
    assert raw.before is None
    few = (part[:300] for part in calibration)
    assert not qr.diagnose(qr.recalibrate(fit, *few, qr.GlobalRecalibrator()), *test).calibrated
    model = qr.recalibrate(fit, *calibration, qr.LocalRecalibrator(fraction=0.1), features=["a"])
    local = qr.diagnose(model, *test, groups="b")
    assert local.calibrated
    assert not local.before.calibrated


def test_calibration_rows_are_refused(fanned):
    fit, (X, y), (X_new, y_new) = fanned
    model = qr.recalibrate(fit, X[:400], y[:400], qr.GlobalRecalibrator())
    again = qr.GlobalRecalibrator().fit(model.predict_dist(X_new), y_new)
    for arguments in [
        (model, X[:400], y[:400]),
        (model, X[:100][::-1], y[:100][::-1]),
        (model, X, y),
        (model.predict_dist(X)[:400], None, y[:400]),
        (again.predict_dist(model.predict_dist(X[:400])), None, y[:400]),
    ]:
        with pytest.raises(ValueError, match="calibrated on"):
            qr.diagnose(*arguments)


def test_a_recalibrated_regressor_is_shown_beside_its_base(fanned):
    _, calibration, test = fanned
    regressor = qr.RecalibratedRegressor(LinearRegression(), recalibrator=qr.GlobalRecalibrator())
    diagnosis = qr.diagnose(regressor.fit(*calibration), *test)
    assert first(diagnosis)["where"].startswith("a ")
    assert diagnosis.tables.coverage()["forecast"].unique().tolist() == ["before", "after"]
    with pytest.raises(ValueError, match="calibrated on"):
        qr.diagnose(regressor, *calibration)


def test_row_inputs_reach_the_model_and_training_rows_are_noted():
    X, _ = table()
    X, years = sm.add_constant(X[["b"]]), X["a"].to_numpy() + 0.1
    y = np.random.default_rng(2).poisson(years * np.exp(X["b"] / 2))
    fit = sm.GLM(y[:1500], X[:1500], sm.families.Poisson(), exposure=years[:1500]).fit()
    assert qr.diagnose(fit, X[1500:], y[1500:], exposure=years[1500:]).calibrated
    assert not qr.diagnose(fit, X[1500:], y[1500:], exposure=2 * years[1500:]).calibrated
    assert "trained on" in qr.diagnose(fit, X[:1500], y[:1500], exposure=years[:1500]).verdict


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": None}, "Call diagnose"),
        ({"y": np.full(3000, np.nan)}, "y must be finite"),
        ({"model": qr.Normal(mean=[0, 1], sd=1)}, "dist has 2"),
        ({"X": None, "y": [1, 2, 3]}, "at least 10"),
        ({"level": 95}, "level must be"),
        ({"groups": "town"}, "missing the column 'town'"),
        ({"groups": np.zeros(5)}, "groups has 5"),
        ({"family": "gamma"}, "family describes a model"),
    ],
)
def test_bad_input_is_named(change, message):
    X, e = table()
    with pytest.raises((TypeError, ValueError), match=message):
        qr.diagnose(**{"model": STANDARD, "X": X, "y": e} | change)


@given(st.integers(0, 1000), st.integers(-6, 6), st.integers(0, 4), st.integers(30, 3000))
def test_printed_edges_are_the_bins_own(seed, magnitude, digits, rows):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(3, 2, rows).round(digits) * 10.0**magnitude
    column = bin_column("v", pd.Series(values))
    edges = [float(edge.replace(",", "")) for edge in column.edges]
    np.testing.assert_array_equal(column.codes, np.digitize(values, edges, right=True))
    assert np.bincount(column.codes).min() > 0


@pytest.mark.parametrize("seed", range(3))
def test_price_jumps_along_a_rounded_feature_are_not_excused_as_units(seed):
    train, _, test = qr.datasets.split_diamonds(seed)
    diagnosis = qr.diagnose(qr.datasets.fit_diamonds_glm(train), test, "price")
    assert not diagnosis.calibrated
    assert "units" not in diagnosis.verdict
