"""The default method: every correction that earns its place out of fold."""

from typing import cast

import numpy as np
import pandas as pd

from quantrecal.blocks import thread_count
from quantrecal.corrections.base import NewRows
from quantrecal.corrections.conformal import Conformal
from quantrecal.corrections.fitted import Fitted, Step
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.corrections.warped import Warped
from quantrecal.recalibration.auto.dependence import learn_default
from quantrecal.recalibration.base import Learned, Recalibrator
from quantrecal.recalibration.global_ import learn_smooth_global
from quantrecal.recalibration.guarantee import guarantee
from quantrecal.recalibration.scoring import ScoredSample, score
from quantrecal.sample.ranked import can_learn_beside
from quantrecal.sample.splits import Seed


class AutoRecalibrator(Recalibrator):
    """Learns how a forecast is wrong from the features and the forecast itself. Nothing to tune.

    It tries five corrections in turn (`summary` lists them), and keeps each only as far as it
    gains on rows that it has not seen. Features may be missing, categorical or irrelevant, or
    left out. Below 30 rows it makes only a global correction.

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
    refits_on_time = True
    splits_for_guarantee = True

    def __init__(
        self, guarantee: bool = False, n_jobs: int | None = -1, random_state: Seed = 0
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
        steps = self._fitted.steps or (Step("global", 1.0, np.nan, None),)
        frame = pd.DataFrame([step.state() for step in steps]).rename(columns={"name": "step"})
        return frame.astype({"neighbours": "Int64"}).set_index("step")

    def _learn(self, rows: ScoredSample) -> Learned:
        thread_count(self.n_jobs)
        if rows.ranked is None:
            return learn_default(rows, self._seed, self.n_jobs)
        ranked = rows[rows.ranked]
        if not can_learn_beside(rows.ranked, rows):
            pooled = learn_smooth_global(rows)
            return Learned(guarantee(pooled, ranked, ranked.scores, ranks_base=True))
        others = rows[~rows.ranked]
        others = score(others, others.dist, self._seed, literal=False)
        learned = learn_default(others, self._seed, self.n_jobs)
        forecast = learned.correction.apply(ranked.dist, NewRows(ranked.features), self.n_jobs)
        scores = cast(Warped, forecast).warp(ranked.scores)[0]
        return learned._replace(
            correction=guarantee(learned.correction, ranked, scores, ranks_base=False)
        )

    def _account(self, fitted: Fitted) -> list[str]:
        gains = [f"{step.name} {step.gain:.1%}" for step in fitted.steps if step.gain]
        chosen = "gains: " + ", ".join(gains) if gains else "global correction only"
        correction = fitted.correction
        smooth = correction.inner if isinstance(correction, Conformal) else correction
        if isinstance(smooth, GlobalMap) and smooth.keeps_base:
            chosen = "base left as it is"
        return [f"{fitted.rows:,} rows", *fitted.account, chosen]
