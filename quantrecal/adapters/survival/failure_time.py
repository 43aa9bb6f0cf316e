"""Accelerated failure time models: log T = log(`time`) + `scale` × error."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.log_logistic import LogLogistic
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.weibull import Weibull


def failure_times(errors: str, time: Array, scale: Array | float) -> Distribution:
    """`errors` is "normal", "logistic" or "extreme", which is Gumbel's law of a minimum."""
    if errors == "normal":
        return LogNormal(meanlog=np.log(time, dtype=float), sdlog=scale)
    family = {"logistic": LogLogistic, "extreme": Weibull}[errors]
    return family(shape=1 / scale, scale=time)
