"""The guarantee with an inferred response, by enumeration: each ranked row in turn is new."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import quantrecal as qr
from quantrecal.sample import ranked

AUTO, GLOBAL = qr.AutoRecalibrator(guarantee=True), qr.GlobalRecalibrator(guarantee=True)
#: The first rows are for learning, where a method has such rows.
LEARNED, RANKED = 25, 20
RNG = np.random.default_rng(0)
MEAN = RNG.lognormal(0, 1, LEARNED + RANKED)
OUTCOMES = {
    "counts": RNG.poisson(MEAN).astype(float),
    "rain": RNG.normal(MEAN, 2).clip(0),
    "amounts": RNG.gamma(1, MEAN),
}


def assert_covers(method, y, candidates, **keywords):
    """Over the candidates, the misses must be within the level at each side and for any level."""
    asked = [
        (level, side) for level in (0.6, 0.8, 0.9, 0.95) for side in ("both", "upper", "lower")
    ]
    hits = []
    for new in candidates:
        others = np.delete(np.arange(len(y)), new)
        model = qr.recalibrate(np.ravel, MEAN[others, None], y[others], method, **keywords)
        dist = model.predict_dist(MEAN[[new], None])
        ends = np.array([dist.interval(level, side) for level, side in asked])[..., 0]
        hits.append((ends[:, 0] <= y[new]) & (y[new] <= ends[:, 1]))
    assert (np.mean(hits, axis=0) >= [level - 1e-9 for level, _ in asked]).all()
    return model


def count_ranks(model):
    return len(model.recalibrator.fitted_.correction.rankings[0].scores)


def with_odd(name, odd):
    """The odd outcomes go to the ranked rows with the least means, where they stand out least."""
    y = OUTCOMES[name].copy()
    y[LEARNED + MEAN[LEARNED:].argsort()[: len(odd)]] = odd
    return y


@pytest.mark.parametrize("name", OUTCOMES)
@pytest.mark.parametrize("odd", [[], [-0.01], [0.5, -0.01, 0]], ids=str)
def test_a_family_and_bounds_from_other_rows_keep_it(name, odd, monkeypatch):
    monkeypatch.setattr(ranked, "_RANKS", LEARNED)
    monkeypatch.setattr(ranked, "_draw", lambda rows, *_: rows.position >= LEARNED)
    y = with_odd(name, odd)
    model = assert_covers(AUTO, y, range(LEARNED, len(y)), bounds="auto")
    alone = qr.recalibrate(np.ravel, MEAN[:LEARNED, None], y[:LEARNED], qr.GlobalRecalibrator())
    assert model.reader.description == alone.reader.description
    assert model.reader.description.bounds.low == 0


@pytest.mark.parametrize("name", OUTCOMES)
@pytest.mark.parametrize("odd", [[], [-0.01]], ids=str)
def test_ranking_every_row_keeps_it(name, odd):
    y = with_odd(name, odd)[:-5]
    assert "family=normal, bounds=(None, None)" in repr(assert_covers(GLOBAL, y, range(len(y))))


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("counts", {"family": "negative_binomial"}),
        ("rain", {"family": "tweedie"}),
        ("rain", {"bounds": (0, None)}),
        ("amounts", {"family": "inverse_gaussian"}),
    ],
    ids=str,
)
def test_a_dispersion_that_could_reorder_the_scores_comes_from_other_rows(
    name, keywords, monkeypatch
):
    monkeypatch.setattr(ranked, "_draw", lambda rows, *_: rows.position >= LEARNED)
    y = OUTCOMES[name]
    model = assert_covers(GLOBAL, y, range(LEARNED, len(y)), **keywords)
    expected = qr.PointPrediction(MEAN).estimate_dispersion(
        keywords.get("family"), y, np.arange(len(y)) < LEARNED
    )
    assert model.reader.description.dispersion == pytest.approx(expected)
    assert count_ranks(model) == RANKED - 1


@pytest.mark.parametrize(
    ("rows", "ranks"), [(1, 1), (2, 1), (20, 19), (40, 39), (100, 80), (900, 800)]
)
def test_such_a_dispersion_costs_few_ranks(rows, ranks):
    X = np.linspace(1, 5, rows)[:, None]
    y = np.random.default_rng(0).poisson(X[:, 0]) + 1
    model = qr.recalibrate(np.ravel, X, y, GLOBAL, family="negative_binomial")
    assert count_ranks(model) == ranks
    assert count_ranks(qr.recalibrate(np.ravel, X, y, GLOBAL, family="gamma")) == rows


@pytest.mark.parametrize(("bounds", "least"), [("auto", -np.inf), ((0, None), 0)], ids=str)
def test_only_a_given_bound_shrinks_the_whole_support(bounds, least):
    X = np.linspace(0.1, 3, 120)[:, None]
    y = np.random.default_rng(0).poisson(X[:, 0])
    file = io.BytesIO()
    qr.save(qr.recalibrate(np.ravel, X, y, AUTO, bounds=bounds), file)
    model = qr.load(io.BytesIO(file.getvalue()), np.ravel)
    assert_array_equal(model.predict_interval(X[:1], 0.99), [[least, np.inf]])
    lower, upper = model.predict_interval(X[:1], 0.9)[0]
    assert lower == upper % 1 == 0
