"""Learn a factor on the base's mean from y itself, for counts and for amounts with zeros.

A shift of such a base's scores changes small means by more than large ones, so a mean that
followed from the scores would not stay in proportion to exposure.
"""

import numpy as np

from quantrecal.corrections.blend.trees import Trees
from quantrecal.corrections.held_mean import Factor
from quantrecal.recalibration.auto.boosting import boost, out_of_fold
from quantrecal.recalibration.auto.candidates import CrossFit
from quantrecal.recalibration.mean import LearnedFactor
from quantrecal.recalibration.scoring import ScoredSample

#: A split must lower the scaled deviance by this much, as the best of many seldom does by chance.
_LEAST_GAIN = 7


def learn_factor(fit: CrossFit, rows: ScoredSample, n_jobs: int | None) -> LearnedFactor | None:
    """Boosted quasi-Poisson trees, with the base's mean as the offset."""
    mean, sd = fit.base
    is_amount = fit.inputs.rule == "moments" and rows.outcome.is_exact and rows.y.min() >= 0
    if not (is_amount and rows.y.any() and mean.min() > 0 and sd.min() > 0):
        return None
    ratios, weights = rows.y / mean, rows.weights * np.square(mean / sd)
    average = np.average(ratios, weights=weights)
    dispersion = np.mean(weights / weights.mean() * np.square(ratios - average)) / average
    trees = boost(
        fit.table,
        ratios,
        weights,
        fit.folds,
        n_jobs,
        most_trees=200,
        objective="poisson",
        learning_rate=0.2,
        num_leaves=4,
        # LightGBM damps each step by exp(0.7), which about halves the gain that it reports.
        min_gain_to_split=_LEAST_GAIN * dispersion / 2,
    )
    left_out = np.exp(out_of_fold(trees, fit.table, fit.folds))
    return LearnedFactor(Factor(fit.inputs, Trees.average(trees)), left_out)
