"""Gather the normal scores of several responses while each is recalibrated on its own."""

from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.by_unit import ByUnit
from quantrecal.corrections.conformal import Conformal
from quantrecal.corrections.guaranteed import Ranking
from quantrecal.corrections.refined import refined_like
from quantrecal.corrections.warped import Warped
from quantrecal.recalibration.guarantee import rank
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.calibration import Sample
from quantrecal.sample.outcome import Outcome
from quantrecal.sample.ranked import ranked_rows
from quantrecal.sample.row_labels import RowLabels
from quantrecal.sample.splits import Seed, evenly_spaced
from quantrecal.scores.ranges import score_ranges

#: More rows than this would hardly improve a copula.
_MOST_ROWS = 10_000


class JointScores:
    """For some rows and each response, the least and the greatest score that the outcome allows.

    The scores are out of fold. They differ at an atom, and are infinite for a missing outcome.
    """

    def __init__(self, Y: Array, labels: RowLabels) -> None:
        self.rows = Sample(
            outcome=Outcome.exactly(np.nan_to_num(Y[:, 0])),
            weights=np.ones(len(Y)),
            labels=labels,
            position=np.arange(len(Y)),
            table=np.nan_to_num(Y),
            encoder=None,
        )
        #: The positions of the rows whose scores are kept.
        self.kept = np.sort(np.lexsort(self.rows.table.T)[evenly_spaced(len(Y), _MOST_ROWS)])
        self.low = np.full((len(self.kept), Y.shape[1]), -np.inf)
        self.high = np.full(self.low.shape, np.inf)
        self.weights = np.zeros(len(self.kept))
        #: Under a guarantee: a mask of the ranked rows, and each one's largest absolute score.
        self.ranked: Array | None = None
        self.largest = np.zeros(len(Y))
        #: How many of each row's responses have been ranked.
        self.counts = np.zeros(len(Y), np.intp)

    def split(self, seed: Seed, method_learns: bool) -> None:
        """Choose the rows that a guarantee ranks, from which no response may learn."""
        self.ranked = ranked_rows(self.rows, (), seed, method_learns, base_learns=True)

    def rankings(self, strata: tuple[str, ...]) -> tuple[Ranking, ...]:
        """The largest absolute scores of the ranked rows that have every response, by stratum."""
        labels, is_used = self.rows.labels.strata, self.counts == self.low.shape[1]
        places = np.zeros(len(is_used)) if labels is None else labels.among(strata)
        masks = [is_used & (places == place) for place in range(max(len(strata), 1))]
        return tuple(rank(self.rows[mask], self.largest[mask]) for mask in masks)


@dataclass(frozen=True)
class ScoreColumn:
    """One response's part in `JointScores`, which its fit fills in."""

    joint: JointScores
    response: int
    #: For each of the rows that this response is calibrated on, its position among them all.
    positions: Array

    @property
    def ranked(self) -> Array | None:
        return None if self.joint.ranked is None else self.joint.ranked[self.positions]

    def record(
        self,
        rows: ScoredSample,
        correction: Correction,
        left_out: ScoredSample | None,
        out_of_fold: Warped | None,
    ) -> None:
        """`left_out` holds any of the `rows` that have a forecast in `out_of_fold`.

        The others get that of `correction`, which learned little or nothing from any one of them.
        """
        if isinstance(correction, Conformal):
            self._record_ranked(rows[np.asarray(rows.ranked)], correction)
            correction = correction.inner
        is_wanted = np.isin(self.positions[rows.position], self.joint.kept)
        if left_out is not None and out_of_fold is not None:
            is_wanted &= ~np.isin(rows.position, left_out.position)
            is_kept = np.isin(self.positions[left_out.position], self.joint.kept)
            kept = left_out[is_kept]
            # Hidden units are held out whole, so their forecasts are those for new units.
            validated = correction.new if isinstance(correction, ByUnit) else correction
            refined = refined_like(validated, out_of_fold[is_kept], NewRows(kept.features))
            self._keep(kept, score_ranges(kept.outcome, refined))
        if is_wanted.any():
            rest = rows[is_wanted]
            forecast = correction.apply(rest.dist, NewRows(rest.features), 1)
            self._keep(rest, score_ranges(rest.outcome, forecast))

    def _keep(self, rows: ScoredSample, ranges: Outcome) -> None:
        joint = self.joint
        places = joint.kept.searchsorted(self.positions[rows.position])
        joint.low[places, self.response] = ranges.lower
        joint.high[places, self.response] = ranges.upper
        joint.weights[places] = np.maximum(joint.weights[places], rows.weights)

    def _record_ranked(self, rows: ScoredSample, conformal: Conformal) -> None:
        """A row's score is the least at which the box reaches its outcome."""
        dist = rows.dist
        if not conformal.ranks_base:
            dist = conformal.inner.apply(dist, NewRows(rows.features), 1)
        ranges = score_ranges(rows.outcome, dist)
        needed = np.maximum(ranges.lower, -ranges.upper)
        if rows.ruled_out is not None:
            needed[rows.ruled_out.any(axis=1)] = np.inf
        np.maximum.at(self.joint.largest, self.positions[rows.position], needed)
        self.joint.counts[self.positions[rows.position]] += 1
