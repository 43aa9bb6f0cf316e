"""Our scores beside scoringrules', from the same parameters: python benchmarks/scores.py"""

import argparse

import numpy as np
import scoringrules as sr
from timing import best_time, duration, print_table

import quantrecal as qr


def cases(rows):
    """Each score's name, and our way and theirs to it. Ours include building the distribution."""
    rng = np.random.default_rng(0)
    mean, sd = rng.uniform(1, 20, rows), rng.uniform(0.5, 1.5, rows)
    y, k, draws = rng.gamma(4, mean / 4), rng.poisson(mean), rng.gamma(4, 2, (rows, 50))
    hits, trials = rng.binomial(10, mean / 21), np.full(rows, 10)
    families = {
        "normal": (y, lambda: qr.Normal(mean=mean, sd=sd), (mean, sd), {}),
        "lognormal": (y, lambda: qr.LogNormal(meanlog=sd, sdlog=sd), (sd, sd), {}),
        "gamma": (y, lambda: qr.Gamma(mean=mean, shape=4), (4.0,), {"scale": mean / 4}),
        "t": (y, lambda: qr.StudentT(loc=mean, scale=sd, df=5), (5.0, mean, sd), {}),
        "poisson": (k, lambda: qr.Poisson(mean=mean), (mean,), {}),
        "negbinom": (k, lambda: qr.NegativeBinomial(mean=mean, size=3), (3.0,), {"mu": mean}),
        "binomial": (hits, lambda: qr.Binomial(trials=10, prob=mean / 21), (trials, mean / 21), {}),
    }
    for prefix, score in (("crps", qr.crps), ("logs", qr.log_score)):
        for name, (outcome, make, arguments, keywords) in families.items():
            peer = getattr(sr, f"{prefix}_{name}")
            yield (
                f"{score.__name__}, {name}",
                lambda score=score, y=outcome, make=make: score(y, make()),
                lambda peer=peer, y=outcome, a=arguments, k=keywords: peer(y, *a, **k),
            )
    yield (
        "crps, 50 draws",
        lambda: qr.crps(y, qr.Empirical(draws)),
        lambda: sr.crps_ensemble(y, draws, estimator="qd"),
    )


def measure(name, ours, theirs, budget):
    (found, time), (expected, peer_time) = best_time(ours, budget), best_time(theirs, budget)
    # scoringrules takes the log of a density, which underflows far in the tails.
    usable = abs(expected) < 500
    np.testing.assert_allclose(found[usable], expected[usable], rtol=1e-5, atol=1e-8, err_msg=name)
    return name, duration(time), duration(peer_time), f"{peer_time / time:.1f}×"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--budget", type=float, default=0.5, help="seconds for each timing")
    options = parser.parse_args()
    print_table(
        f"Scores of {options.rows:,} rows",
        ["score", "quantrecal", "scoringrules", "speed-up"],
        (measure(*case, options.budget) for case in cases(options.rows)),
    )
