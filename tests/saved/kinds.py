"""One fitted object of each method, on data that no library version changes.

The files in `version_1` came from `python -m tests.saved.kinds tests/saved/version_1`. They are
never written again: a new format version gets a folder of its own.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

import quantrecal as qr

_STEPS = np.arange(1, 421)
_X = pd.DataFrame(
    {
        "x": _STEPS * 2**0.5 % 1,
        "shop": np.array(["a", "b", "ü"])[_STEPS % 3],
        "grade": pd.Categorical.from_codes(_STEPS % 2, ["low", "high"], ordered=True),
    }
)
_Y = 5 + 9 * _X["x"] ** 2 + _STEPS % 3 + (0.1 + _X["x"]) * ndtri(_STEPS * 3**0.5 % 1)
_OLD, _NEW = slice(400), slice(400, None)
_METHODS = {
    "global": qr.GlobalRecalibrator(),
    "global_guaranteed": qr.GlobalRecalibrator(guarantee=True),
    "global_samples": qr.GlobalRecalibrator(smooth=False),
    "local": qr.LocalRecalibrator(),
    "local_samples": qr.LocalRecalibrator(radius=1.5, smooth=False),
    "local_hnsw": qr.LocalRecalibrator(30, search="hnsw", eps=0.5),
    "auto": qr.AutoRecalibrator(),
    "auto_guaranteed": qr.AutoRecalibrator(guarantee=True),
}
NAMES = [*_METHODS, "model"]


def model(X):
    return 4 + 8 * X["x"]


def _base(rows):
    return qr.Normal(mean=model(_X[rows]), sd=1)


def fit(name):
    if name == "model":
        capped = _Y[_OLD].clip(upper=14)
        return qr.recalibrate(model, _X[_OLD], capped, _METHODS["local"], family="gamma")
    return _METHODS[name].fit(_base(_OLD), _Y[_OLD], _X[_OLD])


def predict(fitted):
    if isinstance(fitted, qr.RecalibratedModel):
        return np.array(fitted.predict_dist(_X[_NEW]).summary())
    return np.array(fitted.predict_dist(_base(_NEW), _X[_NEW]).summary())


def load(folder, name):
    return qr.load(Path(folder, f"{name}.qr"), model if name == "model" else None)


def record(folder):
    predictions = {name: predict(load(folder, name)) for name in NAMES}
    np.savez(Path(folder, "predictions.npz"), **predictions)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    for name in NAMES:
        qr.save(fit(name), Path(sys.argv[1], f"{name}.qr"))
    record(sys.argv[1])
