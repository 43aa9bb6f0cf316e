import copy
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch import distributions as td
from torch import nn
from torch.nn import functional as F

import quantrecal as qr
from quantrecal.adapters.networks.torch import TorchAdapter
from tests.networks import assert_covers_both_ends, quadratic

pytestmark = pytest.mark.torch

X = np.random.default_rng(0).normal(size=(50, 3))
X32 = torch.tensor(X, dtype=torch.float32)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def mlp(*last, inputs=3, outputs=1):
    layers = nn.Linear(inputs, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Dropout(0.1)
    return nn.Sequential(*layers, nn.Linear(16, outputs), *last)


def expected(network, x=X32):
    return copy.deepcopy(network).eval()(x).detach().numpy()


def means(network, x=X, **keywords):
    return qr.predict_dist(network, x, dispersion=1, **keywords).mean()


def features(network, layer, x=X, **options):
    return TorchAdapter(network, layer=layer, **options).forecast(x).features


def train(network, loss):
    x, y, _ = quadratic(1000, seed=0)
    x, y = torch.tensor(x).float(), torch.tensor(y).float()[:, None]
    optimizer = torch.optim.Adam(network.parameters(), lr=0.03)
    for _ in range(200):
        optimizer.zero_grad()
        loss(network(x), y).mean().backward()
        optimizer.step()
    return network


def normal(raw):
    return td.Normal(raw[:, :1], F.softplus(raw[:, 1:]))


@pytest.mark.parametrize(
    "keywords", [{}, {"layer": "2"}, {"layer": "output"}, {"dropout_samples": 100}], ids=str
)
def test_a_mean_network_covers_both_ends(keywords):
    assert_covers_both_ends(train(mlp(inputs=1), F.mse_loss), **keywords)


def test_a_network_of_parameters_covers_both_ends():
    heads = Apply(lambda raw: (raw[:, :1], F.softplus(raw[:, 1:])))
    network = train(mlp(heads, inputs=1, outputs=2), lambda p, y: -td.Normal(*p).log_prob(y))
    assert_covers_both_ends(network, output="normal", layer="output")


def test_a_distribution_network_covers_both_ends():
    network = train(mlp(Apply(normal), inputs=1, outputs=2), lambda d, y: -d.log_prob(y))
    assert_covers_both_ends(network)


def test_a_network_trained_on_log_y_gives_a_lognormal():
    network = mlp()
    dist = qr.predict_dist(network, X, target_transform="log", dispersion=0.25)
    assert_allclose(dist.mean(), np.exp(expected(network)[:, 0] + 0.125), rtol=1e-6)


@pytest.mark.parametrize(
    ("head", "output"),
    [
        (torch.exp, "gamma"),
        (torch.exp, qr.Gamma),
        (lambda raw: raw.exp().unbind(1), "gamma"),
        (lambda raw: {"shape": raw[:, 1].exp(), "mean": raw[:, :1].exp()}, "gamma"),
        (lambda raw: raw, lambda r: qr.Gamma(mean=np.exp(r[:, 0]), shape=np.exp(r[:, 1]))),
        (lambda raw: td.Gamma(raw[:, 1].exp(), (raw[:, 1] - raw[:, 0]).exp()), None),
    ],
)
def test_every_way_to_say_gamma_agrees(head, output):
    body = mlp(outputs=2)
    dist = qr.predict_dist(nn.Sequential(body, Apply(head)), X, output=output, batch_size=7)
    assert isinstance(dist, qr.Gamma)
    found = np.column_stack([dist.params["mean"], dist.params["shape"]])
    assert_allclose(found, np.exp(expected(body)), rtol=1e-5)


def test_an_output_function_may_give_means():
    network = mlp(outputs=2)
    found = means(network, output=lambda raw: 10 * raw[:, 1])
    assert_allclose(found, 10 * expected(network)[:, 1], rtol=1e-6)


@pytest.mark.parametrize(
    "head",
    [
        lambda r: td.MixtureSameFamily(td.Categorical(logits=r), td.Normal(r, r.exp())),
        lambda r: td.TransformedDistribution(normal(r), td.AffineTransform(r[:, :1], 2.0)),
    ],
)
def test_compound_distributions_join_across_batches(head):
    network = mlp(Apply(head), outputs=2).eval()
    whole = network(X32)
    wanted = whole.cdf(torch.full(whole.batch_shape, 0.3)).detach().numpy().ravel()
    assert_allclose(qr.predict_dist(network, X, batch_size=7).cdf(0.3), wanted, atol=1e-6)


@given(rows=st.integers(0, 50), batch_size=st.integers(1, 60))
def test_the_batches_change_nothing_even_after_squeeze(rows, batch_size):
    network = mlp(Apply(torch.squeeze)).double()
    found = means(network, X[:rows], batch_size=batch_size)
    assert_allclose(found, expected(network, torch.tensor(X))[:rows], atol=1e-12)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        lambda x: pd.DataFrame(x).astype("Float64"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: torch.tensor(x, requires_grad=True),
    ],
)
def test_x_may_take_any_form(form):
    network, y = mlp(), X.sum(axis=1)
    recalibrator = qr.LocalRecalibrator(n_neighbors=20)
    wanted = qr.recalibrate(network, X, y, recalibrator).predict(X)
    found = qr.recalibrate(network, form(X), torch.tensor(y), recalibrator).predict(form(X))
    assert_allclose(np.asarray(found), wanted, atol=1e-5)


