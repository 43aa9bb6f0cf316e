"""The test rows: their outcomes, their bins, and how a forecast scores them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.dependence.model import Dependence
from quantrecal.diagnostics.columns import Binned, Region, bin_column, rows_in
from quantrecal.diagnostics.correlation import Correlation
from quantrecal.diagnostics.dependence import Declared, find_dependence
from quantrecal.diagnostics.faults import Measures, summands
from quantrecal.diagnostics.timeline import Timeline
from quantrecal.distributions.base import Distribution, Origin
from quantrecal.errors import DATA_HOLD, InputError
from quantrecal.sample.order import canonical_order
from quantrecal.scores.pit import randomised_scores

#: A local correction leans on some calibration rows more than others, so a region inherits
#: this many times the noise of a plain average over its share of them.
_LOCAL_NOISE = 1.5


@dataclass(frozen=True)
class HeldOut:
    """What the diagnoses before and after recalibration share."""

    y: Array
    weights: Array
    miss_rate: float
    #: The user's features and groups, and then what the base forecast itself predicts.
    given: list[Binned]
    predicted: list[Binned]
    #: The base forecast's median, or its mean if it has atoms.
    centre: Array
    #: Its sd, or half of its central 68% interval: what an error of one sd costs in each row.
    spread: Array
    #: One uniform a row for the randomised PIT, and a random half of the rows.
    draws: Array
    searched: Array
    declared: Declared | None
    timeline: Timeline | None
    #: Seeds the halves of dependent rows, which keep each cluster whole.
    seed: int

    @classmethod
    def read(
        cls,
        dist: Distribution,
        given: list[Binned],
        y: Array,
        weights: Array,
        miss_rate: float,
        declared: Declared | None,
        timeline: Timeline | None,
        random_state: Any,
    ) -> HeldOut:
        # A recalibrated prediction holds the calibration rows' noise, and sorting rows by it
        # would find that noise. The base's prediction holds none.
        base = [dist, *(origin.base for origin in origins(dist))][-1]
        centre, spread = _centre_and_spread(base)
        taken = {column.name for column in given}
        if timeline is not None:
            # A feature of the time's name is the time itself.
            given = [timeline.column if c.name == timeline.column.name else c for c in given]
            taken.add(timeline.column.name)
        predicted = [
            bin_column(f"{name} (the model's)" if name in taken else name, pd.Series(values))
            for name, values in _predictions(centre, spread).items()
        ]
        order = canonical_order(y, weights, *(column.codes for column in given), centre, spread)
        # Simulated data often come from this very seed, and would then match the draws.
        rng = np.random.default_rng(np.random.default_rng(random_state).integers(2**63))
        draws = np.empty((2, len(y)))
        draws[:, order] = rng.random(draws.shape)
        searched, seed = draws[1] < 0.5, int(rng.integers(2**63))
        return cls(
            y,
            weights,
            miss_rate,
            given,
            predicted,
            centre,
            spread,
            draws[0],
            searched,
            declared,
            timeline,
            seed,
        )

    @property
    def columns(self) -> list[Binned]:
        time = [] if self.timeline is None else [self.timeline.column]
        return list(dict.fromkeys(self.given + time + self.predicted))

    def dependence(self, scores: Array) -> Dependence | None:
        """What the user declared, or else what is plain from a forecast's `scores`."""
        kept = self.weights > 0
        if self.declared is not None:
            return self.declared.dependence(scores[kept])
        features, predicted = [c for c in self.given if not c.is_group], self.predicted
        groups = [column for column in self.given if column.is_group]
        if not kept.all():
            features, predicted, groups = (
                [column.take(kept) for column in part] for part in (features, predicted, groups)
            )
        return find_dependence(
            scores[kept], self.y[kept], features or predicted, features + groups + predicted
        )

    def average(self, values: Array, region: Region = ()) -> float:
        """The weighted mean over a region. Rows without weight may hold anything."""
        inside = (self.weights > 0) & rows_in(region)
        with np.errstate(invalid="ignore"):
            return float(np.average(values[inside], weights=self.weights[inside]))

    def column(self, name: Any, argument: str) -> Binned:
        by_name = {column.name: column for column in self.columns}
        return by_name[checks.choice(argument, str(name), by_name)]


