"""Forecasts of the calibration rows by a model that has not seen them.

Either the rows were held out of its training, or copies of it are fitted without each fold.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from quantrecal import checks
from quantrecal.adapters.base import Forecast
from quantrecal.checks import Array
from quantrecal.dependence.copies import weights_on_first_copies
from quantrecal.dependence.detection import Detected, detect
from quantrecal.dependence.model import renumbered
from quantrecal.dependence.variables import encoded_variables, frame_variables
from quantrecal.errors import DATA_HOLD, InputError, setting
from quantrecal.frames import Table
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.refitting.choice import Refit, refitter_for
from quantrecal.models.refitting.copies import Copies, FoldsFailedError
from quantrecal.sample import cross_validation as cv
from quantrecal.sample.calibration import Sample
from quantrecal.sample.cross_validation import CV, Fold
from quantrecal.sample.order import canonical_order
from quantrecal.sample.outcome import Outcome
from quantrecal.sample.precision import normal_ranks
from quantrecal.sample.row_labels import NO_LABELS, RowLabels
from quantrecal.sample.splits import Seed

DEFAULT_FOLDS = 5
#: With fewer new groups, the noise in a correction does measurable harm to a model that is right.
ENOUGH_NEW_GROUPS = 8
#: Counting this share of the squared error twice costs about as much as starting a stream again.
_CAUGHT_UP = 0.25


class HeldOut(NamedTuple):
    forecast: Forecast
    #: Zero for a row that no copy of the model could forecast.
    weights: Array
    labels: RowLabels
    #: A mixed model's forecast of the same rows as if none of their groups were known.
    as_new: Callable[[], Forecast]
    #: The same by copies that indeed knew none of them, if the model was folded by group.
    by_group: Forecast | None = None
    #: The user's fit's own forecast, if it was trained on the rows.
    in_sample: Forecast | None = None
    #: Whether that forecast can describe the rows to a learner, in place of the copies' forecasts.
    #:
    #: A copy errs away from the rows that it lacks. A learner can rebuild a parametric fit from the
    #: features, and would read a row's outcome off the copy's distance from it, as it never can for
    #: a new row. A flexible model's own forecast would give the outcome away still more.
    is_parametric: bool = False
    #: Whether the fit has caught up with a drift that its latest copy missed. A stream must then
    #: start again, or it would correct for that drift twice.
    has_caught_up: bool = False
    #: If the folds held whole hidden units, the forecast by copies that lacked only single rows.
    within_units: Forecast | None = None


def check_refit(cv: CV | None, refit: Refit) -> None:
    if refit is not None and cv is None:
        raise InputError(
            "refit goes with cv, which says that the model was trained on these rows.",
            argument="refit",
        )


def as_given(
    forecaster: Forecaster,
    X: Table,
    outcome: Outcome,
    inputs: Mapping[str, Array],
    weights: Array,
    labels: RowLabels,
) -> HeldOut:
    """The model's own forecast. Rows that it was trained on are refused."""
    forecast, trained_on = forecaster.forecast_observed(X, outcome.values, inputs)
    if trained_on:
        raise InputError(
            DATA_HOLD,
            " rows that the model was trained on. Its errors there are too small, so the intervals "
            "would be too narrow. If these are its training rows, pass ",
            setting("cv", DEFAULT_FOLDS),
            " to calibrate out of fold. Otherwise calibrate on held-out rows.",
        )
    as_new = partial(forecaster.for_new_groups().forecast, X, inputs)
    return HeldOut(forecast, weights, labels, as_new)


