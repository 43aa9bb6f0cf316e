import numpy as np
import pytest
from scipy import signal, stats
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import BayesianRidge, LinearRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import quantrecal as qr
from quantrecal.datasets import simulate_quadratic
from quantrecal.distributions.combinators.stacked import Stacked

X, y, _ = simulate_quadratic(600, 0)
TEST = simulate_quadratic(500, 1)


def regressor(estimator=None, **params):
    estimator = LinearRegression() if estimator is None else estimator
    return qr.RecalibratedRegressor(estimator, recalibrator=qr.GlobalRecalibrator(), **params)


def coverage(model):
    lower, upper = model.predict_interval(TEST.X).T
    return np.mean(TEST.truth.cdf(upper) - TEST.truth.cdf(lower))


# The array API check runs only where SciPy's support is switched on before it is imported.
CHECKS = [
    pytest.param(estimator, check, id=check.func.__name__)
    for estimator, check in estimator_checks_generator(qr.RecalibratedRegressor(Ridge()))
    if "array_api" not in check.func.__name__
]


@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_calibrates_on_out_of_fold_predictions():
    estimator, cv = KNeighborsRegressor(), KFold(4)
    errors = y - cross_val_predict(estimator, X, y, cv=cv)
    rmse = np.sqrt(np.mean(errors**2))
    by_hand = qr.GlobalRecalibrator().fit(qr.Normal(mean=y - errors, sd=rmse), y)
    expected = by_hand.predict_dist(qr.Normal(mean=clone(estimator).fit(X, y).predict(X), sd=rmse))
    intervals = regressor(estimator, cv=cv).fit(X, y).predict_interval(X, level=0.8)
    assert intervals == pytest.approx(np.column_stack(expected.interval(0.8)))


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestRegressor(10, random_state=0),
        BayesianRidge(),
        TransformedTargetRegressor(transformer=PowerTransformer()),
        TransformedTargetRegressor(BayesianRidge(), transformer=PowerTransformer()),
    ],
)
def test_coverage(estimator):
    model = qr.RecalibratedRegressor(estimator).fit(X, y)
    assert coverage(model) == pytest.approx(0.95, abs=0.025)


def test_sorted_rows_do_not_make_the_folds_extrapolate():
    order = X["x"].argsort().to_numpy()
    in_order = regressor(KNeighborsRegressor(30)).fit(X.iloc[order], y[order])
    mixed = regressor(KNeighborsRegressor(30)).fit(X, y)
    assert in_order.recalibrated_.reader.description.dispersion == pytest.approx(
        mixed.recalibrated_.reader.description.dispersion, rel=0.05
    )


@pytest.mark.parametrize(
    ("cv", "rows"), [(TimeSeriesSplit(5), 500), (RepeatedKFold(n_repeats=2, random_state=0), 600)]
)
def test_each_tested_row_is_used_once(cv, rows):
    assert regressor(cv=cv).fit(X, y).recalibrator_.fitted_.rows == rows


@pytest.mark.parametrize("cv", [5, GroupKFold(5)])
def test_groups_keep_copies_out_of_training(cv):
    groups = np.arange(600).repeat(3)
    model = regressor(KNeighborsRegressor(1), cv=cv).fit(X.iloc[groups], y[groups], groups=groups)
    assert coverage(model) > 0.92


def test_honest_duplicates_all_count():
    assert regressor().fit(X.round(-1), y.round(-3)).recalibrator_.fitted_.rows == 600


def test_weights_reach_the_end_of_a_pipeline_and_the_calibration():
    weights = X["x"].to_numpy() ** 3
    model = regressor(make_pipeline(StandardScaler(), LinearRegression())).fit(X, y, weights)
    assert model.estimator_.predict(X) == pytest.approx(
        LinearRegression().fit(X, y, weights).predict(X)
    )
    unweightable = regressor(KNeighborsRegressor(20))
    plain = clone(unweightable).fit(X, y).recalibrated_.reader.description.dispersion
    assert unweightable.fit(X, y, weights).recalibrated_.reader.description.dispersion > 1.5 * plain


