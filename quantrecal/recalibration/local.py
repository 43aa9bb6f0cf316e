"""The local method: Algorithm 1 of Torres (2023)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np

from quantrecal import checks
from quantrecal.blocks import thread_count
from quantrecal.checks import Array
from quantrecal.corrections.local import Local
from quantrecal.corrections.neighbors import Neighbors
from quantrecal.corrections.refined import coarse
from quantrecal.corrections.warped import Warped, widened
from quantrecal.errors import GLOBAL_METHOD, InputError
from quantrecal.neighbors.rule import KERNEL_POWERS, Rule, knot_levels
from quantrecal.neighbors.search import SEARCHES, choose_search
from quantrecal.recalibration.base import Learned, Recalibrator
from quantrecal.recalibration.metric import learn_metric
from quantrecal.recalibration.neighbor_count import VALIDATION_ROWS, LeftOut
from quantrecal.recalibration.pooling import widening_factor
from quantrecal.recalibration.refinement import refine
from quantrecal.recalibration.resolution import resolving_levels
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.splits import Seed, evenly_spaced

#: About how many equally weighted rows one kernel-weighted neighbour is worth.
_KERNEL_EFFICIENCY = 0.8
#: Enough rows to show what a typical neighbourhood is like.
_PROBES = 15
#: A radius that holds fewer rows widens to this many.
FEWEST_IN_RADIUS = 10
#: Enough rows to show how their errors depend on each other.
_MOST_LEFT_OUT = 10_000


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

    Notes
    -----
    The bandwidth is the distance to the (k+1)-th nearest row, so k rows get weight. At k = n it is
    the farthest distance × (n+1)/n. Rows at equal distance get equal weight. Where that leaves
    none, or five effective rows or fewer with `smooth=True`, the nearest tied rows share it.

    With `smooth=False`, the quantile at p is the smallest sample whose cumulative weight reaches p.

    With `smooth=True`, knots are the neighbours' quantiles at the plotting positions
    (Wᵢ − wᵢ/2 + w̄/2)/(W + w̄), where Wᵢ is the cumulative weight and w̄ = Σw²/Σw. Equal weights
    give i/(n+1). The ends of the 95% interval are always knots, and knots lie up to four times
    closer where the pooled scores bend sharply. Each tail starts linear in the normal score, with
    a slope from a wide span on its own side. From ten effective rows on, no knot rests on the most
    extreme row. Below about 80, that row can steepen its tail by 2.5 times at most.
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
        random_state: Seed = 0,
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

    @property
    def n_neighbors_(self) -> int:
        return self._local.typical_count

    @property
    def search_(self) -> str:
        return self._local.neighbors.search

    @property
    def _local(self) -> Local:
        return cast(Local, coarse(self._fitted.correction))

    def _learn(self, rows: ScoredSample) -> Learned:
        if rows.table.shape[1] == 0:
            raise InputError(
                "features is needed to find neighbours. Without any, use ",
                GLOBAL_METHOD,
                ".",
                argument="features",
            )
        self._check_options()
        metric, unit = learn_metric(rows.table, rows.position, self.standardize, self.n_jobs)
        precision = np.float32 if self.smooth else np.float64
        points = metric.place(rows.table, precision, rows.position, self.n_jobs)
        power = KERNEL_POWERS[self.kernel]

        @cache
        def left_out() -> LeftOut:
            """Built only where it is needed, and then once."""
            return LeftOut(points.astype(np.float32), rows.scores, rows, power, self.n_jobs)

        if self.radius is None:
            rule = Rule(self._given_count(len(rows)) or left_out().best_count(), 0.0, power)
        else:
            rule = Rule(min(len(rows), FEWEST_IN_RADIUS), float(self.radius) * unit, power)
        count = max(rule.k, _typical_count(points, rule.radius)) if rule.radius else rule.k

        search, eps = self.search, float(self.eps)
        if search == "auto":
            search = choose_search(len(rows), points.shape[1], rule, eps)
        neighbors = Neighbors(points, rows.scores, rows.weights, *rule, search, eps)
        # Built now, so that a missing library or card is reported now.
        _ = neighbors.engine
        effective = _KERNEL_EFFICIENCY * count * rows.effective_size / len(rows)
        levels = resolving_levels(rows.ecdf, effective) if self.smooth else None
        local = Local(metric, neighbors, count, levels, _widening(points, rows, count))
        if levels is None and rows.clusters is None:
            return Learned(local)

        # Some rows are forecast without themselves, and without the rows that they depend on.
        some, grid = _validation_rows(rows), knot_levels(effective) if levels is None else levels
        if rows.clusters is None:
            own = some if len(rows) > 1 else None
            knots = neighbors.engine.knots(points[some], rule, grid, self.n_jobs, own)
        else:
            knots = left_out().knots(some, count, grid)
        validation = rows[some]
        forecast = Warped(validation.dist, grid, widened(knots, local.widening))
        residuals = replace(validation, scores=forecast.warp(validation.scores)[0])
        refined = local if levels is None else refine(local, rows, validation, forecast)
        return Learned(refined, residuals=residuals, forecast=forecast)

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


def _validation_rows(rows: ScoredSample) -> Array:
    """Their positions. Dependent ones are the latest rows or the last groups, which stay whole."""
    if rows.clusters is None:
        return evenly_spaced(len(rows), VALIDATION_ROWS)
    units = np.asarray(rows.groups if rows.time is None else rows.time)
    return np.sort(units.argsort(kind="stable")[-_MOST_LEFT_OUT:])


def _typical_count(points: Array, radius: float) -> int:
    """The median number of rows within `radius` of a few of the `points`."""
    return int(np.median([(each < radius).sum() for each in _distances_from_probes(points)]))


def _widening(points: Array, rows: ScoredSample, count: int) -> float:
    """For the dependence among a typical row's `count` neighbours."""
    if rows.clusters is None:
        return 1.0
    nearest = (each.argpartition(count - 1)[:count] for each in _distances_from_probes(points))
    return widening_factor(rows, nearest)


def _distances_from_probes(points: Array) -> Iterator[Array]:
    """From each of a few of the `points` to them all."""
    for probe in points[evenly_spaced(len(points), _PROBES)]:
        yield np.linalg.norm(points - probe, axis=1)
