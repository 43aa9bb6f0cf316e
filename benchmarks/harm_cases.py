"""Simulated calibration problems with a known truth, for `harm.py`.

Each function draws one `Trial` from a generator. The base is right, unless the function says
otherwise.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.signal import lfilter

import quantrecal as qr

NEW_ROWS = 1000


@dataclass
class Trial:
    """A model, calibration rows and new rows. Both tables hold `y`, and `new` the true `mean`."""

    model: Any
    rows: pd.DataFrame
    new: pd.DataFrame
    keywords: dict[str, Any] = field(default_factory=dict)
    #: Stands in for the base's own forecast, where the model has only a mean.
    benchmark: Any = None

    def forecasts(self, method):
        """The recalibrated forecast of the new rows, and the base's own."""
        model = qr.recalibrate(self.model, self.rows, "y", method, **self.keywords)
        X = self.new.drop(columns=["y", "mean"])
        return model.predict_dist(X), self.benchmark or model.base_dist(X)


@dataclass
class OwnRowsTrial:
    """A statsmodels fit, which is calibrated on its own rows, and new rows."""

    fit: Any
    new: pd.DataFrame

    def forecasts(self, method):
        model = qr.recalibrate(self.fit, recalibrator=method)
        X = self.new.drop(columns=["y", "mean"])
        return model.predict_dist(X), model.base_dist(X)


def features(rng, rows):
    return pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))


def line(X):
    return X["a"] + 0.5 * X["b"] + 0.1 * X["c"]


def standard(X):
    return qr.Normal(mean=line(X), sd=1)


def with_errors(X, errors):
    return X.assign(y=line(X) + errors, mean=line(X))


def trial(model, rows, new, **keywords):
    return Trial(model, rows.drop(columns="mean"), new, keywords)


def fresh(rng):
    return with_errors(features(rng, NEW_ROWS), rng.normal(size=NEW_ROWS))


def independent(rng, rows, family):
    def base(X):
        mean = np.exp(0.5 * line(X))
        return {
            "normal": lambda: qr.Normal(mean=line(X), sd=mean),
            "t": lambda: qr.StudentT(df=4, loc=line(X), scale=1),
            "gamma": lambda: qr.PointPrediction(mean.to_numpy()).distribution("gamma", 0.5),
            "poisson": lambda: qr.Poisson(mean=2 * mean),
        }[family]()

    def draw(count):
        X = features(rng, count)
        return X.assign(y=base(X).sample(1, rng)[:, 0], mean=base(X).mean())

    return trial(base, draw(rows), draw(NEW_ROWS))


def panel(rng, units, waves, jitter, shared):
    """Rows in order of wave. `shared` is the part of the error's variance that a unit has."""
    unit = np.tile(np.arange(units), waves)
    X = features(rng, units).iloc[unit].reset_index(drop=True) + jitter * features(rng, len(unit))
    own = np.sqrt(1 - shared) * rng.normal(size=len(unit))
    return with_errors(X, np.sqrt(shared) * rng.normal(size=units)[unit] + own), unit


def declared_groups(rng, groups, shared):
    rows, unit = panel(rng, groups, 20, jitter=0.7, shared=shared)
    return trial(standard, rows, fresh(rng), groups=unit)


def hidden_units(rng, units, order, jitter):
    rows, unit = panel(rng, units, 10, jitter, shared=0.9)
    if order == "unit":
        rows = rows.iloc[unit.argsort(kind="stable")]
    if order == "shuffled, with ids":
        rows = rows.assign(id=unit)
    if order.startswith("shuffled"):
        rows = rows.sample(frac=1, random_state=rng)
    return trial(standard, rows, fresh(rng))


def sorted_runs(rng):
    """Each unit's rows have nearly one x, the table is sorted by x, and an unused id says so."""

    def draw():
        x, unit = np.sort(rng.uniform(1, 9, 1200)), np.arange(1200) // 6
        y = x + rng.normal(size=200)[unit] + rng.normal(0, x / 5)
        return pd.DataFrame({"x": x, "unit": unit, "y": y, "mean": x})

    return trial(lambda X: qr.Normal(mean=X["x"], sd=np.hypot(1, X["x"] / 5)), draw(), draw())


def copies(rng, rows):
    distinct = with_errors(features(rng, rows), rng.normal(size=rows))
    return trial(standard, distinct.sample(5 * rows, replace=True, random_state=rng), fresh(rng))


