"""How often `diagnose` condemns a right forecast, and how often it finds and names a fault.

python benchmarks/diagnosis.py [--runs 200] [--only TEXT]
python benchmarks/diagnosis.py --drift [--runs 200] [--only TEXT]
python benchmarks/diagnosis.py --quick
python benchmarks/diagnosis.py --time
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import quantrecal as qr

Rng = np.random.Generator


def draw(rng: Rng, rows: int, width: int = 6) -> tuple[pd.DataFrame, Any]:
    """Features, and a mean that depends on two of them."""
    X = pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("x")
    return X, (X["x0"] + np.sin(2 * X["x1"])).to_numpy()


def right(X: Any, noise: Any) -> Any:
    return noise


def normal(rng: Rng, errors: Callable[..., Any], rows: int = 1500, weighted: bool = False) -> Any:
    """A standard normal forecast of `errors(X, noise)`."""
    X, mean = draw(rng, rows)
    y = mean + errors(X, rng.normal(size=rows))
    weights = rng.exponential(size=rows) if weighted else None
    return qr.diagnose(qr.Normal(mean=mean, sd=1), X, y, sample_weight=weights)


def counts(rng: Rng) -> Any:
    X, mean = draw(rng, 1500)
    rate = 0.5 * np.exp(mean / 2)
    return qr.diagnose(qr.Poisson(mean=rate), X, rng.poisson(rate))


def recalibrated(
    rng: Rng, recalibrator: Any, errors: Callable[..., Any], calibration_rows: int, test_rows: int
) -> Any:
    """A base that is biased and too narrow by the same amount everywhere, then recalibrated."""

    def rows(count: int) -> tuple[Any, Any, Any]:
        X, mean = draw(rng, count)
        return qr.Normal(mean=mean - 0.4, sd=0.6), X, mean + errors(X, rng.normal(size=count))

    base, X, y = rows(calibration_rows)
    recalibrator.fit(base, y, X)
    base, X, y = rows(test_rows)
    return qr.diagnose(recalibrator.predict_dist(base, X), X, y)


def clustered(
    rng: Rng,
    sizes: Any = (20,) * 100,
    correlation: float = 0.5,
    traits: int = 3,
    declared: bool = False,
    errors: Callable[..., Any] = right,
) -> Any:
    """Shuffled rows of units, which share part of their error and their first `traits` features."""
    unit = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X, _ = draw(rng, len(unit))
    X.iloc[:, :traits] = rng.normal(size=(len(sizes), traits))[unit]
    shared, own = rng.normal(size=len(sizes))[unit], rng.normal(size=len(unit))
    noise = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    y = X["x0"] + errors(X, noise)
    return qr.diagnose(qr.Normal(mean=X["x0"], sd=1), X, y, clusters=unit if declared else None)


def visits(rng: Rng, people: int = 100, each: int = 20) -> Any:
    """Shuffled visits of people who are known only by their sex and their age in years."""
    person = rng.permutation(people * each) % people
    traits = {"age": rng.integers(20, 70, people), "sex": rng.choice(["f", "m"], people)}
    y = (rng.normal(size=people)[person] + rng.normal(size=len(person))) / np.sqrt(2)
    return qr.diagnose(qr.Normal(mean=0, sd=1), pd.DataFrame(traits).iloc[person], y)


def repeated(rng: Rng, rows: Any, errors: Callable[..., Any] = right) -> Any:
    """The `rows` of a table of 500."""
    X, mean = draw(rng, 500)
    y = mean + errors(X, rng.normal(size=500))
    return qr.diagnose(qr.Normal(mean=mean[rows], sd=1), X.iloc[rows], np.asarray(y)[rows])


def autoregression(rng: Rng, memory: float, shape: Any) -> Any:
    """Standard normal series along the last axis."""
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], shocks)


def serial(
    rng: Rng,
    memory: float,
    rows: int = 1500,
    declared: bool = False,
    errors: Callable[..., Any] = right,
) -> Any:
    """The features hold the day, and one that moves slowly."""
    X, mean = draw(rng, rows)
    X = X.assign(day=np.arange(rows), x5=autoregression(rng, 0.95, rows))
    y = mean + errors(X, autoregression(rng, memory, rows))
    return qr.diagnose(qr.Normal(mean=mean, sd=1), X, y, time="day" if declared else None)


def panel(rng: Rng, series: int = 30, days: int = 100) -> Any:
    """Equal parts of the error belong to the series, to the day, and to the series' recent past."""
    X, mean = draw(rng, series * days)
    X["store"], X["day"] = np.indices((series, days)).reshape(2, -1)
    shared = rng.normal(size=(series, 1)) + autoregression(rng, 0.5, days)
    y = mean + (shared + autoregression(rng, 0.9, (series, days))).ravel() / np.sqrt(3)
    return qr.diagnose(qr.Normal(mean=mean, sd=1), X, y, clusters="store", time="day")


