"""Learn what to forecast outside the calibration rows' ranges, and for which features."""

import numpy as np

from quantrecal.blocks import slices
from quantrecal.checks import Array
from quantrecal.corrections.blend.rare_rows import Fallback
from quantrecal.recalibration.auto.candidates import CrossFit
from quantrecal.recalibration.familiarity import feature_of_columns, learn_ranges
from quantrecal.recalibration.outliers import MOST_EVIDENCE
from quantrecal.sample.splits import evenly_spaced

#: A fold has as many rows as this many predictions in all allow, within these limits.
_PREDICTIONS, _FEWEST_ROWS, _MOST_ROWS = 25_000, 10, 100
#: In nats of log loss. An importance below the first is noise, and one above the second is clear.
_IMPORTANCES = (0.01, 0.05)


def learn_fallback(
    fit: CrossFit, pooled: Array, levels: Array, n_jobs: int | None
) -> Fallback | None:
    """`pooled` holds the global correction's knots. None if no feature is relied on.

    Out there, either the base or the global correction may be right, so the forecast spans both.
    """
    codes = feature_of_columns(fit.rows.encoder)
    # The base's centre and spread come after the features.
    codes = np.append(codes, len(codes) + np.arange(2))[fit.inputs.kept]
    ranges = learn_ranges(fit.table, codes)
    importance = _permutation_importance(fit, ranges.starts, n_jobs)
    reliance = np.interp(importance, _IMPORTANCES, [0, 1])
    if not reliance.any():
        return None
    base = levels[:, None]
    knots = (base + pooled + np.sign(base) * abs(base - pooled)) / 2
    return Fallback(ranges, reliance, knots)


def _permutation_importance(fit: CrossFit, starts: Array, n_jobs: int | None) -> Array:
    """The rise in the left-out rows' Laplace log loss when a feature takes other rows' values.

    `starts` holds each feature's first column.
    """
    table, rows, folds = fit.table, fit.rows, fit.folds
    # The first version of a fold's rows is intact, and each other has one feature permuted.
    versions = [np.zeros(0, np.intp), *np.split(np.arange(table.shape[1]), starts[1:])]
    most = int(np.clip(_PREDICTIONS / len(versions) / len(folds), _FEWEST_ROWS, _MOST_ROWS))

    def losses(fold: int) -> Array:
        own = np.flatnonzero(folds.labels == fold)
        own = own[evenly_spaced(len(own), most)]
        others = np.random.default_rng(folds.seed + fold).integers(len(table), size=len(own))

        def when_permuted(some: list[Array]) -> Array:
            tables = np.tile(table[own], (len(some), 1, 1))
            for altered, columns in zip(tables, some, strict=True):
                altered[:, columns] = table[np.ix_(others, columns)]
            again = np.tile(own, len(some))
            together = tables.reshape(len(again), -1)
            described = rows.dist[again], fit.base.take(again), together
            found = fit.by_fold[fold].estimate(fit.inputs, *described, fit.inputs.points(together))
            sizes = abs(rows.scores[again] - found.location) / found.scale
            return (sizes + np.log(found.scale)).reshape(len(some), -1)

        # All the versions of a very wide table would take memory as the square of its width.
        blocks = slices(len(versions), _PREDICTIONS // len(folds) // most)
        return np.vstack([when_permuted(versions[block]) for block in blocks])

    intact, *permuted = np.hstack(folds.map(losses, n_jobs))
    return (permuted - intact).clip(-MOST_EVIDENCE, MOST_EVIDENCE).mean(axis=1)
