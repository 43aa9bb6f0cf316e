"""Rows that are near twins in some measurements, as one unit's are when it is measured again."""

from itertools import compress

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial import KDTree

from quantrecal.checks import Array
from quantrecal.dependence.units import FEWEST_UNITS, SIGNIFICANT, Units, listed
from quantrecal.dependence.variables import Variable
from quantrecal.sample.splits import evenly_spaced

#: The search reads at most this many rows and features. Smaller units are hard to memorise anyway.
_MOST_ROWS, _MOST_FEATURES = 2000, 30
#: Two rows are close in a feature if their ranks differ by less than this share of the rows.
_CLOSE = 0.04
#: Clusters are twins if a typical row is this many times nearer its own than the next one.
_TIGHT = 2.2
#: So many numbers of clusters are tried.
_CUTS = 20


def find_twins(features: list[Variable]) -> Units | None:
    """Many tight clusters of rows in some of the features, whatever the rows' errors."""
    measured = [each for each in features if 2 * each.count > len(each.codes)][:_MOST_FEATURES]
    measured = [each for each in measured if not each.is_category]
    if len(measured) < 2 or len(measured[0].codes) < 3 * FEWEST_UNITS:
        return None
    ranks = np.column_stack([each.codes / each.count for each in measured])
    sample = ranks[np.lexsort(ranks.T[:2])[evenly_spaced(len(ranks), _MOST_ROWS)]]
    evidence = np.array([_lumpiness(sample, column) for column in range(len(measured))])
    is_trait = (evidence + evidence.T > np.sqrt(2) * SIGNIFICANT).any(axis=0)
    if not is_trait.any():
        return None
    centres = _tightest_centres(sample[:, is_trait])
    if centres is None:
        return None
    codes = np.unique(KDTree(centres).query(ranks[:, is_trait])[1], return_inverse=True)[1]
    traits = tuple(compress(measured, is_trait))
    words = f"that nearly share {listed([each.name for each in traits])}"
    return Units(codes, words, traits=traits)


def _lumpiness(ranks: Array, column: int) -> Array:
    """How much more often next rows in one column are close in each other one, in standard errors.

    The comparison is with rows a little further apart, which correlated features bring close too.
    """
    ordered = ranks[ranks[:, column].argsort()]

    def close(lags: Array) -> Array:
        gaps = np.vstack([abs(ordered[lag:] - ordered[:-lag]) for lag in lags])
        return (gaps < _CLOSE).sum(axis=0)

    lags = np.arange(1, 4)
    near, far = close(lags), close(lags + int(_CLOSE * len(ranks)))
    return np.where(np.arange(ranks.shape[1]) == column, 0, (near - far) / np.sqrt(near + far + 1))


def _tightest_centres(points: Array) -> Array | None:
    """Those of the cut of Ward's tree with the best simplified silhouette, if it is tight."""
    tree, best, tightest = ward(points), None, 1 / _TIGHT
    for count in np.geomspace(FEWEST_UNITS, len(points) // 3, _CUTS).astype(int):
        codes = fcluster(tree, count, "maxclust") - 1
        sizes = np.bincount(codes)
        centres = np.column_stack([np.bincount(codes, x) / sizes for x in points.T])
        own, other = KDTree(centres).query(points, 2)[0].T
        # Each point is left out of its own centre, or any small clusters would look tight.
        mates = sizes[codes] - 1
        ratios = np.where(mates > 0, own / other * (1 + 1 / mates.clip(min=1)), 1)
        if (looseness := ratios.mean()) < tightest:
            best, tightest = centres, looseness
    return best
