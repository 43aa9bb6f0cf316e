import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from quantrecal.sample.exact_leaves import are_in_own_leaves

OUTCOMES = {
    "continuous": lambda x, rng: x + rng.normal(size=len(x)),
    "counts": lambda x, rng: rng.poisson(3 * x),
    "noiseless and rounded": lambda x, rng: np.round(500 * x),
    "mostly zero": lambda x, rng: rng.lognormal(x) * (rng.random(len(x)) < 0.3),
}


@pytest.mark.parametrize("kind", OUTCOMES)
def test_training_rows_are_known_where_y_tells_and_fresh_rows_never(kind):
    rng = np.random.default_rng(0)
    X = rng.random((600, 2))
    y = OUTCOMES[kind](X[:, 0], rng)
    forest = RandomForestRegressor(50, min_samples_split=6, random_state=0).fit(X[:300], y[:300])
    leaves = np.column_stack([tree.predict(X) for tree in forest])
    assert not are_in_own_leaves(y[300:], leaves[300:])
    if kind in ("continuous", "mostly zero"):
        assert are_in_own_leaves(y[:300], leaves[:300])
