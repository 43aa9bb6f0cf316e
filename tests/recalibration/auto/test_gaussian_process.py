import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from quantrecal.recalibration.auto.gaussian_process import evidence, learn_process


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
    surface = learn_process(table[:600], wave[:600], np.ones(600), seed=0)
    assert np.std(surface.predict(table[600:]) - wave[600:]) < 0.1 * wave.std()
