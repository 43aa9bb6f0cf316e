"""What every recalibrator shares: its public calls and their checks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.corrections.base import Correction
from quantrecal.corrections.fitted import Fitted, Step
from quantrecal.distributions.base import Distribution, Origin
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.errors import InputError, Term, setting
from quantrecal.recalibration.scoring import ScoredSample, score
from quantrecal.sample.calibration import Sample
from quantrecal.sample.encoding import Encoder
from quantrecal.sample.overlap import row_keys
from quantrecal.sample.precision import effective_size
from quantrecal.sample.splits import Seed, set_aside


class Learned(NamedTuple):
    """What a method found."""

    correction: Correction
    steps: tuple[Step, ...] = ()


class Recalibrator(BaseEstimator, ABC):
    """Learns from held-out rows how a forecast is wrong, and corrects new forecasts.

    A subclass only learns a `Correction`. The whole fitted state is the one immutable value
    `fitted_`, which is what `save` writes, and which a failed fit leaves as it was.
    """

    random_state: Seed
    n_jobs: int | None = 1
    #: Whether intervals carry a coverage guarantee. A parameter of the methods that offer one.
    guarantee: bool = False
    #: False stands for Algorithm 1 to the letter.
    smooth: bool = True
    uses_features: ClassVar[bool] = True
    allows_missing: ClassVar[bool] = False
    #: Whether a guarantee needs rows of its own, apart from those that the method learns from.
    splits_for_guarantee: ClassVar[bool] = False

    fitted_: Fitted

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
        ties = [dist.to_scores(y), dist.to_scores_below(y)] if self.guarantee else []
        return self.fit_sample(dist, self.read_sample(y, features, sample_weight, ties))

    def predict_dist(self, dist: Any, features: Any = None) -> Distribution:
        """The recalibrated version of the forecasts `dist` for new rows."""
        fitted, dist = self._fitted, as_distribution(dist)
        if fitted.encoder is None:
            table = np.empty((len(dist), 0))
        elif features is None:
            raise ValueError("features is needed, since the recalibrator was fitted with features.")
        else:
            table = fitted.encoder.encode(features, self.allows_missing)
            dist = dist.broadcast(len(table))
            checks.same_length(dist=len(dist), features=len(table))
        result = fitted.correction.apply(dist, table, self.n_jobs)
        result.origin = Origin(dist, fitted.seen, fitted.effective_rows)
        return result

    def read_sample(
        self, y: Array, features: Any, sample_weight: ArrayLike | None, ties: Sequence[Array] = ()
    ) -> Sample:
        """The first half of `fit`, for callers that estimate a dispersion or bounds in between.

        Only a guarantee reads `ties`, which order the rows that are alike in y and features.

        :meta private:
        """
        encoder, table = None, np.empty((len(y), 0))
        if features is not None and self.uses_features:
            encoder = Encoder.learn(features)
            table = encoder.encode(features, self.allows_missing)
            checks.same_length(y=len(y), features=len(table))
        weights = checks.sample_weights(sample_weight, len(y))
        sample = Sample(
            y=y, weights=weights, position=np.arange(len(y)), table=table, encoder=encoder
        )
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
        if self.guarantee and self.splits_for_guarantee:
            return replace(sample, set_aside=set_aside(sample, ties, self._seed))
        return sample

    def fit_sample(self, dist: Distribution, sample: Sample) -> Self:
        """The second half of `fit`.

        :meta private:
        """
        rows = score(sample, dist, self._seed, plain=self.guarantee or not self.smooth)
        learned = self._learn(rows)
        self.fitted_ = Fitted(
            correction=learned.correction,
            encoder=sample.encoder,
            rows=len(rows),
            effective_rows=effective_size(rows.weights),
            seen=row_keys(rows.y, rows.dist.to_scores(rows.y)),
            steps=learned.steps,
        )
        return self

    @abstractmethod
    def _learn(self, rows: ScoredSample) -> Learned: ...

    @property
    def _seed(self) -> Seed:
        """`random_state` as NumPy takes it."""
        if isinstance(self.random_state, Real):
            return checks.whole_number("random_state", self.random_state, minimum=0)
        return self.random_state

    @property
    def _fitted(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self.fitted_
