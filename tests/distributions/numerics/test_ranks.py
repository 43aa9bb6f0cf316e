import numpy as np
import pytest

from quantrecal.distributions.numerics.ranks import knots_below


@pytest.mark.parametrize("inclusive", [False, True])
@pytest.mark.parametrize(("knots", "columns", "points"), [(9, 1, 3), (9, 1, 900), (300, 5, 40)])
def test_agrees_with_searchsorted(knots, columns, points, inclusive):
    rng = np.random.default_rng(0)
    table = np.sort(rng.integers(20, size=(knots, columns)), axis=0)
    values = rng.choice([-np.inf, *range(20), np.inf], (5, points)).T
    side = "right" if inclusive else "left"
    expected = [table[:, row % columns].searchsorted(values[:, row], side) for row in range(5)]
    np.testing.assert_array_equal(knots_below(values, table, inclusive).T, expected)
