"""Fit variance components to a correlogram by non-negative least squares (Cressie, 1985)."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from quantrecal.checks import Array
from quantrecal.dependence.components import Cancelling, Component
from quantrecal.sample.splits import evenly_spaced

#: The pairs that begin at this many rows show a correlation to about 0.01.
_MOST_ANCHORS = 20_000
#: Lags and time scales double from one to the next, unless that would make more than this many.
_MOST_STEPS = 20
#: As a share of the times' span. A slower component cannot be told from a constant.
_LONGEST_SCALE = 0.25
#: A serial component must lower χ² by this much. Independent rows pass about one time in thirty.
_LEAST_CHI_SQUARE = 6.0
#: A difference of two sums that is below this share of them is rounding error.
_ROUNDING = 1e-9


class Correlogram(NamedTuple):
    """One value for each class of pairs of rows: by their lag, and whether they share a group."""

    #: The pairs' total weight, and how many equally weighted pairs they are worth.
    weight: Array
    pairs: Array
    correlation: Array
    lag: Array
    within_group: Array

    @classmethod
    def measure(
        cls, values: Array, weights: Array, groups: Array | None, time: Array, steps: Array
    ) -> Correlogram:
        """`steps` are the upper ends of the classes of lags, and `values` must vary."""
        z = values - np.average(values, weights=weights)
        z /= np.sqrt(np.average(z * z, weights=weights))
        span = steps[-1] if len(steps) else 1.0
        time, steps = (time - time.min()) / span, steps / span
        weights = weights / weights.mean()
        terms = weights * np.array([np.ones(len(z)), weights, z, time])
        anchors = evenly_spaced(len(z), _MOST_ANCHORS)
        every = _pair_sums(time, terms, anchors, steps)
        within = np.zeros_like(every)
        if groups is not None:
            # Times and lags now lie within [0, 1], so this keeps the series apart.
            within = _pair_sums(time + 3 * groups, terms, anchors, steps)
        sums = np.hstack([every - within, within])
        present = (sums[:2] > _ROUNDING * (1 + np.tile(every[:2], 2))).all(axis=0)
        weight, squares, products, lags = sums[:, present]
        within_group = np.repeat([False, True], every.shape[1])[present]
        return cls(
            weight, weight**2 / squares, products / weight, span * lags / weight, within_group
        )

    def fit(self, candidates: list[Component]) -> tuple[tuple[Component, ...], float]:
        """The candidates that are needed, with their shares, and the variance of the rows' mean.

        A group's level and a time's shock are always kept. Each family of serial components
        enters only if its best member is significant, since one that is mere noise can
        double the variance of a long total.
        """
        kernels = np.column_stack(
            [c.correlation(self.lag) * (self.within_group >= c.within_group) for c in candidates]
        )
        # Centring the values took each kernel's mean out of every pair's product.
        means = np.average(kernels, axis=0, weights=self.weight)
        design = np.sqrt(self.pairs)[:, None] * (kernels - means) * (np.ptp(kernels, axis=0) > 0)
        centred = self.correlation - np.average(self.correlation, weights=self.weight)
        target = np.sqrt(self.pairs) * centred

        def solve(kept: Array) -> tuple[Array, float]:
            variances, norm = nnls(design * kept, target)
            return variances, norm**2

        kept = np.array([each.time_scale in (0, np.inf) for each in candidates])
        for family in product((True, False), (Cancelling, Component)):
            members = ~kept & [(each.within_group, type(each)) == family for each in candidates]
            misfits = [solve(kept | one)[1] for one in np.eye(len(kept), dtype=bool)[members]]
            if solve(kept)[1] - min(misfits, default=np.inf) > _LEAST_CHI_SQUARE:
                kept |= members
        variances = solve(kept)[0]
        # The sample's own variance lacks that of its mean.
        error = float(variances @ means)
        total = max(1 + error, variances.sum())
        shares = (variances / total).tolist()
        fitted = (replace(c, share=share) for c, share in zip(candidates, shares, strict=True))
        needed = tuple(each for each in fitted if each.share > 0 or each.time_scale == np.inf)
        return needed, error / total


def candidate_components(steps: Array, has_groups: bool) -> list[Component]:
    """Those that rows may share, given their `doubling_lags`."""
    candidates: list[Component] = []
    if len(steps):
        scales = [0.0, *(step for step in steps / 2 if step <= _LONGEST_SCALE * steps[-1])]
        candidates += [Component(0.0, float(scale), within_group=False) for scale in scales]
        candidates.append(Cancelling(0.0, float(steps[0]), within_group=False))
    if has_groups:
        candidates += [replace(each, within_group=True) for each in candidates]
        candidates.append(Component(0.0, np.inf, within_group=True))
    return candidates


def doubling_lags(time: Array) -> Array:
    """From a little over the usual gap between two times to their whole span. None for one time."""
    gaps = np.diff(np.unique(time))
    if len(gaps) == 0:
        return gaps
    # Half a gap more keeps regular times off the boundaries, and takes in months of any length.
    first, last = 1.5 * np.median(gaps), gaps.sum() + np.median(gaps) / 2
    return np.geomspace(first, last, min(_MOST_STEPS, 1 + round(np.log2(last / first))))


def _pair_sums(places: Array, terms: Array, anchors: Array, steps: Array) -> Array:
    """The sums of wᵢwⱼ, (wᵢwⱼ)², wᵢwⱼ zᵢzⱼ and wᵢwⱼ (tⱼ − tᵢ) over anchors i, as (4, 1 + steps).

    `terms` holds w, w², wz and wt. Row j lies at i's place, or further on by up to each of `steps`.
    """
    order = places.argsort()
    ranked = places[order]
    running = np.pad(terms[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    anchors = anchors[places[anchors].argsort()]
    own = terms[:, anchors]
    passed = running[:, ranked.searchsorted(places[anchors], "left")] + own
    sums = np.empty((len(terms), 1 + len(steps)))
    for column, step in enumerate([0, *steps]):
        reached = running[:, ranked.searchsorted(places[anchors] + step, "right")]
        others, passed = reached - passed, reached
        sums[:-1, column] = (own * others)[:-1].sum(axis=1)
        sums[-1, column] = own[0] @ others[-1] - own[-1] @ others[0] if step else 0
    # A pair at one place was counted from both of its ends.
    sums[:, 0] /= 2
    return sums
