import numpy as np
import pytest
from scipy import stats

import quantrecal as qr


def test_diamonds_are_ggplot2s():
    diamonds = qr.datasets.load_diamonds()
    assert diamonds.shape == (53_940, 10)
    assert diamonds.iloc[0].tolist() == [0.23, "Ideal", "E", "SI2", 61.5, 55, 326, 3.95, 3.98, 2.43]
    assert diamonds["price"].sum() == 212_135_217
    assert (diamonds["cut"].min(), diamonds["clarity"].max()) == ("Fair", "IF")


def test_the_split_and_the_glm_are_the_dissertations():
    train, calibration, test = qr.datasets.split_diamonds()
    assert (len(train), len(calibration), len(test)) == (37_742, 10_783, 5_392)
    assert len({*train.index, *calibration.index, *test.index}) == 53_917
    assert qr.datasets.fit_diamonds_glm(train).scale == pytest.approx(0.0232, rel=0.05)


def test_quadratic_follows_its_formula():
    X, y, _ = qr.datasets.simulate_quadratic(5000, 0)
    assert stats.kstest((y - 10 - 5 * X["x"] ** 2) / (30 * X["x"]), "norm").pvalue > 0.01
    assert stats.kstest(X["x"], stats.uniform(2, 18).cdf).pvalue > 0.01


def test_rosenbrock_follows_its_formula():
    X, y, _ = qr.datasets.simulate_rosenbrock(5000, 0)
    mean = (1 - X["x1"]) ** 2 + 10 * (X["x2"] - X["x1"] ** 2) ** 2
    assert stats.kstest(100 * y / mean, stats.gamma(100).cdf).pvalue > 0.01


def test_nonlinear_has_its_correlations_and_mean():
    X, y, truth = qr.datasets.simulate_nonlinear(50_000, 0)
    np.testing.assert_allclose(X.corr().iloc[3, 3:7], [1, 0.5, 0.25, 0.125], atol=0.02)
    bump = stats.norm.expect(lambda x: 10 / (x**2 + 1))
    assert y.mean() == pytest.approx(5 + 2 * bump + 2 * (2.5 + 5), abs=0.3)
    assert np.std(y - truth.mean()) == pytest.approx(1, abs=0.01)
