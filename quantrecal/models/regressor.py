"""`RecalibratedRegressor`: recalibration on out-of-fold predictions, with no rows set aside."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.utils import Tags, check_random_state, column_or_1d, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted, validate_data

from quantrecal import checks
from quantrecal.adapters.base import Model
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Side
from quantrecal.frames import Table
from quantrecal.models.arguments import read_response
from quantrecal.models.calibration import recalibrate
from quantrecal.models.fit_params import route
from quantrecal.models.held_out import CrossValidation
from quantrecal.models.keywords import Features, RowInput
from quantrecal.models.refitting.estimators import CloneRefitter
from quantrecal.recalibration.base import Recalibrator
from quantrecal.response.bounds import GivenBounds
from quantrecal.sample.cross_validation import CV


class RecalibratedRegressor(RegressorMixin, MetaEstimatorMixin, BaseEstimator):
    """Fits `estimator` on all the rows, and recalibrates it on out-of-fold predictions.

    Parameters
    ----------
    estimator
        An unfitted regressor or pipeline. It is cloned, never changed.
    cv
        A number of shuffled folds (whole groups, if `fit` gets `groups`), a splitter, or pairs of
        training and test rows. Each row is calibrated on once, in the first split that tests it.
        If every split's training rows precede its test rows, the rows count as a time series,
        and new rows as later.
    recalibrator
        The method; `AutoRecalibrator()` by default.
    family, power, bounds, features
        As in `recalibrate`.
    n_jobs
        The number of folds fitted at once.
    random_state
        Seeds the shuffle, where `cv` is a number.

    Attributes
    ----------
    estimator_, recalibrator_
        The estimator fitted on all the rows, and the fitted recalibrator.
    recalibrated_
        The two together, as a `RecalibratedModel`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from quantrecal.datasets import simulate_quadratic
    >>> X, y, _ = simulate_quadratic(500, 0)
    >>> RecalibratedRegressor(LinearRegression()).fit(X, y).predict_interval(X[:3]).shape
    (3, 2)
    """

    def __init__(
        self,
        estimator: Model,
        cv: CV = 5,
        *,
        recalibrator: Recalibrator | None = None,
        family: str | None = None,
        power: float | None = None,
        bounds: GivenBounds = "auto",
        features: Features | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.recalibrator = recalibrator
        self.family = family
        self.power = power
        self.bounds = bounds
        self.features = features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """`sample_weight` weights the calibration, and the estimator too if its `fit` takes it.

        `groups` goes to the splitter, and to the recalibrator as in `recalibrate`. `fit_params` go
        to the estimator. With metadata routing on, it gets only what it has requested of all three.
        """
        (X,) = indexable(X)
        validate_data(self, X, y, skip_check_array=True)
        y = read_response(X, column_or_1d(y, warn=True, dtype=np.float64))
        if sample_weight is not None:
            checks.sample_weights(sample_weight, len(y))
            sample_weight = checks.column("sample_weight", sample_weight)
        params = route(self, fit_params, sample_weight=sample_weight, groups=groups)
        estimator = clone(self.estimator).fit(X, y, **params)

        refitter = CloneRefitter(estimator, X, y, params, is_trusted=True)
        seed = check_random_state(self.random_state).randint(np.iinfo(np.int32).max)
        self.recalibrated_ = recalibrate(
            estimator,
            X,
            y,
            self.recalibrator,
            cv=CrossValidation(self.cv, refitter, seed, self.n_jobs),
            sample_weight=sample_weight,
            groups=groups,
            family=self.family,
            power=self.power,
            bounds=self.bounds,
            features=self.features,
        )
        self.estimator_ = estimator
        self.recalibrator_ = self.recalibrated_.recalibrator
        return self

    def predict_dist(self, X: Table) -> Distribution:
        """The recalibrated forecast."""
        X = self._checked(X)
        return self.recalibrated_.predict_dist(X)

    def predict(self, X: Table) -> Array:
        """The recalibrated mean."""
        return self.predict_dist(X).mean()

    def predict_interval(self, X: Table, level: float = 0.95, side: Side = "both") -> Array:
        """Prediction intervals as (rows, 2). `side` is as in `Distribution.interval`."""
        return np.column_stack(self.predict_dist(X).interval(level, side))

    def predict_quantiles(self, X: Table, probs: ArrayLike) -> Array:
        """The quantiles at `probs`, as (rows, len(probs))."""
        return self.predict_dist(X).quantiles(probs)

    def predict_total(self, X: Table, by: RowInput = None, groups: RowInput = None) -> Distribution:
        """The forecast of the sum of the rows' outcomes, as in `RecalibratedModel`.

        The rows need their `groups` if `fit` had those.
        """
        X = self._checked(X)
        return self.recalibrated_.predict_total(X, by, groups=groups)

    def _checked(self, X: Table) -> Table:
        check_is_fitted(self, "recalibrated_")
        (X,) = indexable(X)
        # Frames are matched by name, and the estimator has the last word on a single column.
        has_names = self.recalibrated_.reader.forecaster.layout.columns or hasattr(X, "columns")
        if not has_names and len(getattr(X, "shape", ())) == 2:
            validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def get_metadata_routing(self) -> MetadataRouter:
        """`fit` uses `sample_weight` and `groups` itself, and routes to the estimator's `fit`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        to_fit = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=self.estimator, method_mapping=to_fit)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.positive_only = inner.input_tags.positive_only
        tags.target_tags.positive_only = inner.target_tags.positive_only
        return tags
