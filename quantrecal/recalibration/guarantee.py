"""Rank held-out scores, for intervals with a finite-sample guarantee."""

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.corrections.base import Correction
from quantrecal.corrections.conformal import Conformal
from quantrecal.corrections.guaranteed import Ranking
from quantrecal.errors import InputError, Term, setting
from quantrecal.recalibration.ecdf import in_order
from quantrecal.sample.calibration import Sample

_OPTION = setting("guarantee", True)


def check_guarantee(wanted: object, sample: Sample) -> None:
    """Refuse rows for which a guarantee could not hold, and strata without one."""
    if wanted not in (True, False):
        raise checks.refusal("guarantee", Term("True or False", "TRUE or FALSE"), wanted)
    if not wanted and sample.labels.strata is not None:
        raise InputError(
            "strata says where a guarantee holds, so it needs a method with ",
            _OPTION,
            ". To calibrate by a label without one, make it a feature.",
            argument="strata",
        )
    if wanted and sample.weights.min() < 1:
        reason = " needs exchangeable rows, so sample_weight must be equal for all."
        raise InputError(_OPTION, reason, argument="sample_weight")
    if wanted and sample.time is not None:
        reason = " needs exchangeable rows or groups, and rows with a time are neither."
        raise InputError(_OPTION, reason, argument="time")


def guarantee(inner: Correction, rows: Sample, scores: Array, ranks_base: bool) -> Conformal:
    """`inner`, with its intervals read from these rows' `scores`, within each stratum."""
    if (strata := rows.labels.strata) is None:
        return Conformal(inner, ranks_base, (rank(rows, scores),), (), rows.known_support)
    order = strata.codes.argsort(kind="stable")
    present, starts = np.unique(strata.codes[order], return_index=True)
    rankings = tuple(rank(rows[part], scores[part]) for part in np.split(order, starts[1:]))
    names = tuple(strata.names[code] for code in present)
    return Conformal(inner, ranks_base, rankings, names, rows.known_support)


def rank(rows: Sample, scores: Array) -> Ranking:
    shares = np.ones(len(rows))
    if rows.groups is not None:
        shares /= np.bincount(rows.groups)[rows.groups]
    below, above = (0.0, 0.0) if rows.ruled_out is None else (shares @ rows.ruled_out).tolist()
    scores, shares = in_order(scores, shares)
    return Ranking(scores, None if rows.groups is None else shares, (below, above))
