"""What every recalibrator shares: its public calls, and the steps of a fit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.fitted import Fitted, Step
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.corrections.online.state import LEVELS
from quantrecal.corrections.online.stream import Stream
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution, Origin
from quantrecal.distributions.combinators.survival import (
    Spliced,
    Tailless,
    given_survival,
    within_curve,
)
from quantrecal.distributions.foreign.convert import DistributionLike, as_distribution
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.recalibration.censoring import REFITS, check_censoring, end_of_follow_up, redrawn
from quantrecal.recalibration.copula import learn_copula
from quantrecal.recalibration.familiarity import learn_familiarity
from quantrecal.recalibration.flat_rows import has_flat_rows, learn_base_form
from quantrecal.recalibration.guarantee import check_guarantee
from quantrecal.recalibration.joint_scores import ScoreColumn
from quantrecal.recalibration.new_rows import (
    read_features,
    read_new_rows,
    require_as_in_fit,
    rows_among,
)
from quantrecal.recalibration.online.locks import update_lock
from quantrecal.recalibration.online.refitting import Method
from quantrecal.recalibration.online.starting import start_stream
from quantrecal.recalibration.online.updating import advance
from quantrecal.recalibration.scoring import ScoredSample, score, weigh_huge_clusters
from quantrecal.sample.calibration import Sample
from quantrecal.sample.outcome import Outcome
from quantrecal.sample.overlap import row_keys
from quantrecal.sample.ranked import ranked_rows
from quantrecal.sample.row_labels import RowLabels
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
    #: The out-of-fold forecast of those rows.
    forecast: Warped | None = None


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
        y: ArrayLike | Outcome,
        features: Table = None,
        sample_weight: ArrayLike | None = None,
        *,
        event: ArrayLike | None = None,
        entry: ArrayLike | None = None,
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

        `event` is false where the outcome is only known to exceed y, and `entry` is the value that
        it had to exceed for its row to be seen. Other kinds of censoring need an `Outcome` as y.
        """
        outcome = Outcome.read(y, event, entry)
        y = outcome.values
        if len(y) == 0:
            raise ValueError("y is empty: recalibration needs at least one calibration row.")
        dist = _one_for_each(dist, y)
        labels = RowLabels.read(len(y), groups, time, cutoff, strata)
        weights = checks.sample_weights(sample_weight, len(y))
        sample = self.sample_of(outcome, features, weights, labels)
        if self.guarantee:
            ties = [dist.to_scores(y), dist.to_scores_below(y)]
            sample = self.with_ranked_rows(sample, ties, base_learns=has_flat_rows(dist, y))
        return self.fit_sample(dist, sample)

    def predict_dist(
        self,
        dist: DistributionLike,
        features: Table = None,
        *,
        entry: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        cutoff: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Distribution:
        """The recalibrated version of the forecasts `dist` for new rows.

        They need their `time` and `strata` if `fit` had those. With `time`, a forecast uses only
        earlier outcomes, and rows without their `groups` count as a new series. Rows without their
        `cutoff` count as forecast from the last outcome of their series. With `entry`, it is the
        forecast given that y exceeds that.
        """
        features = None if self._fitted.encoder is None else features
        dist = as_distribution(dist).broadcast(rows_among(features, time, strata))
        labels = RowLabels.read(len(dist), groups, time, cutoff, strata)
        result = self.correct(dist, features, labels)
        return result if entry is None else given_survival(result, checks.finite("entry", entry))

    def correct(self, dist: Distribution, features: Table, labels: RowLabels) -> Distribution:
        """`predict_dist`, given one forecast a row and their parsed labels.

        :meta private:
        """
        if isinstance(dist, Tailless):
            return dist.around(self.correct(dist.base, features, labels))
        fitted = self._fitted
        rows = read_new_rows(fitted, len(dist), features, labels, self.allows_missing)
        formed = fitted.base_form.apply(dist)
        if fitted.stream is None:
            result = fitted.correction.apply(formed, rows, self.n_jobs)
        else:
            result = fitted.stream.apply(fitted.correction, formed, rows, self.n_jobs)
        if fitted.follow_up is not None:
            result = Spliced(formed, np.array(fitted.follow_up), result)
        result.origin = _origin(fitted, dist, labels)
        return result

    def familiarity(self, dist: DistributionLike, features: Table = None) -> Array:
        """From 0 to 1 for each new row: how far calibration had rows like it.

        It is near 1 for almost all rows like calibration's and near 0 far outside them, so it is
        no p-value. It compares the features that the method uses, and the centre of `dist`.
        """
        fitted = self._fitted
        if fitted.familiarity is None:
            raise ValueError(
                "familiarity needs a record of the calibration rows, which fits from before "
                "version 0.3.0 lack. Recalibrate again."
            )
        features = None if fitted.encoder is None else features
        dist = as_distribution(dist).broadcast(rows_among(features))
        dist = dist.base if isinstance(dist, Tailless) else dist
        table = read_features(fitted, len(dist), features, allow_missing=True)
        return fitted.familiarity.of(fitted.base_form.apply(dist), table)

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

        Rows may come in any order and in any batches, late, and from several threads. A row with a
        known series, cutoff and time replaces the old one. A failed update changes nothing.
        """
        with update_lock(self):
            self._read_and_advance(dist, y, features, groups, time, cutoff)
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
        return copy(self)._read_and_advance(dist, y, features, groups, time, cutoff)

    def _read_and_advance(
        self, dist: DistributionLike, y: ArrayLike, features: Table, *labels: ArrayLike | None
    ) -> Distribution:
        self.require_stream()
        y = checks.moderate("y", y)
        if len(y) == 0:
            raise ValueError("y is empty: at least one new outcome is needed.")
        parsed, no_outliers = RowLabels.read(len(y), *labels), np.zeros(len(y), dtype=bool)
        return self.advance(_one_for_each(dist, y), y, no_outliers, features, parsed)

    def advance(
        self, dist: Distribution, y: Array, is_outlier: Array, features: Table, labels: RowLabels
    ) -> Distribution:
        """Do an `update`, and give what `backtest` does. `dist` may rule out the outliers.

        :meta private:
        """
        fitted, stream = self._fitted, self.require_stream()
        require_as_in_fit("groups", labels.groups is not None, bool(stream.names))
        require_as_in_fit("cutoff", labels.cutoff is not None, stream.has_cutoffs)
        rows = read_new_rows(fitted, len(y), features, labels, self.allows_missing)
        formed = fitted.base_form.apply(dist)
        self.fitted_, result = advance(fitted, self._method, formed, y, is_outlier, rows)
        result.origin = _origin(self.fitted_, dist, labels)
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

    def sample_of(
        self, outcome: Outcome, features: Table, weights: Array, labels: RowLabels
    ) -> Sample:
        """The calibration rows as this method reads them. Rows that it cannot use are refused.

        :meta private:
        """
        features = features if self.uses_features else None
        sample = Sample.read(outcome, features, weights, labels, self.allows_missing)
        if labels.cutoff is not None and not self.smooth:
            raise InputError("cutoff needs smooth=True.", argument="cutoff")
        check_guarantee(self.guarantee, sample)
        check_censoring(sample, self.guarantee, self.smooth)
        return sample

    def with_ranked_rows(self, sample: Sample, ties: Sequence[Array], base_learns: bool) -> Sample:
        """`sample` with the split for a guarantee, which is drawn before anything is learned.

        :meta private:
        """
        ranked = ranked_rows(sample, ties, self._seed, self.splits_for_guarantee, base_learns)
        return replace(sample, ranked=ranked)

    def fit_sample(
        self,
        dist: Distribution,
        sample: Sample,
        seen: Array | None = None,
        score_column: ScoreColumn | None = None,
    ) -> Self:
        """`fit`, given one forecast a row and their parsed `sample`.

        `seen` holds the rows' `row_keys` under the model that will forecast new rows, if that is
        not the one behind `dist`, as after cross-validation. Where y is one of several responses,
        `score_column` takes its out-of-fold scores.

        :meta private:
        """
        if isinstance(dist, Tailless):
            sample = replace(sample, outcome=within_curve(sample.outcome, dist))
            dist = dist.base
            check_censoring(sample, self.guarantee, self.smooth)
        sample = replace(sample, outcome=sample.outcome.unrounded())
        is_dated = not sample.labels.time_is_order
        form = learn_base_form(dist, sample)
        formed = form.apply(dist)
        if is_stream := sample.time is not None and is_dated and self.smooth:
            form = replace(form, has_normal_tails=True)
            formed = form.apply(dist)
        rows = score(sample, formed, self._seed, literal=self.guarantee or not self.smooth)
        given = rows.dist if formed is dist else dist[rows.position]
        needs = ("time", "cutoff", "strata") if is_dated else ()
        fitted = Fitted(
            # The base is left as it is until the method has learned.
            correction=GlobalMap(LEVELS, LEVELS[:, None]),
            encoder=sample.encoder,
            rows=len(rows),
            effective_rows=len(rows),
            seen=row_keys(rows.y, given.to_scores(rows.y)) if seen is None else seen,
            needs=tuple(name for name in needs if name in sample.labels.given),
            time_is_number=sample.labels.time_is_number,
            base_form=form,
            familiarity=learn_familiarity(rows),
            is_censored=not rows.outcome.is_exact,
            follow_up=end_of_follow_up(rows),
        )
        if is_stream:
            seed = int(np.random.default_rng(self._seed).integers(2**30))
            self.fitted_ = start_stream(fitted, rows, self._method, seed)
            return self
        learned = self._learn(
            weigh_huge_clusters(rows) if rows.time is not None and self.smooth else rows
        )
        if fitted.is_censored:
            learned = self._refit_on_draws(rows, learned)
        dependent = learned.rows or rows
        if score_column is not None:
            scored = rows if self.guarantee else dependent
            score_column.record(scored, learned.correction, learned.residuals, learned.forecast)
        copula = learn_copula(dependent, learned.residuals or dependent, learned.correction)
        self.fitted_ = replace(_with_learned(fitted, rows, learned), copula=copula)
        return self

    def _refit_on_draws(self, rows: ScoredSample, learned: Learned) -> Learned:
        """Draw the censored scores under each row's own forecast and learn again, a few times."""
        rng = np.random.default_rng(self._seed)
        for _ in range(REFITS):
            left_out, known = learned.forecast, learned.residuals
            if left_out is None or known is None or left_out.knots.shape[1] == 1:
                break
            knots = np.empty((len(left_out.levels), len(rows.table)))
            knots[:, known.position] = left_out.knots
            # A large table has out-of-fold forecasts for only some of its rows.
            if len(others := rows[~np.isin(rows.position, known.position)]):
                own = learned.correction.apply(others.dist, NewRows(others.features), self.n_jobs)
                knots[:, others.position] = cast(Warped, own).unwarp(left_out.levels[:, None])
            rows = redrawn(rows, Warped(rows.dist, left_out.levels, knots[:, rows.position]), rng)
            learned = self._learn(rows)
        return learned

    @property
    def _method(self) -> Method:
        def learn(fitted: Fitted, rows: ScoredSample, seed: int) -> Fitted:
            # With the stream's own seed, a saved or a copied model refits alike.
            learned = copy(self).set_params(random_state=seed)._learn(weigh_huge_clusters(rows))
            return _with_learned(fitted, rows, learned)

        return Method(learn, self.refits_on_time, self.n_jobs)

    def __repr__(self) -> str:
        fitted = getattr(self, "fitted_", None)
        if fitted is None:
            return super().__repr__()
        if fitted.stream is not None:
            return f"{super().__repr__()} [{fitted.stream.account(fitted.time_is_number)}]"
        account = "; ".join(self._account(fitted))
        return f"{super().__repr__()} [{account}]" if account else super().__repr__()

    def _account(self, fitted: Fitted) -> Sequence[str]:
        """What `repr` says of a fit that is no stream."""
        return fitted.account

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


def _with_learned(fitted: Fitted, rows: ScoredSample, learned: Learned) -> Fitted:
    return replace(
        fitted,
        correction=learned.correction,
        effective_rows=(learned.rows or rows).effective_size,
        steps=learned.steps,
        findings=(*rows.declared(), *learned.findings),
    )


def _origin(fitted: Fitted, dist: Distribution, labels: RowLabels) -> Origin:
    size = fitted.effective_rows
    if fitted.stream is not None:
        size = max(size, fitted.stream.track_record(np.asarray(labels.time)))
    return Origin(dist, fitted.seen, size)


def _one_for_each(dist: DistributionLike, y: Array) -> Distribution:
    """A forecast for each outcome. A single one stands for all."""
    batch = as_distribution(dist).broadcast(len(y))
    checks.same_length(dist=len(batch), y=len(y))
    return batch
