"""The families by name, for adapters whose models name one."""

from collections.abc import Callable

from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.counts import Binomial, NegativeBinomial, Poisson
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.inverse_gaussian import InverseGaussian
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.student import StudentT
from quantrecal.distributions.families.tweedie import Tweedie

#: Each takes its parameters as keywords: `FAMILIES["gamma"](mean=10, shape=2)`.
FAMILIES: dict[str, Callable[..., Distribution]] = {
    "normal": Normal,
    "gamma": Gamma,
    "lognormal": LogNormal,
    "student_t": StudentT,
    "inverse_gaussian": InverseGaussian,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "binomial": Binomial,
    "tweedie": Tweedie,
}
