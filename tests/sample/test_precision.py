import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from quantrecal.sample.precision import (
    Likeness,
    effective_size,
    intraclass_correlation,
    standard_error,
)
from tests.dependent import units


def errors(sizes, correlation):
    rows = units(np.random.default_rng(0), sizes, correlation)
    return rows.y - rows.X.sum(axis=1), rows.labels


def test_the_clustered_standard_error_is_that_of_statsmodels():
    values, labels = errors([7] * 30, 0.6)
    fit = sm.OLS(values, np.ones(210)).fit(cov_type="cluster", cov_kwds={"groups": labels})
    assert_allclose(standard_error(values, np.ones(210), labels), fit.bse[0])


@pytest.mark.parametrize("correlation", [0, 0.3, 0.9])
def test_the_intraclass_correlation_is_found(correlation):
    assert abs(intraclass_correlation(*errors([2, 9] * 500, correlation)) - correlation) < 0.04


def test_the_effective_size_follows_the_design_effect():
    assert_allclose(effective_size(np.ones(200), np.arange(200) // 10, 0.5), 200 / (1 + 9 * 0.5))


def test_copies_widen_an_interval_to_that_of_the_distinct_rows():
    def half_width(n):
        return stats.t.ppf(0.975, n - 1) * np.sqrt((n + 1) / (n - 1))

    found = Likeness(1, 1).widening(
        stats.t(3).ppf(np.arange(1, 601) / 601), np.ones(600), np.arange(600) // 100
    )
    assert_allclose(found, half_width(6) / half_width(600))


def test_two_groups_of_copies_widen_each_quantile_as_students_t_does():
    levels, clusters = stats.norm.ppf([0.025, 0.25, 0.9, 0.975]), np.arange(600) // 300
    probs = stats.norm.cdf(levels)
    factors = stats.t.ppf(probs, 1) / stats.t.ppf(probs, 3)
    assert_allclose(Likeness(1, 1).taper(levels, np.ones(600), clusters), factors / factors[-1])


def test_four_groups_widen_every_quantile_alike():
    taper = Likeness(1, 1).taper(np.linspace(-3, 3, 7), np.ones(600), np.arange(600) // 150)
    assert_allclose(taper, 1)
