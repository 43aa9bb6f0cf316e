"""The global method: one correction for all rows."""

import math
from dataclasses import replace
from typing import Self

from quantrecal.corrections.base import Correction
from quantrecal.corrections.fitted import Fitted
from quantrecal.corrections.global_ import GlobalMap, GlobalSamples
from quantrecal.corrections.warped import Warped
from quantrecal.neighbors.rule import knot_levels
from quantrecal.recalibration.base import Learned, Recalibrator
from quantrecal.recalibration.guarantee import guarantee
from quantrecal.recalibration.pooling import learn_global_map
from quantrecal.recalibration.refinement import refine
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.splits import Seed, evenly_spaced

#: Enough rows to validate the tails and the mean on.
_MOST_ROWS = 40_000


class GlobalRecalibrator(Recalibrator):
    """Corrects every row by the distribution of all the calibration PITs. It ignores features.

    Parameters
    ----------
    guarantee
        True makes `interval` and `summary` split conformal: they cover a new row that is
        exchangeable with the calibration rows with at least the stated probability. Where there
        are too few rows for that (39 at 95%), the interval is the whole support.
    smooth
        True gives a continuous correction with a density and tails. False gives Algorithm 1's
        weighted samples.
    random_state
        Seeds the randomised PIT of counts and other atoms.
    """

    uses_features = False

    def __init__(
        self, guarantee: bool = False, smooth: bool = True, random_state: Seed = 0
    ) -> None:
        self.guarantee = guarantee
        self.smooth = smooth
        self.random_state = random_state

    @classmethod
    def keeping_base(cls, like: Fitted) -> Self:
        """A fitted recalibrator that changes no forecast, with the labels and copula of `like`."""
        levels = knot_levels(like.rows)
        recalibrator = cls()
        recalibrator.fitted_ = replace(
            like,
            correction=GlobalMap(levels, levels[:, None]),
            encoder=None,
            # It has no sampling error for a diagnosis to allow for.
            effective_rows=math.inf,
            steps=(),
            stream=None,
        )
        return recalibrator

    def _learn(self, rows: ScoredSample) -> Learned:
        correction: Correction = (
            learn_smooth_global(rows) if self.smooth else GlobalSamples(rows.scores, rows.weights)
        )
        if rows.ranked is not None:
            ranked = rows[rows.ranked]
            correction = guarantee(correction, ranked, ranked.scores, ranks_base=True)
        return Learned(correction)


def learn_smooth_global(rows: ScoredSample) -> Correction:
    pooled = learn_global_map(rows)
    # One map for all rows has seen too little of any one to need it left out.
    some = rows if len(rows) <= _MOST_ROWS else rows[evenly_spaced(len(rows), _MOST_ROWS)]
    return refine(pooled, rows, some, Warped(some.dist, pooled.levels, pooled.knots))
