"""What every recalibrator shares: its public calls, and the steps of a fit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.corrections.base import Correction
from quantrecal.corrections.fitted import Fitted, Step
from quantrecal.corrections.online.stream import Stream
from quantrecal.distributions.base import Distribution, Origin
from quantrecal.distributions.foreign.convert import DistributionLike, as_distribution
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.recalibration.copula import learn_copula
from quantrecal.recalibration.flat_rows import learn_base_form
from quantrecal.recalibration.guarantee import check_guarantee
from quantrecal.recalibration.new_rows import read_new_rows, require_as_in_fit
from quantrecal.recalibration.online.refitting import for_refit, stream_copula, window_sample
from quantrecal.recalibration.online.starting import for_first_fit, start_stream, with_horizon
from quantrecal.recalibration.online.updating import advance
from quantrecal.recalibration.scoring import ScoredSample, score, weigh_huge_clusters
from quantrecal.sample.aside import set_aside
from quantrecal.sample.calibration import Sample
from quantrecal.sample.overlap import row_keys
from quantrecal.sample.splits import Seed


class Learned(NamedTuple):
    """What a method found."""

    correction: Correction
    steps: tuple[Step, ...] = ()
    findings: tuple[str, ...] = ()
    #: The rows as the method came to see them, if it found them dependent.
    rows: ScoredSample | None = None
    #: Some or all of the rows with their out-of-fold scores, if it treats rows differently.
    residuals: ScoredSample | None = None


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
    #: Whether a stream's refits get the time as a feature, which suits a method that weighs those.
    refits_on_time: ClassVar[bool] = False
    #: Whether a guarantee needs rows of its own, apart from those that the method learns from.
    splits_for_guarantee: ClassVar[bool] = False

    fitted_: Fitted

    def fit(
        self,
        dist: DistributionLike,
        y: ArrayLike,
        features: Table = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        cutoff: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Self:
        """Learn from the forecasts `dist` for rows that the model was not trained on.

        `features` is an array or a frame with one row for each y. `sample_weight` holds
        importance weights, whose scale does not matter.

        Rows that share a label of `groups` are dependent, and new rows come from other groups.
        `time` says when each outcome occurred, and new rows come later; `groups` then names each
        row's series, and `cutoff` says when each forecast was made, if several steps ahead. With
        `guarantee=True`, the guarantee holds within each label of `strata`.
        """
        y = checks.moderate("y", y)
        if len(y) == 0:
            raise ValueError("y is empty: recalibration needs at least one calibration row.")
        dist = _one_for_each(dist, y)
        splits = self.guarantee and self.splits_for_guarantee
        ties = [dist.to_scores(y), dist.to_scores_below(y)] if splits else []
        labels = {"groups": groups, "time": time, "cutoff": cutoff, "strata": strata}
        return self.fit_sample(dist, self.read_sample(y, features, sample_weight, ties, **labels))

    def predict_dist(
        self,
        dist: DistributionLike,
        features: Table = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        cutoff: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Distribution:
        """The recalibrated version of the forecasts `dist` for new rows.

        They need their `time`, `cutoff` and `strata` if `fit` had those. With `time`, a forecast
        uses only earlier outcomes, and rows without their `groups` count as a new series.
        """
        fitted = self._fitted
        labels = {"groups": groups, "time": time, "cutoff": cutoff, "strata": strata}
        dist, rows = read_new_rows(fitted, dist, features, self.allows_missing, **labels)
        formed = fitted.base_form.apply(dist)
        if fitted.stream is None:
            result = fitted.correction.apply(formed, rows, self.n_jobs)
        else:
            result = fitted.stream.apply(fitted.correction, formed, rows, self.n_jobs)
        result.origin = Origin(dist, fitted.seen, fitted.effective_rows)
        return result

    def update(
        self,
        dist: DistributionLike,
        y: ArrayLike,
        features: Table = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        cutoff: ArrayLike | None = None,
    ) -> Self:
        """Take in new outcomes y, whose base forecasts were `dist`. It needs a fit with `time`.

        Rows may come in any order and in any batches, and late. A failed update changes nothing.
        """
        self.advance(dist, y, features, groups=groups, time=time, cutoff=cutoff)
        return self

    def backtest(
        self,
        dist: DistributionLike,
        y: ArrayLike,
        features: Table = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        cutoff: ArrayLike | None = None,
    ) -> Distribution:
        """Each row as it would have been forecast, with an `update` after every time.

        The recalibrator is left as it is.
        """
        return copy(self).advance(dist, y, features, groups=groups, time=time, cutoff=cutoff)

    def advance(
        self,
        dist: DistributionLike,
        y: ArrayLike,
        features: Table,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        cutoff: ArrayLike | None = None,
    ) -> Distribution:
        """Do an `update`, and give what `backtest` does.

        :meta private:
        """
        fitted, y, stream = self._fitted, checks.moderate("y", y), self.require_stream()
        require_as_in_fit("groups", groups is not None, bool(stream.names))
        if len(y) == 0:
            raise ValueError("y is empty: at least one new outcome is needed.")
        dist = _one_for_each(dist, y)
        labels = {"groups": groups, "time": time, "cutoff": cutoff}
        dist, rows = read_new_rows(fitted, dist, features, self.allows_missing, **labels)
        checks.same_length(y=len(y), features=len(rows.features))
        formed = fitted.base_form.apply(dist)
        advanced, result = advance(fitted, formed, y, rows, self._refit, self.n_jobs)
        # Updates take the serial dependence out, so it no longer makes the past worth less.
        size = max(fitted.effective_rows, stream.window.rounds)
        result.origin = Origin(dist, fitted.seen, size)
        self.fitted_ = advanced
        return result

    def require_stream(self) -> Stream:
        """The stream, without which a fit cannot be updated.

        :meta private:
        """
        if (stream := self._fitted.stream) is None:
            lacking = "time" if self.smooth else "smooth=True"
            raise InputError(
                f"update and backtest need a calibration with {lacking}.", argument="time"
            )
        return stream

    def read_sample(
        self,
        y: Array,
        features: Table,
        sample_weight: ArrayLike | None,
        ties: Sequence[Array] = (),
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        cutoff: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Sample:
        """The first half of `fit`, for callers that estimate a dispersion or bounds in between.

        Only a guarantee reads `ties`, which order the rows that are alike in y and features.

        :meta private:
        """
        features = features if self.uses_features else None
        labels = groups, time, strata, cutoff
        sample = Sample.read(y, features, self.allows_missing, sample_weight, *labels)
        if cutoff is not None and not self.smooth:
            raise InputError("cutoff needs smooth=True.", argument="cutoff")
        check_guarantee(self.guarantee, sample)
        if self.guarantee and self.splits_for_guarantee:
            return replace(sample, set_aside=set_aside(sample, ties, self._seed))
        return sample

    def fit_sample(self, dist: Distribution, sample: Sample, is_dated: bool = True) -> Self:
        """The second half of `fit`. Unless `is_dated`, a time is only an order of these rows.

        :meta private:
        """
        form, sample = learn_base_form(dist, sample, self.guarantee, self._seed)
        formed = form.apply(dist)
        is_spread = formed is not dist
        if is_stream := sample.time is not None and is_dated and self.smooth:
            form = replace(form, has_normal_tails=True)
            formed = form.apply(dist)
        rows = score(
            with_horizon(sample), formed, self._seed, plain=self.guarantee or not self.smooth
        )
        given = rows.dist if formed is dist else dist[rows.position]
        if is_spread:
            rows = replace(rows, given=given)
        first = for_first_fit(rows)
        if rows.time is not None and self.smooth:
            first = weigh_huge_clusters(first)
        learned = self._learn(first)
        judged = learned.rows or rows
        stream, needs = None, ("time", "cutoff", "strata") if is_dated else ()
        if is_stream:
            stream = self._start_stream(rows, learned.correction)
        copula = stream and stream_copula(stream)
        self.fitted_ = Fitted(
            correction=learned.correction,
            encoder=sample.encoder,
            rows=len(rows),
            effective_rows=judged.effective_size,
            seen=row_keys(rows.y, given.to_scores(rows.y)),
            steps=learned.steps,
            findings=(*rows.declared(), *learned.findings),
            needs=tuple(name for name in needs if getattr(rows, name) is not None),
            time_is_number=sample.time_is_number,
            stream=stream,
            base_form=form,
            copula=copula or learn_copula(judged, learned.residuals or judged, learned.correction),
        )
        return self

    def _start_stream(self, rows: ScoredSample, correction: Correction) -> Stream:
        seed = int(np.random.default_rng(self._seed).integers(2**30))

        def learn(early: ScoredSample) -> Correction:
            return self._learn_again(early, seed).correction

        return start_stream(rows, correction, learn, self.refits_on_time, seed, self.n_jobs)

    def _refit(self, fitted: Fitted, stream: Stream) -> Fitted:
        rows = window_sample(stream, fitted.encoder)
        learned = self._learn_again(for_refit(rows, stream), stream.seed)
        return replace(
            fitted,
            correction=learned.correction,
            rows=len(rows),
            effective_rows=rows.effective_size,
            steps=learned.steps,
            findings=(*rows.declared(), *learned.findings),
            copula=stream_copula(stream),
        )

    def _learn_again(self, rows: ScoredSample, seed: int) -> Learned:
        """With the stream's own seed, so that a saved or a copied model refits alike."""
        return copy(self).set_params(random_state=seed)._learn(weigh_huge_clusters(rows))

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


def _one_for_each(dist: DistributionLike, y: Array) -> Distribution:
    """A forecast for each outcome. A single one stands for all."""
    batch = as_distribution(dist).broadcast(len(y))
    checks.same_length(dist=len(batch), y=len(y))
    return batch
