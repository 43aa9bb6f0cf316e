import numpy as np
import pytest

from quantrecal.dependence.copies import find_copies

RNG = np.random.default_rng(0)
CELLS = RNG.integers(0, 5, (2000, 3)).astype(float)
MEAN = 1 + CELLS.sum(axis=1)


@pytest.mark.parametrize(
    "y",
    [
        RNG.poisson(MEAN),
        RNG.random(2000) < MEAN / 100,
        (RNG.random(2000) < 0.1) * RNG.lognormal(size=2000),
        RNG.normal(10 * MEAN).round(1),
        (MEAN % 2 == 0) ^ (RNG.random(2000) < 0.02),
        np.sin(CELLS @ [1, 2**0.5, 3**0.5]),
    ],
    ids=["counts", "rare events", "claims", "rounded", "nearly determined", "determined"],
)
def test_fresh_draws_that_happen_to_agree_are_no_copies(y):
    assert find_copies([*CELLS.T, MEAN], y.astype(float)) is None


@pytest.mark.parametrize(
    ("table", "y"),
    [
        (RNG.normal(size=(2000, 2)), RNG.poisson(0.3, 2000)),
        (CELLS, RNG.normal(size=2000)),
        (RNG.integers(0, 99, (2000, 4)), RNG.poisson(3, 2000)),
    ],
    ids=["by their features", "by their outcome", "by many rounded features"],
)
def test_a_resample_is_told_into_its_distinct_rows(table, y):
    drawn = RNG.integers(2000, size=2000)
    labels = find_copies(list(table[drawn].T), y[drawn].astype(float))
    assert len(set(zip(labels, drawn, strict=True))) == len(set(labels)) == len(set(drawn))
