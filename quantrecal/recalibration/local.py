"""The local method: Algorithm 1 of Torres (2023)."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from quantrecal import checks
from quantrecal.blocks import thread_count
from quantrecal.checks import Array
from quantrecal.corrections.metric import Space
from quantrecal.corrections.warped import Warped
from quantrecal.corrections.weighted_samples import NeighbourSamples, WeightedSamples
from quantrecal.distributions.base import Distribution
from quantrecal.errors import GLOBAL_METHOD, InputError
from quantrecal.neighbors.rule import KERNEL_POWERS, Rule, knot_levels
from quantrecal.neighbors.search import SEARCHES, choose_search
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.neighbor_count import choose_neighbors
from quantrecal.recalibration.scoring import CalibrationRows

if TYPE_CHECKING:
    from quantrecal.neighbors.engine import Engine

#: A radius that holds fewer rows widens to this many.
FEWEST_IN_RADIUS = 10


class LocalRecalibrator(Recalibrator):
    """Corrects each row by the kernel-weighted PITs of the calibration rows nearest to it.

    Parameters
    ----------
    n_neighbors, fraction, radius
        The neighbourhood, by count, share of the calibration rows, or distance. Give at most
        one. `"auto"` picks the count with the least leave-one-out pinball loss. A radius is in
        standardised units unless `standardize=False`, and widens where it holds under 10 rows.
    kernel
        `"epanechnikov"`, `"triangular"` or `"uniform"`.
    search
        `"exact"`, `"hnsw"` (approximate), `"cuda"`, or `"auto"`, which is exact if `eps` is 0.
    eps
        The approximation level. 0 is exact; more allows HNSW and lowers its effort.
    standardize
        Divide each feature by its sd on the calibration rows.
    smooth
        True gives a continuous correction with a density and tails. False gives Algorithm 1's
        weighted samples.
    n_jobs
        Threads; -1 is every core.
    random_state
        Seeds the randomised PIT of counts and other atoms.

    Attributes
    ----------
    n_neighbors_
        The count in use. With a radius, the count around a typical calibration row.
    search_
        The back end in use.
    """

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        fraction: float | None = None,
        radius: float | None = None,
        kernel: str = "epanechnikov",
        search: str = "auto",
        eps: float = 0.0,
        standardize: bool = True,
        smooth: bool = True,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.fraction = fraction
        self.radius = radius
        self.kernel = kernel
        self.search = search
        self.eps = eps
        self.standardize = standardize
        self.smooth = smooth
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, rows: CalibrationRows) -> None:
        from quantrecal.neighbors.engine import Engine

        if rows.table.shape[1] == 0:
            raise InputError(
                "features is needed to find neighbours. Without any, use ",
                GLOBAL_METHOD,
                ".",
                argument="features",
            )
        self._check_options()
        self.space_ = Space.learn(rows.table, rows.order, self.standardize, self.n_jobs)
        precision = np.float32 if self.smooth else np.float64
        self.points_ = self.space_.place(rows.table, precision, rows.order, self.n_jobs)
        self.scores_, self.weights_ = rows.scores, rows.weights
        power = KERNEL_POWERS[self.kernel]
        if self.radius is not None:
            radius = float(self.radius) * self.space_.unit
            self.rule_ = Rule(min(len(rows), FEWEST_IN_RADIUS), radius, power)
            self.n_neighbors_ = max(self.rule_.k, _typical_count(self.points_, radius))
        else:
            count = self._given_count(len(rows))
            if count is None:
                engine = Engine(self.points_.astype(np.float32), rows.scores, rows.weights)
                count = choose_neighbors(engine, rows.weights, power, self.n_jobs)
            self.rule_, self.n_neighbors_ = Rule(count, 0.0, power), count
        self.levels_ = knot_levels(0.8 * self.n_neighbors_ * self.effective_rows_ / len(rows))
        self.search_, self.eps_ = self.search, float(self.eps)
        if self.search == "auto":
            self.search_ = choose_search(len(rows), rows.table.shape[1], self.rule_, self.eps_)
        _ = self._engine

    def _predict(self, dist: Distribution, features: Array) -> Distribution:
        queries = self.space_.place(features, self.points_.dtype)
        if self.points_.dtype == np.float64:
            find = partial(self._engine.atoms, rule=self.rule_)
            return WeightedSamples(
                dist, NeighbourSamples(find, queries, self.n_neighbors_, self.n_jobs)
            )
        knots = self._engine.knots(queries, self.rule_, self.levels_, self.n_jobs)
        return Warped(dist, self.levels_, knots)

    @cached_property
    def _engine(self) -> Engine:
        from quantrecal.neighbors.engine import Engine

        return Engine(self.points_, self.scores_, self.weights_, self.search_, self.eps_)

    def _check_options(self) -> None:
        given = [self.n_neighbors != "auto", self.fraction is not None, self.radius is not None]
        if sum(given) > 1:
            raise ValueError("Give at most one of n_neighbors, fraction and radius.")
        if self.radius is not None:
            checks.positive("radius", checks.number("radius", self.radius))
        checks.choice("kernel", self.kernel, KERNEL_POWERS)
        checks.choice("search", self.search, ["auto", *SEARCHES])
        checks.non_negative("eps", checks.number("eps", self.eps))
        thread_count(self.n_jobs)
        if self.search == "hnsw" and self.radius is not None:
            raise ValueError('search="hnsw" cannot search by radius. Use n_neighbors or fraction.')

    def _given_count(self, rows: int) -> int | None:
        if self.fraction is not None:
            if not 0 < checks.number("fraction", self.fraction) <= 1:
                raise ValueError(f"fraction must be above 0 and at most 1, not {self.fraction}.")
            return max(1, int(self.fraction * rows + 1e-9))
        if self.n_neighbors == "auto":
            return None
        count = checks.whole_number("n_neighbors", self.n_neighbors)
        if count > rows:
            raise ValueError(
                f"n_neighbors is {count}, but there are only {rows} calibration rows with weight."
            )
        return count


def _typical_count(points: Array, radius: float) -> int:
    """The median number of rows within `radius` of a few of the `points`."""
    probes = points[:: max(1, len(points) // 15)]
    counts = [(np.linalg.norm(points - probe, axis=1) < radius).sum() for probe in probes]
    return int(np.median(counts))
