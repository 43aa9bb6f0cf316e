import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import quantrecal as qr
from quantrecal.scores.frosini import sum_tail


def pits_with(statistic, n):
    """Squeezing the ideal sample towards zero gives any statistic up to the largest."""
    return (np.arange(n) + 0.5) / n * (1 - 2 * statistic / np.sqrt(n))


def simulate(n, draws):
    ranked = np.sort(np.random.default_rng(n).random((draws, n)))
    return abs(ranked - (np.arange(n) + 0.5) / n).sum(axis=1) / np.sqrt(n)


def test_statistic():
    assert qr.frosini_test([0.4, 0.2, 0.1, 0.3]).statistic == pytest.approx(0.5)


@pytest.mark.parametrize("u", [0, 1e-9, 0.1, 0.5, 0.8, 1])
def test_one_value_has_an_exact_p_value(u):
    assert qr.frosini_test([u]).pvalue == pytest.approx(2 * min(u, 1 - u), rel=1e-6)


@pytest.mark.parametrize("n", [2, 3, 5, 9, 30])
def test_p_values_match_simulation(n):
    null = simulate(n, 300_000)
    for p in (0.97, 0.8, 0.5, 0.2, 0.05, 0.01, 0.001):
        found = qr.frosini_test(pits_with(np.quantile(null, 1 - p), n)).pvalue
        assert found == pytest.approx(p, abs=4 * np.sqrt(p * (1 - p) / len(null)) + 0.002 * p)


@pytest.mark.parametrize(("statistic", "p"), [(0.4994, 0.1), (0.5821, 0.05), (0.7519, 0.01)])
def test_large_samples_reach_the_limit_law(statistic, p):
    """The percentage points of the integral of |Brownian bridge| (Johnson and Killeen, 1983)."""
    assert qr.frosini_test(pits_with(statistic, 100_000)).pvalue == pytest.approx(p, rel=0.005)


def test_far_tail_of_a_small_sample():
    """Five values must sum to under 0.015, or mirror that: twice the volume of a simplex."""
    found = qr.frosini_test([0.001, 0.002, 0.003, 0.004, 0.005]).pvalue
    assert found == pytest.approx(2 * 0.015**5 / 120, rel=1e-6)


@pytest.mark.parametrize("statistic", [1.5, 2.1851, 6])
def test_far_tail_of_a_large_sample(statistic):
    """There the bridge keeps one sign, so its area is normal with variance 1/12."""
    normal = 2 * stats.norm.sf(statistic * np.sqrt(12))
    found = qr.frosini_test(pits_with(statistic, 10**6)).pvalue
    assert found == pytest.approx(normal, rel=0.03, abs=0)


@pytest.mark.parametrize("distance", [0.2, 0.4, 5, 20, 60, 130])
def test_saddlepoint_matches_the_exact_sum(distance):
    exact = 2 * stats.irwinhall.cdf(150.5 - distance, 301)
    assert sum_tail(301, distance) == pytest.approx(exact, rel=1e-3, abs=0)


@given(st.sampled_from([1, 2, 4, 11, 100, 5000]), st.floats(0, 1), st.floats(0, 1))
def test_a_larger_statistic_is_never_less_significant(n, first, second):
    small, large = (pits_with(share * np.sqrt(n) / 2, n) for share in sorted([first, second]))
    assert 0 <= qr.frosini_test(large).pvalue <= qr.frosini_test(small).pvalue + 1e-3 <= 1.001


def test_calibration_size_restores_the_size_of_the_test():
    rng, plain, allowed = np.random.default_rng(0), [], []
    for _ in range(300):
        pits = np.sort(rng.random(200)).searchsorted(rng.random(2000)) / 200
        plain.append(qr.frosini_test(pits).pvalue < 0.05)
        allowed.append(qr.frosini_test(pits, calibration_size=200).pvalue < 0.05)
    assert np.mean(plain) > 0.8
    assert 0.02 < np.mean(allowed) < 0.09


@pytest.mark.parametrize(
    ("pits", "size", "message"),
    [
        ([], None, "pits is empty"),
        ([0.5, 1.2], None, "between 0 and 1, but row 1 has 1.2"),
        ([0.5, np.nan], None, "row 1 has NaN"),
        ([0.5], 0, "calibration_size must be positive"),
    ],
)
def test_bad_input(pits, size, message):
    with pytest.raises(ValueError, match=message):
        qr.frosini_test(pits, size)
