"""A mixed model's known and new groups, against the truth and the model's own forecast."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr

GLOBAL = qr.GlobalRecalibrator()
EFFECTS = np.random.default_rng(0).normal(0, 2, 400)
KNOWN, OTHERS, LATER = np.arange(15), np.arange(100, 140), np.arange(200, 400)


def draw(units, size, seed, shift=0):
    """The effects have an sd of 2, and the residuals of 1."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"unit": np.tile(units, size), "day": np.arange(size).repeat(len(units))})
    rows["x"] = rng.uniform(size=len(rows))
    return rows.assign(y=rows.x + EFFECTS[rows.unit] + rng.normal(shift, 1, len(rows)))


@cache
def fitted(groups=15, formula="y ~ x"):
    return smf.mixedlm(formula, draw(np.arange(groups), 20, 1), groups="unit").fit()


def coverage(model, rows, shift=0):
    """The true probability of the 90% intervals."""
    is_known = rows.unit < 100
    mean = rows.x + shift + np.where(is_known, EFFECTS[rows.unit], 0)
    truth = stats.norm(mean, np.where(is_known, 1, np.hypot(1, 2)))
    ends = model.predict_interval(rows, 0.9)
    return np.mean(truth.cdf(ends.upper) - truth.cdf(ends.lower))


@pytest.mark.parametrize(("shown", "unseen"), [(KNOWN, OTHERS), (OTHERS, KNOWN)])
@pytest.mark.parametrize("wrap", [lambda fit: fit, lambda fit: [fit, fit]])
def test_a_kind_that_calibration_lacked_keeps_the_models_own_forecast(shown, unseen, wrap):
    model = qr.recalibrate(wrap(fitted()), draw(shown, 20, 2, shift=3), "y", GLOBAL)
    assert "groups: base left as it is" in repr(model)
    rows = draw(unseen, 2, 3)
    own = qr.predict_dist(fitted(), rows)
    assert_allclose(model.predict_dist(rows).interval(0.9), own.interval(0.9), atol=1e-6)
    assert coverage(model, draw(shown, 2, 3), shift=3) == pytest.approx(0.9, abs=0.05)


def test_each_kind_learns_from_its_own_rows(tmp_path):
    calibration = pd.concat([draw(KNOWN, 20, 2, shift=3), draw(OTHERS[:30], 5, 3, shift=-3)])
    qr.save(qr.recalibrate(fitted(), calibration, "y", qr.LocalRecalibrator(100)), tmp_path / "m")
    model = qr.load(tmp_path / "m", fitted())
    known, new = draw(KNOWN, 9, 4, shift=3), draw(LATER, 1, 5, shift=-3)
    assert coverage(model, known, shift=3) == pytest.approx(0.9, abs=0.05)
    assert coverage(model, new, shift=-3) == pytest.approx(0.9, abs=0.07)

    both = pd.concat([known, new], ignore_index=True)
    apart = np.vstack([model.predict_interval(rows) for rows in (known, new)])
    assert_allclose(model.predict_interval(both.sample(frac=1, random_state=0)).sort_index(), apart)
    assert_allclose(model.predict(new.drop(columns="unit")), model.predict(new))
    assert model.predict_total(both).mean() == pytest.approx(model.predict(both).sum())
    assert qr.diagnose(model, both, "y").before.calibrated is False
    with pytest.raises(ValueError, match="calibrat"):
        qr.diagnose(model, calibration, "y")
    with pytest.raises(ValueError, match="untt"):
        model.predict(new.drop(columns="unit"), groups="untt")


def test_an_uncorrected_kind_is_judged_as_the_model_itself_is():
    model, rows = qr.recalibrate(fitted(), draw(KNOWN, 20, 2), "y", GLOBAL), draw(LATER, 1, 3, 2)
    ours, own = (qr.diagnose(each, rows, "y") for each in (model, fitted()))
    assert ours.calibrated is own.calibrated is False
    assert ours.frosini.pvalue == pytest.approx(own.frosini.pvalue)


@pytest.mark.parametrize("known", [[], KNOWN])
@pytest.mark.parametrize(("count", "expected"), [(3, 0), (7, 0), (8, 6)])
def test_new_groups_are_corrected_from_eight_of_them(known, count, expected):
    calibration = draw([*known, *OTHERS[:count]], 10, 2, shift=6)
    new = draw(LATER, 1, 3)
    model = qr.recalibrate(fitted(), calibration, "y", GLOBAL, bounds=None)
    shift = np.mean(model.predict(new) - fitted().predict(new))
    assert shift == pytest.approx(expected, rel=0.3, abs=1e-6)


def test_many_known_groups_stand_in_for_new_ones():
    model = qr.recalibrate(fitted(80), draw(np.arange(80), 5, 2, shift=3), "y", GLOBAL)
    assert coverage(model, draw(LATER, 1, 3), shift=3) == pytest.approx(0.9, abs=0.04)


