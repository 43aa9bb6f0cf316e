"""The §3.1 problem, scaled for tiny networks, on which every framework's adapter is judged."""

import numpy as np

import quantrecal as qr

Y_UNIT = 1000


def quadratic(rows, seed):
    X, y, truth = qr.datasets.simulate_quadratic(rows, np.random.default_rng(seed))
    return (np.asarray(X).reshape(-1, 1) - 11) / 5, np.asarray(y) / Y_UNIT, truth


def assert_covers_both_ends(network, **keywords):
    """The true probability of the 95% intervals, in the lowest and the highest fifth of x."""
    X, y, _ = quadratic(6000, seed=1)
    model = qr.recalibrate(network, X, y, qr.LocalRecalibrator(fraction=0.07), **keywords)
    X, _, truth = quadratic(1000, seed=2)
    lower, upper = Y_UNIT * model.predict_interval(X).T
    covered = truth.cdf(upper) - truth.cdf(lower)
    order = np.argsort(X[:, 0])
    ends = [covered[order[:200]].mean(), covered[order[-200:]].mean()]
    np.testing.assert_allclose(ends, 0.95, atol=0.02)
