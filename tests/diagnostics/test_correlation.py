import numpy as np
import pandas as pd
import pytest

from quantrecal.diagnostics.columns import bin_column
from quantrecal.diagnostics.correlation import Correlation
from quantrecal.diagnostics.dependence import Declared


@pytest.mark.parametrize("ordered", [True, False])
def test_a_regions_pairs_are_those_of_the_full_correlation_matrix(ordered):
    rng = np.random.default_rng(0)
    store, day, level = rng.integers([[12], [60], [5]], size=(3, 300))
    scores = rng.normal(size=12)[store] + rng.normal(size=60)[day] + rng.normal(size=300)
    weights = rng.exponential(size=300) * (rng.random(300) < 0.9)
    dependence = Declared.read(weights, store, day).dependence(scores[weights > 0])
    correlation = Correlation.estimate(dependence, scores, weights)
    column = bin_column("level", pd.Series(level if ordered else level.astype(str)))
    runs, kept = column.runs, np.flatnonzero(weights)
    inside = np.array([column.holds(*run) for run in runs.T])
    for moment, shared in enumerate(correlation.shared):
        matrix = np.zeros((300, 300))
        for share, (states, carried) in shared.parts:
            # Two states correlate by the product of what is carried at each step between them.
            steps = range(len(carried))
            upper = np.array([[carried[i + 1 : j + 1].prod() for j in steps] for i in steps])
            matrix[np.ix_(kept, kept)] += share * np.minimum(upper, upper.T)[np.ix_(states, states)]
        matrix *= np.outer(weights, weights)
        np.fill_diagonal(matrix, 0)
        expected = np.diag(inside @ matrix @ inside.T)
        assert expected.max() > 0
        np.testing.assert_allclose(correlation.along(column, runs)[moment], expected, atol=1e-8)
        assert correlation.within(inside[1])[moment, 0] == pytest.approx(expected[1])
