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


@pytest.fixture
def tf32(monkeypatch):
    """As on a card with TF32 on, a product keeps 10 bits of each single-precision factor."""
    import torch

    def rounded(factor):
        is_single = factor.dtype == torch.float32
        return (factor.view(torch.int32) & -(2**13)).view(torch.float32) if is_single else factor

    def addmm(start, left, right, alpha):
        return start + alpha * (rounded(left) @ rounded(right))

    monkeypatch.setattr(torch, "addmm", addmm)
    torch.set_float32_matmul_precision("high")
    yield
    assert torch.get_float32_matmul_precision() == "high"
    torch.set_float32_matmul_precision("highest")


@pytest.mark.torch
@pytest.mark.usefixtures("cpu_as_card", "tf32")
def test_cuda_is_exact_with_tf32_on():
    rng = np.random.default_rng(0)
    # Within tight clusters far from the centre, distances are far smaller than the products.
    points = rng.normal(size=(4, 20))[np.arange(2100) % 4] + 0.02 * rng.normal(size=(2100, 20))
    problem = rng.normal(size=2000), points[:2000], points[2000:]
    found, exact = (recalibrated(*problem, n_neighbors=30, search=s) for s in ("cuda", "exact"))
    np.testing.assert_allclose(found.summary(), exact.summary(), atol=1e-3)


def test_only_hnsw_itself_needs_nmslib(monkeypatch):
    from quantrecal.neighbors.hnsw import _nmslib

    _nmslib.cache_clear()
    monkeypatch.setitem(sys.modules, "nmslib", None)
    assert choose_search(10**6, 100, Rule(30), 0.5) == "exact"
    with pytest.raises(ImportError, match='search="hnsw" needs nmslib'):
        qr.LocalRecalibrator(2, search="hnsw").fit(BASE, [1, 2, 3], [1, 2, 3])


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
