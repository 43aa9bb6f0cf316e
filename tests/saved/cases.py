"""Small fits that reach every class and branch of a saved file, on data that never changes.

`python -m tests.saved.cases FOLDER` saves them, with the quantiles that they give. Once released,
a file is never written again: a later release's files get a folder of their own.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import ndtri

import quantrecal as qr

PROBS = [0.001, 0.025, 0.3, 0.5, 0.7, 0.975, 0.999]
ROWS = 300


def evenly(prime, rows=ROWS + 20):
    """Uniform-looking numbers that owe nothing to a random generator."""
    return np.arange(1, rows + 1) ** 2 * prime**0.5 % 1


_TABLE = pd.DataFrame(
    {
        "x": evenly(2),
        "w": evenly(3),
        "shop": np.array(["a", "b", "ü"])[(3 * evenly(5)).astype(int)],
        "grade": pd.Categorical.from_codes((2 * evenly(7)).astype(int), ["low", "high"], True),
        "gappy": np.where(evenly(11) < 0.3, np.nan, evenly(13)),
        "days": 1 + 3 * evenly(17),
    }
)
X, U = _TABLE[:ROWS], evenly(19)[:ROWS]
#: Ordinary rows, and then rows far outside, with an unseen level, and with an unseen gap.
NEW = pd.concat(
    [
        _TABLE[ROWS:],
        _TABLE[-3:].assign(x=[1.3, 4.0, 60.0]),
        _TABLE[-3:].assign(w=[-0.5, -9.0, 1e6]),
        _TABLE[-2:].assign(shop="unseen"),
    ],
    ignore_index=True,
)
NEW_WITH_GAPS = pd.concat([NEW, NEW[:2].assign(w=np.nan), NEW[:2].assign(shop=None)])

_NOISE, _x, _w = ndtri(U), X["x"].to_numpy(), X["w"].to_numpy()
_CURVED = 5 + 9 * _x**2 + 2 * (X["shop"] == "b") + (0.1 + 2 * _w) * _NOISE
_GAPPY = _CURVED + 4 * X["gappy"].isna()
_SKEWED = 5 + 9 * _x**2 + np.sign(_x - 0.5) * np.log(U)
_HUMPS = 4 + 8 * _x + np.where(_w > 0.5, 2 * np.sign(_NOISE) + 0.1 * _NOISE, 2.5 * _NOISE**3 / 3)
_COUNTS = qr.NegativeBinomial(mean=X["days"] * np.exp(2 * _w), size=4).ppf(U)
_RAIN = (8 * _x**2 - 2 + (1 + _w) * _NOISE).clip(0)


def line(rows):
    return 4 + 8 * rows["x"].to_numpy()


def normal(rows):
    return qr.Normal(mean=line(rows), sd=1)


def poisson(rows):
    return qr.Poisson(mean=2 * rows["days"].to_numpy())


def draws(rows):
    return line(rows)[:, None] + np.linspace(-2, 2, 9)


def log_line(rows):
    return np.log(line(rows))


def chance(rows):
    return 0.2 + 0.5 * rows["x"].clip(0, 1).to_numpy()


def decades(rows):
    return qr.Normal(mean=10 ** (4 * rows["x"].to_numpy().clip(0, 1)), sd=100)


def two_columns(rows):
    return rows[["x", "w"]]


def labelled(rows, tries, start=0):
    """With columns of trials, of twenty sites, and of each outcome's time and cutoff."""
    places = start + np.arange(len(rows))
    step = places // 20
    labels = {"site": places % 20, "place": places, "step": step, "made": step - 1 - places % 2}
    return rows.assign(tries=tries, **labels)


@dataclass
class Case:
    """A recalibrator on the distribution `base(rows)`, or with `keywords` a recalibrated model."""

    method: object
    y: object
    base: Callable = normal
    columns: tuple = ("x", "w", "shop", "grade")
    weights: object = None
    rows: int = ROWS
    keywords: dict | None = None
    #: What a file cannot hold.
    functions: dict = field(default_factory=dict)

    def fit(self):
        rows, y = X[: self.rows], np.asarray(self.y)[: self.rows]
        if self.keywords is None:
            return self.method.fit(self.base(rows), y, self._features(rows), self.weights)
        keywords = {"features": list(self.columns)} | self.keywords | self.functions
        return qr.recalibrate(self.base, labelled(rows, tries=5), y, self.method, **keywords)

    def load(self, file):
        return qr.load(file, None if self.keywords is None else self.base, **self.functions)

    def predict(self, fitted):
        """The quantiles, and then the interval, which a guarantee sets apart from them."""
        rows = NEW_WITH_GAPS if isinstance(self.method, qr.AutoRecalibrator) else NEW
        if self.keywords is None:
            dist = fitted.predict_dist(self.base(rows), self._features(rows))
        else:
            dist = fitted.predict_dist(labelled(rows, tries=7, start=ROWS))
        return np.column_stack([dist.quantiles(PROBS), *dist.interval(0.9)])

    def _features(self, rows):
        return rows.assign(rare=rows["x"] > 0.96)[list(self.columns)] if self.columns else None


class JointCase(Case):
    """A model of two responses."""

    def predict(self, fitted):
        joint = fitted.predict_dist(labelled(NEW, tries=7, start=ROWS))
        total = joint.total().quantiles(PROBS)
        return np.column_stack([*joint.box(0.9), total, np.sqrt(joint.volume(0.9))])


