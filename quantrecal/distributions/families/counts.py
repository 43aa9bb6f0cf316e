"""The Poisson, negative binomial and binomial families."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.families.count_family import CountFamily
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.mean_family import MeanForm
from quantrecal.distributions.numerics.batch import Support

#: Beyond this count, the terms of the usual formula for the log mass cancel and lose digits.
_CANCELS = 1e4


class Poisson(CountFamily):
    """Poisson distributions. A mean of zero puts all the probability on zero.

    >>> Poisson(mean=[0.5, 20]).ppf(0.975)
    array([ 2., 29.])
    """

    has_dispersion = False

    def __init__(self, *, mean: ArrayLike) -> None:
        super().__init__(mean=checks.non_negative("mean", mean))

    @classmethod
    def _from_mean(cls, given: MeanForm) -> Self:
        return cls(mean=given.mean)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.poisson(self._par.mean[:, None], (len(self), size))

    def _log_mass(self, k: Array) -> Array:
        return log_poisson(k, self._par.mean)

    def _at_most(self, k: Array) -> Array:
        return self._refine_tail(special.gammaincc(k + 1, self._par.mean), k, Gamma.sf)

    def _above(self, k: Array) -> Array:
        return self._refine_tail(special.gammainc(k + 1, self._par.mean), k, Gamma.cdf)

    def _refine_tail(self, tail: Array, k: Array, exact: Callable[[Gamma, Array], Array]) -> Array:
        """Recompute tails far above a huge mean, where SciPy's incomplete gamma loses digits."""
        mean = np.broadcast_to(self._par.mean, k.shape)
        if len(rows := np.flatnonzero(k > 1e5)):
            rows = rows[k[rows] > mean[rows] + 4 * np.sqrt(mean[rows])]
            tail[rows] = exact(Gamma(mean=k[rows] + 1, shape=k[rows] + 1), mean[rows])
        return tail

    def _variance_ratio(self) -> Array | float:
        return 1.0

    def mass_ratios(self) -> tuple[Array, Array]:
        return self._par.mean, np.zeros(1)


class NegativeBinomial(CountFamily):
    """Negative binomial distributions, with variance `mean + mean**2 / size`.

    `size` is R's `theta`, and 1 / `alpha` in statsmodels.

    >>> NegativeBinomial(mean=4, size=2).var()
    array([12.])
    """

    def __init__(self, *, mean: ArrayLike, size: ArrayLike) -> None:
        super().__init__(mean=checks.non_negative("mean", mean), size=checks.positive("size", size))

    @classmethod
    def _from_mean(cls, given: MeanForm) -> Self:
        """The variance is μ + φμ²."""
        return cls(mean=given.mean, size=1 / given.dispersion)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        mean, shape = self._par.mean[:, None], self._par.size[:, None]
        return rng.poisson(mean / shape * rng.standard_gamma(shape, (len(self), size)))

    def _log_mass(self, k: Array) -> Array:
        size = self._par.size
        return _log_split(size, k, *self._chances()) - np.log1p(k / size)

    def _at_most(self, k: Array) -> Array:
        return _beta(self._par.size, k + 1, *self._chances())

    def _above(self, k: Array) -> Array:
        return _beta(k + 1, self._par.size, *self._chances()[::-1])

    def _variance_ratio(self) -> Array | float:
        return 1 + self._par.mean / self._par.size

    def mass_ratios(self) -> tuple[Array, Array]:
        failure = self._chances()[1]
        return self._par.size * failure, failure

    def _chances(self) -> tuple[Array, Array]:
        total = self._par.size + self._par.mean
        return self._par.size / total, self._par.mean / total


class Binomial(CountFamily):
    """The number of successes in `trials` independent trials.

    >>> Binomial(trials=2, prob=0.5).cdf([0, 1, 2])
    array([0.25, 0.75, 1.  ])
    """

    has_dispersion = False
    has_trials = True
    mean_range = (0, 1)

    def __init__(self, *, trials: ArrayLike, prob: ArrayLike) -> None:
        trials = checks.non_negative("trials", trials)
        checks.require("trials", trials, trials == np.floor(trials), "a whole number")
        super().__init__(trials=trials, prob=checks.probability("prob", prob))

    @classmethod
    def _from_mean(cls, given: MeanForm) -> Self:
        return cls(trials=given.trials, prob=given.mean)

    def moments(self) -> tuple[Array, Array]:
        mean = self._par.trials * self._par.prob
        return mean, mean * self._variance_ratio()

    def support(self) -> Support:
        return self._par.trials * (self._par.prob == 1), self._par.trials * (self._par.prob > 0)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        trials = self._par.trials.astype(np.int64)
        return rng.binomial(trials[:, None], self._par.prob[:, None], (len(self), size))

    def _log_mass(self, k: Array) -> Array:
        return _log_split(k, self._par.trials - k, self._par.prob, 1 - self._par.prob)

    def _at_most(self, k: Array) -> Array:
        return _beta(self._par.trials - k, k + 1, 1 - self._par.prob, self._par.prob)

    def _above(self, k: Array) -> Array:
        return _beta(k + 1, self._par.trials - k, self._par.prob, 1 - self._par.prob)

    def _variance_ratio(self) -> Array | float:
        return 1 - self._par.prob

    @np.errstate(divide="ignore", invalid="ignore")
    def mass_ratios(self) -> tuple[Array, Array]:
        odds = self._par.prob / (1 - self._par.prob)
        return self._par.trials * odds, -odds


def log_poisson(k: Array, mean: Array) -> Array:
    """log(meanᵏ e⁻ᵐᵉᵃⁿ / k!), for any real k ≥ 0."""
    result = special.xlogy(k, mean) - mean - special.gammaln(k + 1)
    # Where k is large and near the mean those terms cancel, so Stirling's series replaces them.
    if np.any(k > _CANCELS):
        large = (k > _CANCELS) & (abs(k - mean) < k / 2)
        k, mean = (np.broadcast_to(values, large.shape)[large] for values in (k, mean))
        deviance = k * np.log1p((k - mean) / mean) - (k - mean)
        result[large] = -deviance - np.log(2 * np.pi * k) / 2 - 1 / (12 * k)
    return result


def _log_split(first: Array, second: Array, p: Array, q: Array) -> Array:
    """The log probability that trials with chances p and q fall into these two counts."""
    total = first + second
    if not np.any(total > _CANCELS):
        ways = special.gammaln(total + 1) - special.gammaln(first + 1) - special.gammaln(second + 1)
        return ways + special.xlogy(first, p) + special.xlogy(second, q)
    return (
        log_poisson(first, total * p) + log_poisson(second, total * q) - log_poisson(total, total)
    )


def _beta(a: Array, b: Array, x: Array, rest: Array) -> Array:
    """The regularised incomplete beta function. `rest` is 1 − x, whose digits x near 1 loses."""
    result = special.betainc(a, b, x)
    if np.any(rest < 1e-7):
        lossy = np.broadcast_to(rest < 1e-7, result.shape)
        result[lossy] = special.betaincc(*(v[lossy] for v in np.broadcast_arrays(b, a, rest)))
    return result
