import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose

from quantrecal.sample.precision import standard_error
from tests.dependent import units


def test_the_clustered_standard_error_is_that_of_statsmodels():
    rows = units(np.random.default_rng(0), [7] * 30, 0.6)
    fit = sm.OLS(rows.y, np.ones(210)).fit(cov_type="cluster", cov_kwds={"groups": rows.labels})
    assert_allclose(standard_error(rows.y, np.ones(210), rows.labels), fit.bse[0])
