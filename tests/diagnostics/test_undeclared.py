import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import quantrecal as qr

STANDARD = qr.Normal(mean=0, sd=1)
ALLOWED = "allows for this"


def people(count=200, visits=8, seed=0):
    """Shuffled visits. No one trait tells people apart, and `dose` and `visit` are no traits."""
    rng = np.random.default_rng(seed)
    person = np.arange(count).repeat(visits)
    traits = {"age": rng.integers(20, 60, count), "town": rng.choice(list("abcdefgh"), count)}
    table = pd.DataFrame(traits | {"height": rng.integers(150, 190, count)}).iloc[person]
    table = table.assign(dose=rng.normal(size=len(person)), visit=np.tile(range(visits), count))
    table["y"] = (rng.normal(size=count)[person] + rng.normal(size=len(person))) / np.sqrt(2)
    return table.sample(frac=1, random_state=seed)


def test_units_are_found_by_their_traits_in_any_order():
    table = people()
    verdict = qr.diagnose(STANDARD, table, "y").verdict
    count = len(table[["age", "town", "height"]].drop_duplicates())
    assert verdict.startswith("Calibrated")
    assert f"{count} units that share age, town, height" in verdict
    assert qr.diagnose(STANDARD, table.sort_values(["age", "height"]), "y").verdict == verdict


def test_units_that_differ_only_in_spread_are_found():
    rng = np.random.default_rng(0)
    unit = rng.permutation(1800) % 60
    y = rng.normal(size=1800) * rng.lognormal(0, 0.6, 60)[unit]
    assert "60 units" in qr.diagnose(STANDARD, rng.normal(size=(60, 2))[unit], y).verdict


@pytest.mark.parametrize("features", [True, False])
def test_copies_count_once(features):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2, 400))
    rows = rng.permutation(1600) % 400
    verdict = qr.diagnose(STANDARD, X[rows] if features else None, y[rows]).verdict
    assert "copies of 400 distinct rows" in verdict
    assert "worth about 400 independent" in verdict


def test_copies_of_counts_are_found_in_any_order():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 2)), rng.poisson(3, 400)
    verdicts = {
        qr.diagnose(qr.Poisson(mean=3), X[rows], y[rows]).verdict
        for rows in (rng.permutation(1200) % 400, rng.permutation(1200) % 400)
    }
    assert len(verdicts) == 1
    assert "copies of 400 distinct rows" in verdicts.pop()


@pytest.mark.parametrize("digits", [0, 1, 2])
def test_rounded_outcomes_are_no_copies(digits):
    y = np.random.default_rng(0).normal(0, 10, 500).round(digits)
    assert ALLOWED not in qr.diagnose(qr.Normal(mean=0, sd=10), None, y).verdict


def test_compare_gives_copies_the_errors_of_their_originals():
    rng = np.random.default_rng(0)
    mean, y = rng.normal(size=(2, 300))
    once, thrice = (
        qr.compare(y[rows], {"a": STANDARD, "b": qr.Normal(mean=mean[rows], sd=1)})
        for rows in (np.arange(300), rng.permutation(900) % 300)
    )
    np.testing.assert_allclose(thrice, once, rtol=0.005, atol=1e-12)
    assert not once.attrs


def test_a_series_is_noticed_beside_its_date():
    y = lfilter([np.sqrt(0.19)], [1, -0.9], np.random.default_rng(0).normal(size=1000))
    diagnosis = qr.diagnose(STANDARD, {"day": pd.date_range("2020", periods=1000)}, y)
    assert diagnosis.calibrated is not False
    assert "serial dependence" in diagnosis.verdict


FAULTS = {
    "a step": lambda t: 0.5 * np.sign(t["x"]),
    "a wave": lambda t: np.sin(2 * t["x"]),
    "a slope in age": lambda t: (t["age"] - 50) / 30,
    "one of 80 shops": lambda t: 2.5 * (t["shop"] == "7"),
    "each of 12 towns": lambda t: np.cos(2.5 * t["town"]),
    "two features together": lambda t: 1.5 * (t["age"] > 50) * (t["town"] > 5) - 0.4,
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.sampled_from(["x", "age", "shop", "town", "y"]))
def test_a_fault_is_not_excused_however_the_table_is_sorted(fault, by):
    rng = np.random.default_rng(0)
    levels = {"age": rng.integers(20, 80, 2000), "town": rng.integers(12, size=2000)}
    table = pd.DataFrame(levels | {"x": rng.normal(size=2000)})
    table["shop"] = rng.integers(80, size=2000).astype(str)
    table["y"] = fault(table) + rng.normal(size=2000)
    verdict = qr.diagnose(STANDARD, table.sort_values(by), "y").verdict
    assert verdict.startswith("Not calibrated")
    assert ALLOWED not in verdict
    assert verdict == qr.diagnose(STANDARD, table, "y").verdict


def test_a_group_is_a_place_to_look_and_no_unit():
    rng = np.random.default_rng(0)
    shop = rng.integers(60, size=3000)
    y = rng.normal(size=60)[shop] * 0.7 + rng.normal(size=3000) * 0.7
    diagnosis = qr.diagnose(STANDARD, None, y, groups=shop)
    assert diagnosis.findings["where"].str.startswith("group = ").any()


@pytest.mark.parametrize("kind", [int, str])
def test_a_fit_and_a_diagnosis_count_the_same_units(kind):
    rng = np.random.default_rng(0)
    unit = rng.permutation(800) % 80
    table = pd.DataFrame({"id": unit.astype(kind), "x": rng.normal(size=800)})
    table["y"] = table["x"] + 0.9 * rng.normal(size=80)[unit] + 0.436 * rng.normal(size=800)

    def base(X):
        return qr.Normal(mean=X["x"], sd=1)

    found = "80 units in the column 'id'"
    assert found in repr(qr.recalibrate(base, table, "y"))
    assert found in qr.diagnose(base, table, "y").verdict
    assert found in qr.diagnose(base(table), table, "y").verdict
    assert found not in qr.diagnose(base, table, "y", groups="id").verdict
