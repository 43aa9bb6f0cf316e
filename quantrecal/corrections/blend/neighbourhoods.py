"""A row's neighbours are the calibration rows in its leaves of a forest (Meinshausen, 2006)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from quantrecal.checks import Array
from quantrecal.corrections.blend.candidates import Candidate
from quantrecal.corrections.blend.forest import Forest
from quantrecal.distributions.base import Distribution
from quantrecal.neighbors.rule import END_OF_95
from quantrecal.records import Record

#: That of the base's own 95% interval, in normal scores.
_LOG_BASE_WIDTH = np.log(2 * END_OF_95)


@dataclass(frozen=True, eq=False)
class Binned(Record):
    """One number for each calibration row, as the bin that it lies in."""

    kind = "binned/1"

    bins: Array
    edges: Array


@dataclass(frozen=True, eq=False)
class Neighbourhoods(Record):
    """Two candidates: `shape` takes the neighbours' residuals, and `neighbours` takes their y."""

    kind = "neighbourhoods/1"

    forest: Forest
    #: Each calibration row's leaves, as (trees, rows), and its weight.
    members: Array
    weights: Array
    #: By candidate. A base with atoms gives y no single score, so the scores then stand for y.
    values: dict[str, Binned]
    reads_y: bool
    #: The quantiles of all the residuals, (levels, 1), which shape the tails …
    pooled: Array
    #: … at this many levels on each side, where the neighbours are too few.
    outer: int
    #: The neighbours' y begin to give way to the `scale` candidate where their centre is this many
    #: scales off, or their width this many times.
    largest_shift: float
    largest_stretch: float

    def knots(
        self, dist: Distribution, codes: Array, scaled: Candidate, spread: Array, levels: Array
    ) -> dict[str, Array]:
        """Each candidate's knots, for rows that the forest reads as `codes`.

        `spread` is the base's, over that of a typical calibration row.
        """
        from quantrecal.corrections.blend.forest_kernel import pooled_quantiles

        leaves, inner = self.forest.leaves(codes), slice(self.outer, -self.outer)
        probs, knots = ndtr(levels[inner]), {}
        for name, cdfs in self._cdfs.items():
            edges = self.values[name].edges
            found = pooled_quantiles(leaves, self.forest.first_leaves, cdfs, edges, probs)
            if name == "shape":
                found = scaled.location + scaled.scale * found
            elif self.reads_y:
                usual = scaled.location + scaled.scale * self.pooled[inner]
                found = self._if_plausible(dist.to_scores(found), usual, scaled.scale, spread)
            knots[name] = self._with_tails(found)
        return knots

    def _if_plausible(
        self, found: Array, usual: Array, scale: Array | float, spread: Array
    ) -> Array:
        """Other rows' y cannot follow a base that extrapolates, as its scores do."""
        found = found.clip(-1e30, 1e30)
        widths = np.maximum([found[-1] - found[0], usual[-1] - usual[0], spread], 1e-300)
        shift = abs((found - usual).mean(axis=0)) / scale
        own, usual_width, of_base = np.log(widths)
        # Under a typical base, an odd width is the neighbours' own finding, such as a ceiling.
        stretch = np.minimum(abs(own - usual_width), abs(of_base))
        # But neighbours that are far wider than the base too are only unlike each other.
        stretch = np.maximum(stretch, own - np.maximum(usual_width, _LOG_BASE_WIDTH))
        off = np.maximum(shift / self.largest_shift, stretch / np.log(self.largest_stretch))
        return usual + (2 - off).clip(0, 1) * (found - usual)

    def _with_tails(self, inner: Array) -> Array:
        """The pooled residuals' tails, each stretched as its side of the `inner` knots is."""
        middle, (lower, upper) = inner[len(inner) // 2], self._tails
        below = inner[0] + lower * (inner[0] - middle)
        above = inner[-1] + upper * (inner[-1] - middle)
        return np.concatenate([below, inner, above])

    @cached_property
    def _tails(self) -> tuple[Array, Array]:
        centred, outer = self.pooled - self.pooled[len(self.pooled) // 2], self.outer
        return centred[:outer] / centred[outer] - 1, centred[-outer:] / centred[-outer - 1] - 1

    @cached_property
    def _cdfs(self) -> dict[str, Array]:
        from quantrecal.corrections.blend.forest_kernel import leaf_cdfs

        known = self.members, self.forest.sizes
        return {
            name: leaf_cdfs(*known, each.bins, self.weights, len(each.edges) - 1)
            for name, each in self.values.items()
        }
