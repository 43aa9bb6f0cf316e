import glum
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quantrecal as qr

rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.random(600), "region": pd.Categorical(rng.choice(list("ns"), 600))})
years = rng.uniform(0.2, 4, 600)
claims = rng.poisson(np.exp(X["age"]) * years)
TRAIN, HELD = slice(300), slice(300, None)


def fit(y, rows=None, **params):
    model = glum.GeneralizedLinearRegressor(drop_first=True, **params)
    return model.fit(X[TRAIN], y[TRAIN], **{name: v[TRAIN] for name, v in (rows or {}).items()})


def calibrate(model, y, **inputs):
    held = {name: values[HELD] for name, values in inputs.items()}
    return qr.recalibrate(model, X[HELD], y[HELD], qr.GlobalRecalibrator(), **held)


@pytest.mark.parametrize(
    ("family", "y", "shown"),
    [
        ("poisson", rng.poisson(2, 600), "family=poisson"),
        ("gamma", claims + 0.5, "family=gamma"),
        ("inverse.gaussian", claims + 0.5, "family=inverse_gaussian"),
        (glum.TweedieDistribution(1.3), claims * 1.5, "family=tweedie, power=1.3"),
        ("binomial", (claims > 2) * 1.0, "family=binomial"),
    ],
)
def test_the_family_is_the_models(family, y, shown):
    model = fit(y, family=family)
    recalibrated = calibrate(model, y)
    assert shown in repr(recalibrated)
    assert recalibrated.base_dist(X).mean() == pytest.approx(model.predict(X))


def test_a_negative_binomial_keeps_its_theta():
    model = fit(claims, {"offset": np.log(years)}, family=glum.NegativeBinomialDistribution(0.25))
    mean = model.predict(X, offset=np.log(years))
    dist = qr.predict_dist(model, X, exposure=years)
    assert dist.cdf(2) == pytest.approx(stats.nbinom.cdf(2, 4, 4 / (4 + mean)))
    named = qr.predict_dist(model, X, exposure=years, family="poisson")
    assert named.cdf(2) == pytest.approx(stats.poisson.cdf(2, mean))


@pytest.mark.parametrize(
    ("family", "link"),
    [("poisson", "log"), ("normal", "identity"), ("binomial", "logit"), ("binomial", "cloglog")],
)
def test_an_offset_is_on_the_scale_of_the_link(family, link):
    y, offset = (claims > 2) * 1.0, np.log(years)
    model = fit(y, {"offset": offset}, family=family, link=link)
    found = qr.predict_dist(model, X, offset=offset, family="normal", dispersion=1).mean()
    assert found == pytest.approx(model.predict(X, offset=offset))


def test_the_weights_of_a_rate_are_its_exposure():
    model = fit(claims / years, {"sample_weight": years}, family="poisson")
    found = calibrate(model, claims, exposure=years).base_dist(X, exposure=years).mean()
    assert found == pytest.approx(model.predict(X, sample_weight=years))


def test_a_category_may_lose_its_only_level():
    table = X.assign(country=pd.Categorical(["one"] * 600))
    model = glum.GeneralizedLinearRegressor(family="poisson", drop_first=True).fit(table, claims)
    assert qr.predict_dist(model, table).mean() == pytest.approx(model.predict(table))


def test_an_unfitted_model_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        calibrate(glum.GeneralizedLinearRegressor(), claims)


@pytest.mark.parametrize(
    ("side", "undo"),
    [
        ("np.log(years)", np.exp),
        ("I(`all years` / 10)", lambda t: 10 * t),
        ("`all years`", np.array),
        ("I(claims / years)", np.array),
    ],
)
def test_a_formulas_left_side_is_undone(side, undo):
    table = X.assign(years=years, claims=claims, **{"all years": years})
    model = glum.GeneralizedLinearRegressor(formula=f"{side} ~ age").fit(table)
    median = qr.predict_dist(model, X, dispersion=1).ppf(0.5)
    assert median == pytest.approx(undo(model.predict(X)))
