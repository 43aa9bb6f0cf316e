"""Where a row's normal score is centred: three cross-fitted learners, stacked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.recalibration.auto.boosting import Trees
from quantrecal.recalibration.auto.gaussian_process import Surface, huber_weights
from quantrecal.recalibration.auto.inputs import filled
from quantrecal.recalibration.scoring import CalibrationRows
from quantrecal.sample.splits import Folds


@dataclass(frozen=True)
class Standard:
    """Brings a target to unit size, and pulls wild values in to the edge of the rest."""

    middle: float
    unit: float
    low: float
    high: float

    @classmethod
    def learn(cls, values: Array) -> Standard:
        ranked, wild = np.sort(values), 1 + len(values) // 500
        low, middle, high = ranked[[wild, len(values) // 2, -1 - wild]].tolist()
        margin = (high - low) / 4
        unit = float(np.std(values.clip(low, high))) or 1.0
        return cls(middle, unit, max(low - margin, ranked[0]), min(high + margin, ranked[-1]))

    def apply(self, values: Array) -> Array:
        # Single precision hides the rounding that a change of units brings.
        standard = (values.clip(self.low, self.high) - self.middle) / self.unit
        return standard.astype(np.float32).astype(float)

    def undo(self, standard: Array) -> Array:
        return (self.middle + self.unit * standard).clip(self.low, self.high)


@dataclass(frozen=True)
class Location:
    """A weighted sum of three opinions on the centre of a row's score.

    The first is a smooth surface. The second adds trees grown on what the surface leaves. The
    third is from trees grown on y itself, which need not undo a base of the wrong form.
    """

    surfaces: tuple[Surface, ...]
    on_rest: Trees
    on_response: Trees
    score: Standard
    rest: Standard
    response: Standard
    #: An intercept, then each opinion's weight.
    coefficients: Array

    @classmethod
    def learn(cls, table: Array, rows: CalibrationRows, folds: Folds) -> tuple[Location, Array]:
        """The model, and its centres for the judged rows, out of fold."""
        score, response = Standard.learn(rows.scores), Standard.learn(rows.y)
        dense, target, weights = filled(table), score.apply(rows.scores), rows.weights

        def fit_surface(fold: int) -> Surface:
            train = folds.training(fold)
            return Surface.learn(dense[train], target[train], weights[train], folds.seed + fold)

        surfaces, judged, smooth = tuple(folds.map(fit_surface)), folds.judged, np.empty(len(rows))
        smooth[judged] = folds.predict(lambda fold, chosen: surfaces[fold].predict(dense[chosen]))
        smooth[~judged] = surfaces[0].predict(dense[~judged])
        rest = Standard.learn(target - smooth)
        on_rest, extra = _grow(table, rest.apply(target - smooth), weights, folds, 0.5, 31, 25)
        on_response, y = _grow(table, response.apply(rows.y), weights, folds, 0.3, 16, 40)
        parts = cls(surfaces, on_rest, on_response, score, rest, response, np.empty(0))
        opinions = parts._opinions(rows.dist[judged], smooth[judged], extra, y)
        coefficients = _stack(opinions, rows.scores[judged], weights[judged])
        return replace(parts, coefficients=coefficients), _combine(coefficients, opinions)

    def predict(
        self, table: Array, dist: Distribution, merge: Callable[[Array], Array] | None = None
    ) -> Array:
        """The centres. `merge` makes one prediction of the (folds, rows); by default the mean."""
        dense = filled(table)
        smooth = np.array([surface.predict(dense) for surface in self.surfaces])
        learners = smooth, self.on_rest.predict(table), self.on_response.predict(table)
        merged = (merge(each) if merge else each.mean(axis=0) for each in learners)
        return _combine(self.coefficients, self._opinions(dist, *merged))

    def averaged_out(self, table: Array, dist: Distribution, labels: Array) -> Array:
        """For probe rows of the folds `labels`: the squared error that averaging the folds removes.

        Two models' squared gap is twice a model's variance, of which the mean of K keeps 1/K.
        """
        folds, rows = len(self.surfaces), np.arange(len(table))
        own = self.predict(table, dist, lambda each: each[labels, rows])
        other = self.predict(table, dist, lambda each: each[(labels + 1) % folds, rows])
        return np.square(own - other) / 2 * (1 - 1 / folds)

    def _opinions(self, dist: Distribution, smooth: Array, extra: Array, y: Array) -> Array:
        y = self.response.undo(y)
        y = y.round() if dist.is_count else y
        scores = dist.to_scores(y)
        if dist.has_atoms:
            scores = score_between(dist.to_scores_below(y), scores, np.array(0.5))
        both = smooth + self.rest.undo(extra)
        from_response = scores.clip(self.score.low, self.score.high)
        return np.array([self.score.undo(smooth), self.score.undo(both), from_response])


def _combine(coefficients: Array, opinions: Array) -> Array:
    return coefficients[0] + coefficients[1:] @ opinions


def _stack(opinions: Array, scores: Array, weights: Array) -> Array:
    """An intercept and the opinions' non-negative weights, with the least Huber loss."""
    residuals = scores - np.median(scores)
    for _ in range(6):
        robust = weights * huber_weights(residuals, 1)
        means, mean = np.average(opinions, 1, robust), np.average(scores, 0, robust)
        root = np.sqrt(robust)
        slopes = nnls((opinions.T - means) * root[:, None], (scores - mean) * root)[0]
        coefficients = np.append(mean - slopes @ means, slopes)
        residuals = scores - _combine(coefficients, opinions)
    return coefficients


def _grow(
    table: Array, target: Array, weights: Array, folds: Folds, bend: float, leaves: int, steps: int
) -> tuple[Trees, Array]:
    options = {
        "objective": "huber",
        "alpha": bend,
        "num_leaves": int(leaves * np.clip(np.sqrt(len(table) / 20_000), 1, 4)),
        "min_data_in_leaf": int(np.clip(len(table) // 200, 4, 10)),
        "feature_fraction_bynode": 0.6,
    }
    return Trees.learn(table, target, weights, folds, steps, **options)