def serial_errors(rng, rows):
    def series():
        return lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=rows + 50))[50:]

    X = pd.DataFrame({name: series() for name in "abc"})
    return trial(standard, with_errors(X, series()), fresh(rng))


def rare_flag(rng, flagged, rows=500):
    """The base is right where the flag is set, and off elsewhere. New rows all have the flag."""

    def base(X):
        return qr.Normal(mean=X["a"] + 4 * X["flag"], sd=np.where(X["flag"], 2.1, 0.8))

    def draw(count, with_flag):
        X = features(rng, count).assign(flag=1.0 * (rng.permutation(count) < with_flag))
        mean = X["a"] + np.where(X["flag"], 4, np.sin(2 * X["a"]))
        return X.assign(y=rng.normal(mean, np.where(X["flag"], 2.1, 0.4)), mean=mean)

    return trial(base, draw(rows, flagged), draw(NEW_ROWS, NEW_ROWS))


def rare_level(rng, count, rows):
    """The base is right for one level of a category, and twice too wide and biased for the rest."""

    def draw(size, rare):
        is_rare = rng.permutation(size) < rare
        X = features(rng, size).assign(kind=np.where(is_rare, "rare", rng.choice([*"pqr"], size)))
        mean = line(X) + np.where(is_rare, 0, 0.8)
        return X.assign(y=rng.normal(mean, np.where(is_rare, 1, 0.4)), mean=mean)

    return trial(standard, draw(rows, count), draw(NEW_ROWS, NEW_ROWS), features=[*"abc", "kind"])


def rare_amounts(rng, count, kind):
    """A Gamma base is right for some rows, and too low and too wide for the rest."""

    def base(X):
        return qr.PointPrediction(np.exp(2 + 0.5 * X["a"].to_numpy())).distribution("gamma", 0.5)

    def draw(size, rare):
        is_rare = rng.permutation(size) < rare
        others = rng.choice(np.delete(np.arange(41), 20), size)
        X = features(rng, size).assign(code=np.where(is_rare, 20, others))
        X = X.astype({"code": str}) if kind == "level" else X
        mean, shape = base(X).mean() * np.where(is_rare, 1, 1.6), np.where(is_rare, 2, 30)
        return X.assign(y=rng.gamma(shape, mean / shape), mean=mean)

    return trial(base, draw(800, count), draw(NEW_ROWS, NEW_ROWS), features=[*"abc", "code"])


def log_normal(rng, rows, fault):
    """The base is a log-normal with an sd of 1 on the log scale."""

    def draw(count):
        X = features(rng, count)
        centre = X["a"] + 0.5 * (fault == "biased")
        sd = {"too narrow": 2, "uneven": np.where(X["b"] > 0, 0.3, 1.5)}.get(fault, 1)
        return X.assign(y=rng.lognormal(centre, sd), mean=np.exp(centre + sd**2 / 2))

    def base(X):
        return qr.LogNormal(meanlog=X["a"], sdlog=1)

    return trial(base, draw(rows), draw(NEW_ROWS), features=[*"abc"])


def claims(rng, rows, exposure, calibrated_on, missed=0):
    """Overdispersed claims in proportion to exposure. The Poisson base may miss an effect of b."""

    def draw(count, exposures):
        X = features(rng, count).assign(exposure=rng.uniform(*exposures, count))
        mean = base(X).mean() * np.exp(missed * X["b"] - missed**2 / 2)
        return X.assign(y=rng.negative_binomial(0.5, 0.5 / (0.5 + mean)), mean=mean)

    def base(X):
        return qr.Poisson(mean=0.3 * X["exposure"] * np.exp(0.4 * X["a"]))

    rows, new = draw(rows, calibrated_on), draw(NEW_ROWS, (exposure, exposure))
    return trial(base, rows, new, features=["a", "b", "exposure"])


def log_prices(rng, rows, odd, missed=0):
    """A model of log y. Its errors are a t's, cut off at 5, or 1% of prices are nominal."""

    def draw(count):
        X = features(rng, count)
        centre = base(X) + missed * X["c"]
        if odd == "heavy tails":
            errors = (0.5 * rng.standard_t(3, (2, 100_000))).clip(-5, 5)
            factors = np.exp(errors[0, :count]), np.exp(errors[1]).mean()
            return X.assign(y=np.exp(centre) * factors[0], mean=np.exp(centre) * factors[1])
        y = np.where(rng.random(count) < 0.01, 1, np.exp(rng.normal(centre, 0.3)))
        return X.assign(y=y, mean=0.99 * np.exp(centre + 0.045))

    def base(X):
        return 12 + 0.5 * X["a"] + 0.2 * X["b"]

    return trial(base, draw(rows), draw(NEW_ROWS), target_transform="log", features=[*"abc"])


