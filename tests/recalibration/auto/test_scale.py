import numpy as np
from numpy.testing import assert_allclose

from quantrecal.recalibration.auto.scale import learn_scale
from quantrecal.sample.calibration import Sample
from quantrecal.sample.outcome import Outcome
from quantrecal.sample.row_labels import RowLabels
from quantrecal.sample.splits import Folds


def test_the_scale_follows_a_feature_and_the_disagreement_that_matters():
    rng = np.random.default_rng(0)
    table, disagreement = rng.uniform(size=(4000, 2)).astype("f4"), rng.exponential(size=(2, 4000))
    truth = np.exp(table[:, 0]) * np.sqrt(0.2 + disagreement[0])
    residuals = rng.laplace(0, truth)
    rows = Sample.read(Outcome.exactly(residuals), table, np.ones(len(table)), RowLabels())
    models, scales = learn_scale(table, disagreement, residuals, rows, Folds.draw(rows, rng), 1)
    assert_allclose(models[0].powers[1:], [0.5, 0], atol=0.06)
    for found in (scales, models[0].predict(table, disagreement)):
        assert np.mean(abs(np.log(found / truth))) < 0.12