def test_an_uncorrected_groups_total_allows_for_its_effect():
    fit = fitted()
    model = qr.recalibrate(fit, draw(KNOWN, 20, 2), "y", GLOBAL)
    variance = 30**2 * fit.cov_re.iloc[0, 0] + 30 * fit.scale
    assert model.predict_total(draw([300], 30, 3)).std() == pytest.approx(variance**0.5, rel=0.15)


def test_a_fit_to_arrays_takes_its_groups_as_values():
    train, rows = draw(KNOWN, 20, 1), draw(KNOWN, 20, 2)
    fit = sm.MixedLM(train.y.to_numpy(), sm.add_constant(train.x.to_numpy()), train.unit.values)
    X = sm.add_constant(rows.x.to_numpy())
    model = qr.recalibrate(fit.fit(), X, rows.y, GLOBAL, groups=rows.unit)
    named = qr.recalibrate(fitted(), rows, "y", GLOBAL)
    assert_allclose(model.predict(X, groups=rows.unit), named.predict(rows), rtol=1e-6)
    assert_allclose(model.predict(X), fitted().predict(rows), rtol=1e-6)


@pytest.mark.parametrize("shown", [KNOWN, OTHERS])
def test_a_stream_hands_each_outcome_to_its_own_kind(shown):
    model = qr.recalibrate(fitted(formula="y ~ 1"), draw(shown, 12, 2), "y", GLOBAL, time="day")
    rows = draw(np.r_[KNOWN, OTHERS], 14, 3)
    today, tomorrow = rows[rows.day == 12], rows[rows.day == 13]
    replayed = model.backtest(pd.concat([today, tomorrow]), "y")[len(today) :]
    dist = model.update(today, "y").predict_dist(tomorrow)
    assert_allclose(dist.interval(0.9), replayed.interval(0.9))
    assert dist.std()[:15].mean() == pytest.approx(1, rel=0.3)


def test_a_guarantee_refuses_the_kind_that_it_was_not_shown():
    method = qr.GlobalRecalibrator(guarantee=True)
    model = qr.recalibrate(fitted(), draw(KNOWN, 20, 2), "y", method)
    with pytest.raises(ValueError, match="no new group, but row 15"):
        model.predict(draw(np.r_[KNOWN, OTHERS], 1, 3))


def test_recalibrating_twice_keeps_the_kinds_apart():
    once = qr.recalibrate(fitted(), draw(KNOWN, 20, 2), "y", GLOBAL)
    twice = qr.recalibrate(once, draw(KNOWN, 20, 3, shift=3), "y", GLOBAL)
    new = draw(OTHERS, 1, 4)
    assert_allclose(twice.predict(new), fitted().predict(new), rtol=1e-6)
    assert coverage(twice, draw(KNOWN, 2, 4), shift=3) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    "make", [fitted, lambda: smf.gee("y ~ x", "unit", draw(KNOWN, 9, 1)).fit()]
)
def test_a_diagnosis_allows_for_the_fits_own_groups(make):
    fit, rows = make(), draw(OTHERS, 10, 2).sample(frac=1, random_state=0)
    declared = qr.diagnose(fit, rows, "y", clusters="unit")
    assert qr.diagnose(fit, rows, "y").verdict == declared.verdict
    assert qr.diagnose(fit, rows.drop(columns="unit"), "y").verdict != declared.verdict


def test_a_groups_total_is_the_same_beside_the_other_kind():
    model = qr.recalibrate(fitted(), draw(np.r_[KNOWN, OTHERS], 10, 2), "y", GLOBAL)
    known, new = draw([3], 30, 3), draw([300], 30, 4)
    apart = [model.predict_total(rows).std()[0] for rows in (known, new)]
    together = model.predict_total(pd.concat([new, known]), by="unit").std()
    assert_allclose(together, apart, rtol=0.05)


def test_an_error_names_the_row_among_both_kinds():
    model = qr.recalibrate(fitted(), draw(KNOWN, 12, 2), "y", GLOBAL, time="day")
    rows = draw([300, 1, 301, 2], 1, 3).assign(day=[12, 12, 12, 1e9])
    with pytest.raises(ValueError, match="other times in row 3 "):
        model.update(rows, "y")


def test_one_known_series_is_corrected():
    model = qr.recalibrate(fitted(), draw([1], 200, 2, shift=3), "y", GLOBAL, time="day")
    assert coverage(model, draw([1], 1, 3).assign(day=200), shift=3) > 0.8


def test_known_groups_at_a_single_time_keep_the_models_own_forecast():
    rows = pd.concat([draw(KNOWN, 1, 2), draw([100], 10, 3)])
    model = qr.recalibrate(fitted(), rows, "y", GLOBAL, time="day")
    assert "known groups: base left as it is" in repr(model)
