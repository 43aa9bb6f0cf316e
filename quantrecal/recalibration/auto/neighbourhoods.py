"""Learn which rows have errors of a similar shape, by a forest on the residuals and their size."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantrecal.blocks import in_threads
from quantrecal.checks import Array
from quantrecal.corrections.blend.candidates import Candidate
from quantrecal.corrections.blend.forest import Forest
from quantrecal.corrections.blend.neighbourhoods import Binned, Neighbourhoods
from quantrecal.neighbors.rule import END_OF_95
from quantrecal.recalibration.auto.candidates import CrossFit
from quantrecal.recalibration.auto.forests import grow_tree
from quantrecal.recalibration.outliers import learn_winsoriser, winsorised
from quantrecal.sample.splits import Folds, evenly_spaced

#: In pairs, which split the folds between them. So each row is left out of half the trees.
_TREES = 40
#: A leaf's number then fits in one byte.
_LEAST_LEAF, _MOST_LEAVES = 5, 256
#: More calibration rows would enlarge the file, and hardly sharpen leaves as large as these.
_MOST_MEMBERS = 8000
#: The probabilities between the bins, which lie closer in the tails.
_EDGES = np.sin(np.linspace(0, np.pi / 2, 65)) ** 2
#: See `Neighbourhoods`. Skewed or two-humped errors stay within these.
_LARGEST_SHIFT, _LARGEST_STRETCH = 1.5, 2.5
#: Enough rows to say how many neighbours one typically has.
_PROBES = 15


class LearnedNeighbourhoods(NamedTuple):
    model: Neighbourhoods
    #: Each candidate's knots for each row, from the trees and the neighbours that lack its fold.
    knots: dict[str, Array]
    #: How many rows share a leaf with a typical one.
    neighbours: int


def learn_neighbourhoods(
    fit: CrossFit, pooled: Array, levels: Array, n_jobs: int | None
) -> LearnedNeighbourhoods:
    """`pooled` holds the knots of the `scale` candidate's residuals."""
    rows, codes, scaled, seed = fit.rows, fit.forest_inputs, fit.candidates["scale"], fit.folds.seed
    spread = fit.base.spread / fit.inputs.typical_spread
    errors = rows.scores - scaled.location
    residuals, folds = errors / scaled.scale, Folds.deal(rows)
    rng = np.random.default_rng(seed)
    halves = rng.permuted(np.tile(np.arange(len(folds)) % 2 == 0, (_TREES // 2, 1)), axis=1)
    saw_fold = np.vstack([halves, ~halves])
    members = _draw_members(folds, rng)
    targets = _centre_and_size(errors)

    def grow(tree: int) -> Forest:
        bag = members[saw_fold[tree, folds.labels[members]]]
        least_leaf = max(_LEAST_LEAF, math.ceil(len(bag) / _MOST_LEAVES))
        return grow_tree(codes[bag], targets[:, bag], rows.weights[bag], seed + tree, least_leaf)

    trees = in_threads(grow, _TREES, n_jobs)
    forest, reads_y = Forest.join(trees), rows.outcome.is_exact and not rows.dist.has_atoms
    values = {"shape": residuals, "neighbours": rows.y if reads_y else rows.scores}
    model = Neighbourhoods(
        forest=forest,
        members=forest.leaves(codes[members]).astype(np.uint8),
        weights=rows.weights[members].astype(np.float32),
        values={name: _binned(each[members]) for name, each in values.items()},
        reads_y=reads_y,
        pooled=pooled,
        outer=int(np.sum(levels > END_OF_95 + 1e-9)),
        largest_shift=_LARGEST_SHIFT,
        largest_stretch=_LARGEST_STRETCH,
    )

    def left_out(fold: int, own: Array) -> Array:
        blind = np.flatnonzero(~saw_fold[:, fold])
        without = replace(
            model,
            forest=Forest.join([trees[tree] for tree in blind]),
            members=model.members[blind],
            weights=model.weights * folds.training(fold)[members],
        )
        candidate = Candidate(np.asarray(scaled.location)[own], np.asarray(scaled.scale)[own])
        found = without.knots(rows.dist[own], codes[own], candidate, spread[own], levels)
        return np.array([*found.values()])

    knots = dict(zip(values, folds.predict(left_out, n_jobs), strict=True))
    return LearnedNeighbourhoods(model, knots, _typical_count(model.members))


def _draw_members(folds: Folds, rng: np.random.Generator) -> Array:
    """A random sample of the rows. Even the smallest fold has one, so that no tree lacks rows."""
    order = rng.permutation(len(folds.labels))
    first_of_each = np.unique(folds.labels[order], return_index=True)[1]
    return np.union1d(order[:_MOST_MEMBERS], order[first_of_each])


def _centre_and_size(errors: Array) -> Array:
    """Two targets of equal variance, so that a split may part rows by either."""
    standard = learn_winsoriser(errors).apply(errors)
    targets = np.array([standard, np.sqrt(abs(standard))])
    return targets / targets.std(axis=1, keepdims=True).clip(1e-12)


def _binned(values: Array) -> Binned:
    values = winsorised(values)
    edges = np.quantile(values, _EDGES, method="nearest")
    # A value that many rows share goes between two equal edges, and so stays exact.
    bins = (
        edges[1:-1].searchsorted(values, "left") + edges[1:-1].searchsorted(values, "right")
    ) // 2
    return Binned(bins.astype(np.uint8), edges)


def _typical_count(members: Array) -> int:
    probes = members[:, evenly_spaced(members.shape[1], _PROBES)].T
    return int(np.median([(members == own[:, None]).any(axis=0).sum() for own in probes]))
