"""The default method: every correction that earns its place out of fold."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from quantrecal.blocks import thread_count
from quantrecal.checks import Array
from quantrecal.corrections.guaranteed import Guaranteed
from quantrecal.distributions.base import Distribution
from quantrecal.recalibration.auto.blend import Blend
from quantrecal.recalibration.auto.residuals import Nearby
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.guarantee import FEWEST_TO_SPLIT, set_aside
from quantrecal.recalibration.scoring import CalibrationRows


class AutoRecalibrator(Recalibrator):
    """Learns how a forecast is wrong from the features and the forecast itself. Nothing to tune.

    It tries five corrections in turn (`summary` lists them), and keeps each only as far as it
    gains on rows that it has not seen. Features may be missing, categorical or irrelevant, or
    left out. Below 30 rows it is the global method.

    Parameters
    ----------
    guarantee
        True sets a third of the rows aside and makes `interval` and `summary` split conformal:
        they cover a new row that is exchangeable with the calibration rows with at least the
        stated probability. Below 80 rows it is `GlobalRecalibrator(guarantee=True)`.
    n_jobs
        Threads; -1 is every core. The result does not depend on it.
    random_state
        Seeds the folds, the learners and the randomised PIT of counts and other atoms.

    Examples
    --------
    A forecast of sd 1 throughout, where the true sd is x:

    >>> from quantrecal import Normal
    >>> rng = np.random.default_rng(0)
    >>> x, base = rng.uniform(1, 9, 2000), Normal(mean=0, sd=1)
    >>> fitted = AutoRecalibrator().fit(base, rng.normal(0, x), features=x)
    >>> fitted.predict_dist(base, features=[2, 5]).std().round()
    array([2., 5.])
    """

    allows_missing = True

    def __init__(
        self, guarantee: bool = False, n_jobs: int | None = -1, random_state: Any = 0
    ) -> None:
        self.guarantee = guarantee
        self.n_jobs = n_jobs
        self.random_state = random_state

    def summary(self) -> pd.DataFrame:
        """One row for each correction that was tried, in order.

        `share` is its weight in the forecast; what the shares leave of 1 is the base's. `gain` is
        the part of the base's out-of-fold pinball loss that it removed, beyond the steps before.
        `neighbours` counts the rows that a local step looks at.
        """
        self._check_fitted()
        table = [
            (
                step.name,
                step.share,
                step.gain,
                step.rest.count if isinstance(step.rest, Nearby) else None,
            )
            for step in self.blend_.steps
        ] or [("global", 1.0, np.nan, None)]
        frame = pd.DataFrame(table, columns=["step", "share", "gain", "neighbours"])
        return frame.astype({"neighbours": "Int64"}).set_index("step")

    def estimation_rows(self, y: Array, features: Any, mean: Array | None = None) -> Array:
        if not self.guarantee or len(y) < FEWEST_TO_SPLIT:
            return super().estimation_rows(y, features)
        # For one y, the scores by which `_fit` settles ties fall as the mean rises.
        ties = [] if mean is None else [-mean]
        return ~set_aside(y, self._encode(features, len(y))[1], ties, self._seed)

    def _fit(self, rows: CalibrationRows) -> None:
        thread_count(self.n_jobs)
        #: With a guarantee, the sorted scores whose ranks give the intervals.
        self.ranked_: Array | None = None
        if not self.guarantee:
            self.blend_ = Blend.learn(rows, self._seed, self.n_jobs)
        elif len(rows) < FEWEST_TO_SPLIT:
            self.blend_, self.ranked_ = Blend.pooled(rows), rows.scores
        else:
            ties = [rows.dist.to_scores(rows.y), rows.dist.to_scores_below(rows.y)]
            aside = set_aside(rows.y, rows.features, ties, self._seed)
            rest, held = rows[~aside], rows[aside]
            known = rest.dist, rest.y, rest.features, rest.weights
            rest = CalibrationRows.score(*known, self._seed, plain=False)
            self.blend_ = Blend.learn(rest, self._seed, self.n_jobs)
            forecast = self.blend_.predict(held.dist, held.features, self.n_jobs)
            self.ranked_ = np.sort(forecast.warp(held.scores)[0])

    def _predict(self, dist: Distribution, features: Array) -> Distribution:
        forecast = self.blend_.predict(dist, features, self.n_jobs)
        if self.ranked_ is None:
            return forecast
        was_split = len(self.ranked_) < self.n_rows_
        return Guaranteed(forecast, forecast if was_split else dist, self.ranked_)

    def __repr__(self) -> str:
        if not hasattr(self, "blend_"):
            return super().__repr__()
        gains = [f"{step.name} {step.gain:.1%}" for step in self.blend_.steps if step.gain]
        chosen = "gains: " + ", ".join(gains) if gains else "global correction only"
        if self.blend_.keeps_base:
            chosen = "base left as it is"
        return f"{super().__repr__()} [{self.n_rows_:,} rows; {chosen}]"