def shops(rng, shop, noise):
    """Ten shops whose sizes span 10,000, in order, under their true mean. One gives new rows."""
    sizes = np.logspace(0, 4, 10)

    def draw(size):
        last = size * rng.uniform(0.8, 1.2, len(size))
        return pd.DataFrame({"last": last, "y": rng.normal(last, noise * last), "mean": last})

    new = draw(np.full(NEW_ROWS, sizes[shop]))
    found = trial(lambda X: X["last"], draw(sizes.repeat(200)), new)
    return replace(found, benchmark=qr.Normal(mean=new["mean"], sd=noise * new["mean"]))


def far_off_groups(rng, groups):
    """A model of log y that is 4.5 times too low."""

    def draw(count, size):
        X = features(rng, count * size).assign(group=np.arange(count).repeat(size))
        errors = 0.8 * rng.normal(size=count).repeat(size) + 0.3 * rng.normal(size=len(X))
        return X.assign(y=np.exp(4.5 + 0.5 * X["a"] + errors), mean=np.nan)

    rows, new = draw(groups, 30), draw(NEW_ROWS, 1)
    return trial(lambda X: 3 + 0.5 * X["a"], rows, new, groups="group", target_transform="log")


def wrong(rng, rows, fault):
    """The base is a standard normal about the line, and the truth is not."""

    def draw(count):
        X = features(rng, count)
        shift = {"biased": 1.5, "curved": X["a"] ** 2 - 1}.get(fault, 0)
        sd = {"too narrow": 2, "too wide": 0.5, "uneven": np.exp(0.5 * X["a"])}.get(fault, 1)
        return X.assign(y=rng.normal(line(X) + shift, sd), mean=line(X) + shift)

    return trial(standard, draw(rows), draw(NEW_ROWS))


def own_ols(rng, rows, design):
    def draw(count):
        X = features(rng, count)
        if design == "10 covariates":
            X[list("defghij")] = rng.normal(size=(count, 7))
        if design == "3 factors":
            X = np.sign(X)
        return with_errors(X, rng.normal(size=count))

    data, new = draw(rows).drop(columns="mean"), draw(NEW_ROWS)
    formula = "y ~ " + " + ".join(data.columns.drop("y"))
    return OwnRowsTrial(sm.OLS.from_formula(formula, data).fit(), new)


def own_glm(rng, rows, family):
    drawn = independent(rng, rows, family)
    link = sm.families.links.Log()
    law = {"gamma": sm.families.Gamma, "poisson": sm.families.Poisson}[family](link)
    fit = sm.GLM.from_formula("y ~ a + b + c", drawn.rows, family=law).fit()
    return OwnRowsTrial(fit, drawn.new)


def own_mixed(rng, groups, kind):
    def draw(unit):
        errors = effects[unit] + 0.7 * rng.normal(size=len(unit))
        return with_errors(features(rng, len(unit)), errors).assign(unit=unit)

    effects = 0.7 * rng.normal(size=groups + NEW_ROWS)
    data = draw(np.arange(10 * groups) % groups).drop(columns="mean")
    fit = sm.MixedLM.from_formula("y ~ a + b + c", data, groups="unit").fit(method="powell")
    new = np.arange(NEW_ROWS)
    return OwnRowsTrial(fit, draw(new % groups if kind == "known" else groups + new))


def sized(function, name, seeds, *settings):
    """One case for each of the `settings`, as its name, its trial and its number of seeds."""
    for setting in settings:
        yield name.format(*setting), partial(_draw, function, setting), seeds


def _draw(function, setting, rng):
    return function(rng, *setting)


