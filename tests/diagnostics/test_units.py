"""Values that new rows will have too are no units, however alike their rows' errors."""

import numpy as np
import pandas as pd
import pytest

import quantrecal as qr

STANDARD = qr.Normal(mean=0, sd=1)
ROWS = 3000


def speeds(rng):
    knots = rng.integers(1, 10, ROWS)
    return pd.DataFrame({"knots": 3 * knots, "lever": 1.1 * knots**0.98})


def readings(rng):
    table = speeds(rng)
    return table.assign(pressure=(table["knots"] / 100 + rng.uniform(0, 0.03, ROWS)).round(2))


def buildings(rng):
    shapes = pd.DataFrame({"surface": 514.5 + 24.5 * np.arange(12)})
    shapes["wall"] = rng.choice([245.0, 294.0, 318.5, 416.5], 12)
    shapes["height"] = np.repeat([7, 3.5], 6)
    return shapes.iloc[rng.integers(12, size=ROWS)]


def hours(rng):
    day = rng.choice(3, ROWS, p=[0.65, 0.3, 0.05])
    return pd.DataFrame({"hour": rng.integers(24, size=ROWS), "work": day == 0, "feast": day == 2})


def months(rng):
    month = rng.integers(12, size=ROWS)
    return pd.DataFrame({"month": month, "season": np.array(list("wpsa"))[(month + 1) % 12 // 3]})


def stones(rng):
    carat = rng.lognormal(-0.4, 0.5, ROWS).round(2)
    grade = np.digitize(rng.normal(-carat), np.linspace(-2.5, 1, 7))
    return pd.DataFrame({"carat": carat, "grade": grade})


@pytest.mark.parametrize("settings", [speeds, readings, buildings, hours, months, stones])
@pytest.mark.parametrize("seed", range(2))
def test_a_model_that_is_wrong_at_each_setting_is_not_excused(settings, seed):
    rng = np.random.default_rng(seed)
    X = settings(rng)
    setting = X.groupby(list(X)).ngroup().to_numpy()
    y = 0.95 * rng.normal(size=setting.max() + 1)[setting] + 0.3 * rng.normal(size=ROWS)
    diagnosis = qr.diagnose(STANDARD, X, y)
    assert diagnosis.calibrated is False
    assert "units" not in diagnosis.verdict


def test_a_few_settings_that_pass_for_units_leave_the_verdict_open():
    rng = np.random.default_rng(0)
    setting = rng.integers(12, size=ROWS)
    X = rng.random((12, 3))[setting]
    y = 0.95 * rng.normal(size=12)[setting] + 0.3 * rng.normal(size=ROWS)
    diagnosis = qr.diagnose(STANDARD, X, y)
    assert diagnosis.calibrated is None
    assert diagnosis.verdict.startswith("Undecided: the evidence is worth only")
    assert "give each row its own `clusters`" in diagnosis.verdict
    assert qr.diagnose(STANDARD, X, y, clusters=np.arange(ROWS)).calibrated is False
