import pickle
import subprocess
import sys

import numpy as np
import pytest

import quantrecal as qr
from quantrecal.neighbors.rule import Rule
from quantrecal.neighbors.search import choose_search
from tests.neighbors.problems import FEATURES, problem, recalibrated

BASE = qr.Normal(mean=0, sd=1)


@pytest.fixture
def cpu_as_card(monkeypatch):
    """Runs the CUDA code on torch's CPU device, with so little memory that it needs many tiles."""
    from quantrecal.neighbors.cuda import CudaSearch

    monkeypatch.setattr(CudaSearch, "card", staticmethod(lambda: ("cpu", 2**23)))


def recall(found, exact):
    shares = [
        np.isin(true[true_weights > 0], values[weights > 0]).mean()
        for values, weights, true, true_weights in zip(*found, *exact, strict=True)
    ]
    return np.mean(shares)


@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.parametrize("eps", [0, 1])
def test_hnsw_finds_nearly_all_neighbours(kind, eps):
    features, y, new, *_ = problem(2000, 4, kind)
    options = {"n_neighbors": 60, "smooth": False}
    found = recalibrated(y, features, new, search="hnsw", eps=eps, **options)
    exact = recalibrated(y, features, new, **options)
    assert recall(found.weighted_samples(), exact.weighted_samples()) > 0.97
    assert np.median(abs(found.mean() - exact.mean())) < 1e-5


@pytest.mark.parametrize(("rows", "k"), [(1, 1), (2, 2), (30, 1), (30, 30)])
@pytest.mark.parametrize("identical", [False, True])
def test_hnsw_survives_tiny_and_degenerate_input(rows, k, identical):
    features, y, new, *_ = problem(rows, 2, "heavy-tailed")
    features = np.ones_like(features) if identical else features
    found = recalibrated(y, features, 1e200 * new[:0], search="hnsw", n_neighbors=k)
    assert len(found) == 0
    found = recalibrated(y, features, new, search="hnsw", n_neighbors=k, n_jobs=-1)
    np.testing.assert_allclose(
        found.ppf(0.5), recalibrated(y, features, new, n_neighbors=k).ppf(0.5), atol=1e-3
    )


def test_hnsw_is_rebuilt_identically():
    features, y, new, *_ = problem(1500, 30, "heavy-tailed")
    fitted = qr.LocalRecalibrator(20, search="hnsw", eps=5).fit(BASE, y, features)
    again = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(*(r.predict_dist(BASE, new).mean() for r in (fitted, again)))


def test_hnsw_prints_nothing():
    code = (
        "import quantrecal as qr; print('before', flush=True); "
        "qr.LocalRecalibrator(2, search='hnsw').fit(qr.Normal(mean=0, sd=1), [1, 2], [1, 2]); "
        "print('after')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("before\nafter\n", "")


@pytest.mark.torch
@pytest.mark.usefixtures("cpu_as_card")
@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.parametrize("smooth", [True, False])
@pytest.mark.parametrize(
    ("width", "options"),
    [
        (2, {"n_neighbors": 50}),
        (2, {"radius": 1.1}),
        (40, {"n_neighbors": 200}),
        (3, {"fraction": 1}),
    ],
)
def test_cuda_code_agrees_with_the_exact_engine(width, options, smooth, kind):
    features, y, new, *_ = problem(3000, width, kind, new=150)
    found = recalibrated(y, features, new, search="cuda", smooth=smooth, **options)
    exact = recalibrated(y, features, new, smooth=smooth, **options)
    np.testing.assert_allclose(found.summary(), exact.summary(), atol=1e-3 if smooth else 1e-10)


@pytest.mark.torch
def test_cuda_without_a_card_says_so(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(RuntimeError, match="needs a CUDA device"):
        qr.LocalRecalibrator(2, search="cuda").fit(BASE, [1, 2, 3], [1, 2, 3])


@pytest.mark.torch
def test_a_real_card_agrees_with_the_exact_engine():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    features, y, new, *_ = problem(50_000, 100, "heavy-tailed", new=3000)
    found, exact = (
        recalibrated(y, features, new, n_neighbors=500, search=s) for s in ("cuda", "exact")
    )
    np.testing.assert_allclose(found.summary(), exact.summary(), atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "features", "rule", "eps", "expected"),
    [
        (10**6, 100, Rule(30), 0.5, "hnsw"),
        (10**6, 100, Rule(30), 0, "exact"),
        (10**6, 100, Rule(10, radius=1), 0.5, "exact"),
        (10**6, 100, Rule(5000), 0.5, "exact"),
        (10**6, 3, Rule(30), 0.5, "exact"),
        (10**4, 100, Rule(30), 0.5, "exact"),
    ],
)
def test_auto_is_approximate_only_where_that_is_allowed_and_pays(
    rows, features, rule, eps, expected
):
    assert choose_search(rows, features, rule, eps) == expected
