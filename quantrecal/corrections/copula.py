"""A Gaussian copula, which joins the rows' forecasts for totals and joint draws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_banded

from quantrecal.blocks import run_blocks, slices
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Seed
from quantrecal.distributions.numerics.hermite import linearity
from quantrecal.records import Record

#: The most values in one block of draws, unless a single draw of all the rows has more.
_BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Component(Record):
    """A part of the normal scores' variance that rows have in common."""

    kind = "component/1"

    share: float | Array
    #: The lag at which its correlation has fallen to 1/e. It may be 0 or infinite.
    time_scale: float
    #: Whether each group has its own, or one serves them all.
    within_group: bool


@dataclass(frozen=True, eq=False)
class Copula(Record):
    """Each row's normal score is a sum of `components`, its own noise, and one error for all rows.

    That last error is the calibration's own, which rests on a finite sample. A fitted copula holds
    single numbers. One for a batch whose rows differ in kind holds one a row.
    """

    kind = "copula/1"

    #: How many equally weighted rows the calibration rows would be worth if independent.
    rows: float | Array
    components: tuple[Component, ...] = ()
    #: What their dependence adds to the variance of the calibration's error.
    dependent_error: float | Array = 0.0

    def with_group_effect(self, share: float | Array) -> Self:
        """This copula, after a lasting level for each group has taken `share` of the variance."""
        if not np.any(share):
            return self
        others = (replace(part, share=(1 - share) * part.share) for part in self.components)
        return replace(self, components=(*others, Component(share, np.inf, within_group=True)))

    def where(self, rows: Array, other: Self) -> Self:
        """This copula for the mask `rows`, and `other` for the rest. Like components are shared."""
        if rows.all() or not rows.any():
            return self if rows.all() else other
        shares: dict[tuple[float, bool], Array] = {}
        for copula, own in ((self, rows), (other, ~rows)):
            for part in copula.components:
                key = part.time_scale, part.within_group
                shares[key] = shares.get(key, 0) + own * part.share
        return type(self)(
            np.where(rows, self.rows, other.rows),
            tuple(Component(share, *key) for key, share in shares.items()),
            np.where(rows, self.dependent_error, other.dependent_error),
        )

    def simulate(
        self,
        dist: Distribution,
        groups: Array | None,
        time: Array | None,
        draws: int,
        rng: Seed,
        keep: Callable[[slice, Array], None],
        n_jobs: int | None,
    ) -> None:
        """Call `keep(which draws, outcomes)` on each block of joint draws, as (draws, rows).

        Rows without a `time` follow one another, as where calibration found them serially
        dependent. Rows without `groups` are one series.
        """
        rows = len(dist)
        time = np.arange(rows) if time is None else time
        pooled = np.zeros(rows, np.intp)
        series = pooled if groups is None else groups
        processes = [
            _Process.of(series if part.within_group else pooled, time, part.time_scale)
            for part in self.components
        ]
        shares = [part.share for part in self.components]
        own_share = np.maximum(1 - sum(shares), 0)
        # Where y is far from linear in its score, a sample says less about the mean.
        error = self.dependent_error + 1 / (self.rows * linearity(dist))
        seed = int(np.random.default_rng(rng).integers(2**63))

        def work(block: slice) -> None:
            # Each block has its own stream, so that the threads change nothing.
            noise, count = np.random.default_rng([seed, block.start]), block.stop - block.start
            scores = np.sqrt(own_share) * noise.standard_normal((count, rows))
            scores += np.sqrt(error) * noise.standard_normal((count, 1))
            for share, process in zip(shares, processes, strict=True):
                scores += np.sqrt(share) * process.draw(count, noise)
            keep(block, dist.from_scores(scores / np.sqrt(1 + error)))

        run_blocks(work, slices(draws, max(1, _BLOCK_VALUES // max(1, rows))), n_jobs)


def forecast_paths(groups: Array | None, cutoff: Array | None) -> Array | None:
    """The copula's groups. With cutoffs, one holds a series' forecasts from one cutoff.

    Those share every surprise since that cutoff, which a later forecast has already seen.
    """
    if cutoff is None:
        return groups
    cutoffs, codes = np.unique(cutoff, return_inverse=True)
    if groups is None:
        return codes
    return np.unique(groups * len(cutoffs) + codes, return_inverse=True)[1]


def correlation_at(lag: Array, time_scale: float) -> Array:
    return np.exp(-lag / time_scale) if time_scale else (lag == 0).astype(float)


class _Process(NamedTuple):
    """An Ornstein–Uhlenbeck process for each series, which is AR(1) over any gaps in time."""

    #: Each row's state. States are in order of series and then of time.
    states: Array
    #: Each state's correlation with the one before it.
    carried: Array

    @classmethod
    def of(cls, series: Array, time: Array, time_scale: float) -> "_Process":
        order = np.lexsort([time, series])
        carried = np.zeros(len(order))
        follows = np.flatnonzero(np.diff(series[order]) == 0)
        carried[follows + 1] = correlation_at(np.diff(time[order])[follows], time_scale)
        is_new = carried < 1
        states = np.empty(len(order), np.intp)
        states[order] = is_new.cumsum() - 1
        return cls(states, carried[is_new])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Standard normal values, as (count, rows)."""
        values = np.sqrt(1 - self.carried**2) * rng.standard_normal((count, len(self.carried)))
        if self.carried.any():
            # The recursion x[j] = carried[j] x[j − 1] + innovation[j] is a bidiagonal system.
            bands = np.array([np.ones(len(self.carried)), -np.roll(self.carried, -1)])
            values = solve_banded((1, 0), bands, values.T, check_finite=False).T
        return values[:, self.states]
