"""The Poisson, negative binomial and binomial families."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.mean_family import MeanFamily, MeanForm
from quantrecal.distributions.numerics.batch import Support
from quantrecal.distributions.numerics.normal_scores import SCORE_FUZZ
from quantrecal.distributions.numerics.ranks import knots_below

#: Tail probabilities below this are about to underflow.
_LAST_TAIL = 1e-280
#: A grid with more points a row than this is worth a table of each row's scores.
_FEW = 8
#: Beyond this count, the terms of a plain log mass cancel and lose digits.
_CANCELS = 1e4
#: A search for one quantile costs about as much as scoring this many counts.
_SCORES_A_SEARCH = 3
#: The most counts a row that are scored in place of searching.
_LONGEST_TABLE = 256
#: Scores from summed masses are trusted up to here. Further out the masses near underflow.
_LAST_SUMMED_SCORE = 30
#: After this many secant steps, every other step bisects, so that a search always ends.
_SECANT_STEPS = 4
#: Enough alternating steps to double a count up to the largest float.
_MOST_STEPS = 2100


class CountFamily(MeanFamily):
    """A family on 0, 1, 2, …, whose formulas see only whole numbers inside the support."""

    has_atoms = is_count = True
    variance_power = 1

    @abstractmethod
    def _log_mass(self, k: Array) -> Array: ...

    @abstractmethod
    def _at_most(self, k: Array) -> Array: ...

    @abstractmethod
    def _above(self, k: Array) -> Array: ...

    @abstractmethod
    def _variance_ratio(self) -> Array | float:
        """The variance over the mean. With the mean it settles the skewness."""

    def cdf(self, y: ArrayLike) -> Array:
        return self._at_each(lambda part, y: part._probability(y, upper=False), y)

    def sf(self, y: ArrayLike) -> Array:
        return self._at_each(lambda part, y: part._probability(y, upper=True), y)

    def to_scores(self, y: Array) -> Array:
        k, (least, greatest) = np.floor(y), self.support()
        k = np.broadcast_to(k, np.broadcast_shapes(k.shape, self._shape()))
        scores = np.where(k < greatest, -np.inf, np.inf)
        inside = (least <= k) & (k < greatest)
        if k.ndim == 2 and len(k) > _FEW and (np.diff(k, axis=0) == 1).all():
            quick = self._run_scores(k)
            scores = np.where(inside, quick, scores)
            inside &= ~(abs(quick) < _LAST_SUMMED_SCORE)
        scores[inside] = self._where(inside)._scores(k[inside])
        return scores

    def from_scores(self, z: Array) -> Array:
        if z.ndim == 2 and len(z) > _FEW:
            first, last = self._invert(np.array([z.min(axis=0), z.max(axis=0)]))
            # Where a column's answers span few counts, scoring them all beats a search for each.
            most = min(_SCORES_A_SEARCH * len(z), _LONGEST_TABLE)
            if np.isfinite(last).all() and (span := (last - first).max(initial=0)) <= most:
                scores = self.to_scores(first + np.arange(span)[:, None])
                return first + knots_below(z - SCORE_FUZZ, scores)
        return self._invert(z)

    def log_density(self, y: Array) -> Array:
        least, greatest = self.support()
        possible = (least <= y) & (y <= greatest) & (y == np.floor(y)) & (y < np.inf)
        return np.where(possible, self._log_mass(np.where(possible, y, least)), -np.inf)

    def moments(self) -> tuple[Array, Array]:
        return self._par.mean, self._par.mean * self._variance_ratio()

    def support(self) -> Support:
        return 0.0, np.where(self._par.mean > 0, np.inf, 0.0)

    def _probability(self, y: Array, upper: bool) -> Array:
        k, (least, greatest) = np.floor(y), self.support()
        inside = (least <= k) & (k < greatest)
        tail = (self._above if upper else self._at_most)(np.where(inside, k, 0))
        return np.where(inside, tail, (k < least) == upper)

    def _shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(values.shape for values in vars(self._par).values()))

    def _where(self, chosen: Array) -> Self:
        """One row for each chosen point of a grid."""
        return self.take(np.broadcast_to(np.arange(chosen.shape[-1]), chosen.shape)[chosen])

    def _scores(self, k: Array) -> Array:
        scores, high = np.empty(len(k)), k + 1 > self.moments()[0]
        for upper, rows in ((False, np.flatnonzero(~high)), (True, np.flatnonzero(high))):
            scores[rows] = self.take(rows)._tail_scores(k[rows], upper)
        return scores

    @np.errstate(all="ignore")
    def _run_scores(self, k: Array) -> Array:
        """Scores down columns of consecutive counts, as moments need, by adding up their masses.

        They are not finite, or beyond `_LAST_SUMMED_SCORE`, where this fails.
        """
        a, b = self._recurrence()
        logs = np.log(np.maximum(a + b / k, 0))
        logs[0] = self.log_density(k[0])
        masses = np.exp(logs.cumsum(axis=0))
        masses[0] = self._probability(k[0], upper=False)
        below = masses.cumsum(axis=0)
        from_top = np.vstack([self._probability(k[-1], upper=True), masses[:0:-1]])
        above = from_top.cumsum(axis=0)[::-1]
        scores = np.copysign(special.ndtri(np.minimum(below, above)), below - above)
        return np.where(np.isfinite(logs[0]), scores, np.nan)

    def _recurrence(self) -> tuple[Array, Array]:
        """a and b in P(k) / P(k − 1) = a + b / k, which holds in all three families."""
        ratio = np.asarray(self._variance_ratio())
        a = 1 - 1 / ratio
        return a, self.moments()[0] / ratio - a

    def _tail_scores(self, k: Array, upper: bool) -> Array:
        tail = self._above(k) if upper else self._at_most(k)
        scores = special.ndtri(tail)
        if len(far := np.flatnonzero(tail < _LAST_TAIL)):
            scores[far] = special.ndtri_exp(self.take(far)._log_far_tail(k[far] + upper, upper))
        return -scores if upper else scores

    def _log_far_tail(self, k: Array, upper: bool) -> Array:
        """The log probability of k and all beyond it, where the masses fall almost geometrically.

        With r and r' the first two ratios of masses, the sum is P(k) / (1 − r) times
        1 + r (r' − r) / (1 − r)², to about one part in a million.
        """
        a, b = self._recurrence()
        if upper:
            ratio, change = a + b / (k + 1), -b / (k + 1) / (k + 2)
        else:
            ratio = k / (a * np.maximum(k, 1) + b)
            change = -b / (a * np.maximum(k, 1) + b) / (a * np.maximum(k - 1, 1) + b)
        return self._log_mass(k) + np.log1p(ratio * change / (1 - ratio) ** 2) - np.log1p(-ratio)

    def _invert(self, z: Array) -> Array:
        z, (least, greatest) = z - SCORE_FUZZ, self.support()
        z = np.broadcast_to(z, np.broadcast_shapes(z.shape, self._shape()))
        counts = np.where(z > 0, greatest, least).astype(np.float64)
        chosen = np.isfinite(z) & (least < greatest)
        counts[chosen] = self._where(chosen)._search(z[chosen])
        return counts

    def _search(self, z: Array) -> Array:
        """The smallest count whose score reaches z, by secant steps inside a bracket.

        The Cornish–Fisher expansion starts them, and is usually right at once.
        """
        mean, variance = self.moments()
        sd = np.sqrt(variance)
        bend = (2 * self._variance_ratio() - 1) / 6
        # The expansion is a parabola in z, which must not be followed past its vertex.
        start = np.where(2 * bend * z < -sd, -sd / np.where(bend == 0, 1, 2 * bend), z)
        guess = mean - 0.5 + sd * start + bend * (start**2 - 1)
        slope = np.maximum(sd + 2 * bend * start, sd / 2)

        least, greatest = self.support()
        low, high = np.full(len(z), least - 1), np.full(len(z), greatest)
        counts, rows, last = np.empty(len(z)), np.arange(len(z)), None
        for step in range(_MOST_STEPS):
            if step > _SECANT_STEPS and step % 2:
                guess = np.minimum(low / 2 + high / 2, 2 * low + 2)
            k = np.ceil(guess).clip(low + 1, high - 1)
            miss = z - self.take(rows)._scores(k)
            low, high = np.where(miss > 0, k, low), np.where(miss > 0, high, k)
            if last is not None:
                with np.errstate(divide="ignore", invalid="ignore"):
                    slope = np.nan_to_num(abs((k - last[0]) / (miss - last[1])), posinf=0)
            counts[rows] = high
            # Past 2⁵³, neighbouring floats are more than 1 apart.
            keep = np.flatnonzero(high - low > np.maximum(1, 1e-15 * low))
            if not len(keep):
                break
            guess, last = (k + slope * miss)[keep], (k[keep], miss[keep])
            rows, z, low, high = rows[keep], z[keep], low[keep], high[keep]
        return counts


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
        return self._mend(special.gammaincc(k + 1, self._par.mean), k, Gamma.sf)

    def _above(self, k: Array) -> Array:
        return self._mend(special.gammainc(k + 1, self._par.mean), k, Gamma.cdf)

    def _mend(self, tail: Array, k: Array, exact: Callable[[Gamma, Array], Array]) -> Array:
        """SciPy's incomplete gamma function loses digits well above a huge mean."""
        mean = np.broadcast_to(self._par.mean, k.shape)
        if len(rows := np.flatnonzero(k > 1e5)):
            rows = rows[k[rows] > mean[rows] + 4 * np.sqrt(mean[rows])]
            tail[rows] = exact(Gamma(mean=k[rows] + 1, shape=k[rows] + 1), mean[rows])
        return tail

    def _variance_ratio(self) -> Array | float:
        return 1.0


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