FAMILIES = ("normal", "t", "gamma", "poisson")
FAULTS = ("biased", "too narrow", "too wide", "curved", "uneven")
ORDERS = ("unit", "wave", "shuffled, with ids")
DESIGNS = ("3 covariates", "10 covariates", "3 factors")
#: By the kind of case, whose limits `harm.py` holds.
CASES = {
    "right": [
        *sized(independent, "{} rows, {}", 30, *((200, family) for family in FAMILIES)),
        *sized(independent, "{} rows, {}", 8, *((2000, family) for family in FAMILIES)),
    ],
    "right, few rows": [
        *sized(independent, "{} rows, {}", 100, *((30, family) for family in FAMILIES)),
        *sized(independent, "{} rows, {}", 50, (15, "normal"), (80, "normal")),
        *sized(log_normal, "{} log-normal rows, {}", 100, (30, "right")),
        *sized(declared_groups, "{} groups that share {:.0%}", 50, (8, 0.2), (8, 0.7), (30, 0.5)),
        *sized(own_ols, "OLS on its own rows, {} with {}", 60, (40, DESIGNS[0])),
    ],
    "right, on its own rows": [
        *sized(own_ols, "OLS of {} rows, {}", 60, *((100, design) for design in DESIGNS)),
        *sized(own_ols, "OLS of {} rows, {}", 10, (1000, DESIGNS[0])),
        *sized(own_glm, "GLM of {} rows, {}", 60, (100, "gamma"), (100, "poisson")),
        *sized(own_mixed, "mixed model of {} groups, {} ones", 30, (15, "known"), (15, "new")),
    ],
    "right, undeclared dependence": [
        *sized(hidden_units, "{} units by {}, jitter {}", 15, *((60, by, 0.1) for by in ORDERS)),
        *sized(hidden_units, "{} units by {}, jitter {}", 8, (200, "wave", 0.3)),
        *sized(hidden_units, "{} units {}, jitter {}", 15, (60, "shuffled", 0)),
        *sized(hidden_units, "{} units {}, jitter {}", 15, (60, "shuffled", 0.2)),
        *sized(hidden_units, "{} units by {}, jitter {}", 15, (15, "wave", 0.1)),
        *sized(sorted_runs, "runs sorted by x", 8, ()),
        *sized(copies, "copies of {} rows", 15, (100,), (400,)),
        *sized(serial_errors, "serial errors, {} rows", 15, (400,), (2000,)),
    ],
    "right in part": [
        *sized(rare_amounts, "{} of 800 amounts, by a {}", 10, (20, "level"), (20, "number")),
        *sized(rare_flag, "a flag in {} of 500 rows", 15, (15,), (40,)),
        *sized(rare_level, "a level in {} of {} rows", 15, (15, 500), (15, 3000), (40, 3000)),
    ],
    "right in a few rows": [
        *sized(rare_flag, "a flag in {} of 500 rows", 15, (1,), (5,)),
        *sized(rare_level, "a level in {} of {} rows", 15, (0, 500), (5, 500)),
    ],
    "right mean": [
        *sized(claims, "{} claims, exposure {} after {}", 4, (5000, 0.1, (0.02, 1))),
        *sized(claims, "{} claims, exposure {} after {}", 4, (5000, 1, (0.02, 1))),
        *sized(claims, "{} claims, exposure {} after {}", 4, (3000, 1, (5, 5))),
        *sized(log_prices, "{} log prices, {}", 20, (400, "heavy tails"), (500, "nominal")),
        *sized(shops, "shop {} of 10, noise {}", 6, (0, 1), (3, 1), (9, 1), (0, 0.1)),
    ],
    "wrong": [
        *sized(wrong, "{} rows, {}", 40, *((30, fault) for fault in FAULTS)),
        *sized(wrong, "{} rows, {}", 15, *((200, fault) for fault in FAULTS)),
        *sized(claims, "{} claims, exposure {} after {}, b missed", 4, (5000, 0.1, (0.02, 1), 0.6)),
        *sized(claims, "{} claims, exposure {} after {}, b missed", 4, (5000, 1, (0.02, 1), 0.6)),
        *sized(claims, "{} claims, exposure {} after {}, b missed", 4, (3000, 1, (5, 5), 0.6)),
        *sized(log_prices, "{} log prices, {}, c missed", 20, (400, "heavy tails", 0.5)),
        *sized(log_prices, "{} log prices, {}, c missed", 20, (500, "nominal", 0.5)),
        *sized(log_normal, "{} log-normal rows, {}", 20, (60, "biased"), (60, "too narrow")),
        *sized(log_normal, "{} log-normal rows, {}", 10, (400, "biased"), (600, "uneven")),
        *sized(far_off_groups, "{} groups, far off", 40, (3,), (8,)),
    ],
}
