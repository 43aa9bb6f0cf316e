import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import NotFittedError

import quantrecal as qr
from quantrecal.corrections.refined import coarse
from quantrecal.sample import splits

PROBS = [0.025, 0.5, 0.975]
ROWS = 300


def fit(*args, **keywords):
    return qr.AutoRecalibrator(n_jobs=1).fit(*args, **keywords)


def line(x, shift=0, sd=380):
    """A biased base with a constant sd for the quadratic problem."""
    return qr.Normal(mean=110 * x - 460 + shift, sd=sd)


def quadratic(rows, rng):
    X, y, truth = qr.datasets.simulate_quadratic(rows, rng)
    return X["x"].to_numpy(), y, truth


def coverage(dist, truth):
    lower, upper = dist.interval()
    return np.mean(truth.cdf(upper) - truth.cdf(lower))


def excess(dist, truth):
    """The interval score over the truth's, less 1."""
    draws = truth.sample(20, 0).T
    new, best = (np.mean([qr.interval_score(y, d) for y in draws]) for d in (dist, truth))
    return new / best - 1


X_KNOWN, Y_KNOWN, _ = quadratic(ROWS, 0)
X_NEW, _, TRUTH = quadratic(300, 1)


@pytest.fixture(scope="module")
def fitted():
    return fit(line(X_KNOWN), Y_KNOWN, X_KNOWN)


def quantiles(fitted):
    return fitted.predict_dist(line(X_NEW), X_NEW).quantiles(PROBS)


