"""Every kind of call beside its fastest peer, on few rows and on many."""

from functools import partial

import crepes
import numpy as np
import pandas as pd
import polars as pl
from baseline import Baseline, radius_summary
from scipy import stats
from timing import Problem, best_time, duration, print_table

import quantrecal as qr

SIZES = (100, 50_000)


def families(rows):
    """Each family, ours and SciPy's."""
    m, s = np.random.default_rng(0).uniform([[1], [0.5]], [[20], [3]], (2, rows))
    return {
        "Normal": (lambda: qr.Normal(mean=m, sd=s), stats.norm(m, s)),
        "Gamma": (lambda: qr.Gamma(mean=m, shape=7), stats.gamma(7, scale=m / 7)),
        "Gamma, a shape a row": (lambda: qr.Gamma(mean=m, shape=s), stats.gamma(s, scale=m / s)),
        "LogNormal": (lambda: qr.LogNormal(meanlog=s, sdlog=0.5), stats.lognorm(0.5, 0, np.exp(s))),
        "StudentT": (lambda: qr.StudentT(loc=m, scale=s, df=6), stats.t(6, m, s)),
        "InverseGaussian": (
            lambda: qr.InverseGaussian(mean=m, dispersion=0.1),
            stats.invgauss(m / 10, scale=10),
        ),
        "Poisson": (lambda: qr.Poisson(mean=m), stats.poisson(m)),
        "NegativeBinomial": (
            lambda: qr.NegativeBinomial(mean=m, size=3),
            stats.nbinom(3, 3 / (3 + m)),
        ),
        "Binomial": (lambda: qr.Binomial(trials=30, prob=m / 21), stats.binom(30, m / 21)),
    }


def ratio(ours, theirs, budget=0.05):
    return best_time(theirs, budget)[1] / best_time(ours, budget)[1]


def family_ratios(make, peer):
    """Ours is built inside the timing, since it keeps its moments. SciPy's is frozen outside."""
    y = peer.rvs(random_state=(rng := np.random.default_rng(0)))
    log_density = peer.logpmf if hasattr(peer, "logpmf") else peer.logpdf
    np.testing.assert_allclose(make().cdf(y), peer.cdf(y), rtol=1e-7)
    return [
        ratio(lambda: make().cdf(y), lambda: peer.cdf(y)),
        ratio(lambda: make().ppf(0.975), lambda: peer.ppf(0.975)),
        ratio(lambda: make().logpdf(y), lambda: log_density(y)),
        ratio(lambda: (dist := make()).mean() + dist.var(), peer.stats),
        ratio(lambda: make().sample(10, rng), lambda: peer.rvs((10, len(y)), random_state=rng)),
    ]


def family_rows():
    for name in families(1):
        small, large = (family_ratios(*families(rows)[name]) for rows in SIZES)
        yield name, *(f"{a:.1f}, {b:.1f}" for a, b in zip(small, large, strict=True))


def jobs(rows):
    """Each job's name, its peer's name, and the two ways to do it."""
    problem, rng = Problem.make(max(500, rows // 5), rows, 3), np.random.default_rng(0)
    mean, y, features, new_mean, new = problem
    draws = rng.normal(size=(max(100, rows // 5), 1000))
    k = len(y) // 20

    def pipeline():
        return Baseline("cKDTree", k, mean, 1, y, features).summary(new_mean, 1, new)

    def predictive_system():
        fitted = crepes.ConformalPredictiveSystem().fit(y - mean)
        return fitted.predict_int(new_mean, confidence=0.95)

    def pooled(**options):
        return lambda: problem.predict(problem.fit(qr.GlobalRecalibrator(**options))).interval()

    def through(frame):
        old, fresh = (frame(dict(zip("abc", part.T, strict=True))) for part in (features, new))
        method = qr.LocalRecalibrator(k)
        fit = partial(qr.recalibrate, lambda X: X["a"], old, y, method, features=list("abc"))
        return lambda: fit().predict_interval(fresh)

    yield "global, guaranteed interval", "crepes", pooled(guarantee=True), predictive_system
    yield "global, smooth interval", "crepes", pooled(), predictive_system
    yield "local, `smooth=False`", "baseline", lambda: problem.summary(k, smooth=False), pipeline
    yield 'local, `n_neighbors="auto"`', "baseline, k given", problem.summary, pipeline
    yield (
        "local, by radius",
        "`cKDTree`",
        lambda: problem.summary(radius=0.8),
        lambda: radius_summary(0.8, y - mean, features, new),
    )
    yield "local, pandas in and out", "baseline", through(pd.DataFrame), pipeline
    yield "local, polars in and out", "baseline", through(pl.DataFrame), pipeline
    yield (
        "`Empirical`, 1,000 draws: summary",
        "NumPy",
        lambda: qr.Empirical(draws).summary(),
        lambda: (draws.mean(1), draws.std(1), np.quantile(draws, [0.025, 0.975], axis=1)),
    )


def job_rows():
    for small, large in zip(*map(jobs, SIZES), strict=True):
        times = [[best_time(way, 0.2)[1] for way in job[2:]] for job in (small, large)]
        yield *small[:2], *(f"{duration(ours)}, {theirs / ours:.1f}×" for ours, theirs in times)


def recalibrated_rows(rows=20_000):
    """Calls that no peer has, on each family's locally recalibrated distributions."""
    features = np.random.default_rng(0).uniform(size=rows)
    bases = {name: make() for name, (make, _) in families(rows).items()}
    bases["Tweedie"] = qr.Tweedie(mean=bases["Poisson"].mean(), dispersion=2, power=1.5)
    for name, base in bases.items():
        y = base.sample(1, 0)[:, 0]
        dist = qr.LocalRecalibrator(500).fit(base, y, features).predict_dist(base, features)
        calls = [
            lambda d=dist, y=y: d.cdf(y),
            dist.interval,
            lambda d=dist, y=y: d.logpdf(y),
            dist.moments,
            lambda d=dist, y=y: qr.crps(y, d),
        ]
        yield name, *(duration(best_time(call, 0.05)[1] / rows * 1000) for call in calls)


def main():
    title = f"Families: SciPy's time over ours, on {SIZES[0]} and on {SIZES[1]:,} rows"
    print_table(title, ["family", "cdf", "ppf", "logpdf", "moments", "sample"], family_rows())
    header = ["job", "peer", *(f"{rows:,} new rows" for rows in SIZES)]
    print_table("Other jobs: our time, and the peer's over ours", header, job_rows())
    header = ["base", "cdf", "interval", "logpdf", "moments", "CRPS"]
    print_table("Recalibrated distributions: time for 1,000 rows", header, recalibrated_rows())


if __name__ == "__main__":
    main()
