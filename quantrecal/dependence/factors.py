"""The correlation between the series of a panel, beyond what they all share.

It is the sample correlation of their scores, shrunk towards none. A few leading factors would
miss small regions, but the sample's own correlation is unbiased for the variance of every total.
It is held as loadings, of which there are never more than `_MOST_FACTORS` a series.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from quantrecal.checks import Array
from quantrecal.dependence.components import Component, States, squared
from quantrecal.dependence.model import Dependence, crossed, renumbered
from quantrecal.sample.splits import evenly_spaced

#: This many times give the sd of any total to about 6%.
_MOST_FACTORS = 128
#: With this many independent times, the sample correlation has half the weight.
_PRIOR_TIMES = 3


def learn_loadings(
    z: Array,
    series: Array,
    count: int,
    occasions: Array,
    dependence: Dependence,
    components: tuple[Component, ...],
) -> Array | None:
    """Loadings for `count` series, as (series, factors), from their standard normal scores z.

    An occasion is a time, or with cutoffs a pair of cutoff and time. None if the series show no
    correlation, or if one has several rows at an occasion.
    """
    if crossed(series, occasions).max() + 1 < len(z):
        return None
    # Quasi-demeaning (Fuller and Battese, 1973) takes out the part that all the series share.
    common = min(sum(part.share for part in components if not part.within_group), 1)
    present = np.bincount(occasions)
    taken = 1 - np.sqrt((1 - common) / (1 - common + present * common))
    own = z - (taken * np.bincount(occasions, z) / present)[occasions]

    is_used = np.ones(len(z), dtype=bool)
    if count > _MOST_FACTORS:
        is_used = np.isin(occasions, evenly_spaced(len(present), _MOST_FACTORS))
    cells = series[is_used], renumbered(occasions[is_used])
    matrix = sparse.csr_array((own[is_used], cells), (count, cells[1].max() + 1))

    own_parts = [part for part in components if part.within_group and part.share > 0]
    serial = squared(replace(part, share=part.share / (1 - common)) for part in own_parts)
    design_effect = 1 + dependence.shared(serial).of_sum(1.0 * is_used) / is_used.sum()
    times = np.bincount(cells[0], minlength=count) / design_effect
    squares = np.maximum(matrix.power(2).sum(axis=1), np.finfo(float).eps)
    matrix = sparse.diags_array(np.sqrt(times / (times + _PRIOR_TIMES) / squares)) @ matrix
    loadings = _fewest_columns(matrix)
    return loadings.astype(np.float32) if _are_correlated(matrix, loadings, design_effect) else None


def _are_correlated(matrix: sparse.csr_array, loadings: Array, design_effect: float) -> bool:
    """Schott's (2005) test of the sum of the squared correlations between series.

    One standard error is enough: a missed correlation can halve a total's width, while one that
    is mere noise changes it by a few percent.
    """
    found = np.square(loadings.T @ loadings).sum() - np.square(matrix.power(2).sum(axis=1)).sum()
    by_chance = np.square(matrix.power(2).sum(axis=0)).sum() - matrix.power(4).sum()
    standard_error = 2 / len(loadings)
    return bool(found > design_effect * by_chance * (1 + standard_error))


def _fewest_columns(loadings: sparse.csr_array) -> Array:
    """Loadings with the same correlations, and no more columns than rows."""
    if loadings.shape[1] <= loadings.shape[0]:
        return loadings.toarray()
    variances, directions = np.linalg.eigh((loadings @ loadings.T).toarray())
    return directions * np.sqrt(variances.clip(min=0))


@dataclass(frozen=True)
class Factors:
    """Joins the own parts of new rows' scores. Each factor moves in time as such a part does."""

    #: As (series, factors), and each row's series.
    loadings: Array
    series: Array
    #: The rows of each occasion.
    occasions: list[Array]
    #: The components of each factor, with their states on a grid of (occasions, factors).
    parts: list[tuple[Component, States]]
    #: The variance of a row's own part.
    variance: float

    @classmethod
    def of(
        cls,
        loadings: Array,
        known: Array,
        time: Array,
        cutoff: Array | None,
        components: tuple[Component, ...],
    ) -> Factors | None:
        """`known` holds each row's place among the `loadings`, or −1 for a new series."""
        present, series = np.unique(known, return_inverse=True)
        if np.count_nonzero(present >= 0) < 2:
            return None
        loadings = _fewest_columns(sparse.csr_array(loadings[present] * (present >= 0)[:, None]))
        cutoffs = np.zeros(len(time), np.intp) if cutoff is None else renumbered(cutoff)
        codes = crossed(cutoffs, renumbered(time))
        order = codes.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
        firsts, width = order[starts], loadings.shape[1]
        paths = (cutoffs[firsts, None] * width + np.arange(width)).ravel()
        # Only a new series has a share of its own, so that of any known one serves.
        row = int(np.argmax(known >= 0))
        parts = [replace(p, share=np.broadcast_to(p.share, len(time))[row]) for p in components]
        own = [(p, p.states(paths, time[firsts].repeat(width))) for p in parts if p.within_group]
        variance = max(1 - sum(part.share for part in parts if not part.within_group), 0)
        return cls(loadings, series, np.split(order, starts[1:]), own, float(variance))

    @property
    def size(self) -> int:
        """The number of values in one draw of the factors."""
        return len(self.occasions) * self.loadings.shape[1]

    def mix(self, independent: Array, rng: np.random.Generator) -> Array:
        """Correlated draws of the rows' own parts, from `independent` ones, as (draws, rows)."""
        count = len(independent)
        noise_share = max(self.variance - sum(float(part.share) for part, _ in self.parts), 0)
        factors = np.sqrt(noise_share) * rng.standard_normal((count, self.size))
        for part, states in self.parts:
            factors += np.sqrt(part.share) * part.draw(states, count, rng)
        factors = factors.reshape(count, len(self.occasions), -1)
        unique_share = (1 - np.square(self.loadings).sum(axis=1)).clip(min=0)
        mixed = np.sqrt(unique_share)[self.series] * independent
        for occasion, rows in enumerate(self.occasions):
            mixed[:, rows] += factors[:, occasion] @ self.loadings[self.series[rows]].T
        return mixed
