"""A base that is wildly wrong is repaired, and a row that is wildly wrong does no harm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr

ROWS = 2000
PROBS = [0.05, 0.25, 0.5, 0.75, 0.95]


def lognormal(mean, sd):
    sdlog = np.sqrt(np.log1p((sd / mean) ** 2))
    return qr.LogNormal(meanlog=np.log(mean) - sdlog**2 / 2, sdlog=sdlog)


#: Each continuous kind, with about the given mean and sd.
KINDS = {
    "Normal": lambda mean, sd: qr.Normal(mean=mean, sd=sd),
    "Gamma": lambda mean, sd: qr.Gamma(mean=mean, shape=(mean / sd) ** 2),
    "LogNormal": lognormal,
    "StudentT": lambda mean, sd: qr.StudentT(loc=mean, scale=sd, df=5),
    "StudentT, light": lambda mean, sd: qr.StudentT(loc=mean, scale=sd, df=5000),
    "InverseGaussian": lambda mean, sd: qr.InverseGaussian(mean=mean, dispersion=sd**2 / mean**3),
    "Empirical": lambda mean, sd: qr.Empirical(qr.Normal(mean=mean, sd=sd).sample(50, rng=1)),
    "QuantileGrid": lambda mean, sd: qr.QuantileGrid(PROBS, lognormal(mean, sd).quantiles(PROBS)),
    "Transformed": lambda mean, sd: qr.Transformed(
        qr.Normal(mean=np.log(mean), sd=sd / mean), np.exp, np.log
    ),
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
each_method = pytest.mark.parametrize(
    "method", [qr.GlobalRecalibrator(), qr.LocalRecalibrator(fraction=0.3)], ids=["global", "local"]
)


def outcomes():
    """Calibration rows, then as many test rows. The true sd is 1% of the mean."""
    rng = np.random.default_rng(0)
    mean = rng.uniform(100, 200, 2 * ROWS)
    return mean, rng.normal(mean, mean / 100)


def recalibrate(method, base, y, x):
    method.fit(base[:ROWS], y[:ROWS], features=x[:ROWS])
    return method.predict_dist(base[ROWS:], features=x[ROWS:])


@each_kind
@each_method
@pytest.mark.parametrize(
    ("shift", "width"), [(1, 0.01), (1.5, 1), (0.5, 1)], ids=["narrow", "high", "low"]
)
def test_a_base_100_times_too_narrow_or_50_sd_off_is_repaired(kind, method, shift, width):
    mean, y = outcomes()
    base = kind(shift * mean, width * mean / 100)
    dist = recalibrate(method, base, y, mean)
    assert qr.coverage(y[ROWS:], base[ROWS:]) < 0.05
    assert qr.coverage(y[ROWS:], dist) == pytest.approx(0.95, abs=0.02)
    assert np.median(dist.mean() / mean[ROWS:]) == pytest.approx(1, abs=0.01)
    assert np.isfinite(dist.logpdf(y[ROWS:])).all()


@each_kind
@each_method
@pytest.mark.parametrize("sds", [9, 50])
def test_one_wild_calibration_row_hardly_moves_anything(kind, method, sds):
    mean, _ = outcomes()
    base = kind(mean, mean / 2)
    y = base.sample(1, rng=2)[:, 0]
    before = np.array(recalibrate(method, base, y, mean).summary())
    y[0] = base.mean()[0] + sds * base.std()[0]
    after = np.array(recalibrate(method, base, y, mean).summary())
    assert np.isfinite(base.to_scores(y)).all()
    moved = abs(after - before) / before[1]
    assert moved[0].max() < 0.05
    assert (moved.mean(axis=1) < 0.06).all()


@each_method
@pytest.mark.parametrize("shift", [1.5, 0.5])
@pytest.mark.parametrize(
    "kind",
    [
        lambda mean: qr.Poisson(mean=mean),
        lambda mean: qr.NegativeBinomial(mean=mean, size=1e5),
        lambda mean: qr.Binomial(trials=50_000, prob=mean / 50_000),
        lambda mean: qr.Tweedie(mean=mean, dispersion=0.01, power=1.5),
    ],
    ids=["Poisson", "NegativeBinomial", "Binomial", "Tweedie"],
)
def test_a_base_with_atoms_50_sd_off_is_repaired(kind, shift, method):
    mean = 10_000 + outcomes()[0]
    y = kind(mean).sample(1, rng=3)[:, 0]
    dist = recalibrate(method, kind(shift * mean), y, mean)
    assert qr.coverage(y[ROWS:], dist) == pytest.approx(0.95, abs=0.02)


class OwnNormal(qr.Distribution):
    def __init__(self, mean):
        self.centre = mean

    def __len__(self):
        return len(self.centre)

    def __getitem__(self, rows):
        return OwnNormal(self.centre[rows])

    def cdf(self, y):
        return stats.norm.cdf(y, self.centre)


@each_method
def test_a_users_cdf_that_rounds_off_on_many_rows_is_refused(method):
    mean, y = outcomes()
    with pytest.raises(ValueError, match=r"rounds to 0 or 1 at y on \d+ of 2000 rows"):
        recalibrate(method, OwnNormal(mean - 50), y, mean)


def test_a_users_cdf_that_rounds_off_on_one_row_is_recalibrated():
    mean, y = outcomes()
    y[0] += 500
    own, exact = (
        recalibrate(qr.GlobalRecalibrator(), base, y, mean)[:20].summary()
        for base in (OwnNormal(mean), qr.Normal(mean=mean, sd=1))
    )
    assert_allclose(own, exact, rtol=1e-3)


each_smooth_method = pytest.mark.parametrize(
    "method",
    [qr.GlobalRecalibrator(), qr.LocalRecalibrator(), qr.AutoRecalibrator()],
    ids=["global", "local", "auto"],
)


def in_sample(method, base, y, x):
    return method.fit(base, y, features=x).predict_dist(base, features=x)


@each_smooth_method
def test_a_base_whose_scores_explode_is_refused_and_a_milder_one_is_repaired(method):
    rng = np.random.default_rng(0)
    scale = rng.uniform(1, 5, 400)
    y = scale * rng.weibull(1.5, 400)
    with pytest.raises(ValueError, match="so far into a tail of dist"):
        method.fit(stats.weibull_min(150, scale=scale), y, features=scale)
    repaired = in_sample(method, stats.weibull_min(40, scale=scale), y, scale)
    assert qr.coverage(y, repaired) == pytest.approx(0.95, abs=0.03)


@each_smooth_method
@pytest.mark.parametrize("bias", [0, 1])
def test_a_model_without_noise_covers_its_outcomes(method, bias):
    mean = np.linspace(1, 5, 200)
    dist = in_sample(method, qr.Normal(mean=mean, sd=1), mean + bias, mean)
    assert qr.coverage(mean + bias, dist) == 1


@pytest.mark.parametrize("seed", range(5, 8))
def test_a_constant_response_is_predicted_as_that_constant(seed):
    mean = np.random.default_rng(seed).uniform(1, 5, 80)
    dist = in_sample(qr.AutoRecalibrator(), qr.Normal(mean=mean, sd=1), np.full(80, 2.0), mean)
    assert_allclose(dist.mean(), 2, atol=0.05)


def test_weighted_samples_that_miss_many_rows_are_refused_as_a_base():
    mean, y = outcomes()
    first = qr.GlobalRecalibrator(smooth=False).fit(qr.Normal(mean=mean[:20], sd=1), y[:20])
    with pytest.raises(ValueError, match="smooth=True the first time"):
        qr.GlobalRecalibrator().fit(first.predict_dist(qr.Normal(mean=mean, sd=1)), y)
