"""Variance components: the parts of a normal score that several rows have in common."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import solve_banded

from quantrecal.checks import Array
from quantrecal.records import Record


class States(NamedTuple):
    """The distinct values that a component takes on some rows, in order of series and of time."""

    #: Each row's state.
    of_rows: Array
    #: Each state's correlation with the one before it.
    carried: Array


@dataclass(frozen=True, eq=False)
class Component(Record):
    """An Ornstein–Uhlenbeck process, which is AR(1) over any gaps in time."""

    kind = "component/1"

    #: Its share of the variance.
    share: float | Array
    #: The lag at which its correlation has fallen to 1/e. It may be 0 or infinite.
    time_scale: float
    #: Whether each group has its own process, or one serves them all.
    within_group: bool

    def correlation(self, lag: Array) -> Array:
        return np.exp(-lag / self.time_scale) if self.time_scale else (lag == 0).astype(float)

    def states(self, groups: Array, time: Array) -> States:
        series = groups if self.within_group else np.zeros(len(time), np.intp)
        order = np.lexsort([time, series])
        carried = np.zeros(len(order))
        follows = np.flatnonzero(np.diff(series[order]) == 0)
        carried[follows + 1] = self.correlation(np.diff(time[order])[follows])
        is_new = carried < 1
        of_rows = np.empty(len(order), np.intp)
        of_rows[order] = is_new.cumsum() - 1
        return States(of_rows, carried[is_new])

    def draw(self, states: States, count: int, rng: np.random.Generator) -> Array:
        """Standard normal values of the process, as (count, rows)."""
        carried = states.carried
        values = np.sqrt(1 - carried**2) * rng.standard_normal((count, len(carried)))
        if carried.any():
            # The recursion x[j] = carried[j] x[j − 1] + innovation[j] is a bidiagonal system.
            bands = np.array([np.ones(len(carried)), -np.roll(carried, -1)])
            values = solve_banded((1, 0), bands, values.T, check_finite=False).T
        return values[:, states.of_rows]


@dataclass(frozen=True, eq=False)
class Cancelling(Component):
    """Errors that the next time makes up for, as a late delivery does: differenced white noise.

    Successive times correlate by −1/2, unless they are more than `time_scale` apart.
    """

    kind = "cancelling/1"

    def correlation(self, lag: Array) -> Array:
        return np.where(lag == 0, 1, -0.5 * (lag <= self.time_scale))

    def draw(self, states: States, count: int, rng: np.random.Generator) -> Array:
        deferred, first = rng.standard_normal((2, count, len(states.carried)))
        made_up = np.where(states.carried < 0, np.roll(deferred, 1, axis=1), first)
        return ((deferred - made_up) / np.sqrt(2))[:, states.of_rows]


def positive(components: Iterable[Component]) -> list[Component]:
    return [part for part in components if not isinstance(part, Cancelling)]


def squared(components: Iterable[Component]) -> tuple[Component, ...]:
    """About those of the squares of normal scores, which correlate by ρ² if the scores do by ρ."""
    parts = positive(components)
    total = sum(part.share for part in parts)
    return tuple(replace(p, share=p.share * total, time_scale=p.time_scale / 2) for p in parts)


class SharedVariance(NamedTuple):
    """What positive components add to the variance of weighted sums over some rows."""

    parts: list[tuple[float, States]]

    @classmethod
    def of(cls, components: Iterable[Component], groups: Array, time: Array) -> Self:
        return cls([(float(part.share), part.states(groups, time)) for part in components])

    def of_sum(self, weights: Array) -> float:
        """Σ wᵢ wⱼ ρᵢⱼ over the pairs of different rows."""
        return float(self.between_sets(weights, np.zeros(len(weights), np.intp), 1)[0, 0])

    def between_sets(self, weights: Array, sets: Array, count: int) -> sparse.csr_array:
        """That sum for i in one set and j in another, as (count, count). `sets` codes the rows."""
        alone = sparse.csr_array(sparse.diags_array(np.bincount(sets, weights**2, count)))
        total = 0.0 * alone
        for share, (of_rows, carried) in self.parts:
            loadings = sparse.csr_array((weights, (of_rows, sets)), (len(carried), count))
            if carried.any():
                # Running the recursion backwards gives each set's loading on each innovation.
                bands = np.array([-carried, np.ones(len(carried))])
                loadings = solve_banded((0, 1), bands, loadings.toarray(), check_finite=False)
                loadings *= np.sqrt(1 - carried**2)[:, None]
            total += share * (sparse.csr_array(loadings.T @ loadings) - alone)
        return total
