"""The families by name: a line here makes one known to `family=`, `output=` and R."""

from quantrecal.distributions.families.beta import Beta
from quantrecal.distributions.families.counts import Binomial, NegativeBinomial, Poisson
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.inverse_gaussian import InverseGaussian
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.student import StudentT
from quantrecal.distributions.families.tweedie import Tweedie
from quantrecal.distributions.families.weibull import Weibull
from quantrecal.distributions.family import Family
from quantrecal.distributions.mean_family import MeanFamily

#: Each takes its parameters as keywords: `FAMILIES["gamma"](mean=10, shape=2)`.
FAMILIES: dict[str, type[Family]] = {
    "normal": Normal,
    "gamma": Gamma,
    "lognormal": LogNormal,
    "student_t": StudentT,
    "inverse_gaussian": InverseGaussian,
    "beta": Beta,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "binomial": Binomial,
    "tweedie": Tweedie,
    "weibull": Weibull,
}

#: Those that can describe a point prediction: `MEAN_FAMILIES["gamma"].from_mean(10, 0.5)`.
MEAN_FAMILIES: dict[str, type[MeanFamily]] = {
    name: family for name, family in FAMILIES.items() if issubclass(family, MeanFamily)
}