def test_columns_are_matched_by_name_and_the_response_is_not_one():
    table = pd.DataFrame(X, columns=list("abc")).assign(y=X.sum(axis=1))
    network = mlp()
    model = qr.recalibrate(network, table, "y", qr.GlobalRecalibrator())
    found = model.base_dist(table[["c", "a", "b"]]).mean()
    assert_allclose(found, expected(network)[:, 0], atol=1e-6)
    with pytest.raises(ValueError, match="'b'"):
        model.predict(table[["c", "a"]])


def test_a_saved_model_keeps_its_options():
    network, file = mlp(Apply(torch.exp), outputs=2), io.BytesIO()
    y, local = np.exp(X[:, 0]), qr.LocalRecalibrator(n_neighbors=20)
    model = qr.recalibrate(network, X32, y, local, layer="2", output="gamma")
    qr.save(model, file)
    file.seek(0)
    assert_array_equal(qr.load(file, model=network).predict(X), model.predict(X))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_the_network_runs_in_its_own_precision(dtype):
    network = mlp().to(dtype).eval()
    wanted = network(torch.tensor(X).to(dtype)).detach().double()[:, 0]
    assert_array_equal(means(network), wanted)


def test_integers_are_codes_for_an_embedding_and_numbers_otherwise():
    codes = np.arange(12, dtype=np.int16).reshape(4, 3)
    embedding = nn.Sequential(nn.Embedding(12, 1), nn.Flatten(), nn.Linear(3, 1))
    for network, dtype in (embedding, torch.int64), (mlp(), torch.float32):
        wanted = expected(network, torch.tensor(codes, dtype=dtype))[:, 0]
        assert_allclose(means(network, pd.DataFrame(codes)), wanted, atol=1e-6)


def test_in_place_activations_spoil_neither_x_nor_the_layer():
    network = nn.Sequential(nn.ReLU(True), nn.Linear(3, 4), nn.ReLU(True), nn.Linear(4, 1))
    x = X32.clone()
    assert_allclose(features(network, "1", x), expected(network[1], X32.relu()))
    assert torch.equal(x, X32)


def test_a_layer_that_runs_twice_gives_both_results():
    shared = nn.Linear(3, 3)
    network = nn.Sequential(shared, shared, nn.Linear(3, 1))
    assert_allclose(features(network, "1"), np.hstack([expected(shared), expected(network[:2])]))


def test_images_and_their_layers_are_flattened():
    images = torch.rand(9, 1, 5, 5)
    network = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(18, 1))
    assert_allclose(features(network, "0", images), expected(network[:2], images), atol=1e-6)
    assert_array_equal(features(network, "input", images), images.reshape(9, 25))


class Functional(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.2, self.training).sum(1)


@pytest.mark.parametrize(
    "dropout",
    [
        nn.Sequential(nn.Dropout(0.2), Apply(lambda x: x.sum(1))),
        Functional(),
        Apply(lambda x: F.dropout(x, 0.2).sum(1)),
    ],
    ids=["module", "function", "always on"],
)
def test_dropout_is_on_and_batch_normalisation_is_off(dropout):
    x = X[:5] + 3
    network = nn.Sequential(nn.BatchNorm1d(3, eps=1e-12), dropout)
    forecast = TorchAdapter(network, layer="output", dropout_samples=5000).forecast(x)
    assert_allclose(forecast.features[:, 0], x.sum(axis=1), rtol=1e-6)
    assert_allclose(forecast.base.mean(), x.sum(axis=1), rtol=0.03)
    assert_allclose(forecast.base.var(), 0.25 * np.square(x).sum(axis=1), rtol=0.1)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.Sequential(
            nn.GRU(3, 3, 2, dropout=0.5, batch_first=True), Apply(lambda o: o[0])
        ),
        lambda: nn.TransformerEncoderLayer(3, 1, 8, batch_first=True),
    ],
)
def test_dropout_inside_sequence_layers_is_on(build):
    network = nn.Sequential(build(), nn.Flatten(), nn.Linear(15, 1))
    assert qr.predict_dist(network, X.reshape(10, 5, 3), dropout_samples=20).std().min() > 1e-3


def test_dropout_adds_to_a_distributions_own_spread():
    network = nn.Sequential(nn.Dropout(0.5), Apply(lambda x: td.Normal(x, 2.0)))
    dist = qr.predict_dist(network, [3.0], dropout_samples=4000)
    assert_allclose(dist.var(), 9 + 4, rtol=0.1)