def test_it_works_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), regressor(Ridge(), cv=3))
    grid = {"recalibratedregressor__estimator__alpha": [1e6, 1]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert list(search.best_params_.values()) == [1]
    assert type(search.predict(X)) is np.ndarray


def test_its_own_rows_are_no_test():
    with pytest.raises(ValueError, match="calibrat"):
        qr.diagnose(regressor().fit(X, y), X, y)


def test_columns_are_matched_by_name():
    table = X.assign(noise=np.cos(X["x"]))
    model = regressor().fit(table, y)
    assert model.predict(table[["noise", "x"]]) == pytest.approx(model.predict(table))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"recalibrator": qr.AutoRecalibrator(guarantee=True)}, "guarantee=True needs"),
        ({"cv": 1}, "cv must be a whole number"),
        ({"cv": [(np.arange(600), np.arange(100))]}, "out of its training rows"),
        ({"cv": []}, "at least one row"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        qr.RecalibratedRegressor(Ridge(), **params).fit(X, y)


def test_stacked_batches_keep_their_rows():
    first, second = qr.Normal(mean=[0, 1], sd=1), qr.Gamma(mean=[2, 3, 4], shape=2)
    stacked = Stacked.of([first, second])[[4, 0, 2]]
    for read in (lambda d: d.quantiles([0.1, 0.9]), lambda d: d.logpdf(1), lambda d: d.var()):
        assert read(stacked) == pytest.approx(
            np.concatenate([read(first), read(second)])[[4, 0, 2]]
        )


def expected_coverage(model, X, mean, sd):
    lower, upper = model.predict_interval(X, level=0.9).T
    return np.mean(stats.norm.cdf(upper, mean, sd) - stats.norm.cdf(lower, mean, sd))


def test_groups_keep_intervals_honest_for_new_groups():
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(150), 6)
    X = np.column_stack([rng.normal(size=(150, 3))[unit], rng.normal(size=len(unit))])
    y = X.sum(axis=1) + rng.normal(size=150)[unit] + 0.1 * rng.normal(size=len(unit))
    model = qr.RecalibratedRegressor(LinearRegression()).fit(X, y, groups=unit)
    assert "150 groups" in model.recalibrator_.fitted_.findings
    new = rng.normal(size=(500, 4))
    covered = expected_coverage(model, new, new.sum(axis=1), np.hypot(1, 0.1))
    assert covered == pytest.approx(0.9, abs=0.05)


def test_forward_splits_keep_intervals_honest_for_later_rows():
    memory, covered = 0.9, []
    for rng in map(np.random.default_rng, range(5)):
        errors = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=2000))
        X = np.column_stack([np.arange(2500), rng.normal(size=2500)])
        model = qr.RecalibratedRegressor(LinearRegression(), cv=TimeSeriesSplit(4))
        model.fit(X[:2000], X[:2000, 1] + errors)
        covered.append(expected_coverage(model, X[2000:], X[2000:, 1], 1))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)


def test_time_order_is_recognised_from_the_splits_themselves():
    forward = list(TimeSeriesSplit(2).split(X))
    backward = [(test, train) for train, test in forward]
    for cv, is_timed in ((forward, True), (backward, False), (KFold(3), False)):
        findings = regressor(cv=cv).fit(X, y).recalibrator_.fitted_.findings
        assert ("400 times" in findings) == is_timed


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3)])
def test_quantiles_and_totals_agree_with_the_other_predictions(cv):
    model, new = regressor(cv=cv).fit(X, y), TEST.X[:40]
    assert model.predict_quantiles(new, [0.025, 0.975]) == pytest.approx(
        model.predict_interval(new)
    )
    totals = model.predict_total(new, by=np.arange(40) // 20)
    assert totals.mean() == pytest.approx(model.predict(new).reshape(2, 20).sum(axis=1), rel=0.01)


def test_a_total_within_one_group_is_less_certain():
    rng = np.random.default_rng(0)
    unit, X = np.repeat(np.arange(100), 6), rng.normal(size=(600, 1))
    y = X[:, 0] + rng.normal(size=100)[unit] + 0.3 * rng.normal(size=600)
    model = regressor().fit(X, y, groups=unit)
    together, apart = (model.predict_total(X[:9], groups=g) for g in (np.zeros(9), np.arange(9)))
    assert together.std() / apart.std() == pytest.approx(2.8, rel=0.15)
