"""Calibrate a mixed model, with one correction for the groups that it knows and one for new ones.

Fresh rows of a known group are held out for that group's own forecast. They are not held out for a
new group's, since the fixed effects and the variances were fitted to this group's effect. A kind of
group for which there are too few held-out rows keeps the model's own forecast.
"""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from quantrecal import checks
from quantrecal.adapters.base import Forecast
from quantrecal.checks import Array
from quantrecal.models.held_out import ENOUGH_NEW_GROUPS, HeldOut
from quantrecal.models.reader import Reader
from quantrecal.models.recalibrators import Kind, Recalibrators
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.global_ import GlobalRecalibrator
from quantrecal.recalibration.joint_scores import ScoreColumn
from quantrecal.sample.calibration import Sample

#: Known groups get their correction from this many rows, or from half of all the rows.
_ENOUGH_KNOWN_ROWS = 100
#: From this many groups, known ones also serve as new ones. With fewer, group-level covariates
#: overfit them, and the correction makes new groups' intervals too narrow.
_MANY_GROUPS = 50


def kind_of_rows(is_known: Array | None) -> Kind:
    """The kind of group for which a guarantee holds, if it was calibrated on these rows."""
    if is_known is None or 0 < is_known.sum() < len(is_known):
        return "all"
    return "known" if is_known.all() else "new"


def calibrate_by_kind(
    recalibrator: Recalibrator,
    reader: Reader,
    held: HeldOut,
    sample: Sample,
    seen: Array | None,
    score_column: ScoreColumn | None,
) -> Recalibrators:
    """Fit a copy of `recalibrator` for each kind of group. The last two go to `fit_sample`."""
    forecast = held.forecast
    assert forecast.is_known is not None
    is_used = sample.weights > 0
    is_known, is_new = is_used & forecast.is_known, is_used & ~forecast.is_known
    groups = sample.position if sample.groups is None else sample.groups

    def count_groups(rows: Array) -> int:
        return len(np.unique(groups[rows]))

    def fit(method: Recalibrator, base: Forecast, rows: Array) -> Recalibrator:
        weights = checks.sample_weights(sample.weights * rows, len(sample))
        own = method.sample_of(sample.outcome, base.features, weights, sample.labels)
        # A known group's effect holds its rows' own outcomes, unlike the fixed effects.
        if held.is_parametric and base is held.by_group:
            own = replace(own, described_by=reader.distribution(held.as_new()))
        return clone(method).fit_sample(reader.distribution(base), own, seen, score_column)

    # A stream goes on to learn from the new groups themselves, and a point has no spread to keep.
    needs_correction = sample.time is not None or forecast.prediction.own_distribution is None
    forecast_as_new = held.by_group or (held.as_new() if is_known.any() else forecast)
    all_serve = held.by_group or needs_correction or count_groups(is_used) >= _MANY_GROUPS
    rows_for_new = is_used if all_serve else is_new
    corrects_new = needs_correction or count_groups(rows_for_new) >= ENOUGH_NEW_GROUPS
    if corrects_new:
        for_new = fit(recalibrator, forecast_as_new, rows_for_new)
    else:
        # Totals still need the dependence between a new group's rows, which this fit estimates.
        fitted = fit(GlobalRecalibrator(), forecast_as_new, is_used).fitted_
        for_new = GlobalRecalibrator.keeping_base(fitted)

    enough_rows = min(_ENOUGH_KNOWN_ROWS, is_used.sum() / 2)
    # A fit needs two groups, or two times if it has those.
    units = groups if sample.time is None else sample.time
    if is_known.sum() < enough_rows or np.ptp(units[is_known]) == 0:
        for_known = GlobalRecalibrator.keeping_base(replace(for_new.fitted_, copula=None))
        return Recalibrators({"new": for_new, "known": for_known})
    for_known = fit(recalibrator, forecast, is_known)
    if corrects_new and is_new.sum() >= is_known.sum():
        return Recalibrators({"new": for_new, "known": for_known})
    return Recalibrators({"known": for_known, "new": for_new})
