"""Learn the centre and the scale of each column that the default method sees."""

from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.inputs import BaseSummary, Inputs, Rule, join, summary_rule
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.order import canonical_order

#: This many rows are plenty to find a column's centre and scale.
_ENOUGH_ROWS = 20_000
#: An outlier counts as at most this many scales away, so that it cannot dominate a distance.
_REACH = 5.0
#: Coarser than the error of the subtraction that measures a spread.
_SPREAD_DECIMALS = 5
#: As a share of a column's range. It keeps a rare category from dominating every distance.
_LEAST_SCALE = 0.25


class Described(NamedTuple):
    """The calibration rows, and what the learners see of them."""

    inputs: Inputs
    rows: ScoredSample
    base: BaseSummary
    table: Array


def describe(rows: ScoredSample) -> Described | None:
    """None where the rows differ in nothing but y."""
    rule = summary_rule(rows.dist)
    base = BaseSummary.by(rule, rows.dist)
    shown = base if rows.described_by is None else BaseSummary.by(rule, rows.described_by)
    inputs = _learn_inputs(rows.features, shown, rule)
    table = inputs.table(rows.features, shown)
    if table.shape[1] == 0:
        return None
    # In order of their inputs, the rows keep their folds whatever happens to one y.
    order = canonical_order(*np.nan_to_num(table.T, nan=np.inf), rows.scores, rows.weights)
    return Described(inputs, rows[order], base.take(order), table[order])


def _learn_inputs(features: Array, base: BaseSummary, rule: Rule) -> Inputs:
    typical_spread = float(np.median(base.spread)) or 1.0
    some = slice(None, None, 1 + len(features) // _ENOUGH_ROWS)
    table = join(features[some], base.take(some), typical_spread, _SPREAD_DECIMALS)
    found = np.array([_middle_and_scale(column[np.isfinite(column)]) for column in table.T])
    # Whether a value is missing can matter even where all the others are alike.
    kept = np.flatnonzero((found[:, 1] > 0) | np.isnan(table).any(axis=0))
    middle, scale = found[kept].T
    return Inputs(
        typical_centre=float(np.median(base.centre)),
        typical_spread=typical_spread,
        spread_decimals=_SPREAD_DECIMALS,
        kept=kept,
        middle=middle,
        scale=np.where(scale > 0, scale, 1),
        reach=_REACH,
        rule=rule,
    )


def _middle_and_scale(values: Array) -> tuple[float, float]:
    """The median, and the sd of the values winsorised at 1% in each tail."""
    if len(values) == 0:
        return 0.0, 0.0
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99], method="nearest")
    if low == high:
        return middle, np.ptp(values) / 2
    relative_sd = np.std((values.clip(low, high) - middle) / (high - low))
    return middle, (high - low) * max(_LEAST_SCALE, relative_sd)