class UnitsCase(Case):
    """Fifty hidden units, which three traits identify."""

    def _features(self, rows):
        return np.column_stack([evenly(prime)[_unit(len(rows))] for prime in (31, 37, 41)])


def _unit(rows):
    return (50 * evenly(43)[:rows]).astype(int)


def two_lines(rows):
    return np.column_stack([line(rows), 2 * line(rows)])


Auto, Local, Global = qr.AutoRecalibrator, qr.LocalRecalibrator, qr.GlobalRecalibrator
VERSION_1 = {
    "auto_scale": Case(Auto(), _GAPPY, columns=("x", "w", "shop", "grade", "gappy")),
    "auto_shape": Case(Auto(), _SKEWED, columns=("x",)),
    "auto_neighbours": Case(Auto(), _HUMPS, columns=("w",), weights=1 + evenly(23)[:ROWS]),
    "auto_counts": Case(Auto(), _COUNTS, poisson, ("w",), rows=120),
    "auto_one_fold": Case(Auto(), _CURVED),
    "auto_right_base": Case(Auto(), line(X) + ndtri((U.argsort() + 0.5) / ROWS)),
    "auto_global_only": Case(Auto(), line(X) + 3 * ndtri(evenly(29)[:ROWS]), rows=60, columns=()),
    "auto_few_rows": Case(Auto(), _CURVED, rows=20),
    "auto_few_guaranteed": Case(Auto(guarantee=True), _CURVED, rows=60),
    "global_weighted": Case(Global(), _CURVED, weights=_w),
    "global_counts": Case(Global(guarantee=True, smooth=False), _COUNTS, poisson),
    "local_weighted": Case(Local(fraction=0.3, kernel="triangular"), _CURVED, weights=_w),
    "local_radius": Case(Local(radius=0.3, standardize=False, kernel="uniform"), _CURVED),
    "local_counts": Case(Local(40, smooth=False), _COUNTS, poisson),
    "model_zeros": Case(Auto(guarantee=True), _RAIN, line, ("x", "w"), rows=160, keywords={}),
    "model_tweedie": Case(Global(), _RAIN, line, keywords={"family": "tweedie", "power": 1.3}),
    "model_draws": Case(Local(60), _CURVED, draws, keywords={"bounds": (-5, 30)}),
    "model_log": Case(
        Local(60),
        np.exp(_CURVED / 5),
        log_line,
        keywords={"target_transform": "log"},
        functions={"features": two_columns},
    ),
    "model_trials": Case(
        Global(),
        qr.Binomial(trials=5, prob=_x).ppf(U),
        chance,
        keywords={"family": "binomial", "trials": "tries"},
    ),
}
_CLUSTERED = _CURVED + 2 * np.sin(np.arange(ROWS) % 20)
_DRIFTING = _CLUSTERED + np.arange(ROWS) / 100
VERSION_2 = VERSION_1 | {
    "model_groups": Case(Auto(), _CLUSTERED, line, ("x", "w"), keywords={"groups": "site"}),
    "model_strata": Case(Global(guarantee=True), _CURVED, line, keywords={"strata": "grade"}),
    "model_exposure": Case(Global(), _COUNTS, chance, keywords={"exposure": "days"}),
    "model_column": Case(Local(60), _CURVED, "x", ("w",), keywords={}),
    "stream": Case(Global(), _DRIFTING, line, keywords={"time": "step"}),
    "stream_panel": Case(
        Auto(),
        _DRIFTING,
        line,
        ("x", "w"),
        keywords={"time": "step", "groups": "site", "cutoff": "made"},
    ),
}
_SHOCKS = ndtri(evenly(47))
CASES = VERSION_2 | {
    "auto_sizes": Case(Auto(), decades(X).mean() * (1 + 0.1 * _NOISE), decades, ("x", "w")),
    "auto_units": UnitsCase(Auto(), line(X) + _SHOCKS[_unit(ROWS)] + 0.2 * _NOISE),
    "auto_factor": Case(Auto(), _COUNTS, poisson, ("x", "w")),
    "auto_label": Case(Auto(), line(X) + np.where(X["x"] > 0.96, 1, 4) * _NOISE, columns=("rare",)),
    "stream_cancelling": Case(
        Global(), line(X) + np.diff(_SHOCKS)[:ROWS], line, keywords={"time": "place"}
    ),
    "model_censored": Case(Auto(), _CURVED.clip(upper=11), keywords={"event": _CURVED < 11}),
    "model_responses": JointCase(Global(), np.c_[_CURVED, _HUMPS], two_lines, keywords={}),
    "model_responses_guaranteed": JointCase(
        Global(guarantee=True), np.c_[_CURVED, _HUMPS], two_lines, keywords={}
    ),
}


def fit(name):
    # A table this small gets the single fold of a large one only with the limit lowered.
    limit = 100 if name == "auto_one_fold" else 40_000
    with patch("quantrecal.sample.splits._MOST_VALIDATED", limit):
        return CASES[name].fit()


if __name__ == "__main__":
    folder, found = Path(sys.argv[1]), {}
    folder.mkdir(exist_ok=True)
    for name, case in CASES.items():
        qr.save(fit(name), folder / f"{name}.qr")
        found[name] = case.predict(case.load(folder / f"{name}.qr"))
    np.savez(folder / "quantiles.npz", **found)
