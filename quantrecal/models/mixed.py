"""Calibrate a mixed model: which rows teach the correction of known groups, and which of new ones.

Fresh rows of a known group are held out for that group's own forecast, but not for a new group's:
the fixed effects and the variances were fitted to this group's effect. A kind of group that the
rows cannot vouch for keeps the model's own forecast.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from quantrecal import checks
from quantrecal.adapters.base import Forecast
from quantrecal.checks import Array
from quantrecal.corrections.fitted import Fitted
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.models.reader import Reader
from quantrecal.models.recalibrators import Kind, Recalibrators
from quantrecal.neighbors.rule import knot_levels
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.global_ import GlobalRecalibrator
from quantrecal.sample.calibration import Sample

#: Known groups get their correction from this many rows, or from half of all the rows.
_ENOUGH_KNOWN_ROWS = 100
#: Fewer new groups say less of the next one than the model's variances do.
_ENOUGH_NEW_GROUPS = 8
#: A fit lies so little closer to each of this many groups that they can stand in for new ones.
_MANY_GROUPS = 50


def kind_of_rows(is_known: Array | None) -> Kind:
    """The rows for which one guarantee from these rows holds."""
    if is_known is None or 0 < is_known.sum() < len(is_known):
        return "all"
    return "known" if is_known.all() else "new"


def calibrate_by_kind(
    recalibrator: Recalibrator,
    reader: Reader,
    forecast: Forecast,
    as_new: Callable[[], Forecast],
    sample: Sample,
) -> Recalibrators:
    """Fit a copy of `recalibrator` for each kind of group.

    `as_new()` is the forecast of the same rows as if none of their groups were known.
    """
    assert forecast.is_known is not None
    is_used = sample.weights > 0
    is_known, is_new = is_used & forecast.is_known, is_used & ~forecast.is_known
    groups = sample.position if sample.groups is None else sample.groups

    def count_groups(rows: Array) -> int:
        return len(np.unique(groups[rows]))

    def fit(method: Recalibrator, base: Forecast, rows: Array) -> Recalibrator:
        weights = checks.sample_weights(sample.weights * rows, len(sample))
        own = method.sample_of(sample.outcome, base.features, weights, sample.labels)
        return clone(method).fit_sample(reader.distribution(base), own)

    # A stream goes on to learn from the new groups themselves, and a point has no spread to keep.
    needs_correction = sample.time is not None or forecast.prediction.own_distribution is None
    is_new_corrected = True
    if not is_known.any():
        for_new = fit(recalibrator, forecast, is_new)
    elif needs_correction or count_groups(is_used) >= _MANY_GROUPS:
        for_new = fit(recalibrator, as_new(), is_used)
    elif count_groups(is_new) >= _ENOUGH_NEW_GROUPS:
        for_new = fit(recalibrator, forecast, is_new)
    else:
        # Totals still need to know how a new group's rows depend on each other.
        for_new = _keeping_base(fit(GlobalRecalibrator(), as_new(), is_used).fitted_)
        is_new_corrected = False

    enough_rows = min(_ENOUGH_KNOWN_ROWS, is_used.sum() / 2)
    # A fit needs two groups, or two times if it has those.
    units = groups if sample.time is None else sample.time
    if is_known.sum() < enough_rows or np.ptp(units[is_known]) == 0:
        for_known = _keeping_base(replace(for_new.fitted_, copula=None))
        return Recalibrators({"new": for_new, "known": for_known})
    for_known = fit(recalibrator, forecast, is_known)
    if is_new_corrected and is_new.sum() >= is_known.sum():
        return Recalibrators({"new": for_new, "known": for_known})
    return Recalibrators({"known": for_known, "new": for_new})


def _keeping_base(like: Fitted) -> Recalibrator:
    """A recalibrator that changes no forecast, and takes the labels that `like` does."""
    levels = knot_levels(like.effective_rows)
    recalibrator = GlobalRecalibrator()
    recalibrator.fitted_ = replace(
        like,
        correction=GlobalMap(levels, levels[:, None]),
        encoder=None,
        # It has no sampling error for a diagnosis to allow for.
        effective_rows=np.inf,
        steps=(),
        stream=None,
    )
    return recalibrator
