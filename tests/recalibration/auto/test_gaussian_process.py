import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from quantrecal.recalibration.auto.gaussian_process import evidence, learn_processes


def test_the_evidence_has_the_gradient_that_differences_give():
    rng = np.random.default_rng(0)
    table, weights = rng.normal(size=(150, 3)), rng.uniform(0.5, 1.5, 150)
    target = np.sin(table[:, 0]) + rng.normal(0, 0.3, 150)
    values = np.append(-1, rng.normal(size=9))

    def at(values):
        return evidence(table, target, weights, values[1:].reshape(3, 3), values[0])

    numerical = approx_fprime(values, lambda values: at(values)[0], 1e-6)
    assert_allclose(np.append(*at(values)[1:]), numerical, rtol=1e-3, atol=1e-3)


def test_it_finds_an_oblique_wave_among_idle_columns():
    table = np.random.default_rng(0).normal(size=(900, 8))
    wave = np.sin(table[:, :3].sum(axis=1))
    surface = learn_processes(table, wave, np.ones(900), np.arange(900) < 600, seed=0)[0]
    assert np.std(surface.predict(table[600:]) - wave[600:]) < 0.1 * wave.std()


def test_only_the_second_process_learns_from_the_rows_left_out():
    rng = np.random.default_rng(0)
    table, noise = rng.normal(size=(400, 2)), rng.normal(0, 0.3, 400)
    target, is_training = np.sin(table[:, 0]) + noise, np.arange(400) < 200
    moved = np.where(is_training, target, target - 2 * noise + 0.4)
    fits = [learn_processes(table, y, np.ones(400), is_training, seed=0) for y in (target, moved)]
    before, after = np.array([[each.predict(table) for each in pair] for pair in fits])
    assert_allclose(after[0], before[0])
    # Half of the rows moved by 0.4.
    assert_allclose(np.mean(after[1] - before[1]), 0.2, atol=0.05)
