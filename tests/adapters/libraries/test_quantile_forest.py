import numpy as np
import pytest
from quantile_forest import ExtraTreesQuantileRegressor, RandomForestQuantileRegressor

import quantrecal as qr

X, y, _ = qr.datasets.simulate_quadratic(400, rng=0)


@pytest.mark.parametrize("kind", [RandomForestQuantileRegressor, ExtraTreesQuantileRegressor])
@pytest.mark.parametrize("defaults", [0.5, [0.01, 0.333], None])
def test_the_forecast_has_the_forests_quantiles(kind, defaults):
    forest = kind(10, min_samples_leaf=5, default_quantiles=defaults, random_state=0).fit(X, y)
    levels = [0.025, 0.5, 0.9, *(defaults if isinstance(defaults, list) else [])]
    found = qr.predict_dist(forest, X).quantiles(levels)
    assert found == pytest.approx(forest.predict(X, quantiles=levels))


def test_a_family_goes_around_the_forests_own_prediction(tmp_path):
    forest = RandomForestQuantileRegressor(10, random_state=0).fit(X[:200], y[:200])
    model = qr.recalibrate(forest, X[200:], y[200:], qr.GlobalRecalibrator(), family="normal")
    qr.save(model, tmp_path / "model.qr")
    loaded = qr.load(tmp_path / "model.qr", model=forest)
    assert loaded.base_dist(X).ppf(0.5) == pytest.approx(forest.predict(X))


def test_only_training_rows_are_refused():
    forest = RandomForestQuantileRegressor(10, random_state=0).fit(X[:200], y[:200])
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(forest, X[:200], y[:200])
    assert np.isfinite(qr.recalibrate(forest, X[200:], y[200:]).predict(X)).all()
