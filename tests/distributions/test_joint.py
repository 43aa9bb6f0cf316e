"""`JointDistribution` and the energy score, against closed forms and SciPy."""

import numpy as np
import pandas as pd
import pytest
import scoringrules
from scipy import stats

import quantrecal as qr


def normals(width=2, rho=0.6):
    correlation = rho + (1 - rho) * np.eye(width)
    mean, sd = np.arange(width) + 1.0, np.arange(width) + 2.0
    parts = {f"r{j}": qr.Normal(mean=mean[j], sd=sd[j]) for j in range(width)}
    exact = stats.multivariate_normal(mean, correlation * np.outer(sd, sd), seed=0)
    return qr.JointDistribution(parts, correlation), exact


@pytest.mark.parametrize("width", [2, 5])
def test_normal_marginals_give_the_multivariate_normal(width):
    joint, exact = normals(width)
    Y = exact.rvs(2000)
    np.testing.assert_allclose(joint.logpdf(Y), exact.logpdf(Y))

    squared = np.einsum("ri,ij,rj->r", Y - exact.mean, np.linalg.inv(exact.cov), Y - exact.mean)
    edge = stats.chi2(width).ppf(0.9)
    assert np.mean(joint.contains(Y, 0.9) == (squared <= edge)) > 0.995
    ball = {2: np.pi, 5: 8 * np.pi**2 / 15}[width]
    volume = ball * edge ** (width / 2) * np.sqrt(np.linalg.det(exact.cov))
    assert joint.volume(0.9) == pytest.approx(volume, rel=0.04)

    lower, upper = joint.box(0.9)
    assert exact.cdf(upper[0], lower_limit=lower[0]) == pytest.approx(0.9, abs=0.006)
    np.testing.assert_allclose(np.cov(joint.sample(50_000, rng=0)[0].T), exact.cov, rtol=0.04)

    weights = np.linspace(-2, 3, width)
    total = stats.norm(weights @ exact.mean, np.sqrt(weights @ exact.cov @ weights))
    found = joint.total(weights).quantiles([0.025, 0.5, 0.975])[0]
    np.testing.assert_allclose(total.cdf(found), [0.025, 0.5, 0.975], atol=0.004)
    assert joint.total(weights).std() == pytest.approx(total.std(), rel=0.01)


def test_the_region_is_of_highest_density_for_skewed_responses():
    parts = {"a": qr.LogNormal(meanlog=0, sdlog=0.7), "b": qr.Gamma(mean=2, shape=3)}
    joint = qr.JointDistribution(parts, [[1, -0.5], [-0.5, 1]])
    step = 0.04
    grid = np.mgrid[step / 2 : 14 : step, step / 2 : 14 : step].reshape(2, -1).T
    mass, inside = np.exp(joint.logpdf(grid)) * step**2, joint.contains(grid, 0.8)
    assert mass.sum() == pytest.approx(1, abs=0.002)
    assert mass[inside].sum() == pytest.approx(0.8, abs=0.015)
    assert mass[inside].min() >= mass[~inside].max()
    assert joint.volume(0.8) == pytest.approx(inside.sum() * step**2, rel=0.03)
    assert joint.logpdf([-1, 1]) == -np.inf


def test_two_counts_have_the_probabilities_of_their_rectangles():
    correlation = [[1, 0.7], [0.7, 1]]
    joint = qr.JointDistribution({"a": qr.Poisson(mean=1), "b": qr.Poisson(mean=3)}, correlation)
    grid = np.mgrid[:12, :18].reshape(2, -1).T
    mass = np.exp(joint.logpdf(grid))
    assert mass.sum() == pytest.approx(1, abs=0.002)
    ends = stats.norm.ppf(stats.poisson([1, 3]).cdf([[1, 3], [2, 4]]))
    exact = stats.multivariate_normal(cov=correlation, seed=0).cdf(ends[1], lower_limit=ends[0])
    assert np.exp(joint.logpdf([2, 4])) == pytest.approx(exact, rel=0.005)
    inside = joint.contains(grid, 0.9)
    assert 0.89 <= mass[inside].sum() < 0.93
    assert joint.volume(0.9) == pytest.approx(inside.sum(), rel=0.08)
    assert joint.total().is_count
    assert joint.logpdf([0.5, 1]) == -np.inf


def test_a_count_beside_an_amount_sums_to_the_amounts_density():
    amount = qr.Gamma(mean=2, shape=3)
    joint = qr.JointDistribution({"n": qr.Poisson(mean=2), "x": amount}, [[1, 0.8], [0.8, 1]])
    points = np.c_[np.arange(30), np.full(30, 2.7)]
    assert np.exp(joint.logpdf(points)).sum() == pytest.approx(np.exp(amount.logpdf(2.7)[0]))
    assert joint.total({"x": -1}).support()[1] == 0


def test_a_row_gets_the_same_answers_alone_and_in_a_batch():
    rng = np.random.default_rng(0)
    parts = {"a": qr.Gamma(mean=rng.uniform(1, 5, 600), shape=2), "b": qr.Normal(mean=0, sd=1)}
    joint, Y = qr.JointDistribution(parts, [[1, 0.4], [0.4, 1]]), rng.uniform(0, 2, (600, 2))
    for answer in (
        lambda joint, Y: joint.volume(0.9),
        lambda joint, Y: joint.total().ppf(0.9),
        lambda joint, Y: joint.logpdf(Y),
        lambda joint, Y: qr.energy_score(Y, joint),
    ):
        assert answer(joint, Y)[-1] == pytest.approx(answer(joint[-1:], Y[-1:])[0])


def test_outcomes_and_weights_go_by_name():
    joint, exact = normals()
    table = pd.DataFrame({"other": "x", "r1": [1.0, 5.0], "r0": [2.0, 0.0]})
    np.testing.assert_allclose(joint.logpdf(table), exact.logpdf([[2, 1], [0, 5]]))
    assert joint.total({"r1": 2}).mean() == 4
    assert joint["r1"] is joint[1] is joint[-1]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda joint: joint["r7"], KeyError, "no response 'r7'"),
        (lambda joint: joint.logpdf([1, 2, 3]), ValueError, "a column for each"),
        (lambda joint: joint.contains([[1, np.nan]]), ValueError, "Y must be finite"),
        (lambda joint: joint.total([1]), ValueError, "one number for each"),
        (lambda joint: joint.box(90), ValueError, "level"),
        (lambda joint: joint.volume(0.99999), ValueError, "at most 0.999"),
        (lambda joint: joint.sample(10**13), MemoryError, "sample"),
        (lambda joint: qr.JointDistribution({"a": joint[0]}, [[2]]), ValueError, "correlation"),
        (lambda joint: qr.energy_score([[1, 2]], np.ones((1, 2, 5))), ValueError, "draws"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(normals()[0])


def test_the_energy_score_agrees_with_scoringrules_and_the_crps():
    joint, exact = normals(3)
    Y, draws = exact.rvs(3), exact.rvs((3, 50))
    expected = scoringrules.es_ensemble(Y, draws)
    np.testing.assert_allclose(qr.energy_score(Y, draws), expected)
    first, second = exact.rvs((2, 200_000))
    simulated = np.linalg.norm(first - Y[:, None], axis=2).mean(axis=1)
    simulated -= np.linalg.norm(first - second, axis=1).mean() / 2
    np.testing.assert_allclose(qr.energy_score(Y, joint), simulated, rtol=0.015)
    single = qr.JointDistribution({"a": joint[0]})
    np.testing.assert_allclose(qr.energy_score(Y[:, :1], single), qr.crps(Y[:, 0], joint[0]), 0.02)
