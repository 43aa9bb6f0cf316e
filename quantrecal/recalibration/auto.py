"""The default method: every correction that earns its place out of fold."""

from __future__ import annotations

from typing import Any

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.neighbors.rule import knot_levels
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.covariates import Covariates, centre_and_spread
from quantrecal.recalibration.folds import Folds
from quantrecal.recalibration.location import LocationScale
from quantrecal.recalibration.rows import CalibrationRows
from quantrecal.recalibration.warped import Warped


class AutoRecalibrator(Recalibrator):
    """Learns how the forecast is wrong from the features, with nothing to tune."""

    allows_missing = True

    def __init__(
        self, guarantee: bool = False, n_jobs: int | None = -1, random_state: Any = 0
    ) -> None:
        self.guarantee = guarantee
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, rows: CalibrationRows) -> None:
        from quantrecal.neighbors.engine import pooled_knots

        if self.guarantee:
            raise NotImplementedError("guarantee=True is not available yet.")
        described = (rows.features, *centre_and_spread(rows.dist))
        self.covariates_, self.model_, rest = Covariates.learn(*described), None, rows.scores
        if self.effective_rows_ >= 100 and len(self.covariates_.kept):
            folds = Folds.draw(len(rows), np.random.default_rng(self.random_state), self.n_jobs)
            table = self.covariates_.table(*described)
            self.model_, shift, stretch = LocationScale.learn(table, rest, rows.weights, folds)
            rest = (rest - shift) / stretch
        order = rest.argsort()
        self.levels_ = knot_levels(self.effective_rows_)
        self.knots_ = pooled_knots(rest[order], rows.weights[order], self.levels_)

    def _predict(self, dist: Distribution, features: Array) -> Distribution:
        if self.model_ is None or len(dist) == 0:
            return Warped(dist, self.levels_, self.knots_)
        table = self.covariates_.table(features, *centre_and_spread(dist))
        shift, stretch = self.model_.predict(table)
        return Warped(dist, self.levels_, shift + stretch * self.knots_)
