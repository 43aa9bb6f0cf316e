"""`CountFamily`: scores and quantiles of counts, from their masses and tail probabilities."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from quantrecal.checks import Array
from quantrecal.distributions.mean_family import MeanFamily
from quantrecal.distributions.numerics.batch import Support
from quantrecal.distributions.numerics.normal_scores import SCORE_FUZZ

#: Tail probabilities below this are about to underflow.
_LAST_TAIL = 1e-280
#: On a grid with more points a row than this, scores come from a running sum of the masses.
_FEW = 8
#: A search for one quantile costs about as much as adding up this many masses.
_MASSES_A_SEARCH = 150
#: Fewer quantiles than this are found by search, so that a small job need not load Numba.
_MANY_QUANTILES = 1000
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

    @abstractmethod
    def mass_ratios(self) -> tuple[Array, Array]:
        """`first` and `limit` in P(k + 1) / P(k) = (first + limit × k) / (k + 1)."""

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
        z, (least, greatest) = z - SCORE_FUZZ, self.support()
        z = np.broadcast_to(z, np.broadcast_shapes(z.shape, self._shape()))
        counts = np.where(z > 0, greatest, least).astype(np.float64)
        pending = np.isfinite(z) & (least < greatest)
        if z.size >= _MANY_QUANTILES:
            np.copyto(counts, self._summed_quantiles(z), where=pending)
            pending = np.isnan(counts)
        if pending.any():
            counts[pending] = self._where(pending)._search(z[pending])
        return counts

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
        """a and b in Panjer's P(k) / P(k − 1) = a + b / k."""
        first, limit = self.mass_ratios()
        return limit, first - limit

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

    def _summed_quantiles(self, z: Array) -> Array:
        """Quantiles from each row's masses. NaN where they are too many, or near underflow."""
        from quantrecal.distributions.families.count_kernel import quantiles

        grid = np.array(z.reshape(-1, z.shape[-1]).T, order="C")
        first, limit = (np.full(len(grid), values) for values in self.mass_ratios())
        found = quantiles(first, limit, grid, _MASSES_A_SEARCH * grid.shape[1])
        return found.T.reshape(z.shape)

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
