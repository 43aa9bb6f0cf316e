"""Dependent rows whose true forecast is a standard normal about the sum of their features."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import quantrecal as qr


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    labels: np.ndarray

    @property
    def truth(self):
        return qr.Normal(mean=self.X[:, :3].sum(axis=1), sd=1)

    def take(self, rows):
        return Rows(*(part[rows] for part in self))


def units(rng, sizes, correlation=0.8):
    """Two features are traits of a unit, and one varies within it."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    X = np.column_stack([rng.normal(size=(len(sizes), 2))[labels], rng.normal(size=len(labels))])
    shared, own = rng.normal(size=len(sizes))[labels], rng.normal(size=len(labels))
    errors = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    return Rows(X, X.sum(axis=1) + errors, labels)


def independent(rng, rows):
    return units(rng, np.ones(rows, dtype=int))


def series(rng, rows, correlation=0.9):
    """Autoregressive errors. The last feature is the time, on which nothing depends."""
    shocks = np.sqrt(1 - correlation**2) * rng.normal(size=rows + 100)
    errors = lfilter([1], [1, -correlation], shocks)[100:]
    X, time = rng.normal(size=(rows, 3)), np.arange(rows)
    return Rows(np.column_stack([X, time]), X.sum(axis=1) + errors, time)


def coverage(dist, truth):
    """Exact, given the features."""
    lower, upper = dist.interval()
    return np.mean(truth.cdf(upper) - truth.cdf(lower))
