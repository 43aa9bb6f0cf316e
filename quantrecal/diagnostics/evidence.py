"""The test rows: their outcomes, their bins, and how a forecast scores them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.dependence.model import Dependence
from quantrecal.dependence.variables import Variable
from quantrecal.diagnostics.columns import Binned, Region, bin_column, rows_in
from quantrecal.diagnostics.correlation import Correlation
from quantrecal.diagnostics.dependence import Declared, find_dependence
from quantrecal.diagnostics.faults import CLIP, LEAST_RATIO, Measures, Noise, summands
from quantrecal.diagnostics.timeline import Spell, Timeline
from quantrecal.diagnostics.totals import Totals
from quantrecal.distributions.base import Distribution, Origin
from quantrecal.distributions.combinators.survival import Tailless, within_curve
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.errors import DATA_HOLD, InputError
from quantrecal.sample.order import canonical_order
from quantrecal.sample.outcome import Outcome
from quantrecal.scores.pit import randomised_scores
from quantrecal.scores.ranges import given_entry, score_ranges

#: A local correction leans on some calibration rows more than others, so a region inherits
#: this many times the noise of an unweighted average over its share of them.
_LOCAL_NOISE = 1.5


@dataclass(frozen=True)
class HeldOut:
    """What the diagnoses before and after recalibration share."""

    outcome: Outcome
    weights: Array
    miss_rate: float
    #: The user's features and groups, and then what the base forecast itself predicts.
    given: list[Binned]
    predicted: list[Binned]
    #: The base forecast's sd, or half of its central 68% interval.
    spread: Array
    #: Two uniforms a row: for the randomised PIT, and for a random half of the rows.
    draws: Array
    declared: Declared | None
    timeline: Timeline | None
    #: Seeds the halves of dependent rows, which keep each cluster whole.
    seed: int
    #: Columns that may hold the ids of undeclared units.
    ids: Sequence[Variable] = ()

    @classmethod
    def read(
        cls,
        dist: Distribution,
        given: list[Binned],
        outcome: Outcome,
        weights: Array,
        miss_rate: float,
        declared: Declared | None,
        timeline: Timeline | None,
        random_state: Any,
    ) -> HeldOut:
        # A recalibrated prediction holds the calibration rows' noise, and sorting rows by it
        # would find that noise. The base's prediction holds none.
        base = [dist, *(origin.base for origin in origins(dist))][-1]
        centre, spread = _centre_and_spread(base.base if isinstance(base, Tailless) else base)
        y = outcome.values
        taken = {column.name for column in given}
        if timeline is not None:
            # A feature of the time's name is the time itself.
            given = [timeline.column if c.name == timeline.column.name else c for c in given]
            taken.add(timeline.column.name)
        predicted = [
            bin_column(f"{name} (the model's)" if name in taken else name, pd.Series(values))
            for name, values in _predictions(centre, spread).items()
        ]
        codes = [column.codes for column in given]
        order = canonical_order(y, weights, *codes, centre, spread, outcome.lower, outcome.upper)
        # Simulated data often come from this very seed, and would then match the draws.
        rng = np.random.default_rng(np.random.default_rng(random_state).integers(2**63))
        draws = np.empty((2, len(y)))
        draws[:, order] = rng.random(draws.shape)
        seed = int(rng.integers(2**63))
        described = given, predicted, spread, draws
        return cls(outcome, weights, miss_rate, *described, declared, timeline, seed)

    @property
    def y(self) -> Array:
        return self.outcome.values

    @property
    def mean_weight(self) -> float:
        return float(self.weights[self.weights > 0].mean())

    @property
    def columns(self) -> list[Binned]:
        time = [] if self.timeline is None else [self.timeline.column]
        return list(dict.fromkeys(self.given + time + self.predicted))

    def dependence(self, scores: Array) -> Dependence | None:
        """What the user declared, or else what is detected in a forecast's `scores`."""
        kept = self.weights > 0
        if self.declared is not None:
            return self.declared.dependence(scores[kept])
        features, predicted = [c for c in self.given if not c.is_group], self.predicted
        groups = [column for column in self.given if column.is_group]
        if not kept.all():
            features, predicted, groups = (
                [column.take(kept) for column in part] for part in (features, predicted, groups)
            )
        marks, ids = features or predicted, [column[kept] for column in self.ids]
        # Rows that were censored at one time are no copies of each other.
        y = np.where(self.outcome.is_censored, scores, self.y)
        return find_dependence(scores[kept], y[kept], marks, features + groups + predicted, ids)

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
    #: None unless y is a count, an amount, or a time whose events can be counted.
    totals: Totals | None
    noise: Noise
    #: Both are None for independent rows.
    dependence: Dependence | None = None
    correlation: Correlation | None = None
    #: The rows' time, or their order if successive rows have like errors.
    timeline: Timeline | None = None
    spells: Sequence[Spell] = ()

    @classmethod
    def gather(cls, rows: HeldOut, dist: Distribution) -> Evidence:
        scores, totals = _scores_and_totals(rows, dist)
        noise = _calibration_noise(rows, dist, scores)
        evidence = cls(rows, dist, scores, totals, noise)
        dependence, timeline = rows.dependence(scores), rows.timeline
        if timeline is None and dependence is not None and dependence.time is not None:
            timeline = Timeline.of_row_order(rows.given, len(scores))
        spells = [] if timeline is None else timeline.spells(scores, rows.weights)
        # Dependence is measured with the spells mended, so that a break does not excuse itself.
        mended = evidence.mended(*(spell.region for spell in spells))
        if spells:
            dependence = rows.dependence(mended.scores)
        evidence = replace(evidence, timeline=timeline, spells=spells)
        if dependence is None:
            return evidence
        if mended.totals is not None:
            effects = mended.totals.design_effects(rows.weights, dependence.design_effect)
            noise = noise._replace(design_effects=effects)
        correlation = Correlation.estimate(dependence, mended.scores, rows.weights)
        return replace(evidence, noise=noise, dependence=dependence, correlation=correlation)

    @cached_property
    def terms(self) -> Array:
        return summands(self.scores, self.rows.weights, self.rows.miss_rate, self.totals)

    @cached_property
    def order(self) -> Array:
        """The rows by score, with ties in random order."""
        return canonical_order(self.scores, self.rows.draws[0])

    @cached_property
    def halves(self) -> tuple[Array, Array]:
        """Masks of the rows that choose the boxes, and of independent ones that test them."""
        if self.dependence is None or not self.dependence.partitions:
            return self.rows.draws[1] < 0.5, self.rows.draws[1] >= 0.5
        masks = np.zeros((2, len(self.scores)), bool)
        rng = np.random.default_rng(self.rows.seed)
        masks[:, self.rows.weights > 0] = self.dependence.halves(rng)
        return masks[0], masks[1]

    def measure(self, inside: Array | slice = slice(None)) -> Measures:
        """The measures of one region."""
        sums = self.terms[:, inside].sum(axis=1, keepdims=True)
        return self.measure_sums(sums, self.pairs(inside))

    def measure_bins(self, column: Binned) -> Measures:
        """The measures of each bin of a column."""
        pairs = self.pairs_along(column, column.single_bins())
        return self.measure_sums(column.sum_bins(self.terms), pairs)

    def measure_sums(self, sums: Array, pairs: Array) -> Measures:
        return Measures.of(sums, pairs, self.rows.weights.sum(), self.noise, self.rows.miss_rate)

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

    def mended(self, *regions: Region) -> Evidence:
        """The evidence as it would be if the forecast were calibrated in each of these regions."""
        if not regions:
            return self
        inside = rows_in(regions[0]) & (self.rows.weights > 0)
        ranked = self.order[inside[self.order]]
        weights, scores = self.rows.weights[ranked], self.scores.copy()
        scores[ranked] = ndtri(((weights.cumsum() - weights / 2) / weights.sum()).clip(max=1))
        totals = self.totals and self.totals.mended(inside, self.rows.weights)
        return replace(self, scores=scores, totals=totals).mended(*regions[1:])


