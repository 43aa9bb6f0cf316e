from concurrent.futures import ThreadPoolExecutor

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from numpy.testing import assert_allclose, assert_array_equal

import quantrecal as qr
from quantrecal.adapters.networks.keras import KerasAdapter
from tests.networks import assert_covers_both_ends, quadratic

X = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)


@pytest.fixture(params=[keras3, tf_keras], ids=["keras", "tf_keras"])
def keras(request):
    tf.random.set_seed(0)
    keras3.utils.set_random_seed(0)
    return request.param


def mlp(keras, *last, inputs=3, outputs=1):
    layers = keras.layers
    hidden = layers.Dense(16, activation="tanh", name="hidden")
    body = hidden, layers.BatchNormalization(momentum=0.8), layers.Dropout(0.1)
    return keras.Sequential([keras.Input((inputs,)), *body, layers.Dense(outputs), *last])


def train(keras, network, loss):
    x, y, _ = quadratic(1000, seed=0)
    network.compile(keras.optimizers.Adam(0.03), loss=loss)
    network.fit(x, y[:, None], batch_size=100, epochs=20, verbose=0)
    return network


def test_a_mean_network_covers_both_ends(keras):
    network = train(keras, mlp(keras, inputs=1), "mse")
    for keywords in {}, {"layer": "hidden"}, {"layer": "output"}, {"dropout_samples": 100}:
        assert_covers_both_ends(network, **keywords)


def test_a_network_of_parameters_covers_both_ends(keras):
    def loss(y, raw):
        return raw[:, 1:] + 0.5 * tf.square((y - raw[:, :1]) / tf.exp(raw[:, 1:]))

    network = train(keras, mlp(keras, inputs=1, outputs=2), loss)
    assert_covers_both_ends(network, output=lambda r: qr.Normal(mean=r[:, 0], sd=np.exp(r[:, 1])))


def test_a_forked_output_gives_a_familys_parameters(keras):
    inputs = keras.Input((3,))
    heads = {n: keras.layers.Dense(1, activation="exponential")(inputs) for n in ("shape", "mean")}
    network = keras.Model(inputs, heads)
    dist = qr.predict_dist(network, X, output="gamma", batch_size=7)
    for name, wanted in network.predict(X, verbose=0).items():
        assert_allclose(dist.params[name], wanted[:, 0], rtol=1e-5)


def test_x_may_be_a_tensor_or_integers(keras):
    network, whole = mlp(keras), np.round(3 * X)
    for x in tf.constant(whole), whole.astype(int):
        model = qr.recalibrate(network, x, X[:, 0], qr.GlobalRecalibrator())
        assert_allclose(model.base_dist(x).mean(), network(whole).numpy()[:, 0], atol=1e-6)


def test_a_shared_layer_inside_a_subclassed_model_can_be_named(keras):
    class Twice(keras.Model):
        def __init__(self):
            super().__init__()
            self.block = keras.Sequential([keras.layers.Dense(3, name="inner")])
            self.head = keras.layers.Dense(1)

        def call(self, x):
            return self.head(self.block(self.block(x)))

    network = Twice()
    network(X)
    found = KerasAdapter(network, layer="inner", batch_size=7).forecast(X).features
    once = network.block(X)
    assert_allclose(found, np.hstack([once, network.block(once)]), atol=1e-6)


@pytest.mark.parametrize("always_on", [{}, {"training": True}])
def test_dropout_is_on_and_batch_normalisation_is_off(keras, always_on):
    x, inputs = X[:5] + 3, keras.Input((3,))
    scaled = keras.layers.BatchNormalization(epsilon=1e-12)(inputs)
    dropped = keras.layers.Dropout(0.2)(scaled, **always_on)
    network = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="ones")(dropped))
    forecast = KerasAdapter(network, layer="output", dropout_samples=5000).forecast(x)
    assert_allclose(forecast.features[:, 0], x.sum(axis=1), rtol=1e-6)
    assert_allclose(forecast.base.mean(), x.sum(axis=1), rtol=0.03)
    assert_allclose(forecast.base.var(), 0.25 * np.square(x).sum(axis=1), rtol=0.1)


@pytest.mark.parametrize(
    "build",
    [
        lambda layers, x: layers.Dropout(0.5)(x),
        lambda layers, x: layers.SpatialDropout1D(0.5)(x),
        lambda layers, x: layers.GaussianDropout(0.5)(x),
        lambda layers, x: layers.LSTM(4, dropout=0.5)(x),
        lambda layers, x: layers.GRU(4, recurrent_dropout=0.5)(x),
        lambda layers, x: layers.MultiHeadAttention(1, 2, dropout=0.5)(x, x),
    ],
)
def test_every_kind_of_dropout_varies_between_passes_and_repeats_between_calls(keras, build):
    inputs = keras.Input((5, 3))
    flat = keras.layers.Flatten()(build(keras.layers, inputs))
    network, x = keras.Model(inputs, keras.layers.Dense(1)(flat)), X.reshape(10, 5, 3)
    first, again, other = (
        qr.predict_dist(network, x, dropout_samples=8, batch_size=10, random_state=seed).std()
        for seed in (0, 0, 1)
    )
    assert first.min() > 1e-4
    assert_array_equal(again, first)
    assert not np.allclose(other, first)


def test_the_network_and_the_random_state_are_left_as_found_even_after_an_error(keras):
    network = mlp(keras)

    def snapshot():
        attributes = [set(vars(layer)) for layer in network.layers]
        return attributes, [v.numpy().tolist() for v in network.variables]

    network(X)
    before = snapshot()
    tf.random.set_seed(1)
    qr.predict_dist(network, X, layer="hidden", dropout_samples=5)
    after = tf.random.uniform(())
    tf.random.set_seed(1)
    assert after == tf.random.uniform(())
    with pytest.raises(ValueError, match="shape"):
        qr.predict_dist(network, X[:, :2], layer="hidden", dropout_samples=5)
    assert snapshot() == before


def test_threads_share_a_network_with_each_other_and_with_its_owner(keras):
    network = mlp(keras)
    adapter = KerasAdapter(network, layer="hidden", dropout_samples=4, batch_size=25)

    def work(job):
        if job % 2:
            return np.hstack([network(X) for _ in range(10)])
        forecast = adapter.forecast(X)
        return np.column_stack([forecast.base.mean(), forecast.features])

    wanted = [work(0), work(1)]
    with ThreadPoolExecutor(4) as pool:
        for job, found in enumerate(pool.map(work, range(8))):
            assert_array_equal(found, wanted[job % 2])


def test_mistakes_are_explained(keras):
    plain = keras.Sequential([keras.layers.Dense(1, name="only")])
    with pytest.raises(ValueError, match="has not been built"):
        qr.predict_dist(plain, X)
    plain(X)
    with pytest.raises(ValueError, match="one of 'input', 'output', 'only', but it is 'fc'"):
        qr.predict_dist(plain, X, layer="fc")
    with pytest.raises(ValueError, match="needs a network with dropout"):
        qr.predict_dist(plain, X, dropout_samples=5)
    stateful = keras.Sequential([keras.layers.GRU(1, stateful=True)])
    stateful(X[:, :, None])
    with pytest.raises(ValueError, match="stateful"):
        qr.predict_dist(stateful, X[:, :, None])
