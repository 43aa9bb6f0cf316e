"""Locally calibrated predictive distributions for any fitted regression model."""

from quantrecal import datasets, plots
from quantrecal.adapters.base import Adapter, Forecast
from quantrecal.adapters.registry import register_adapter
from quantrecal.diagnostics.comparison import compare
from quantrecal.diagnostics.diagnosis import Diagnosis, diagnose
from quantrecal.diagnostics.joint import JointDiagnosis
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.distributions.combinators.mixture import Mixture, ZeroInflated
from quantrecal.distributions.combinators.transformed import Transformed
from quantrecal.distributions.families.beta import Beta
from quantrecal.distributions.families.counts import Binomial, NegativeBinomial, Poisson
from quantrecal.distributions.families.empirical import Empirical
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.inverse_gaussian import InverseGaussian
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.quantile_grid import QuantileGrid
from quantrecal.distributions.families.student import StudentT
from quantrecal.distributions.families.tweedie import Tweedie
from quantrecal.distributions.families.weibull import Weibull
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.distributions.joint import JointDistribution
from quantrecal.models.calibration import recalibrate
from quantrecal.models.joint_model import JointModel
from quantrecal.models.reader import predict_dist
from quantrecal.models.recalibrated import RecalibratedModel
from quantrecal.models.regressor import RecalibratedRegressor
from quantrecal.recalibration.auto.recalibrator import AutoRecalibrator
from quantrecal.recalibration.global_ import GlobalRecalibrator
from quantrecal.recalibration.local import LocalRecalibrator
from quantrecal.response.point import PointPrediction
from quantrecal.sample.outcome import Outcome
from quantrecal.scores.brier import brier_score
from quantrecal.scores.crps import crps
from quantrecal.scores.divergence import kl_divergence
from quantrecal.scores.energy import energy_score
from quantrecal.scores.frosini import frosini_test
from quantrecal.scores.pit import pit
from quantrecal.scores.proper import (
    coverage,
    interval_score,
    log_score,
    smis,
    weighted_interval_score,
)
from quantrecal.storage import load, save

__all__ = [
    "Adapter",
    "AutoRecalibrator",
    "Beta",
    "Binomial",
    "Censored",
    "Diagnosis",
    "Distribution",
    "Empirical",
    "Forecast",
    "Gamma",
    "GlobalRecalibrator",
    "InverseGaussian",
    "JointDiagnosis",
    "JointDistribution",
    "JointModel",
    "LocalRecalibrator",
    "LogNormal",
    "Mixture",
    "NegativeBinomial",
    "Normal",
    "Outcome",
    "PointPrediction",
    "Poisson",
    "QuantileGrid",
    "RecalibratedModel",
    "RecalibratedRegressor",
    "StudentT",
    "Transformed",
    "Tweedie",
    "Weibull",
    "ZeroInflated",
    "as_distribution",
    "brier_score",
    "compare",
    "coverage",
    "crps",
    "datasets",
    "diagnose",
    "energy_score",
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
    "weighted_interval_score",
]