@dataclass(frozen=True)
class Evidence:
    """One forecast's normal scores on the test rows, randomised at atoms."""

    rows: HeldOut
    dist: Distribution
    scores: Array
    #: The calibration rows' noise, as `faults.calibration_rows` takes it.
    noise: tuple[float, float]
    #: Both are None for independent rows.
    dependence: Dependence | None
    correlation: Correlation | None

    @classmethod
    def gather(cls, rows: HeldOut, dist: Distribution) -> Evidence:
        scores = randomised_scores(rows.y, dist, rows.draws)
        upper = scores
        if dist.has_atoms and dist.origin is not None:
            upper = dist.to_scores(rows.y)
        shared = local = 0.0
        for origin in origins(dist):
            inner = origin.base.to_scores(rows.y)
            if origin.was_calibrated_on(rows.y, rows.weights > 0):
                raise InputError(
                    DATA_HOLD,
                    " rows that the model was calibrated on. It fits those by "
                    "construction, so they say nothing about new rows. Diagnose on rows that "
                    "took no part in training or calibration.",
                )
            if _same_order(inner, upper):
                shared += 1 / origin.size
            else:
                local += _LOCAL_NOISE / origin.size
            upper = inner
        dependence = rows.dependence(scores)
        correlation = None
        if dependence is not None:
            correlation = Correlation.estimate(dependence, scores, rows.weights)
        return cls(rows, dist, scores, (shared, local), dependence, correlation)

    @cached_property
    def terms(self) -> Array:
        return summands(self.scores, self.rows.weights, self.rows.miss_rate)

    @cached_property
    def order(self) -> Array:
        """The rows by score, with ties in random order."""
        return canonical_order(self.scores, self.rows.draws)

    @cached_property
    def halves(self) -> tuple[Array, Array]:
        """Masks of the rows that choose the boxes, and of independent ones that judge them."""
        if self.dependence is None or not self.dependence.partitions:
            return self.rows.searched, ~self.rows.searched
        masks = np.zeros((2, len(self.scores)), bool)
        rng = np.random.default_rng(self.rows.seed)
        masks[:, self.rows.weights > 0] = self.dependence.halves(rng)
        return masks[0], masks[1]

    @cached_property
    def errors(self) -> Array:
        """Each row's predicted mean minus its outcome."""
        return self.dist.mean() - self.rows.y

    def measure(self, inside: Array | slice = slice(None)) -> Measures:
        """The measures of one region."""
        return self.measure_sums(self.sums(inside), self.pairs(inside))

    def measure_bins(self, column: Binned) -> Measures:
        """The measures of each bin of a column."""
        pairs = self.pairs_along(column, column.single_bins())
        return self.measure_sums(column.sum_bins(self.terms), pairs)

    def measure_sums(self, sums: Array, pairs: Array) -> Measures:
        return Measures.of(sums, pairs, self.rows.weights.sum(), self.noise, self.rows.miss_rate)

    def sums(self, inside: Array | slice = slice(None)) -> Array:
        """The sums for one region, as (7, 1)."""
        return self.terms[:, inside].sum(axis=1, keepdims=True)

    def pairs(self, inside: Array | slice) -> Array:
        """What the dependence of one region's rows adds to its variance, as (2, 1)."""
        return np.zeros((2, 1)) if self.correlation is None else self.correlation.within(inside)

    def pairs_along(self, column: Binned, runs: Array) -> Array:
        """`pairs` for runs of a column's bins."""
        if self.correlation is None:
            return np.zeros(runs.shape)
        return self.correlation.along(column, runs)

    def quantiles(self, count: int) -> Array:
        """`count` evenly spaced weighted quantiles of the scores."""
        running = self.rows.weights[self.order].cumsum()
        places = running.searchsorted((np.arange(count) + 0.5) / count * running[-1])
        return self.scores[self.order[places]]

    def mended(self, region: Region) -> Evidence:
        """The evidence as it would be if the forecast were calibrated in this region."""
        ranked = self.order[(rows_in(region) & (self.rows.weights > 0))[self.order]]
        weights, scores = self.rows.weights[ranked], self.scores.copy()
        scores[ranked] = ndtri(((weights.cumsum() - weights / 2) / weights.sum()).clip(max=1))
        return replace(self, scores=scores)


def origins(dist: Distribution) -> Iterator[Origin]:
    """Every recalibration behind `dist`, the latest first."""
    while dist.origin is not None:
        yield dist.origin
        dist = dist.origin.base


def _same_order(inner: Array, outer: Array) -> bool:
    """Whether one monotone map turns every row's `inner` into its `outer`: a global fit."""
    return bool((np.diff(outer[inner.argsort()].clip(-1e9, 1e9)) > -1e-9).all())


def _centre_and_spread(dist: Distribution) -> tuple[Array, Array]:
    if dist.has_atoms:
        return dist.mean(), dist.std()
    low, centre, high = dist.quantiles([0.16, 0.5, 0.84]).T
    return centre, (high - low) / 2


def _predictions(centre: Array, spread: Array) -> dict[str, Array]:
    """The forecast's centre, and its spread where that tells rows apart in another way."""
    follows_centre = centre.max() > centre.min() and _same_order(centre, spread)
    if follows_centre or spread.max() <= 1.1 * spread.min():
        return {"prediction": centre}
    return {"prediction": centre, "predicted spread": spread}
