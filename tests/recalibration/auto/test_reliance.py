import numpy as np
from numpy.testing import assert_allclose

import quantrecal as qr
from quantrecal.corrections.blend.candidates import LocationScale
from quantrecal.recalibration.auto import candidates, reliance


def test_a_wide_table_is_permuted_in_blocks_that_change_nothing(monkeypatch):
    rng, given, batches = np.random.default_rng(0), [], []
    X = rng.normal(size=(100, 30))
    y = 3 * X[:, 20] + rng.normal(size=100)

    def recording(*args):
        given.extend(args)
        return reliance.measure_reliance(*args)

    monkeypatch.setattr(candidates, "measure_reliance", recording)
    qr.AutoRecalibrator(n_jobs=1).fit(qr.Normal(mean=0, sd=1), y, X)
    estimate = LocationScale.estimate

    def counting(self, dist, *args):
        batches.append(len(dist))
        return estimate(self, dist, *args)

    def measure(predictions):
        batches.clear()
        monkeypatch.setattr(reliance, "_PREDICTIONS", predictions)
        return [feature.reliance for feature in reliance.measure_reliance(*given)]

    monkeypatch.setattr(LocationScale, "estimate", counting)
    # Five folds of ten rows, in 31 versions.
    at_once, in_blocks = measure(5 * 10 * 31), measure(5 * 10 * 4)
    assert max(batches) == 10 * 4
    assert_allclose(in_blocks, at_once, atol=1e-9)
    assert np.argmax(in_blocks) == 20
