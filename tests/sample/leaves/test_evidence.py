import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor

from quantrecal.sample.leaves.evidence import grown_on
from quantrecal.sample.leaves.trees import Tree, Trees


@given(st.integers(0, 10**6), st.integers(2, 200), st.floats(-6, 6), st.floats(-2, 2))
def test_only_the_outcomes_that_gave_the_means_are_refused(seed, size, log_unit, log_noise):
    rng = np.random.default_rng(seed)
    leaves = rng.permutation(np.repeat(np.arange(60), size))
    signal = rng.normal(size=60)[leaves] + rng.normal(size=len(leaves))
    y, replicate = 10**log_unit * (signal + 10**log_noise * rng.normal(size=(2, len(leaves))))
    model = Trees([Tree(leaves, np.full(60, size), np.bincount(leaves, y) / size)])
    assert grown_on(lambda count: model, y)
    assert not grown_on(lambda count: model, replicate)


OUTCOMES = {
    "continuous": lambda x, rng: x + rng.normal(size=len(x)),
    "counts": lambda x, rng: rng.poisson(3 * x),
    "noiseless and rounded": lambda x, rng: np.round(500 * x),
    "mostly zero": lambda x, rng: rng.lognormal(x) * (rng.random(len(x)) < 0.3),
}


@pytest.mark.parametrize("kind", OUTCOMES)
def test_a_forest_that_is_known_only_by_its_trees_predictions(kind):
    rng = np.random.default_rng(0)
    X = rng.random((600, 2))
    y = OUTCOMES[kind](X[:, 0], rng)
    forest = RandomForestRegressor(50, min_samples_split=6, random_state=0).fit(X[:300], y[:300])
    predictions = np.column_stack([tree.predict(X) for tree in forest])

    def is_refused(rows):
        return grown_on(lambda count: Trees.from_predictions(predictions[rows]), y[rows])

    assert not is_refused(slice(300, None))
    if kind in ("continuous", "mostly zero"):
        assert is_refused(slice(300))