def arranged(rng: Rng, by: str | None, errors: Callable[..., Any]) -> Any:
    """Independent rows, sorted `by` a column. `shop` has 20 categories."""
    X, mean = draw(rng, 1500)
    X["shop"] = pd.Categorical(rng.integers(20, size=len(X)))
    table = X.assign(prediction=mean, y=mean + errors(X, rng.normal(size=len(X))))
    table = table if by is None else table.sort_values(by)
    return qr.diagnose(qr.Normal(mean=table["prediction"], sd=1), table[X.columns], table["y"])


def claims(
    rng: Rng,
    rows: int = 3000,
    size: float = 1.0,
    frequency: float = 1.0,
    spread: float = 1.5,
    calibration_rows: int = 0,
    households: int | None = None,
) -> Any:
    """5% of rows claim a log-normal amount. The forecast scales their `size` and `frequency`."""

    def portfolio(count: int) -> tuple[Any, Any, Any]:
        X, _ = draw(rng, count)
        log_size = (7 + 0.5 * X["x0"] + 0.3 * X["x1"]).to_numpy()
        noise = rng.normal(size=households or count).repeat(count // (households or count))
        y = (rng.random(count) < 0.05) * np.exp(log_size + spread * noise)
        amounts = qr.LogNormal(meanlog=log_size + np.log(size), sdlog=spread)
        return qr.ZeroInflated(amounts, 1 - 0.05 * frequency), X, y

    dist, X, y = portfolio(rows)
    if calibration_rows:
        dist = qr.GlobalRecalibrator().fit(*portfolio(calibration_rows)[::2]).predict_dist(dist)
    clusters = households and np.arange(households).repeat(rows // households)
    return qr.diagnose(dist, X, y, clusters=clusters)


def policies(rng: Rng, too_high: float = 1.0, regions: int = 12, amounts: bool = False) -> Any:
    """A tenth of 30,000 policies claim. The forecast is `too_high` in the first `regions`."""
    X, mean = draw(rng, 30_000, 2)
    region = rng.integers(12, size=len(X))
    X["region"] = pd.Categorical(region)
    rate = 0.1 * np.exp(mean / 4)
    predicted = rate * np.where(region < regions, too_high, 1)
    if not amounts:
        return qr.diagnose(qr.Poisson(mean=predicted), X, rng.poisson(rate))
    y = (rng.random(len(X)) < rate) * rng.lognormal(7, 1.5, len(X))
    return qr.diagnose(qr.ZeroInflated(qr.LogNormal(meanlog=7, sdlog=1.5), 1 - predicted), X, y)


def extra_zeros(rng: Rng, share: float) -> Any:
    """A Poisson forecast with the right mean, where this `share` of the counts is set to 0."""
    X, mean = draw(rng, 1500)
    rate = 2 * np.exp(mean / 4)
    y = rng.poisson(rate / (1 - share)) * (rng.random(len(X)) > share)
    return qr.diagnose(qr.Poisson(mean=rate), X, y)


def skewed(rng: Rng, rows: int, sdlog: float) -> Any:
    X, mean = draw(rng, rows)
    return qr.diagnose(qr.LogNormal(meanlog=mean, sdlog=sdlog), X, rng.lognormal(mean, sdlog))


def step(X: Any, noise: Any, size: float = 0.3) -> Any:
    return noise + size * np.sign(X["x0"])


def drift(X: Any, noise: Any) -> Any:
    return noise + np.linspace(-1, 1, len(X))


def one_shop(X: Any, noise: Any) -> Any:
    return noise + 1.0 * (X["shop"] == 7)


def every_shop(X: Any, noise: Any) -> Any:
    return noise + np.where(X["shop"].cat.codes % 2, 0.7, -0.7)


def split_sd(X: Any, noise: Any) -> Any:
    return noise * np.where(X["x0"] > 0, 1.25, 0.78)


def corner(X: Any, noise: Any) -> Any:
    return noise + 1.0 * ((X["x2"] > 0.5) & (X["x3"] > 0.5))


#: Each case's simulation, and the feature that a finding must name, if there is a fault.
CASES: dict[str, tuple[Callable[[Rng], Any], str | None]] = {
    "right, 1,500 rows": (partial(normal, errors=right), None),
    "right, 100 rows": (partial(normal, errors=right, rows=100), None),
    "right, weighted": (partial(normal, errors=right, weighted=True), None),
    "right, Poisson": (counts, None),
    "sd 1.25 and 0.78 on halves of x0": (partial(normal, errors=split_sd), "x0"),
    "the same, recalibrated globally on 100 rows": (
        partial(
            recalibrated,
            recalibrator=qr.GlobalRecalibrator(),
            errors=split_sd,
            calibration_rows=100,
            test_rows=1500,
        ),
        "x0",
    ),
    "bias of 1 sd in a corner": (partial(normal, errors=corner), "x2"),
} | {
    f"{name}, {n} calibration and {m:,} test rows": (
        partial(recalibrated, recalibrator=method, errors=right, calibration_rows=n, test_rows=m),
        None,
    )
    for name, method in {
        "global": qr.GlobalRecalibrator(),
        "local": qr.LocalRecalibrator(),
        "local 10%": qr.LocalRecalibrator(fraction=0.1),
        "auto": qr.AutoRecalibrator(),
    }.items()
    for n, m in [(100, 1500), (500, 10_000)]
}


_DECLARED = partial(clustered, traits=0, declared=True)
_THRICE = np.arange(500).repeat(3)
_LARGE_STEP = partial(step, size=0.7)
_RIGHT_AND_DEPENDENT = {
    "100 clusters of 20, declared": _DECLARED,
    "5 clusters of 300, declared": partial(_DECLARED, sizes=[300] * 5),
    "one cluster of 1,000 and 100 of 5, declared": partial(_DECLARED, sizes=[1000] + [5] * 100),
    "100 units of 20": clustered,
    "100 units of 20, correlation 0.1": partial(clustered, correlation=0.1),
    "100 units of 20, one trait": partial(clustered, traits=1),
    "100 units of 20, by age and sex": visits,
    "10 units of 150": partial(clustered, sizes=[150] * 10),
    "500 units of 3, correlation 0.9": partial(clustered, sizes=[3] * 500, correlation=0.9),
    "each row thrice": partial(repeated, rows=_THRICE),
    "1,500 rows resampled from 500": lambda rng: repeated(rng, rng.integers(500, size=1500)),
    "AR(0.5)": partial(serial, memory=0.5),
    "AR(0.9)": partial(serial, memory=0.9),
    "AR(0.99)": partial(serial, memory=0.99),
    "AR(0.9), 300 rows": partial(serial, memory=0.9, rows=300),
    "AR(0.9), declared": partial(serial, memory=0.9, declared=True),
    "30 series of 100 days, declared": panel,
}
_WRONG_AND_DEPENDENT = {
    "100 clusters of 20, declared, bias ±0.3": (partial(_DECLARED, errors=step), "x0"),
    "100 units of 20, bias ±0.7": (partial(clustered, errors=_LARGE_STEP), "x0"),
    "each row thrice, bias ±0.7": (lambda rng: repeated(rng, _THRICE, _LARGE_STEP), "x0"),
    "AR(0.5), bias ±0.3": (partial(serial, memory=0.5, errors=step), "x0"),
    "AR(0.9), bias ±0.7": (partial(serial, memory=0.9, errors=_LARGE_STEP), "x0"),
    "AR(0.5), drift": (partial(serial, memory=0.5, errors=drift), "day"),
    "independent, time declared, drift": (
        partial(serial, memory=0, declared=True, errors=drift),
        "day",
    ),
}
CASES |= {f"dependent, right: {name}": (run, None) for name, run in _RIGHT_AND_DEPENDENT.items()}
CASES |= {f"dependent, wrong: {name}": case for name, case in _WRONG_AND_DEPENDENT.items()}
CASES |= {
    f"totals: {name}": (partial(claims, **options), None)
    for name, options in {
        "right": {},
        "right, log-normal sd 2.5": {"spread": 2.5},
        "right, 50 clusters with one size each": {"households": 50},
        "right, recalibrated on 2,000 rows": {"calibration_rows": 2000, "rows": 10_000},
        "sizes × 0.6": {"size": 0.6},
        "sizes × 0.72, 10,000 rows": {"size": 0.72, "rows": 10_000},
        "frequency × 0.6": {"frequency": 0.6},
    }.items()
}
CASES |= {
    "totals: right, log-normal, 100 rows": (partial(skewed, rows=100, sdlog=1), None),
    "totals: right, log-normal, 3,000 rows": (partial(skewed, rows=3000, sdlog=2), None),
    "totals: right, counts of claims": (policies, None),
    "totals: counts × 0.84": (partial(policies, too_high=0.84), None),
    "totals: counts × 1.5 in three regions": (partial(policies, too_high=1.5, regions=3), "region"),
    "totals: amounts × 1.5 in three regions": (
        partial(policies, too_high=1.5, regions=3, amounts=True),
        "region",
    ),
    "counts with 5% extra zeros": (partial(extra_zeros, share=0.05), None),
}
CASES |= {
    f"sorted by {by or 'nothing'}: {name}": (partial(arranged, by=by, errors=errors), feature)
    for name, errors, feature, orders in [
        ("right", right, None, ["y", "x0"]),
        ("bias ±0.3", step, "x0", [None, "y", "x0", "prediction"]),
        ("one shop", one_shop, "shop", [None, "shop"]),
        ("every shop", every_shop, "shop", [None, "shop"]),
    ]
    for by in orders
}


def rates(case: str, runs: int) -> tuple[float, float]:
    """The shares of runs with a finding, which names any faulty feature, and with no verdict."""
    simulate, feature = CASES[case]
    found = [simulate(np.random.default_rng(seed)) for seed in range(runs)]
    alarms = [each.findings["where"].str.contains(feature or "").any() for each in found]
    return float(np.mean(alarms)), float(np.mean([each.calibrated is None for each in found]))


class Monitored(NamedTuple):
    """A standard normal forecast of one or more series, whose errors may change for a spell."""

    #: Standard normal errors of a given shape, with time along the last axis.
    noise: Callable[[Rng, Any], Any]
    times: int = 730
    series: int = 1
    #: The spell's first time, and the first time after it if it ends.
    start: int | None = None
    stop: int | None = None
    jump: float = 0
    factor: float = 1
    ramp: float = 0

    def diagnose(self, rng: Rng) -> Any:
        errors = self.noise(rng, (self.series, self.times))
        if self.start is not None:
            spell = errors[:, self.start : self.stop]
            spell *= self.factor
            spell += self.jump + np.linspace(0, self.ramp, spell.shape[1])
        series, day = np.indices(errors.shape).reshape(2, -1)
        X, mean = draw(rng, errors.size, 2)
        clusters = series if self.series > 1 else None
        forecast = qr.Normal(mean=mean, sd=1)
        return qr.diagnose(forecast, X, mean + errors.ravel(), time=day, clusters=clusters)


def arma(ar: Sequence[float] = (), ma: Sequence[float] = ()) -> Callable[[Rng, Any], Any]:
    """A stationary process with these coefficients and a variance of 1."""
    burn_in = 2000
    coefficients = np.append(1, ma), np.append(1, np.negative(ar))
    sd = np.linalg.norm(lfilter(*coefficients, np.arange(burn_in) == 0))

    def noise(rng: Rng, shape: Any) -> Any:
        shocks = rng.normal(size=(shape[0], burn_in + shape[1]))
        return lfilter(*coefficients, shocks)[:, burn_in:] / sd

    return noise


def common(share: float, memory: float) -> Callable[[Rng, Any], Any]:
    """An autoregression that all series have in common is this `share` of their variance."""

    def noise(rng: Rng, shape: Any) -> Any:
        shared = autoregression(rng, memory, shape[1])
        return np.sqrt(share) * shared + np.sqrt(1 - share) * rng.normal(size=shape)

    return noise


def after_spell(length: int, size: float) -> Callable[[Rng, Any], Any]:
    """Independent errors, with a bias that began at time 200."""

    def noise(rng: Rng, shape: Any) -> Any:
        errors = rng.normal(size=shape)
        errors[:, 200 : 200 + length] += size
        return errors

    return noise


_WHITE = arma()
DRIFTS = {
    "right": Monitored(_WHITE),
    "right, 60 times": Monitored(_WHITE, 60),
    "right, AR(0.5)": Monitored(arma([0.5])),
    "right, AR(0.8)": Monitored(arma([0.8])),
    "right, AR(0.8), 100 times": Monitored(arma([0.8]), 100),
    "right, AR(0.95)": Monitored(arma([0.95])),
    "right, AR(0.99)": Monitored(arma([0.99])),
    "right, AR(−0.5)": Monitored(arma([-0.5])),
    "right, AR(2)": Monitored(arma([0.4, 0.5])),
    "right, weekly AR(0.7)": Monitored(arma([0] * 6 + [0.7])),
    "right, 12 steps ahead": Monitored(arma(ma=[1] * 11)),
    "right, AR(0.95) in noise": Monitored(common(0.3, 0.95)),
    "right, 30 series that share AR(0.8)": Monitored(common(0.3, 0.8), 100, 30),
    "right, 200 series that share AR(0.5), 12 times": Monitored(common(0.2, 0.5), 12, 200),
    "always too low by 1 sd, AR(0.8)": Monitored(arma([0.8]), start=0, jump=1),
    "always Student's t with 3 degrees of freedom": Monitored(
        lambda rng, shape: rng.standard_t(3, shape), start=0
    ),
    "always too narrow by half": Monitored(_WHITE, start=0, factor=2),
    "the last 5 miss by 5 sd": Monitored(_WHITE, start=725, jump=5),
    "the last 20 miss by 3 sd": Monitored(_WHITE, start=710, jump=3),
    "the last 30 miss by 5 sd": Monitored(_WHITE, start=700, jump=-5),
    "the last 60 miss by 1.5 sd": Monitored(_WHITE, start=670, jump=1.5),
    "the last 20 miss by 3 sd, AR(0.5)": Monitored(arma([0.5]), start=710, jump=3),
    "the last 30 miss by 5 sd, AR(0.8)": Monitored(arma([0.8]), start=700, jump=5),
    "the last 20 miss by 3 sd, AR(0.7)": Monitored(arma([0.7]), start=710, jump=3),
    "the last 30 miss by 5 sd, AR(0.95)": Monitored(arma([0.95]), start=700, jump=5),
    "the last 7 of 30 miss by 5 sd": Monitored(_WHITE, 30, start=23, jump=5),
    "the last 30 have 3 times the spread": Monitored(_WHITE, start=700, factor=3),
    "the last 10 of 60 miss by 3 sd": Monitored(_WHITE, 60, start=50, jump=3),
    "the last 3 miss by 1 sd, 30 series": Monitored(_WHITE, 100, 30, start=97, jump=1),
    "the last 2 of 12 miss by 1 sd, 200 series": Monitored(_WHITE, 12, 200, start=10, jump=1),
    "the last 20 miss by 3 sd, as 20 did before": Monitored(after_spell(20, 3), start=710, jump=3),
    "the last 20 miss by 3 sd, after 150 at −1": Monitored(after_spell(150, -1), start=710, jump=3),
    "the last 60 miss by 1.5 sd, after 150 at 1": Monitored(
        after_spell(150, 1), start=670, jump=1.5
    ),
    "a spell of 150 at 1 sd": Monitored(_WHITE, start=300, stop=450, jump=1),
    "a spell of 150 at 3 sd, AR(0.8)": Monitored(arma([0.8]), start=300, stop=450, jump=-3),
    "a jump of 0.5 sd": Monitored(_WHITE, 1500, start=1000, jump=0.5),
    "the spread × 1.5": Monitored(_WHITE, 1500, start=1000, factor=1.5),
    "a ramp to 1.5 sd": Monitored(_WHITE, 1500, start=1000, ramp=1.5),
    "a ramp to 5 sd": Monitored(_WHITE, start=400, ramp=5),
    "a ramp to 2 sd from the start": Monitored(_WHITE, start=1, ramp=2),
    "a jump of 1 sd, AR(0.8)": Monitored(arma([0.8]), 1500, start=1000, jump=1),
}


def report_faults(runs: int, only: str) -> None:
    for case in CASES:
        if only in case:
            alarms, undecided = rates(case, runs)
            print(f"{case:65} found {alarms:6.1%}, undecided {undecided:6.1%}", flush=True)


def report_drifts(runs: int, only: str) -> None:
    for name, case in DRIFTS.items():
        if only not in name:
            continue
        found = [case.diagnose(np.random.default_rng(seed)) for seed in range(runs)]
        wrong = np.mean([each.calibrated is False for each in found])
        dated = [each for each in found if each.drift is not None]
        line = f"{name:48} not calibrated {wrong:6.1%}, dated {len(dated) / runs:6.1%}"
        if dated and case.start:
            error = np.median([abs(each.drift - case.start) for each in dated])
            ended = np.mean([each.drift_end is not None for each in dated])
            line += f", median error {error:3.0f}, said to have ended {ended:4.0%}"
        print(line, flush=True)


def time_large_table() -> None:
    rng = np.random.default_rng(0)
    X, mean = draw(rng, 100_000, 20)
    y = mean + split_sd(X, rng.normal(size=len(X)))
    start = time.perf_counter()
    diagnosis = qr.diagnose(qr.Normal(mean=mean, sd=1), X, y)
    print(f"100,000 rows × 20 features: {time.perf_counter() - start:.2f} s")
    print(f"report: {len(diagnosis.to_html().encode()) / 1e6:.2f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    parser.add_argument("--time", action="store_true", help="time one large table instead")
    parser.add_argument("--drift", action="store_true", help="look for drift in time instead")
    parser.add_argument("--quick", action="store_true", help="run every case of both kinds twice")
    options = parser.parse_args()
    if options.time:
        time_large_table()
    elif options.quick:
        report_faults(2, options.only)
        report_drifts(2, options.only)
    elif options.drift:
        report_drifts(options.runs, options.only)
    else:
        report_faults(options.runs, options.only)
