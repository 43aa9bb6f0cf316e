"""Locally calibrated predictive distributions for any fitted regression model."""

from importlib import import_module
from typing import Any

_HOMES = {
    "distributions.base": "Distribution",
    "distributions.normal": "Normal",
    "distributions.gamma": "Gamma",
    "distributions.lognormal": "LogNormal",
    "distributions.student": "StudentT",
    "distributions.inverse_gaussian": "InverseGaussian",
    "distributions.empirical": "Empirical",
    "distributions.quantile_grid": "QuantileGrid",
    "distributions.transformed": "Transformed",
    "distributions.foreign": "as_distribution",
    "distributions.counts": "Poisson NegativeBinomial Binomial",
    "distributions.tweedie": "Tweedie",
    "distributions.mixture": "Mixture ZeroInflated",
    "distributions.censored": "Censored",
    "scores.pit": "pit",
    "scores.frosini": "frosini_test",
    "scores.divergence": "kl_divergence",
    "scores.proper": "interval_score smis coverage log_score",
    "scores.crps": "crps",
    "recalibration.pooled": "GlobalRecalibrator",
    "recalibration.local": "LocalRecalibrator",
    "recalibration.auto": "AutoRecalibrator",
    "models.adapter": "Adapter Forecast register_adapter",
    "models.point": "PointPrediction",
    "models.base_model": "predict_dist",
    "models.recalibrated": "recalibrate RecalibratedModel",
    "models.regressor": "RecalibratedRegressor",
    "storage": "save load",
    "diagnostics.diagnosis": "diagnose Diagnosis",
    "diagnostics.comparison": "compare",
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "plots"):
        return import_module(f"quantrecal.{name}")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"quantrecal.{home}"), name)
    raise AttributeError(name)
