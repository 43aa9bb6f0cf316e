import numpy as np
import pandas as pd
import polars as pl
import pytest
import skorch
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quantrecal as qr

pytestmark = pytest.mark.torch

rng = np.random.default_rng(0)
X = rng.normal(size=(100, 2)).astype("float32")
y = X[:, :1] + rng.normal(size=(100, 1)).astype("float32")


def net(module, kind=skorch.NeuralNetRegressor, **params):
    return kind(module, max_epochs=1, verbose=0, train_split=None, **params)


def means(model, X):
    return qr.predict_dist(model, X, dispersion=1).mean()


def test_a_net_keeps_its_nonlinearity_inside_a_pipeline():
    positive = net(torch.nn.Linear(2, 1), predict_nonlinearity=torch.exp)
    pipeline = make_pipeline(StandardScaler(), positive).fit(X, y)
    assert means(pipeline, X.astype(float)) == pytest.approx(pipeline.predict(X).ravel(), rel=1e-5)


def test_columns_reach_the_arguments_of_forward_by_name():
    class Pair(torch.nn.Linear):
        def forward(self, a, b):
            return super().forward(torch.cat([a, b], dim=1))

    frame = pd.DataFrame(X, columns=["a", "b"])
    model = net(Pair(2, 1)).fit({"a": X[:, :1], "b": X[:, 1:]}, y)
    own = model.predict(frame).ravel()
    for table in (pl.from_pandas(frame[["b", "a"]].assign(c=1)), {"b": X[:, 1:], "a": X[:, :1]}):
        recalibrated = qr.recalibrate(model, table, y, qr.GlobalRecalibrator())
        assert recalibrated.base_dist(table).mean() == pytest.approx(own)


def test_classifiers_and_unfitted_nets_are_refused():
    classifier = net(torch.nn.Linear(2, 2), skorch.NeuralNetClassifier).initialize()
    with pytest.raises(TypeError, match="classifier"):
        means(classifier, X)
    with pytest.raises(ValueError, match="not fitted"):
        means(net(torch.nn.Linear(2, 1)), X)


@pytest.mark.parametrize(
    ("params", "to_rate"),
    [
        ({}, np.exp),
        ({"predict_nonlinearity": torch.exp}, np.asarray),
        ({"criterion__log_input": False}, np.asarray),
    ],
)
def test_a_poisson_loss_gives_a_poisson_with_the_nets_rate(params, to_rate):
    module = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Softplus())
    model = net(module, criterion=torch.nn.PoissonNLLLoss, **params).fit(X, abs(y).round())
    rate = to_rate(model.predict(X).ravel())
    assert qr.predict_dist(model, X).cdf(0) == pytest.approx(np.exp(-rate), rel=1e-5)


def test_an_unknown_criterion_is_refused_by_name():
    model = net(torch.nn.Linear(2, 1), criterion=torch.nn.SoftMarginLoss).initialize()
    with pytest.raises(TypeError, match="'SoftMarginLoss'"):
        means(model, X)
