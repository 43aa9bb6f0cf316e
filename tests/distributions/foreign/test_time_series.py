"""statsmodels' forecasts, against their own intervals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import quantrecal as qr

WALK = 50 + np.random.default_rng(0).normal(size=80).cumsum()
SERIES = pd.Series(WALK, pd.period_range("2000-01", periods=80, freq="M"))


@pytest.mark.parametrize("series", [SERIES, WALK], ids=["pandas", "array"])
def test_sarimax(series):
    forecast = sm.tsa.SARIMAX(series, order=(1, 1, 0)).filter([0.3, 1.5]).get_forecast(12)
    found = np.transpose(qr.as_distribution(forecast).interval(0.9))
    np.testing.assert_allclose(found, forecast.conf_int(alpha=0.1))


def test_autoregression():
    forecast = sm.tsa.AutoReg(SERIES, 2).fit().get_prediction(80, 90)
    found = np.transpose(qr.as_distribution(forecast).interval(0.9))
    np.testing.assert_allclose(found, forecast.conf_int(alpha=0.1))


@pytest.mark.parametrize("error", ["add", pytest.param("mul", marks=pytest.mark.recent)])
def test_ets_exact_and_simulated(error):
    fit = sm.tsa.ETSModel(SERIES, error=error).smooth([0.8, 50])
    forecast = fit.get_prediction(80, 91, rng=np.random.default_rng(0))
    found = np.transpose(qr.as_distribution(forecast).interval(0.8))
    np.testing.assert_allclose(found, forecast.pred_int(alpha=0.2))


def test_what_is_no_forecast_of_one_series_is_refused():
    with pytest.raises(TypeError, match="For a regression, use predict_dist"):
        qr.as_distribution(sm.OLS(WALK, np.ones(80)).fit().get_prediction())
    model = sm.tsa.VARMAX(np.column_stack([WALK, WALK[::-1]]))
    with pytest.raises(ValueError, match="one series, but it has 2"):
        qr.as_distribution(model.filter(model.start_params).get_forecast(3))
