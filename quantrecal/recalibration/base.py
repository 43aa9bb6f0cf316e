"""What every recalibrator shares: its two public calls and their checks."""

from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Origin
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.errors import InputError, Term, setting
from quantrecal.recalibration.scoring import CalibrationRows, effective_size
from quantrecal.sample.encoding import Encoder
from quantrecal.sample.overlap import row_keys


class Recalibrator(BaseEstimator, ABC):
    """Learns from held-out rows how a forecast is wrong, and corrects new forecasts.

    The whole fitted state is in attributes that end in `_`. Each is an array, a JSON value, or
    a tuple or frozen dataclass of those, which is what `save` writes. Whatever is built from
    them, such as a search index, is a `cached_property`.
    """

    random_state: Any
    #: Whether intervals carry a coverage guarantee. A parameter of the methods that offer one.
    guarantee: bool = False
    #: False stands for Algorithm 1 to the letter.
    smooth: bool = True
    uses_features: ClassVar[bool] = True
    allows_missing: ClassVar[bool] = False

    def fit(
        self,
        dist: Any,
        y: ArrayLike,
        features: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from the forecasts `dist` for rows that the model was not trained on.

        `features` is an array or a frame with one row for each y. `sample_weight` holds
        importance weights, whose scale does not matter.
        """
        y = checks.finite("y", y)
        if len(y) == 0:
            raise ValueError("y is empty: recalibration needs at least one calibration row.")
        dist = as_distribution(dist).broadcast(len(y))
        checks.same_length(dist=len(dist), y=len(y))
        encoder, matrix = self._encode(features, len(y))
        weights = checks.sample_weights(sample_weight, len(y))
        if self.guarantee not in (True, False):
            raise checks.refusal(
                "guarantee", Term("True or False", "TRUE or FALSE"), self.guarantee
            )
        if self.guarantee and weights.min() < 1:
            raise InputError(
                setting("guarantee", True),
                " needs exchangeable rows, so sample_weight must be equal for all.",
                argument="sample_weight",
            )
        plain = self.guarantee or not self.smooth
        rows = CalibrationRows.score(dist, y, matrix, weights, self._seed, plain)

        # A fit that fails leaves the earlier one whole.
        fitted = type(self)(**self.get_params(deep=False))
        fitted.encoder_, fitted.n_rows_ = encoder, len(rows)
        fitted.effective_rows_ = effective_size(rows.weights)
        fitted.seen_ = row_keys(rows.y, rows.dist.to_scores(rows.y))
        fitted._fit(rows)
        self.__dict__ = dict(vars(fitted))
        return self

    def predict_dist(self, dist: Any, features: Any = None) -> Distribution:
        """The recalibrated version of the forecasts `dist` for new rows."""
        self._check_fitted()
        dist = as_distribution(dist)
        if self.encoder_ is None:
            matrix = np.empty((len(dist), 0))
        elif features is None:
            raise ValueError("features is needed, since the recalibrator was fitted with features.")
        else:
            matrix = self.encoder_.encode(features, self.allows_missing)
            dist = dist.broadcast(len(matrix))
            checks.same_length(dist=len(dist), features=len(matrix))
        result = self._predict(dist, matrix)
        result.origin = Origin(dist, self.seen_, self.effective_rows_)
        return result

    def estimation_rows(self, y: Array, features: Any, mean: Array | None = None) -> Array:
        """A mask of the rows from which a dispersion or bounds may be estimated before `fit`.

        `mean` is the model's point prediction, which tells apart rows that are otherwise alike.
        """
        return np.ones(len(y), dtype=bool)

    encoder_: Encoder | None
    n_rows_: int
    effective_rows_: float
    seen_: Array

    @abstractmethod
    def _fit(self, rows: CalibrationRows) -> None: ...

    @abstractmethod
    def _predict(self, dist: Distribution, features: Array) -> Distribution:
        """A new object, never `dist` itself."""

    @property
    def _seed(self) -> Any:
        """`random_state` as NumPy takes it."""
        if isinstance(self.random_state, Real):
            return checks.whole_number("random_state", self.random_state, minimum=0)
        return self.random_state

    def _encode(self, features: Any, rows: int) -> tuple[Encoder | None, Array]:
        if features is None or not self.uses_features:
            return None, np.empty((rows, 0))
        encoder = Encoder.learn(features)
        matrix = encoder.encode(features, self.allows_missing)
        checks.same_length(y=rows, features=len(matrix))
        return encoder, matrix

    def _check_fitted(self) -> None:
        if not hasattr(self, "n_rows_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)


def without_caches(owner: Any) -> dict[str, Any]:
    """The attributes of `owner`, less its cached properties, which are rebuilt on demand."""
    return {
        name: value
        for name, value in vars(owner).items()
        if not isinstance(getattr(type(owner), name, None), cached_property)
    }
