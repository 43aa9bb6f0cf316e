"""A TensorFlow Probability network that learns a mean and an sd, recalibrated as it is."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from tf_keras.layers import Concatenate, Dense

import quantrecal as qr


def simulate(rows, rng):
    x = rng.uniform(-1, 6, (rows, 1))
    sd = np.interp(x, [-1, 0.5, 3, 4, 6], [12, 1, 15, 15, 1])
    return x, 2.7 * x + sd * (rng.gamma(2, size=x.shape) - 2) / np.sqrt(2)


def normal(raw):
    return tfp.distributions.Normal(raw[:, :1], 1e-3 + tf.math.softplus(raw[:, 1:]))


rng = np.random.default_rng(0)
training, calibration, (x_test, y_test) = (simulate(3000, rng) for _ in range(3))

tf_keras.utils.set_random_seed(0)
x = tf_keras.Input((1,))
hidden = Dense(20, "relu")(Dense(20, "relu")(x))
spread = Dense(1, bias_initializer=tf_keras.initializers.Constant(10))(hidden)
forecast = tfp.layers.DistributionLambda(normal)(Concatenate()([Dense(1)(x), spread]))
network = tf_keras.Model(x, forecast)
network.compile(tf_keras.optimizers.Adam(0.01), loss=lambda y, dist: -dist.log_prob(y))
network.fit(*training, batch_size=100, epochs=30, verbose=0)

model = qr.recalibrate(network, *calibration)
forecasts = {"network": model.base_dist(x_test), "recalibrated": model.predict_dist(x_test)}
scores = qr.compare(y_test, forecasts)
print(scores[["log_score", "coverage", "width"]].round(3))
