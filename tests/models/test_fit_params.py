"""The regressor's estimator is fitted as it would be directly, with routing on or off."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.feature_selection import RFE
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quantrecal as qr

RNG = np.random.default_rng(0)
X, HEAVY, GROUPS = RNG.normal(size=(200, 2)), RNG.random(200) < 0.5, np.arange(200) // 4
Y = np.where(HEAVY, 5, -5) * X[:, 0] + RNG.normal(size=200)
WEIGHTS = np.where(HEAVY, 50.0, 1.0)


def regressor(estimator):
    return qr.RecalibratedRegressor(estimator, cv=2, recalibrator=qr.GlobalRecalibrator())


def search(estimator, cv=2):
    return GridSearchCV(estimator, {}, cv=cv)


def assert_fitted_alike(estimator, given, direct):
    found = regressor(estimator).fit(X, Y, **given).estimator_
    assert_allclose(found.predict(X), clone(estimator).fit(X, Y, **direct).predict(X))


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize(
    ("estimator", "keyword"),
    [
        (search(Ridge()), "sample_weight"),
        (RFE(Ridge(), n_features_to_select=1), "sample_weight"),
        (
            RFE(
                make_pipeline(Ridge()),
                n_features_to_select=1,
                importance_getter="named_steps.ridge.coef_",
            ),
            "ridge__sample_weight",
        ),
        (search(make_pipeline(StandardScaler(), Ridge())), "ridge__sample_weight"),
        (make_pipeline(StandardScaler(), search(Ridge())), "gridsearchcv__sample_weight"),
        (VotingRegressor([("a", Ridge()), ("b", search(Ridge())), ("c", "drop")]), "sample_weight"),
        (StackingRegressor([("a", Ridge()), ("b", LinearRegression())], cv=2), "sample_weight"),
    ],
)
def test_weights_pass_through_wrappers(estimator, keyword):
    assert_fitted_alike(estimator, {"sample_weight": WEIGHTS}, {keyword: WEIGHTS})


def test_groups_reach_only_a_search_that_splits_by_them():
    assert_fitted_alike(search(Ridge(), GroupKFold(2)), {"groups": GROUPS}, {"groups": GROUPS})
    assert_fitted_alike(search(Ridge()), {"groups": GROUPS}, {})


def test_weights_for_some_members_only_need_routing():
    def voting(ridge):
        return VotingRegressor([("a", ridge), ("b", KNeighborsRegressor())])

    given = {"sample_weight": WEIGHTS}
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        regressor(voting(Ridge())).fit(X, Y, **given)
    with config_context(enable_metadata_routing=True):
        assert_fitted_alike(voting(Ridge().set_fit_request(sample_weight=True)), given, given)


def test_each_fold_gets_its_own_rows_of_a_parameter():
    calls = []

    class Recorder(Ridge):
        def fit(self, X, y, copy_of_y, setting, y_val):
            calls.append((len(y), np.array_equal(copy_of_y, y), setting, len(y_val)))
            return super().fit(X, y)

    regressor(Recorder()).fit(X, Y, copy_of_y=Y.tolist(), setting=[1, 2], y_val=Y)
    assert calls == [(rows, True, [1, 2], 200) for rows in (200, 100, 100)]


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("name", ["sample_weight", "alias"])
def test_a_routed_pipeline_gets_what_it_requests(name):
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    pipeline = make_pipeline(scaler, Ridge().set_fit_request(sample_weight=name))
    given = {name: WEIGHTS}
    assert_fitted_alike(pipeline, given | {"groups": GROUPS}, given)


@pytest.mark.usefixtures("routing")
def test_routing_follows_scikit_learns_rules():
    given = {"sample_weight": WEIGHTS}
    assert_fitted_alike(Ridge(), {}, {})
    assert_fitted_alike(Ridge().set_fit_request(sample_weight=False), given, {})
    with pytest.raises(TypeError, match="weigths"):
        regressor(Ridge()).fit(X, Y, weigths=WEIGHTS)


@pytest.mark.usefixtures("routing")
def test_an_outer_pipeline_routes_to_the_regressor():
    inner = regressor(Ridge().set_fit_request(sample_weight=True))
    inner.set_fit_request(sample_weight=True, groups=True)
    given = {"sample_weight": WEIGHTS, "groups": GROUPS}
    outer = make_pipeline(clone(inner)).fit(X, Y, **given)
    assert_allclose(outer.predict(X), inner.fit(X, Y, **given).predict(X))
