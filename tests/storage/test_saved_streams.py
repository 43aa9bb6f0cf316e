"""Streams that were saved in format 2 open, keep their rows, and carry on."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import quantrecal as qr
from tests.saved.cases import CASES, ROWS, X, labelled

SAVED = Path(__file__).parents[1] / "saved" / "version_2"


@pytest.mark.parametrize("name", ["stream", "stream_panel"])
def test_a_saved_stream_forecasts_about_as_it_did(name):
    case = CASES[name]
    # The first 20 rows are ordinary ones, and the last two columns are the 90% interval.
    found = case.predict(case.load(SAVED / f"{name}.qr"))[:20, -2:]
    with np.load(SAVED / "quantiles.npz") as saved:
        expected = saved[name][:20, -2:]
    assert np.mean(abs(found - expected) / np.diff(expected)) < 0.2


@pytest.mark.parametrize("name", ["stream", "stream_panel"])
def test_a_saved_stream_follows_new_outcomes_and_saves_again(name):
    case = CASES[name]
    model = case.load(SAVED / f"{name}.qr")
    later = labelled(pd.concat([X, X], ignore_index=True), tries=5, start=ROWS)
    # The calibration outcomes come twice more, 20 higher than before.
    later["y"] = np.tile(case.y, 2) + 20
    seen, last = later[:-20], later[-20:]
    assert np.mean(last["y"] - model.predict(last)) > 15

    model.update(seen, "y")
    assert len(model.recalibrator.fitted_.stream.window) == ROWS + len(seen)
    assert abs(np.mean(last["y"] - model.predict(last))) < 4

    file = io.BytesIO()
    qr.save(model, file)
    assert_array_equal(case.load(file).predict_interval(last), model.predict_interval(last))