@dataclass(frozen=True)
class CrossValidation:
    """How a model is fitted again: the arguments `cv` and `refit`, a seed, and the threads."""

    splits: CV = DEFAULT_FOLDS
    refit: Refit = None
    random_state: Seed = 0
    n_jobs: int | None = -1
    #: The user's `sample_weight` on its own scale, which a copy gets too.
    training_weights: Array | None = None
    #: Whether a mixed model is folded by group too, and not only within its groups.
    for_new_groups: bool = True

    def out_of_fold(
        self,
        forecaster: Forecaster,
        X: Table,
        outcome: Outcome,
        inputs: Mapping[str, Array],
        weights: Array,
        labels: RowLabels,
    ) -> HeldOut:
        """The out-of-fold forecast of the model's training rows."""
        y = outcome.values
        if forecaster.options.get("layer", "input") not in ("input", "output"):
            raise InputError(
                "layer must be 'input' or 'output' with cv=, since a copy's hidden layers mean "
                "something else than the model's.",
                argument="layer",
            )
        if len(y) < 2:
            raise InputError("cv needs two rows or more, but X has 1 sample.", argument="cv")
        refitter = refitter_for(forecaster, self.refit, X, outcome, inputs, self.training_weights)
        copies = Copies(forecaster, refitter, X, y, inputs, self.n_jobs)
        own = copies.in_sample
        features = None if sparse.issparse(own.features) else own.features
        rows = Sample.read(outcome, features, weights, NO_LABELS)
        rows = replace(rows, labels=labels, unused=forecaster.layout.unused(X, own.features))
        rng = np.random.default_rng(self.random_state)

        by_group, by_row = None, None
        if not isinstance(self.splits, Real):
            folds = cv.given_folds(self.splits, X, y, rows.groups)
            # A mixed model may be tested on further rows of the groups that it knows.
            cv.check_independent(folds, rows.groups if own.is_known is None else None, rows.time)
        elif own.is_known is None or rows.groups is None or rows.time is not None:
            folds, by_row = _folds(rows, self._count, refitter.counts_cases, rng)
        else:
            folds = cv.folds_within(rows.groups, _numbered(rows), self._count, rng)
            if self.for_new_groups and len(np.unique(rows.groups)) >= ENOUGH_NEW_GROUPS:
                by_group, _ = _folds(rows, self._count, False, rng)
        folds = cv.testing_only(weights > 0, folds)
        if labels.time is None and not isinstance(self.splits, Real) and cv.are_forward(folds):
            labels = replace(labels, time=np.arange(len(y), dtype=float), time_is_order=True)

        forecast, is_out = copies.cross_predict(folds)
        weights = _merging_copies(rows, weights * is_out, folds)
        as_new = partial(forecaster.for_new_groups().forecast, X, inputs)
        is_parametric = refitter.is_parametric and labels.time is None
        held = HeldOut(forecast, weights / weights.max(), labels, as_new, None, own, is_parametric)
        if rows.time is not None:
            latest = _in_order_of_series(rows, folds[-1].test)
            absorbed = copies.share_absorbed(forecast, latest)
            return held._replace(has_caught_up=absorbed > _CAUGHT_UP)
        if by_row is not None:
            within, is_out = copies.cross_predict(cv.testing_only(weights > 0, by_row))
            return held._replace(weights=held.weights * is_out, within_units=within)
        if by_group is not None:
            # Where each group has a level of its own, no copy can forecast a new one.
            with suppress(FoldsFailedError):
                new, is_out = copies.cross_predict(cv.testing_only(weights > 0, by_group), True)
                return held._replace(weights=weights * is_out, by_group=new)
        return held

    @property
    def _count(self) -> int:
        return checks.whole_number("cv", self.splits, minimum=2)


def _folds(
    rows: Sample, count: int, counts_cases: bool, rng: np.random.Generator
) -> tuple[list[Fold], list[Fold] | None]:
    """Folds that keep dependent rows together, whether that was declared or is found.

    If features identify hidden units, new rows may be theirs, and folds of single rows come too.
    """
    if rows.time is not None:
        return cv.forward_folds(rows.time, rows.labels.cutoff, count), None
    if rows.groups is not None:
        return cv.dealt_folds(renumbered(rows.groups), count, rng), None
    if counts_cases and rows.table.size:
        # In a frequency table, a cell without one of its outcomes is no random part of it.
        cells = np.unique(np.nan_to_num(rows.table), axis=0, return_inverse=True)[1]
        return cv.dealt_folds(cells.ravel(), count, rng), None
    found = _hidden_dependence(rows)
    if found.time is not None:
        return cv.block_folds(found.time, count), None
    distinct = _numbered(rows) if found.copies is None else found.copies
    units = distinct if found.groups is None else found.groups
    folds = cv.dealt_folds(renumbered(units), count, rng)
    return folds, cv.dealt_folds(renumbered(distinct), count, rng) if found.traits else None


def _in_order_of_series(rows: Sample, chosen: Array) -> Array:
    keys = [each[chosen] for each in (rows.time, rows.groups) if each is not None]
    return chosen[np.lexsort(keys)]


def _numbered(rows: Sample) -> Array:
    """A number for each row that does not depend on the order in which they came."""
    return canonical_order(rows.y, rows.weights, *rows.table.T).argsort()


def _hidden_dependence(rows: Sample) -> Detected:
    """What the residuals of a linear model show.

    The user's own model may be flexible enough to learn each unit's error from its other rows, and
    so to hide the units both in sample and on folds of single rows.
    """
    ranks = normal_ranks(rows.y)
    if rows.table.size:
        is_present = np.isfinite(rows.table).any(axis=0)
        table = np.nan_to_num(StandardScaler().fit_transform(np.where(is_present, rows.table, 0)))
        ranks = ranks - Ridge().fit(table, ranks).predict(table)
    features = encoded_variables(rows.table, rows.encoder)
    return detect(ranks, rows.y, features, unused=frame_variables(rows.unused))


def _merging_copies(rows: Sample, weights: Array, folds: list[Fold]) -> Array:
    """scikit-learn wants a repeated row to equal a weighted one, even among 15 rows."""
    if rows.labels.given or not (rows.table.size and rows.outcome.is_exact):
        return weights
    fold_of = np.full(len(rows), -1)
    for number, fold in enumerate(folds):
        fold_of[fold.test] = number
    return weights_on_first_copies(rows.table, rows.y, weights, fold_of)
