"""Files from the first release open, and forecast as they did then."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from catboost import CatBoost
from glum import GeneralizedLinearRegressor
from quantile_forest import RandomForestQuantileRegressor

import quantrecal as qr
from quantrecal.storage import models
from tests.saved import kinds
from tests.saved.cases import VERSION_1, X

FOLDER = Path(__file__).parents[1] / "saved" / "version_1"


@pytest.mark.parametrize("name", kinds.NAMES)
def test_summaries(name):
    with np.load(FOLDER / "predictions.npz") as expected:
        found = kinds.predict(kinds.load(FOLDER, name))
        np.testing.assert_allclose(found, expected[name], rtol=1e-4, atol=1e-4)


def test_the_files_reach_every_step_of_the_default():
    autos = {name: case for name, case in VERSION_1.items() if name.startswith("auto")}
    loaded = {n: c.load(FOLDER / f"{n}.qr") for n, c in autos.items()}
    used = {step for fit in loaded.values() for step in fit.summary().query("share > 0").index}
    assert used == {"global", "location", "scale", "shape", "neighbours"}
    assert "left as it is" in repr(loaded["auto_right_base"])


def test_totals_take_the_rows_as_independent_but_for_the_calibrations_error():
    model = kinds.load(FOLDER, "model")
    rows = model.example.X.query("x < 0.6")
    each = model.predict_dist(rows).std()
    expected = each @ each + each.sum() ** 2 / 400
    assert model.predict_total(rows).var() == pytest.approx(expected, rel=0.05)


def catboost(loss):
    return CatBoost(
        {"loss_function": loss, "iterations": 3, "verbose": 0, "allow_writing_files": False}
    )


@pytest.mark.parametrize(
    "members",
    [
        [catboost("Poisson"), catboost("Quantile:alpha=0.9")],
        [GeneralizedLinearRegressor(family="negative.binomial", alpha=a) for a in (0, 1)],
        [RandomForestQuantileRegressor(3, default_quantiles=p, random_state=0) for p in (0.1, 0.9)],
    ],
)
def test_libraries_that_the_release_did_not_know_keep_their_plain_predictions(members):
    rows, y = X[["x", "w"]], VERSION_1["global_counts"].y
    members = [pickle.loads(pickle.dumps(each.fit(rows, y))) for each in members]
    plain = qr.recalibrate([each.predict for each in members], rows, y, qr.LocalRecalibrator())
    saved = models.describe(plain)
    del saved["settings"]["conventions"]

    file = io.BytesIO()
    qr.save(models.restore(saved, "old.qr", members, {}), file)
    assert qr.load(file, members).predict_interval(rows).equals(plain.predict_interval(rows))


def test_whole_draws_stay_continuous():
    draws = [1.0, 2.0, 4.0, 7.0, 8.0]
    grid = qr.QuantileGrid(np.arange(1, 6) / 6, [draws])
    y = VERSION_1["global_counts"].y
    saved = models.describe(qr.recalibrate(lambda _: grid, X, y, qr.GlobalRecalibrator()))
    del saved["settings"]["conventions"]
    model = models.restore(saved, "old.qr", lambda rows: np.tile(draws, (len(rows), 1)), {})
    assert model.base_dist(X[:1]).ppf(0.6) == pytest.approx(grid.ppf(0.6))
