"""Give rare labels their own shrunk effects, where the majority's correction does not suit them.

Five rows that all miss by 4 sd are plenty of evidence, but a tree with leaves of 20 cannot use it.
For each label, the out-of-fold forecast competes with the base and with wider copies of itself.
They are averaged by their posterior probabilities, as in Bayesian model averaging.
"""

import numpy as np
from scipy.special import softmax

from quantrecal.checks import Array
from quantrecal.corrections.blend.average import increasing
from quantrecal.corrections.blend.rare_rows import Label, LabelEffect
from quantrecal.corrections.warped import Warped, widened
from quantrecal.distributions.families.normal import Normal
from quantrecal.recalibration.outliers import MOST_EVIDENCE
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import design_effect

#: The forecast's rivals are the base and these stretches.
_STRETCHES = np.array([1.5, 2.5, 4, 7])
#: Each rival's prior odds, which all the labels of a kind share. A value that few rows have keeps
#: the user's own forecast unless they show that the correction is better.
_ODDS_FOR_VALUES = np.array([20, 0.5, 0.5, 0.5, 0.5])
_ODDS_FOR_EXTREMES = np.array([0.5, 0.125, 0.125, 0.125, 0.125])
#: The learners follow a label by themselves if it has more rows than this, or than this share.
_MOST_ROWS, _MOST_SHARE = 200, 0.25
#: Each value of a column is a label if there are this few. Otherwise its extremes are labels: the
#: least and the greatest values, with these numbers of rows.
_FEW_VALUES = 32
_EXTREME_ROWS = (5, 15, 45)


def learn_label_effects(
    table: Array, rows: ScoredSample, knots: Array, levels: Array
) -> tuple[tuple[LabelEffect, ...], Array]:
    """The effects, and the out-of-fold `knots` after them."""
    knots = np.full((len(levels), len(rows)), knots)
    ratios = _log_likelihood_ratios(rows.scores, knots, levels)
    effects = []
    for labels, prior in zip(
        _rare_labels(table), (_ODDS_FOR_VALUES, _ODDS_FOR_EXTREMES), strict=True
    ):
        # Labels with the same rows are one label.
        by_rows = {label.rows(table).tobytes(): label for label in reversed(labels)}
        members = {label: np.frombuffer(key, np.intp) for key, label in by_rows.items()}
        shares = {label: _shares_of_evidence(rows, own) for label, own in members.items()}
        log_priors = np.log(prior / max(1, len(members)))
        while members:
            odds = {
                each: log_priors + ratios[:, own] @ shares[each] for each, own in members.items()
            }
            best = max(odds, key=lambda label: np.logaddexp.reduce(odds[label]))
            unchanged, base, *stretched = softmax(np.append(0, odds[best]))
            if unchanged > 0.5:
                break
            stretch = np.average([1, *_STRETCHES], weights=np.add([unchanged, *stretched], 1e-300))
            effects.append(LabelEffect(best, float(stretch), float(base)))
            knots, own = effects[-1].apply(knots, table, levels), members.pop(best)
            ratios[:, own] = _log_likelihood_ratios(rows.scores[own], knots[:, own], levels)
    return tuple(effects), knots


def _rare_labels(table: Array) -> tuple[list[Label], list[Label]]:
    """Those that are single values, and those that are the extremes of a column."""
    values, extremes = [], []
    most = min(_MOST_ROWS, _MOST_SHARE * len(table))
    for column, found in enumerate(table.T):
        distinct, counts = np.unique(found, return_counts=True)
        is_label = (counts <= most) & (np.isnan(distinct) | (len(distinct) <= _FEW_VALUES))
        values += [Label(column, value, value) for value in distinct[is_label].tolist()]
        if len(distinct) > _FEW_VALUES:
            distinct, counts = (each[~np.isnan(distinct)] for each in (distinct, counts))
            for end in _extremes(distinct, counts, most):
                extremes.append(Label(column, -np.inf, end))
            for end in _extremes(distinct[::-1], counts[::-1], most):
                extremes.append(Label(column, end, np.inf))
    return values, extremes


def _extremes(distinct: Array, counts: Array, most: float) -> list[float]:
    """The values at which the first of the sorted ones reach each of `_EXTREME_ROWS`."""
    running = counts.cumsum()
    places = np.unique(running[:-1].searchsorted(_EXTREME_ROWS))
    return distinct[places[running[places] <= most]].tolist()


def _shares_of_evidence(rows: ScoredSample, members: Array) -> Array:
    """How much each of a label's rows counts. Dependent rows count together as one."""
    weights = rows.weights[members]
    shares = weights * weights.sum() / np.square(weights).sum()
    if rows.clusters is None:
        return shares
    clusters = rows.clusters[members]
    sizes = np.bincount(clusters)[clusters]
    return shares / design_effect(sizes, rows.dependence.correlation)


def _log_likelihood_ratios(scores: Array, knots: Array, levels: Array) -> Array:
    """Those of each rival to the forecast, as (rivals, rows)."""
    base = Normal(mean=0, sd=1).broadcast(len(scores))
    own, *stretched = (
        Warped(base, levels, increasing(widened(knots, stretch))).log_density(scores)
        for stretch in (1, *_STRETCHES)
    )
    logs = np.nan_to_num([own, base.log_density(scores), *stretched])
    logs = logs.clip(min=logs.max(axis=0) - MOST_EVIDENCE)
    return logs[1:] - logs[0]
