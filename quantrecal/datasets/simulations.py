"""The synthetic problems of Torres (2023), each with its true distribution."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from quantrecal.checks import Array, whole_number
from quantrecal.distributions.base import Distribution, Seed
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.normal import Normal


class Simulation(NamedTuple):
    X: pd.DataFrame
    y: Array
    #: The distribution from which each y was drawn.
    truth: Distribution


def simulate_quadratic(n: int, rng: Seed = None) -> Simulation:
    """Section 3.1: x is uniform on (2, 20), and y is normal with mean 10 + 5x² and sd 30x."""
    rng = np.random.default_rng(rng)
    x = rng.uniform(2, 20, whole_number("n", n))
    return _draw(pd.DataFrame({"x": x}), Normal(mean=10 + 5 * x**2, sd=30 * x), rng)


def simulate_rosenbrock(n: int, rng: Seed = None) -> Simulation:
    """Section 3.2: y is Gamma with shape 100 and mean (1 − x₁)² + 10 (x₂ − x₁²)²."""
    rng = np.random.default_rng(rng)
    x1, x2 = rng.uniform([-2, -1], [2, 5], (whole_number("n", n), 2)).T
    truth = Gamma(mean=(1 - x1) ** 2 + 10 * (x2 - x1**2) ** 2, shape=100)
    return _draw(pd.DataFrame({"x1": x1, "x2": x2}), truth, rng)


def simulate_nonlinear(n: int, rng: Seed = None) -> Simulation:
    """Chapter 4: twenty correlated normal features, ten of them idle, and unit normal noise."""
    rng = np.random.default_rng(rng)
    lags = abs(np.subtract.outer(np.arange(20), np.arange(20)))
    X = rng.multivariate_normal(np.zeros(20), 0.5**lags, whole_number("n", n), method="cholesky")
    x1, x2, x3, x4, x5, x6, x7, x8, x9, x10 = X.T[:10]
    mean = 5 + 10 * x1 + 10 / (x2**2 + 1) + 5 * x3 * x4 + 2 * x4 + 5 * x4**2 + 5 * x5
    mean += 2 * x6 + 10 / (x7**2 + 1) + 5 * x8 * x9 + 5 * x9**2 + 5 * x10
    names = [f"x{j}" for j in range(1, 21)]
    return _draw(pd.DataFrame(X, columns=names), Normal(mean=mean, sd=1), rng)


def _draw(X: pd.DataFrame, truth: Distribution, rng: np.random.Generator) -> Simulation:
    return Simulation(X, truth.sample(1, rng)[:, 0], truth)