class TestQuality:
    @pytest.mark.parametrize(("rows", "runs"), [(15, 300), (40, 60), (400, 24)])
    def test_small_samples_cover_on_average(self, rows, runs):
        samples = (quadratic(rows, seed) for seed in range(runs))
        dists = (fit(line(x), y, x).predict_dist(line(X_NEW), X_NEW) for x, y, _ in samples)
        assert 0.94 <= np.mean([coverage(dist, TRUTH) for dist in dists]) <= 0.98

    def test_a_dozen_rows_get_the_global_method_if_the_base_is_plainly_wrong(self):
        x, y, _ = quadratic(12, 0)
        base, new = line(x, shift=3000), line(X_NEW, shift=3000)
        expected = qr.GlobalRecalibrator().fit(base, y).predict_dist(new)
        found = fit(base, y, x).predict_dist(new, X_NEW)
        assert_allclose(found.quantiles(PROBS), expected.quantiles(PROBS), atol=1e-6)

    @pytest.mark.parametrize(("rows", "groups"), [(15, None), (45, np.arange(45) // 15)])
    def test_few_rows_cost_a_right_base_far_less_than_the_global_method_does(self, rows, groups):
        truth, costs = qr.Normal(mean=0, sd=1), []
        new = truth.quantiles((np.arange(400) + 0.5) / 400)[0]
        for rng in map(np.random.default_rng, range(100)):
            y = rng.normal(size=rows)
            if groups is not None:
                y = (y + rng.normal(size=3)[groups]) / np.sqrt(2)
            methods = qr.AutoRecalibrator(), qr.GlobalRecalibrator()
            dists = [each.fit(truth, y, groups=groups).predict_dist(truth) for each in methods]
            costs.append([qr.interval_score(new, dist).mean() for dist in dists])
        default, whole = np.mean(costs, axis=0) - qr.interval_score(new, truth).mean()
        assert default < 0.55 * whole

    @pytest.mark.parametrize("times", [1.3, 2, 10])
    def test_few_rows_still_mend_a_base_that_is_too_narrow(self, times):
        base, truth = qr.Normal(mean=0, sd=1), qr.Normal(mean=0, sd=times)
        dists = (fit(base, y).predict_dist(base) for y in truth.sample(200 * 15, 0).reshape(-1, 15))
        assert np.mean([coverage(dist, truth) for dist in dists]) > 0.935

    def test_a_right_base_is_left_alone(self):
        samples = (quadratic(400, seed) for seed in range(6))
        fits = [fit(truth, y, x) for x, y, truth in samples]
        assert np.mean([excess(f.predict_dist(TRUTH, X_NEW), TRUTH) for f in fits]) < 0.02
        assert sum("left as it is" in repr(f) for f in fits) >= 3

    @pytest.mark.parametrize("wrong", [{}, {"sd": 3.8}, {"sd": 38_000}, {"shift": 19_000}], ids=str)
    def test_a_wrong_base_is_repaired_even_with_no_features(self, wrong):
        dist = fit(line(X_KNOWN, **wrong), Y_KNOWN).predict_dist(line(X_NEW, **wrong))
        assert excess(dist, TRUTH) < 0.12 < 0.3 < excess(line(X_NEW), TRUTH)

    @pytest.mark.parametrize("sds", [9, 1e30])
    def test_one_wild_row_hardly_matters(self, fitted, sds):
        y = Y_KNOWN + 380 * sds * (np.arange(ROWS) == 7)
        clean, wild = (
            f.predict_dist(line(X_NEW), X_NEW) for f in (fitted, fit(line(X_KNOWN), y, X_KNOWN))
        )
        assert np.mean(abs(wild.mean() - clean.mean()) / clean.std()) < 0.1
        assert np.mean(abs(np.log(wild.std() / clean.std()))) < 0.15

    def test_categories_gaps_and_idle_columns(self):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(1200, 6))).add_prefix("idle")
        frame["kind"] = rng.choice(["a", "b", "c"], 1200)
        frame["gappy"] = np.where(rng.random(1200) < 0.4, np.nan, 1.0)
        frame["empty"] = np.nan
        truth = qr.Normal(mean=4 * (frame["kind"] == "b"), sd=1 + 2 * frame["gappy"].isna())
        y, base = truth.sample(1, rng)[:, 0], qr.Normal(mean=0, sd=1)
        dist = fit(base, y[:900], frame[:900]).predict_dist(base, frame[900:].iloc[:, ::-1])
        assert excess(dist, truth[900:]) < 0.08

    def test_weights_choose_the_population(self):
        rng, base = np.random.default_rng(0), qr.Normal(mean=0, sd=1)
        x, wanted = rng.random(600), np.arange(600) % 2
        fitted = fit(base, rng.normal(5 * wanted + 6 * x), x, np.where(wanted, 1, 1e-4))
        assert_allclose(fitted.predict_dist(base, [0.2, 0.8]).mean(), [6.2, 9.8], atol=0.4)

    def test_a_large_table_is_validated_on_one_fold(self, monkeypatch):
        monkeypatch.setattr(splits, "_MOST_VALIDATED", 500)
        x, y, _ = quadratic(2000, 0)
        fitted = fit(line(x), y, x)
        assert len(coarse(fitted.fitted_.correction).model.location.processes) == 1
        assert excess(fitted.predict_dist(line(X_NEW), X_NEW), TRUTH) < 0.08

    @pytest.mark.parametrize("y", [0 * X_KNOWN, X_KNOWN, 1.0 * (X_KNOWN > 9)])
    def test_a_response_with_no_noise(self, y):
        base = qr.Normal(mean=0, sd=1)
        dist = fit(base, y, X_KNOWN).predict_dist(base, X_KNOWN)
        assert np.median(abs(dist.mean() - y)) < 0.02
        assert np.isfinite(dist.logpdf(y)).all()


class Logistic(qr.Distribution):
    def __init__(self, centre):
        self.centre = centre

    def __len__(self):
        return len(self.centre)

    def __getitem__(self, rows):
        return Logistic(self.centre[rows])

    def cdf(self, y):
        return expit((y - self.centre) / 3)


BASES = {
    "gamma": lambda mean: qr.Gamma(mean=mean, shape=8),
    "poisson": lambda mean: qr.Poisson(mean=mean),
    "censored": lambda mean: qr.Censored(qr.Normal(mean=mean, sd=3), low=4, high=14),
    "empirical": lambda mean: qr.Empirical(mean[:, None] + np.linspace(-4, 4, 15)),
    "cdf only": Logistic,
}


@pytest.mark.parametrize("family", BASES.values(), ids=BASES)
def test_any_base_learns_a_feature_and_keeps_its_support(family):
    rng = np.random.default_rng(0)
    x = rng.random(800)
    truth, base = family(4 + 10 * x), family(rng.uniform(8, 9, 800))
    y = truth.sample(1, rng)[:, 0]
    dist = fit(base[:600], y[:600], x[:600]).predict_dist(base[600:], x[600:])
    assert np.mean(abs(dist.mean() - truth[600:].mean())) < 0.6
    assert_array_equal(dist.quantiles([0, 1]), base[600:].quantiles([0, 1]))
    assert not base.is_count or (dist.quantiles(PROBS) % 1 == 0).all()


class TestInvariance:
    def test_row_order(self, fitted):
        x, y = X_KNOWN[::-1], Y_KNOWN[::-1]
        assert_array_equal(quantiles(fit(line(x), y, x)), quantiles(fitted))

    def test_batch(self, fitted):
        alone = fitted.predict_dist(line(X_NEW[5:6]), X_NEW[5:6]).quantiles(PROBS)
        assert_allclose(alone, quantiles(fitted)[5:6])
        assert len(fitted.predict_dist(line(X_NEW[:0]), X_NEW[:0])) == 0

    def test_units(self, fitted):
        def base(x):
            return qr.Normal(mean=line(x).mean() / 7e5 + 3, sd=380 / 7e5)

        other = fit(base(X_KNOWN), Y_KNOWN / 7e5 + 3, 1e6 * X_KNOWN - 41)
        found = other.predict_dist(base(X_NEW), 1e6 * X_NEW - 41).quantiles(PROBS)
        assert_allclose((found - 3) * 7e5, quantiles(fitted), atol=0.01)

    def test_scale_of_the_weights(self):
        weights = np.random.default_rng(0).uniform(1, 3, ROWS)
        fits = (fit(line(X_KNOWN), Y_KNOWN, X_KNOWN, c * weights) for c in (1, 1e-7))
        assert_allclose(*map(quantiles, fits))

    def test_threads_ours_and_the_callers(self, fitted, capfd):
        def run(n_jobs):
            method = qr.AutoRecalibrator(n_jobs=n_jobs)
            return quantiles(method.fit(line(X_KNOWN), Y_KNOWN, X_KNOWN))

        with ThreadPoolExecutor(2) as pool:
            for found in pool.map(run, [2, -1]):
                assert_allclose(found, quantiles(fitted), rtol=1e-9)
        assert capfd.readouterr() == ("", "")

    def test_pickling(self, fitted):
        expected = quantiles(fitted)
        assert_array_equal(quantiles(pickle.loads(pickle.dumps(fitted))), expected)


def test_a_forked_child_can_fit_and_predict_after_its_parent_used_openmp():
    script = """
import os, pickle, signal, lightgbm, numpy as np, quantrecal as qr
x = np.random.default_rng(0).random((200, 1))
base, y = qr.Normal(mean=0, sd=1), np.sin(9 * x[:, 0])
stored = pickle.dumps(qr.AutoRecalibrator().fit(base, y, x))
lightgbm.train({"num_threads": 2, "verbosity": -1}, lightgbm.Dataset(x, y), 2)
if os.fork() == 0:
    signal.alarm(60)
    loaded = pickle.loads(stored).predict_dist(base, x).mean()
    fresh = qr.AutoRecalibrator().fit(base, y, x).predict_dist(base, x).mean()
    os._exit(int((loaded != fresh).any()))
assert os.wait()[1] == 0
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, ""), run.stderr


def test_the_summary_and_the_repr_tell_what_was_chosen(fitted):
    table = fitted.summary()
    assert list(table.index) == ["global", "location", "scale", "shape", "neighbours"]
    assert 0.5 < table["share"].sum() <= 1 + 1e-12
    assert table["gain"].idxmax() in ("location", "scale")
    assert f"scale {table['gain']['scale']:.1%}" in repr(fitted)
    assert repr(qr.AutoRecalibrator()) == "AutoRecalibrator()"
    with pytest.raises(NotFittedError):
        qr.AutoRecalibrator().summary()


def test_options_are_checked_and_a_whole_float_is_a_seed(fitted):
    same = qr.AutoRecalibrator(random_state=0.0).fit(line(X_KNOWN), Y_KNOWN, X_KNOWN)
    assert_allclose(quantiles(same), quantiles(fitted))
    for name, value in {"guarantee": "no", "n_jobs": 0, "random_state": 0.5}.items():
        with pytest.raises(ValueError, match=name):
            qr.AutoRecalibrator(**{name: value}).fit(line(X_KNOWN), Y_KNOWN)


def test_a_table_so_large_that_one_fold_validates():
    rng = np.random.default_rng(0)
    x, base = rng.uniform(-1, 1, 120_000).round(1), qr.Normal(mean=0, sd=1)
    fitted = qr.AutoRecalibrator().fit(base, rng.normal(x, 2 + x), x)
    found = fitted.predict_dist(base, [-0.5, 0.5])
    np.testing.assert_allclose([found.mean(), found.std()], [[-0.5, 0.5], [1.5, 2.5]], atol=0.15)


def test_rows_that_fall_between_independent_ones_keep_the_whole_correction():
    base, lost = qr.Normal(mean=0, sd=1), []
    for rng in map(np.random.default_rng, range(3)):
        x = rng.uniform(-1, 1, 3000)
        fitted = qr.AutoRecalibrator().fit(base, rng.normal(x, 2), x)
        lost.append(np.mean(fitted.predict_dist(base, np.linspace(0.7, 0.9, 500)).mean() < 0.4))
    # One sample in twenty shows a false sign of units.
    assert np.median(lost) < 0.005


def test_a_row_of_tied_draws_leaves_the_rest_of_its_batch_alone():
    rng = np.random.default_rng(0)
    centre = rng.normal(size=(605, 1))
    draws, y = centre + rng.exponential(size=(605, 40)), rng.normal(3 * centre[:, 0])
    fitted = qr.AutoRecalibrator().fit(qr.Empirical(draws[:600]), y[:600])
    draws[-1] = draws[-1].round()
    alone, beside = (fitted.predict_dist(qr.Empirical(draws[600:end])) for end in (-1, None))
    np.testing.assert_allclose(beside.ppf(0.9)[:-1], alone.ppf(0.9))


def test_a_right_base_loses_under_four_per_cent_on_thirty_rows():
    truth, costs = qr.Normal(mean=0, sd=1), []
    new = truth.quantiles((np.arange(400) + 0.5) / 400)[0]
    for y in np.random.default_rng(0).normal(size=(200, 30)):
        costs.append(qr.interval_score(new, fit(truth, y).predict_dist(truth)).mean())
    assert np.mean(costs) < 1.04 * qr.interval_score(new, truth).mean()
