"""`recalibrate`: from a model and some rows to a `RecalibratedModel`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from quantrecal import checks
from quantrecal.adapters.base import Forecast, Model
from quantrecal.checks import Array
from quantrecal.errors import InputError, setting
from quantrecal.frames import Table, count_rows
from quantrecal.models.arguments import (
    read_column,
    read_outcome,
    read_row_labels,
    remembered,
    with_values,
)
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.held_out import DEFAULT_FOLDS, CrossValidation, as_given, check_refit
from quantrecal.models.joint_calibration import recalibrate_jointly
from quantrecal.models.keywords import Keywords, RowInput, Settings
from quantrecal.models.layout import Layout
from quantrecal.models.mixed import calibrate_by_kind, kind_of_rows
from quantrecal.models.probing import fitted_to, readings_of, with_best_reading, with_columns_read
from quantrecal.models.reader import Reader
from quantrecal.models.recalibrated import Example, RecalibratedModel
from quantrecal.models.recalibrators import Recalibrators
from quantrecal.models.refitting.choice import Refit, own_rows
from quantrecal.models.responses import are_several, as_one
from quantrecal.models.streams import default_cutoff, with_early_dispersion
from quantrecal.recalibration.auto.recalibrator import AutoRecalibrator
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.flat_rows import has_flat_rows
from quantrecal.response.bounds import GivenBounds
from quantrecal.response.guarantee import allow_any_outcome, dispersion_reorders
from quantrecal.sample.cross_validation import CV
from quantrecal.sample.outcome import Outcome, states_events
from quantrecal.sample.overlap import row_keys
from quantrecal.sample.ranked import can_learn_beside
from quantrecal.sample.row_labels import RowLabels


def recalibrate(
    model: Model,
    X: Table = None,
    y: ArrayLike | Outcome | str | None = None,
    recalibrator: Recalibrator | None = None,
    *,
    event: RowInput = None,
    entry: RowInput = None,
    cv: CV | None = None,
    refit: Refit = None,
    sample_weight: ArrayLike | str | None = None,
    groups: RowInput = None,
    time: RowInput = None,
    cutoff: RowInput = None,
    strata: RowInput = None,
    bounds: GivenBounds = "auto",
    **keywords: Any,
) -> Any:
    """Recalibrate a fitted model, on its training rows out of fold or on held-out rows.

    It returns a `RecalibratedModel`, or for several responses a `JointModel`. Neither `model` nor
    `recalibrator` is changed.

    Parameters
    ----------
    model
        A fitted model, a function of X, or the name of a column of X that holds predictions.
    X, y
        The calibration rows, which are held out unless there is `cv`. y is on the response's own
        scale, or names a column of X. Without them a statsmodels or R fit is calibrated on its own
        rows, out of fold, and keywords may name any column of its data. Several responses are a
        list of names or a matrix, with NaN for a gap. `model` then has an output for each, or is a
        dict of their models, and a keyword such as `family` takes one value or a dict.
    recalibrator
        The method; `AutoRecalibrator()` by default.
    event, entry
        For censored outcomes, as arrays or column names. `event` is true where y was observed, and
        false where the outcome is only known to exceed it. With late entry, `entry` is the value
        that it had to exceed for its row to be seen. Brackets and limits of detection need an
        `Outcome` as y, and scikit-survival's arrays are read as one.
    cv
        Says that the model was trained on X and y. Copies are refitted on folds, their out-of-fold
        forecasts calibrate, and `model` stays the base. It is a number of folds, which follow
        `groups`, `time` and any dependence that is found, or a splitter, or pairs of training and
        test rows.
    refit
        With `cv`: a function from `(X, y)` to a fitted model, for a model that cannot be cloned or
        was trained with more than a clone keeps. Only a statsmodels or R fit's X keeps y's column.
        With censored outcomes y is an `Outcome`, and a lifelines fit's X keeps its columns too.
    sample_weight
        Importance weights, for surveys and covariate shift, as an array or a column's name.
        With `cv`, a clone is trained with them too.
    groups
        Rows that share a label are dependent, and new rows come from other groups. With `time`
        it names each row's series. A mixed model's or a GEE's own column is the default. This and
        the next three are arrays or column names, and a name serves new rows too. Such a column is
        no feature, unless the model or `features` uses it.
    time
        When each outcome occurred, as numbers, dates or periods. New rows come later, and
        `update` takes in their outcomes.
    cutoff
        When each forecast was made, if several steps ahead. A row's correction uses only the
        outcomes up to its cutoff, and each horizon is calibrated. With `time`, the default is a
        column named `cutoff`, and False ignores that.
    strata
        With `guarantee=True`, the guarantee holds within each label.
    bounds
        `(low, high)` keeps the forecast within them, and None leaves it open. By default a bound
        is set where y piles up, or where an open forecast expects many y beyond it and none is.
    family, dispersion, power
        What a point prediction is the mean of (by default from the model's loss, or else from y),
        its dispersion (estimated from y by default), and Tweedie's power (1.5 by default).
    target_transform
        What was done to y before training: a name such as `"log"` or `"sqrt"`, a fitted
        scikit-learn transformer, or a pair of functions `(forward, inverse)`.
    features
        Columns of X, or a function of X, to use in place of the model's own covariates. Those of
        a function of a frame are the columns that change its forecast.
    exposure, offset, var_weights, trials
        The model's row inputs, as arrays or column names. Where it has none of its own, an exposure
        multiplies its prediction, an offset is added on its link's scale, and both are features.
    offset_link, trained_with_margin
        That link (`"identity"`, `"log"` or `"logit"`), and whether XGBoost was trained with them as
        its `base_margin`. By default y decides what the model does not say.
    **keywords
        Any other goes to the model's adapter, such as `layer` for a network.
    """
    recalibrator = new_recalibrator(recalibrator)
    if X is None and y is None:
        X, y, sample_weight, groups, keywords = own_rows(model, sample_weight, groups, keywords)
        cv = DEFAULT_FOLDS if cv is None else cv
    if X is None or y is None:
        raise TypeError("X and y go together. Leave both out only for a fit that holds its rows.")
    check_refit(cv, refit)
    if cv is not None and recalibrator.guarantee:
        raise InputError(
            setting("guarantee", True),
            " needs rows that the final model never saw, and cross-validation leaves none. Hold "
            "some rows out of training, and calibrate on those.",
            argument="guarantee",
        )
    if are_several(y):
        by_row = {"groups": groups, "time": time, "cutoff": cutoff, "strata": strata}
        keywords |= by_row | {"sample_weight": sample_weight, "bounds": bounds}
        keywords |= {"cv": cv, "refit": refit, "event": event, "entry": entry}
        return recalibrate_jointly(recalibrate, model, X, y, recalibrator, keywords)
    model, y = as_one(model, y)
    score_column = keywords.pop("score_column", None)
    outcome = read_outcome(X, y, event, entry)
    given = Keywords.sort(keywords | {"bounds": bounds})
    settings = given.settings

    # Read the model, and with its defaults the rows' weights and labels.
    layout = Layout.of(X, outcome, settings.features, y)
    forecaster = Forecaster.of(model, given, layout, call=recalibrate)
    forecaster.require_events(event is not None or states_events(y))
    weights = _read_weights(forecaster, X, sample_weight)
    forecaster, groups = _with_groups(forecaster, X, groups)
    is_stream = time is not None and recalibrator.smooth
    cutoff = default_cutoff(X, cutoff, is_stream)
    named = with_values({"groups": groups, "time": time, "cutoff": cutoff, "strata": strata})
    labels = read_row_labels(X, named)
    inputs = forecaster.read_inputs(X, given.inputs | named)
    forecaster = with_columns_read(fitted_to(forecaster, X, named, inputs), X, inputs)

    # A guarantee splits the rows now, before anything is learned from y.
    ranked = None if score_column is None else score_column.ranked
    if recalibrator.guarantee and ranked is None:
        ranked = _split(recalibrator, forecaster, settings, X, inputs, outcome, weights, labels)

    # Forecast the rows.
    y, can_estimate = outcome.values, weights > 0 if ranked is None else ~ranked
    forecaster = with_best_reading(forecaster, X, y, inputs, can_estimate & ~outcome.is_censored)
    if cv is None:
        held = as_given(forecaster, X, outcome, inputs, weights, labels)
    else:
        plan = _cross_validation(cv, refit, recalibrator, X, sample_weight)
        held = plan.out_of_fold(forecaster, X, outcome, inputs, weights, labels)
    forecast, weights, labels = held.forecast, held.weights, held.labels

    # Describe y, which makes a distribution of the forecast. A guarantee may leave too few
    # rows to infer a family or bounds from.
    sample = recalibrator.sample_of(outcome, forecast.features, weights, labels)
    sample = replace(sample, ranked=ranked, unused=layout.unused(X, forecast.features))
    too_few = ranked is not None and not can_learn_beside(ranked, sample)
    reader = Reader.learn(
        forecaster, settings, forecast, outcome, sample.estimation_weights, too_few
    )
    if is_stream and settings.dispersion is None:
        reader = with_early_dispersion(reader, forecast, sample)

    # Score the rows under that distribution, and learn the correction.
    reader, seen = _for_the_whole_fit(reader, held.in_sample, y)
    if forecast.is_known is None or recalibrator.guarantee:
        dist = reader.distribution(forecast)
        if held.is_parametric and held.in_sample is not None:
            sample = replace(sample, described_by=reader.distribution(held.in_sample))
        if held.within_units is not None:
            sample = replace(sample, within_units=reader.distribution(held.within_units))
        sample = allow_any_outcome(settings.description.bounds, reader.description, dist, sample)
        recalibrator.fit_sample(dist, sample, seen, score_column)
        fitted = Recalibrators({kind_of_rows(forecast.is_known): recalibrator})
    else:
        fitted = calibrate_by_kind(recalibrator, reader, held, sample, seen, score_column)
    if held.has_caught_up:
        fitted = fitted.retrained(forecast.features)
    return RecalibratedModel(reader, fitted, Example.take(X, inputs), remembered(named))


def new_recalibrator(recalibrator: Recalibrator | None) -> Recalibrator:
    """An unfitted copy of the user's recalibrator, or the default one."""
    if not isinstance(recalibrator, Recalibrator | None):
        raise TypeError(
            f"recalibrator must be an object such as LocalRecalibrator(), not {recalibrator!r}."
        )
    return AutoRecalibrator() if recalibrator is None else clone(recalibrator)


def _read_weights(forecaster: Forecaster, X: Table, given: ArrayLike | str | None) -> Array:
    """The user's importance weights, or else those that the model implies."""
    if given is None:
        given = forecaster.adapter.default_weights(X)
    values = None if given is None else read_column("sample_weight", X, given)
    return checks.sample_weights(values, count_rows(X))


def _with_groups(forecaster: Forecaster, X: Table, groups: RowInput) -> tuple[Forecaster, RowInput]:
    """The user's groups or else the model's own, and a forecaster whose options suit them."""
    if groups is None:
        groups = forecaster.adapter.default_groups(X)
    if suited := forecaster.adapter.default_options(X, groups if isinstance(groups, str) else None):
        forecaster = replace(forecaster, options=suited | dict(forecaster.options))
    return forecaster, groups


def _cross_validation(
    cv: CV, refit: Refit, recalibrator: Recalibrator, X: Table, weights: ArrayLike | str | None
) -> CrossValidation:
    """The folds have the recalibrator's seed and threads."""
    if isinstance(cv, CrossValidation):
        return cv
    values = None if weights is None else read_column("sample_weight", X, weights)
    seed = np.random.default_rng(recalibrator._seed)
    return CrossValidation(cv, refit, seed, recalibrator.n_jobs, values)


def _for_the_whole_fit(
    reader: Reader, in_sample: Forecast | None, y: Array
) -> tuple[Reader, Array | None]:
    """After cross-validation it is the user's fit that forecasts, and not its copies.

    So the description names that fit's family, and the keys by which these rows will be recognised
    in a test come from its forecast.
    """
    if in_sample is None:
        return reader, None
    if (dist := in_sample.prediction.own_distribution) is not None:
        reader = replace(reader, description=replace(reader.description, own=type(dist).__name__))
    return reader, row_keys(y, reader.distribution(in_sample).to_scores(y))


def _split(
    recalibrator: Recalibrator,
    forecaster: Forecaster,
    settings: Settings,
    X: Table,
    inputs: Mapping[str, Array],
    outcome: Outcome,
    weights: Array,
    labels: RowLabels,
) -> Array | None:
    """A mask of the rows that a guarantee ranks."""
    likeliest, *other_readings = readings_of(forecaster)
    forecast = replace(forecaster, reading=likeliest).forecast(X, inputs)
    prediction, y = forecast.prediction, outcome.values
    if (dist := prediction.own_distribution) is None:
        base_learns = dispersion_reorders(settings.description, prediction)
    else:
        base_learns = has_flat_rows(dist, y)
    sample = recalibrator.sample_of(outcome, forecast.features, weights, labels)
    ties = prediction.tie_breakers(y)
    return recalibrator.with_ranked_rows(sample, ties, base_learns or bool(other_readings)).ranked
