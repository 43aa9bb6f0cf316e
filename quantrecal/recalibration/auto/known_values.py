"""Learn which values of each feature the calibration rows can vouch for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.known_values import FeatureValues, KnownValues
from quantrecal.recalibration.auto.reliance import Feature
from quantrecal.sample.rounding import is_grid
from quantrecal.sample.splits import Folds

#: In nats of log loss: reliance below the first is noise, and above the second it is complete.
_RELIANCES = (0.01, 0.05)
#: The share of the loss that doubting all unseen values of one feature may cost familiar rows.
_BUDGET = 0.001
#: Falling back is taken to cost a row at least this share of its loss, since the estimate is noisy.
_LEAST_COST = 0.02
#: In the inputs' units: above their rounding, and below any real difference.
_NO_GAP = 1e-5
#: Values are repeated if fewer than this share of the rows have one of their own.
_REPEATED = 0.1


class Learning(NamedTuple):
    """A feature's values, with every other value still in doubt."""

    known: KnownValues
    #: The share of left-out rows whose value the others lack (Good and Turing).
    unseen_rate: float
    #: A gap that a continuous feature hardly ever shows.
    wide_gap: float


def learn_known_values(
    features: Sequence[Feature], table: Array, folds: Folds | None
) -> tuple[list[Learning], Array]:
    """The features that the correction relies on, and the reliance that counts for a distance.

    `folds` is None where leaving out a single row is enough.
    """
    values = FeatureValues([feature.columns for feature in features]).read(table)
    all_on_grids = _all_on_grids(features, values)
    found, reliance = [], []
    for feature, own in zip(features, values, strict=True):
        # Rounding can feign a reliance on an empty column, which has no value to know.
        if feature.reliance > 0 and not np.isnan(own).all():
            learned = _learn_one(feature, own, folds)
            # The base's values on a grid of features are uneven, but no stranger in between.
            follows_grid = feature.is_from_base and all_on_grids and learned.unseen_rate < _REPEATED
            found.append(learned._replace(unseen_rate=1.0) if follows_grid else learned)
            reliance.append(0.0 if follows_grid else feature.reliance)
    return found, np.array(reliance)


def _learn_one(feature: Feature, values: Array, folds: Folds | None) -> Learning:
    is_missing, is_category = np.isnan(values), len(feature.columns) > 1
    distinct = np.unique(values[~is_missing])
    weight = float(np.interp(feature.reliance, _RELIANCES, [0, 1]))
    on_grid = not is_category and is_grid(values)
    known = KnownValues(
        feature.columns, _as_spans(distinct), bool(is_missing.any()), _NO_GAP, weight, on_grid
    )
    if is_category:
        return Learning(known, 0.0, _NO_GAP)
    gaps = _left_out_gaps(values, folds)
    seen = np.append(gaps, np.diff(distinct))
    wide_gap = 2 * seen[np.isfinite(seen)].max(initial=_NO_GAP)
    return Learning(known, 1.0 if on_grid else float(np.mean(gaps > 0)), wide_gap)


def _all_on_grids(features: Sequence[Feature], values: Array) -> bool:
    """Whether the user gave features, and none but categories and grids."""
    pairs = [pair for pair in zip(features, values, strict=True) if not pair[0].is_from_base]
    return bool(pairs) and all(len(each.columns) > 1 or is_grid(own) for each, own in pairs)


def forgive_if_costly(feature: Learning, cost: float) -> KnownValues:
    """Where familiar rows often bring new values, only one far from the others is in doubt.

    `cost` is the share by which a familiar row's loss rises if it falls back.
    """
    if feature.unseen_rate * max(cost, _LEAST_COST) <= _BUDGET:
        return feature.known
    known = replace(feature.known, usual_gap=feature.wide_gap)
    # No gap between the values is then in doubt, so only a grid needs them all.
    whole_range = np.array([[known.spans[0, 0], known.spans[-1, 1]]])
    return known if known.is_grid else replace(known, spans=whole_range)


def _as_spans(distinct: Array) -> Array:
    return np.column_stack([distinct, distinct])


def _left_out_gaps(values: Array, folds: Folds | None) -> Array:
    """The distance from each number to the nearest that a model without its row would know."""
    if folds is None:
        steps = np.diff(np.sort(values[~np.isnan(values)]), prepend=-np.inf, append=np.inf)
        return np.minimum(steps[:-1], steps[1:])
    from quantrecal.corrections.blend.familiarity_kernel import nearest_known

    numbers = np.nan_to_num(values)

    def gaps(fold: int, own: Array) -> Array:
        spans = _as_spans(np.unique(numbers[folds.training(fold)]))
        found = nearest_known(numbers[own][None], spans, np.array([len(spans)]), np.array([False]))
        return found[1][0]

    return folds.predict(gaps)
