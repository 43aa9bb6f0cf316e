"""Forecast a model's training rows as if they were held out, by copies that never saw them."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed

from quantrecal import frames
from quantrecal.adapters.base import Forecast, Model
from quantrecal.blocks import progress_bar
from quantrecal.checks import Array
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.refitting.base import REFIT_ADVICE, Refitter, cannot_refit
from quantrecal.response.point import PointPrediction
from quantrecal.response.prediction import Prediction
from quantrecal.sample.cross_validation import Fold

#: Copies are compared with the model on this many rows.
_COMPARED_ROWS = 300
#: Scores are compared up to this size, beyond which rounding decides them.
_LARGEST_SCORE = 5
#: A model may lie this many times further from its folds' mean, in mean square, than they do.
_FOLD_ALLOWANCE = 1.5
#: A copy may lie this many times further from the model, in mean square, than from another copy.
_SEED_ALLOWANCE = 4


class FoldForecast(NamedTuple):
    rows: Array
    forecast: Forecast
    #: The copy's errors on the rows on which copies are compared. NaN unless it was fitted to them.
    training_errors: Array
    #: A penalised copy's point prediction for every row, if it can make one.
    means: Array | None


class FoldsFailedError(InputError):
    """Too few rows got a forecast from a copy that had not seen them."""


@dataclass(frozen=True)
class Copies:
    """Copies of a model, fitted to parts of its training rows X and y."""

    forecaster: Forecaster
    refitter: Refitter
    X: Table
    y: Array
    inputs: Mapping[str, Array]
    n_jobs: int | None

    @cached_property
    def in_sample(self) -> Forecast:
        """The forecast of the user's own fit."""
        return self.forecaster.forecast(self.X, self.inputs)

    def cross_predict(self, folds: list[Fold], as_new: bool = False) -> tuple[Forecast, Array]:
        """A forecast of all the rows, and a mask of those for which it is out of fold.

        The others keep the fit's own forecast. `as_new` takes every row for one of a new group.
        """
        is_wanted = np.zeros(len(self.y), dtype=bool)
        is_wanted[np.concatenate([fold.test for fold in folds])] = True
        # A warning about one fold says nothing of the user's fit.
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            results = self._run(folds, as_new)
            parts = [each for each in results if isinstance(each, FoldForecast)]
            if 2 * sum(len(part.rows) for part in parts) < is_wanted.sum():
                raise _too_few([each for each in results if isinstance(each, Exception)])
            forecast, is_out = self._join(parts)
            if not (as_new or self.refitter.is_trusted):
                self._check_faithful(parts, forecast.prediction, is_out)
            return forecast, is_out & ~self._is_ruled_out(forecast.prediction)

    def share_absorbed(self, forecast: Forecast, rows: Array) -> float:
        """The share of the copies' squared error on `rows` that persists, and that the model lacks.

        The rows are in order of series and time. A flexible model also absorbs each row's own
        noise, which the products of successive rows leave out.
        """
        errors = _errors(forecast.prediction, self.y)[rows]
        absorbed = errors - _errors(self.in_sample.prediction, self.y)[rows]
        return float(absorbed[1:] @ absorbed[:-1] / (errors @ errors)) if errors.any() else 0.0

    def _run(self, folds: list[Fold], as_new: bool) -> list[FoldForecast | Exception]:
        n_jobs = self.n_jobs if self.refitter.is_parallel else 1
        parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
        results = []
        with progress_bar(len(folds)) as advance:
            for result in parallel(delayed(self._attempt)(fold, as_new) for fold in folds):
                results.append(result)
                advance(1)
        return results

    def _attempt(self, fold: Fold, as_new: bool) -> FoldForecast | Exception:
        """A fold that fails only loses its own rows, which are a random part of them all."""
        try:
            with np.errstate(all="ignore"):
                model = self.refitter.fit(fold.train)
                if self.refitter.is_trusted or model is not self.forecaster.model:
                    return self._forecast_fold(model, fold, as_new)
        except Exception as error:  # A foreign model can fail in any way.
            return error
        raise InputError(
            "Refitting must give a new model, but it gave the very one that was passed. A frozen "
            "model cannot be refitted, and a refit= that trains this one again changes it.",
            argument="refit",
        )

    def _forecast_fold(self, model: Model, fold: Fold, as_new: bool) -> FoldForecast:
        forecaster = replace(self.forecaster, model=model)
        if as_new:
            forecaster = forecaster.for_new_groups()
        rows = self.refitter.estimable(fold.train, fold.test)
        rows, forecast = self._forecast_known_levels(forecaster, fold.train, rows)
        errors = np.full(len(self._compared), np.nan)
        is_fitted = np.isin(self._compared, fold.train)
        if is_fitted.any() and not (self.refitter.is_always_tested or self.refitter.is_trusted):
            errors[is_fitted] = self._errors_of(forecaster, self._compared[is_fitted])
        means = None
        if self.refitter.is_penalised and isinstance(forecast.base, PointPrediction):
            with suppress(Exception):  # Some rows may have a level that this copy lacks.
                means = forecaster.forecast(self.X, self.inputs).prediction.as_feature()
        return FoldForecast(rows, forecast, errors, means)

    def _forecast_known_levels(
        self, forecaster: Forecaster, train: Array, test: Array
    ) -> tuple[Array, Forecast]:
        """If the copy refuses its rows, try without new labels, and then without new codes too."""
        for kinds in ("OSUb", "OSUbiuf"):
            try:
                return test, self._forecast(forecaster, test)
            except Exception:  # A foreign model can fail in any way.
                test = test[~_has_new_level(self.in_sample.features, train, test, kinds)]
        return test, self._forecast(forecaster, test)

    def _forecast(self, forecaster: Forecaster, rows: Array) -> Forecast:
        if len(rows) == 0:
            raise ValueError("Each row has a level that the other folds lack.")
        return forecaster.forecast(
            frames.take_rows(self.X, rows), frames.take_rows(self.inputs, rows)
        )

    def _join(self, parts: list[FoldForecast]) -> tuple[Forecast, Array]:
        own, count = self.in_sample, len(self.y)
        forecasts = [own, *(part.forecast for part in parts)]
        rows = np.concatenate([part.rows for part in parts])
        order = np.arange(count)
        order[rows] = count + np.arange(len(rows))
        prediction = own.prediction.join([each.prediction for each in forecasts], order)
        means = [part.means for part in parts if part.means is not None]
        if (
            isinstance(prediction, PointPrediction)
            and len(means) == len(parts)
            and len(rows) == count
        ):
            prediction = _without_bias(prediction, own.prediction.as_feature(), means)
        features, is_known = own.features, own.is_known
        if isinstance(features, np.ndarray):
            # Features without names may be the predictions themselves.
            features = np.concatenate([each.features for each in forecasts])[order]
        if is_known is not None:
            is_known = np.concatenate([np.asarray(each.is_known) for each in forecasts])[order]
        return Forecast(prediction, features, is_known), order >= count

    def _is_ruled_out(self, prediction: Prediction) -> Array:
        """A fold in which a level's outcomes are all alike may give any other no probability."""
        return _is_possible(self.in_sample.prediction, self.y) & ~_is_possible(prediction, self.y)

    @cached_property
    def _compared(self) -> Array:
        return frames.spread_rows(len(self.y), _COMPARED_ROWS)

    def _check_faithful(self, parts: list[FoldForecast], joined: Prediction, is_out: Array) -> None:
        """Refuse copies that are trained otherwise than the model was.

        A faithful model lies about as near to its folds' mean as they do. Where it does not, a
        copy on all the rows must reproduce it, as nearly as it reproduces another such copy.
        """
        rows, refitter = self._compared, self.refitter
        errors = _errors(joined, self.y)
        own = _errors(self.in_sample.prediction, self.y)
        if np.array_equal(errors, own) and errors.any() and np.ptp(joined.as_feature()) > 0:
            raise cannot_refit(
                "Every copy forecasts exactly as the model does, so none was trained."
            )
        own, allowed = own[rows], refitter.tolerance * np.mean(errors[is_out] ** 2)
        folds = np.array([part.training_errors for part in parts])
        is_shared, spread = np.isfinite(folds).sum(axis=0) > 1, 0.0
        if is_shared.any():
            folds = folds[:, is_shared]
            spread = np.nanvar(folds, axis=0, ddof=1).mean()
            gap = np.mean((np.nanmean(folds, axis=0) - own[is_shared]) ** 2)
            if gap <= allowed + _FOLD_ALLOWANCE * spread:
                return
        everything = np.arange(len(self.y))
        first = self._errors_of_copy(everything)
        gap = np.mean((first - own) ** 2)
        if gap <= allowed or np.allclose(first, own):
            return
        second = self._errors_of_copy(np.random.default_rng(0).permutation(everything))
        # One pair of copies may agree by chance, so the folds' spread stands in where it is larger.
        noise = 0 if np.allclose(first, second) else max(np.mean((first - second) ** 2), spread)
        if gap > allowed + _SEED_ALLOWANCE * noise:
            cause = "A copy that is fitted to all the rows forecasts otherwise. "
            raise cannot_refit(cause, refitter.likely_causes)

    def _errors_of_copy(self, train: Array) -> Array:
        forecaster = replace(self.forecaster, model=self.refitter.fit(train))
        return self._errors_of(forecaster, self._compared)

    def _errors_of(self, forecaster: Forecaster, rows: Array) -> Array:
        return _errors(self._forecast(forecaster, rows).prediction, self.y[rows])