def test_dropout_repeats_and_keeps_the_global_random_state():
    network = mlp()
    state = torch.get_rng_state()
    first = qr.predict_dist(network, X, dropout_samples=10).mean()
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(1)
    assert_array_equal(qr.predict_dist(network, X, dropout_samples=10).mean(), first)
    assert (qr.predict_dist(network, X, dropout_samples=10, random_state=1).mean() != first).all()


class Counter(nn.Module):
    def __init__(self, limit):
        super().__init__()
        self.limit = limit
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        assert not x.requires_grad
        self.calls += 1
        if self.calls > self.limit:
            raise RuntimeError("worn out")
        return x


def snapshot(network):
    return (
        [(m.training, list(m._forward_hooks)) for m in network.modules()],
        [(id(t), t.tolist()) for t in network.state_dict(keep_vars=True).values()],
        torch.get_rng_state().tolist(),
    )


def test_the_network_is_left_as_found_even_after_an_error():
    network = mlp(Counter(limit=10))
    network[2].eval().register_forward_hook(lambda *_: None)
    before = snapshot(network)
    qr.predict_dist(network, X, layer="2", dropout_samples=5)
    assert snapshot(network) == before
    for failing in {"batch_size": 2}, {"batch_size": 50}:
        with pytest.raises(RuntimeError, match="worn out"):
            qr.predict_dist(network, X, layer="2", dropout_samples=20, **failing)
        assert snapshot(network) == before


def test_threads_share_a_network_with_each_other_and_with_its_owner():
    network = mlp().eval()
    adapter = TorchAdapter(network, layer="2", dropout_samples=10, batch_size=5)

    def work(job):
        if job % 2:
            return np.hstack([network(X32).detach() for _ in range(50)])
        forecast = adapter.forecast(X)
        return np.column_stack([forecast.base.mean(), forecast.features])

    wanted = [work(0), work(1)]
    with ThreadPoolExecutor(4) as pool:
        for job, found in enumerate(pool.map(work, range(12))):
            assert_array_equal(found, wanted[job % 2])


def with_unused_layer():
    network = Apply(lambda x: x.sum(1))
    network.spare = nn.Dropout()
    return network


@pytest.mark.parametrize(
    ("network", "keywords", "message"),
    [
        (mlp(), {"layer": "fc"}, "layer must be one of 'input', 'output', '0', '1', '2', '3', '4'"),
        (with_unused_layer(), {"layer": "spare"}, "a layer that runs"),
        (with_unused_layer(), {"dropout_samples": 5}, "needs a network with dropout"),
        (nn.Linear(3, 1), {"dropout_samples": 5}, "needs a network with dropout"),
        (mlp(), {"dropout_samples": 1}, "dropout_samples must be a whole number, 2 or more"),
        (mlp(outputs=2), {}, "2 values a row, so output= must say"),
        (mlp(), {"output": "gamma"}, "needs the network to give mean, shape, but it gives 1"),
        (mlp(), {"output": "gauss"}, "output must be one of"),
        (mlp(Apply(lambda r: {"mu": r})), {"output": "poisson"}, r"named \['mu'\]"),
        (mlp(Apply(normal), outputs=2), {"output": "normal"}, "leave output out"),
        (mlp(), {"output": lambda raw: raw[0]}, "X has 50, output has 1"),
        (mlp(), {"output": lambda raw: qr.Poisson(mean=[1, 2])}, "X has 50, output has 2"),
        (mlp(Apply(torch.t)), {}, "one result a row"),
        (mlp(Apply(lambda r: r / 0)), {}, "The network's output must be finite, but row 0"),
    ],
)
def test_mistakes_are_explained(network, keywords, message):
    with pytest.raises(ValueError, match=message):
        qr.predict_dist(network, X, **keywords)


def test_a_column_of_text_is_named():
    with pytest.raises(TypeError, match="'cut' of X must hold numbers"):
        means(mlp(), pd.DataFrame({"a": [1.0], "b": [2.0], "cut": ["good"]}))


def test_new_rows_of_another_width_are_refused():
    network = Apply(lambda x: x[:, 0])
    model = qr.recalibrate(network, X, X[:, 1], qr.GlobalRecalibrator(), layer="output")
    with pytest.raises(ValueError, match="X must have the 3 columns"):
        model.predict(X[:, 1:])


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_frozen_script_gives_its_own_prediction(dtype):
    net = nn.Sequential(nn.Linear(3, 4), nn.Dropout(), nn.Linear(4, 1), Apply(lambda x: 2.5 * x))
    rows = torch.tensor(X, dtype=dtype)
    frozen = torch.jit.freeze(torch.jit.trace(net.to(dtype).eval(), rows))
    assert_allclose(qr.predict_dist(frozen, X, dispersion=1).mean(), frozen(rows).ravel(), 1e-6)
