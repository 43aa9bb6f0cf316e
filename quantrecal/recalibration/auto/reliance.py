"""How much the learned location and scale rely on each feature: permutation importance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantrecal.blocks import slices
from quantrecal.checks import Array
from quantrecal.corrections.blend.candidates import LocationScale
from quantrecal.corrections.blend.inputs import BaseSummary, Inputs
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.splits import Folds, evenly_spaced

#: A fold has as many rows as this many predictions in all allow, within these limits.
_PREDICTIONS, _FEWEST_ROWS, _MOST_ROWS = 25_000, 10, 100
#: In predicted scales. A residual counts for no more, so that no outlier decides.
_LARGEST_RESIDUAL = 8


class Feature(NamedTuple):
    #: Among the inputs: one, or a category's indicators.
    columns: Array
    #: The rise in left-out rows' Laplace log loss when it takes the values of other rows.
    reliance: float
    #: Whether it is the base's centre or spread.
    is_from_base: bool


def measure_reliance(
    models: Sequence[LocationScale],
    rows: ScoredSample,
    base: BaseSummary,
    table: Array,
    folds: Folds,
    n_jobs: int | None,
) -> list[Feature]:
    """Every feature in `table`, judged by `models`, of which each fold has one."""
    features = _columns_by_feature(rows, models[0].inputs)
    # The first version of a fold's rows is intact, and each other has one feature permuted.
    versions = [np.zeros(0, np.intp), *features]
    most = int(np.clip(_PREDICTIONS / len(versions) / len(folds), _FEWEST_ROWS, _MOST_ROWS))
    # All the versions of a very wide table would take memory as the square of its width.
    at_once = _PREDICTIONS // len(folds) // most

    def losses(fold: int) -> Array:
        own, model = np.flatnonzero(folds.labels == fold), models[fold]
        own = own[evenly_spaced(len(own), most)]
        others = np.random.default_rng(folds.seed + fold).integers(len(table), size=len(own))

        def when_permuted(some: list[Array]) -> Array:
            tables = np.tile(table[own], (len(some), 1, 1))
            for altered, columns in zip(tables, some, strict=True):
                altered[:, columns] = table[np.ix_(others, columns)]
            again = np.tile(own, len(some))
            together = tables.reshape(len(again), -1)
            points = model.inputs.points(together)
            found = model.estimate(rows.dist[again], base.take(again), together, points)
            sizes = abs(rows.scores[again] - found.location) / found.scale
            return (sizes.clip(max=_LARGEST_RESIDUAL) + np.log(found.scale)).reshape(len(some), -1)

        blocks = slices(len(versions), at_once)
        return np.vstack([when_permuted(versions[block]) for block in blocks])

    intact, *permuted = np.hstack(folds.map(losses, n_jobs)).mean(axis=1)
    width = rows.table.shape[1]
    return [
        Feature(columns, max(0.0, loss - intact), models[0].inputs.kept[columns[0]] >= width)
        for columns, loss in zip(features, permuted, strict=True)
    ]


def _columns_by_feature(rows: ScoredSample, inputs: Inputs) -> list[Array]:
    names = [] if rows.encoder is None else rows.encoder.sources
    sources = pd.factorize(pd.Series(names, dtype=object))[0]
    # The base's centre and spread come last.
    sources = np.append(sources, len(sources) + np.arange(2))[inputs.kept]
    return np.split(np.arange(len(sources)), np.flatnonzero(np.diff(sources)) + 1)
