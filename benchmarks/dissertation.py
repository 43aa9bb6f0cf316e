"""Sections 3.1 and 5 of Torres (2023) over several random splits, beside the printed figures."""

from collections import defaultdict

import numpy as np
import statsmodels.formula.api as smf
from timing import print_table

import quantrecal as qr

SEEDS = range(10)


def quadratic(seed):
    X, y, truth = qr.datasets.simulate_quadratic(100_000, seed)
    rows = X.assign(y=y)
    train, calibration, test = rows[:80_000], rows[80_000:90_000], rows[90_000:]
    truth, y, scale = truth[90_000:], test["y"], calibration["y"].abs().mean()
    fit = smf.ols("y ~ x", train).fit()
    model = qr.recalibrate(fit, calibration, "y", qr.LocalRecalibrator(fraction=0.1))
    linear, local = model.base_dist(test), model.predict_dist(test)
    mse = [np.mean((dist.mean() - truth.mean()) ** 2) for dist in (linear, local)]
    smis = [qr.smis(y, dist, scale=scale) for dist in (linear, local, truth)]
    return {
        ("linear: Frosini's B", "2.1851", ".2f"): qr.frosini_test(qr.pit(y, linear)).statistic,
        ("linear: MSE", "14,498", ",.0f"): mse[0],
        ("linear: KL", "0.815 or 0.762", ".3f"): qr.kl_divergence(truth, linear).mean(),
        ("linear: sMIS", "2.717", ".3f"): smis[0],
        ("local, 10%: MSE", "361.6", ".0f"): mse[1],
        ("local, 10%: KL", "0.129", ".4f"): qr.kl_divergence(truth, local).mean(),
        ("local, 10%: coverage", "94.94%", ".1%"): qr.coverage(y, local),
        ("local, 10%: sMIS", "2.017", ".3f"): smis[1],
        ("local, 10%: sMIS ÷ the true model's", "", ".4f"): smis[1] / smis[2],
    }


def diamonds(seed):
    train, calibration, test = qr.datasets.split_diamonds(seed)
    fit, y = qr.datasets.fit_diamonds_glm(train), test["price"]

    def scores(dist):
        smis = qr.smis(y, dist, scale=calibration["price"].mean())
        return np.mean((y - dist.mean()) ** 2), smis, qr.coverage(y, dist)

    glm = scores(qr.predict_dist(fit, test))
    local, default = (
        scores(qr.recalibrate(fit, calibration, "price", method).predict_dist(test))
        for method in (qr.LocalRecalibrator(fraction=0.2), None)
    )
    return {
        ("GLM: dispersion", "0.0232", ".4f"): fit.scale,
        ("GLM: MSE", "758,079", ",.0f"): glm[0],
        ("GLM: sMIS", "0.7473", ".4f"): glm[1],
        ("GLM: coverage", "97.4%", ".1%"): glm[2],
        ("local, 20%: MSE ÷ the GLM's", "0.882", ".3f"): local[0] / glm[0],
        ("local, 20%: sMIS ÷ the GLM's", "0.909", ".3f"): local[1] / glm[1],
        ("local, 20%: coverage", "97.3%", ".1%"): local[2],
        ("default: MSE ÷ the GLM's", "0.858 (its network)", ".3f"): default[0] / glm[0],
        ("default: sMIS ÷ the GLM's", "0.890 (its network)", ".3f"): default[1] / glm[1],
        ("default: coverage", "97.2% (its network)", ".1%"): default[2],
    }


def over_seeds(experiment):
    figures = defaultdict(list)
    for seed in SEEDS:
        for key, value in experiment(seed).items():
            figures[key].append(value)
    for (name, printed, form), v in figures.items():
        yield name, printed, f"{np.mean(v):{form}}", f"{min(v):{form}} to {max(v):{form}}"


if __name__ == "__main__":
    header = ["figure", "printed", "our mean", "our range"]
    print_table("Section 3.1", header, over_seeds(quadratic))
    print_table("Chapter 5", header, over_seeds(diamonds))
