"""Rank held-out scores, for intervals with a finite-sample guarantee."""

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.corrections.base import Correction
from quantrecal.corrections.conformal import Conformal
from quantrecal.corrections.guaranteed import Ranking
from quantrecal.errors import InputError, Term, setting
from quantrecal.sample.calibration import Sample


def check_guarantee(wanted: object, sample: Sample) -> None:
    """Refuse rows for which a guarantee could not hold, and strata without one."""
    option = setting("guarantee", True)
    if wanted not in (True, False):
        raise checks.refusal("guarantee", Term("True or False", "TRUE or FALSE"), wanted)
    if not wanted and sample.strata is not None:
        raise InputError(
            "strata says where a guarantee holds, so it needs a method with ",
            option,
            ". To calibrate by a label without one, make it a feature.",
            argument="strata",
        )
    if wanted and sample.weights.min() < 1:
        reason = " needs exchangeable rows, so sample_weight must be equal for all."
        raise InputError(option, reason, argument="sample_weight")
    if wanted and sample.time is not None:
        reason = " needs exchangeable rows or groups, and rows with a time are neither."
        raise InputError(option, reason, argument="time")


def guarantee(inner: Correction, rows: Sample, scores: Array, ranks_base: bool) -> Conformal:
    """`inner`, with its intervals read from these rows' `scores`, within each stratum."""
    groups = np.arange(len(rows)) if rows.groups is None else rows.groups
    strata = np.zeros(len(rows), np.intp) if rows.strata is None else rows.strata
    order = np.lexsort([scores, strata])
    present, starts = np.unique(strata[order], return_index=True)
    ruled_out = np.zeros((len(rows), 2), bool) if rows.ruled_out is None else rows.ruled_out
    parts = np.split(order, starts[1:])
    rankings = tuple(_rank(scores[part], groups[part], ruled_out[part]) for part in parts)
    names = () if rows.strata is None else tuple(rows.stratum_names[code] for code in present)
    return Conformal(inner, ranks_base, rankings, names, rows.known_support)


def _rank(scores: Array, groups: Array, ruled_out: Array) -> Ranking:
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    below, above = (1 / sizes[places] @ ruled_out).tolist()
    return Ranking(scores, sizes[places], (below, above))
