"""A Gaussian copula, which joins the rows' forecasts for totals and joint draws."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Self, overload

import numpy as np

from quantrecal.blocks import run_blocks, slices
from quantrecal.checks import Array
from quantrecal.dependence.components import Component
from quantrecal.dependence.factors import Factors
from quantrecal.distributions.base import Distribution, Seed
from quantrecal.distributions.numerics.hermite import linearity
from quantrecal.records import Record
from quantrecal.sample.row_labels import RowLabels

#: The most values in one block of draws, unless a single draw of all the rows has more.
_BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Copula(Record):
    """Each row's normal score is a sum of `components`, its own noise, and one error for all rows.

    That last error is the calibration's own, which rests on a finite sample. A fitted copula holds
    single numbers. One for a batch whose rows differ in kind holds one a row.
    """

    kind = "copula/2"

    #: How many equally weighted rows the calibration rows would be worth if independent.
    rows: float | Array
    components: tuple[Component, ...] = ()
    #: What their dependence adds to the variance of the calibration's error.
    dependent_error: float | Array = 0.0
    #: The series of a panel, and how the parts that are their own correlate: (series, factors).
    series: tuple[str, ...] = ()
    loadings: Array | None = None
    #: The columns that tell new rows' groups apart, where calibration detected its groups.
    unit_columns: tuple[Hashable, ...] = ()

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
        shares: dict[tuple[type[Component], float, bool], Array] = {}
        for copula, own in ((self, rows), (other, ~rows)):
            for part in copula.components:
                key = type(part), part.time_scale, part.within_group
                shares[key] = shares.get(key, 0) + own * part.share
        return type(self)(
            np.where(rows, self.rows, other.rows),
            tuple(kind(share, scale, own) for (kind, scale, own), share in shares.items()),
            np.where(rows, self.dependent_error, other.dependent_error),
        )

    def simulate(
        self,
        dist: Distribution,
        labels: RowLabels,
        draws: int,
        rng: Seed,
        keep: Callable[[slice, Array], None],
        n_jobs: int | None,
    ) -> None:
        """Call `keep(which draws, outcomes)` on each block of joint draws, as (draws, rows).

        Rows without a time follow one another, as where calibration found them serially
        dependent. Rows without groups are one series.
        """
        rows = len(dist)
        time = np.arange(rows) if labels.time is None else labels.time
        series = np.zeros(rows, np.intp) if labels.groups is None else labels.groups.codes
        paths = forecast_paths(series, labels.cutoff)
        states = [part.states(paths, time) for part in self.components]
        noise_share = np.maximum(1 - sum(part.share for part in self.components), 0)
        factors = None
        if self.loadings is not None and labels.groups is not None:
            known = labels.groups.among(self.series)
            factors = Factors.of(self.loadings, known, time, labels.cutoff, self.components)
        # Where y is far from linear in its score, a sample says less about the mean.
        error = np.maximum(self.dependent_error + 1 / (self.rows * linearity(dist)), 0)
        seed = int(np.random.default_rng(rng).integers(2**63))

        def work(block: slice) -> None:
            # Each block has its own stream, so that the threads change nothing.
            noise, count = np.random.default_rng([seed, block.start]), block.stop - block.start
            own = np.sqrt(noise_share) * noise.standard_normal((count, rows))
            common = np.sqrt(error) * noise.standard_normal((count, 1))
            for part, part_states in zip(self.components, states, strict=True):
                values = np.sqrt(part.share) * part.draw(part_states, count, noise)
                if part.within_group:
                    own += values
                else:
                    common = common + values
            if factors is not None:
                own = factors.mix(own, noise)
            keep(block, dist.from_scores((own + common) / np.sqrt(1 + error)))

        width = max(1, rows if factors is None else max(rows, factors.size))
        run_blocks(work, slices(draws, max(1, _BLOCK_VALUES // width)), n_jobs)


@overload
def forecast_paths(groups: Array, cutoff: Array | None) -> Array: ...
@overload
def forecast_paths(groups: None, cutoff: Array | None) -> Array | None: ...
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