def _without_bias(point: PointPrediction, own: Array, copies: list[Array]) -> PointPrediction:
    """Out-of-fold predictions, less the jackknife's estimate of how the copies' bias exceeds `own`.

    A penalty shrinks a fit to fewer rows further. A correction of that would overshoot for the
    model itself, which matters where y has little noise.
    """
    moved = point.mean + own - np.mean(copies, axis=0)
    # A mean of counts or amounts must stay positive, and a probability below 1.
    return replace(point, mean=moved.clip(np.min([own, *copies]), np.max([own, *copies])))


def _errors(prediction: Prediction, y: Array) -> Array:
    """Normal scores under a distribution, which depend on its spread too, or else residuals."""
    if (dist := prediction.own_distribution) is None:
        return y - prediction.centre()
    ends = np.array([dist.to_scores_below(y), dist.to_scores(y)])
    return ends.clip(-_LARGEST_SCORE, _LARGEST_SCORE).mean(axis=0)


def _is_possible(prediction: Prediction, y: Array) -> Array:
    dist = prediction.own_distribution
    if dist is None or not dist.has_atoms:
        return np.ones(len(y), dtype=bool)
    upper = dist.to_scores(y)
    return np.isfinite(upper) | (dist.to_scores_below(y) < upper)


def _has_new_level(features: Any, train: Array, test: Array, kinds: str) -> Array:
    """A mask of the rows `test` with a value that `train` lacks, in a column of these dtypes."""
    frame = frames.as_pandas(features)
    if frame is None:
        frame = pd.DataFrame(features if np.ndim(features) == 2 else None).infer_objects()
    is_new = np.zeros(len(test), dtype=bool)
    for _, column in frame.items():
        is_unseen = ~column.iloc[test].isin(column.iloc[train]).to_numpy()
        # Most values of a measurement are new.
        is_measured = column.dtype.kind == "f" and (column.dropna() % 1).any()
        if column.dtype.kind in kinds and not is_measured:
            is_new |= is_unseen
    return is_new


def _too_few(errors: list[Exception]) -> FoldsFailedError:
    cause = "They have levels that the other folds lack."
    if errors:
        cause = f"The first fold that failed says: {errors[0]}"
    error = FoldsFailedError(
        "Most rows could not be forecast by a copy of the model that was fitted without them. ",
        REFIT_ADVICE,
        f"\n{cause}",
        argument="cv",
    )
    error.__cause__ = errors[0] if errors else None
    return error
