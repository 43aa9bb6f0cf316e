import numpy as np
import pytest
import statsmodels.api as sm

import quantrecal as qr
from quantrecal.sample.overlap import reused, row_keys

#: Draws of an outcome that often repeats, from a positive number a row.
OUTCOMES = {
    "rare counts": lambda rng, mean: rng.poisson(0.1 * mean),
    "counts": lambda rng, mean: rng.poisson(mean),
    "0 or 1": lambda rng, mean: rng.random(len(mean)) < mean**4 / (1 + mean**4),
    "rounded": lambda rng, mean: np.round(rng.normal(100 * mean, 0.4)),
    "claims": lambda rng, mean: (rng.random(len(mean)) < 0.1) * rng.lognormal(mean),
}


def design(rng, points=300, repeats=1):
    return np.exp(rng.normal(size=points)).repeat(repeats)


@pytest.mark.parametrize("outcome", OUTCOMES.values(), ids=OUTCOMES)
@pytest.mark.parametrize("repeats", [1, 2, 5])
def test_fresh_outcomes_at_the_same_x_are_not_reuse(outcome, repeats):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        mean = design(rng, repeats=repeats)
        seen = row_keys(outcome(rng, mean), mean)
        for new in (mean, mean[:100], np.append(mean, design(rng, 100))):
            assert not reused(row_keys(outcome(rng, new), new), seen)


@pytest.mark.parametrize("outcome", OUTCOMES.values(), ids=OUTCOMES)
def test_reused_rows_are_found_whole_in_part_and_among_fresh_ones(outcome):
    rng = np.random.default_rng(0)
    mean = design(rng, 500)
    keys = row_keys(outcome(rng, mean), mean)
    for rows in (slice(400), slice(200), slice(500)):
        assert reused(keys[rows], keys[:400])


def test_a_replicated_design_can_be_trained_calibrated_and_diagnosed_on():
    rng = np.random.default_rng(0)
    X = sm.add_constant(rng.normal(size=(600, 2)))
    train, calibration, test = rng.poisson(0.5 * np.exp(X[:, 1] / 2), (3, 600))
    fit = sm.GLM(train, X, sm.families.Poisson()).fit()
    model = qr.recalibrate(fit, X, calibration, qr.GlobalRecalibrator())
    diagnosis = qr.diagnose(model, X, test)
    assert diagnosis.calibrated
    assert "trained on" not in diagnosis.verdict
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, X, train, qr.GlobalRecalibrator())
    with pytest.raises(ValueError, match="calibrated on"):
        qr.diagnose(model, X, calibration)
