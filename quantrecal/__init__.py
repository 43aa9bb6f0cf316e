"""Locally calibrated predictive distributions for any fitted regression model."""

from quantrecal import datasets, plots
from quantrecal.diagnostics.comparison import compare
from quantrecal.diagnostics.diagnosis import Diagnosis, diagnose
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.censored import Censored
from quantrecal.distributions.counts import Binomial, NegativeBinomial, Poisson
from quantrecal.distributions.empirical import Empirical
from quantrecal.distributions.foreign import as_distribution
from quantrecal.distributions.gamma import Gamma
from quantrecal.distributions.inverse_gaussian import InverseGaussian
from quantrecal.distributions.lognormal import LogNormal
from quantrecal.distributions.mixture import Mixture, ZeroInflated
from quantrecal.distributions.normal import Normal
from quantrecal.distributions.quantile_grid import QuantileGrid
from quantrecal.distributions.student import StudentT
from quantrecal.distributions.transformed import Transformed
from quantrecal.distributions.tweedie import Tweedie
from quantrecal.models.adapter import Adapter, Forecast, register_adapter
from quantrecal.models.base_model import predict_dist
from quantrecal.models.point import PointPrediction
from quantrecal.models.recalibrated import RecalibratedModel, recalibrate
from quantrecal.models.regressor import RecalibratedRegressor
from quantrecal.recalibration.auto import AutoRecalibrator
from quantrecal.recalibration.local import LocalRecalibrator
from quantrecal.recalibration.pooled import GlobalRecalibrator
from quantrecal.scores.crps import crps
from quantrecal.scores.divergence import kl_divergence
from quantrecal.scores.frosini import frosini_test
from quantrecal.scores.pit import pit
from quantrecal.scores.proper import coverage, interval_score, log_score, smis
from quantrecal.storage import load, save

__all__ = [
    "Adapter",
    "AutoRecalibrator",
    "Binomial",
    "Censored",
    "Diagnosis",
    "Distribution",
    "Empirical",
    "Forecast",
    "Gamma",
    "GlobalRecalibrator",
    "InverseGaussian",
    "LocalRecalibrator",
    "LogNormal",
    "Mixture",
    "NegativeBinomial",
    "Normal",
    "PointPrediction",
    "Poisson",
    "QuantileGrid",
    "RecalibratedModel",
    "RecalibratedRegressor",
    "StudentT",
    "Transformed",
    "Tweedie",
    "ZeroInflated",
    "as_distribution",
    "compare",
    "coverage",
    "crps",
    "datasets",
    "diagnose",
    "frosini_test",
    "interval_score",
    "kl_divergence",
    "load",
    "log_score",
    "pit",
    "plots",
    "predict_dist",
    "recalibrate",
    "register_adapter",
    "save",
    "smis",
]
