"""R fits that are handed to Python alone, or with `cv=`."""

import numpy as np
import pytest
from sklearn.model_selection import KFold

import quantrecal as qr
from rbridge.frames import to_pandas

GLOBAL = qr.GlobalRecalibrator()


@pytest.mark.parametrize(
    ("code", "response"),
    [
        ("lm(log(amount) ~ poly(x, 2) + group, {}, weights = w)", "amount"),
        ("glm(count ~ x + grade, poisson, {}, offset = log(w))", "count"),
        ("glm(wins / size ~ x, binomial, {}, weights = size)", "wins"),
    ],
)
def test_a_fit_alone_is_calibrated_as_by_a_function_that_refits_it(r, code, response):
    def refit(X, y):
        return r(code.format(f"train[c({', '.join(map(str, X.index + 1))}), ]"))

    fit, train, new = r(code.format("train")), to_pandas(r("train")), to_pandas(r("new"))
    by_hand = qr.recalibrate(fit, train, response, GLOBAL, cv=KFold(3), refit=refit)
    alone = qr.recalibrate(fit, recalibrator=GLOBAL, cv=KFold(3))
    assert alone.recalibrator.fitted_.rows == 300
    assert np.allclose(alone.predict_interval(new), by_hand.predict_interval(new))


def test_the_rows_may_be_given_in_any_order_and_without_y(r):
    fit, train = r("lm(y ~ x, train)"), to_pandas(r("train"))[::-1]
    given = qr.recalibrate(fit, train[["x"]], train["y"], GLOBAL, cv=5)
    alone = qr.recalibrate(fit, recalibrator=GLOBAL)
    assert np.allclose(given.predict_interval(train), alone.predict_interval(train))
    with pytest.raises(ValueError, match="not the 300 rows"):
        qr.recalibrate(fit, to_pandas(r("new")), "y", cv=5)


def test_a_mixed_model_is_calibrated_for_both_kinds_of_group(r):
    model = qr.recalibrate(r("lme4::lmer(Reaction ~ Days + (1 | Subject), lme4::sleepstudy)"))
    rows = {kind: each.fitted_.rows for kind, each in model.recalibrators.by_kind.items()}
    assert rows == {"known": 180, "new": 180}


def test_a_fit_alone_is_diagnosed(r):
    assert qr.diagnose(r("glm(count ~ x, poisson, train)")).calibrated is False


def test_data_that_have_changed_are_refused(r):
    fit = r("lm(y ~ x, train)")
    r("train$x <- rev(train$x)")
    with pytest.raises(ValueError, match="have changed"):
        qr.recalibrate(fit)