def _scores_and_totals(rows: HeldOut, dist: Distribution) -> tuple[Array, Totals | None]:
    if rows.outcome.is_exact:
        scores = randomised_scores(rows.y, dist, rows.draws[0])
        return scores, Totals.of(rows.y, dist, scores, rows.weights, CLIP)
    outcome = within_curve(rows.outcome, dist)
    ranges = given_entry(score_ranges(outcome.unrounded(), dist))
    scores = score_between(ranges.lower, ranges.upper, rows.draws[0])
    if not outcome.is_right_censored:
        return scores, None
    last_seen = np.where(outcome.is_censored, ranges.lower, scores)
    return scores, Totals.of_events(~outcome.is_censored, last_seen, rows.weights)


def _calibration_noise(rows: HeldOut, dist: Distribution, scores: Array) -> Noise:
    """What every recalibration behind `dist` adds. Its own calibration rows are refused."""
    are_drawn = dist.has_atoms or not rows.outcome.is_exact
    outer = dist.to_scores(rows.y) if are_drawn and dist.origin is not None else scores
    shared = local = 0.0
    for origin in origins(dist):
        if origin.was_calibrated_on(rows.y, rows.weights > 0):
            raise InputError(
                DATA_HOLD,
                " rows that the model was calibrated on. It fits those by "
                "construction, so they say nothing about new rows. Diagnose on rows that "
                "took no part in training or calibration.",
            )
        inner = origin.base.to_scores(rows.y)
        if _same_order(inner, outer):
            shared += 1 / origin.size
        else:
            local += _LOCAL_NOISE / origin.size
        outer = inner
    return Noise(shared, local, counts_events=not rows.outcome.is_exact)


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
    if follows_centre or spread.max() <= LEAST_RATIO * spread.min():
        return {"prediction": centre}
    return {"prediction": centre, "predicted spread": spread}
