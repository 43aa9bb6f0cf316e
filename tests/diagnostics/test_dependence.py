import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

import quantrecal as qr

STANDARD = qr.Normal(mean=0, sd=1)


def visits(units=100, size=20, seed=0):
    """Half of the variance lies between patients."""
    rng = np.random.default_rng(seed)
    patient = np.arange(units).repeat(size)
    y = (rng.normal(size=units)[patient] + rng.normal(size=len(patient))) / np.sqrt(2)
    names = [f"p{code}" for code in patient]
    return pd.DataFrame({"x": rng.normal(size=len(y)), "patient": names, "y": y})


def series(memory=0.8, rows=4000, seed=0):
    shocks = np.random.default_rng(seed).normal(size=rows)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks)


def worth(diagnosis):
    """The effective number of rows, from the chance band at the median."""
    middle = diagnosis.tables.calibration_curve().iloc[50]
    return (1.96 * 0.5 / (middle["band_high"] - 0.5)) ** 2


def test_clustered_rows_are_worth_what_the_design_effect_says():
    rows = visits(400, 10)
    diagnosis = qr.diagnose(STANDARD, rows[["x"]], rows["y"], clusters=rows["patient"])
    assert worth(diagnosis) == pytest.approx(4000 / (1 + 9 * 0.5), rel=0.1)
    assert "400 clusters" in diagnosis.verdict


def test_a_series_is_worth_about_what_its_long_run_variance_says():
    found = [
        worth(qr.diagnose(STANDARD, None, series(seed=seed), time=np.arange(4000)))
        for seed in range(8)
    ]
    # Twenty blocks leave the variance uncertain, which costs about a quarter.
    assert 0.6 < np.mean(found) / (4000 * 0.2 / 1.8) < 1.05


def test_declared_rows_give_one_verdict_in_any_order_and_library():
    rows = visits(30, 40).assign(day=np.tile(pd.date_range("2020", periods=40), 30))
    rows["y"] += rows["x"] > 0
    shuffled = pl.DataFrame(rows.sample(frac=1, random_state=0).to_dict("list"))
    verdicts = [
        qr.diagnose(STANDARD, table, "y", clusters="patient", time="day").verdict
        for table in (rows, shuffled)
    ]
    assert verdicts[0] == verdicts[1]
    assert "30 series and 40 times" in verdicts[0]


def test_clusters_of_one_row_are_independent_rows():
    y = series(memory=0, rows=500) + 0.3
    declared = qr.diagnose(STANDARD, None, y, clusters=np.arange(500))
    pd.testing.assert_frame_equal(declared.findings, qr.diagnose(STANDARD, None, y).findings)
    assert len(declared.findings) == 1


def test_few_clusters_show_only_a_gross_fault():
    rows = visits(5, 100)
    for shift, calibrated in [(0.5, None), (4, False)]:
        diagnosis = qr.diagnose(STANDARD, None, rows["y"] + shift, clusters=rows["patient"])
        assert diagnosis.calibrated is calibrated


def test_rows_without_weight_are_no_part_of_their_cluster():
    rows = visits()
    kept = np.arange(len(rows)) % 3 > 0
    wild = np.where(kept, rows["y"], 9)
    weighted = qr.diagnose(STANDARD, None, wild, clusters=rows["patient"], sample_weight=kept * 1.0)
    alone = qr.diagnose(STANDARD, None, wild[kept], clusters=rows["patient"][kept])
    assert worth(weighted) == pytest.approx(worth(alone))


def test_a_model_is_not_handed_the_labels_and_a_recalibrated_one_supplies_its_own():
    past, later = (visits(seed=seed).assign(day=np.arange(2000) // 4) for seed in (1, 2))
    fit = LinearRegression().fit(past[["x"]], series(rows=2000))
    assert "100 clusters" in qr.diagnose(fit, later, "y", clusters="patient").verdict
    grouped = qr.recalibrate(fit, past, "y", qr.GlobalRecalibrator(), groups="patient")
    assert "100 clusters" in qr.diagnose(grouped, later, "y").verdict
    assert "clusters" not in qr.diagnose(grouped, later[["x", "y"]], "y").verdict
    timed = qr.recalibrate(fit, past, "y", qr.GlobalRecalibrator(), time="day")
    assert "500 times" in qr.diagnose(timed, later, "y").verdict
    assert "500 times" in qr.diagnose(timed, later[["x", "y"]], "y", time=later["day"]).verdict


@pytest.mark.parametrize("call", ["diagnose", "compare"])
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"clusters": ["a"] * 40}, "clusters must have two values or more"),
        ({"time": np.ones(40)}, "time must have two values or more"),
        ({"clusters": [None, *range(39)]}, "clusters must be known for every row"),
        ({"clusters": [1, 2]}, "clusters has 2"),
        ({"time": list("ab") * 20}, "time must hold numbers, dates or periods"),
        ({"clusters": "patient"}, "clusters must have one value a row"),
    ],
)
def test_bad_labels_are_named(call, labels, message):
    y = series(rows=40)
    arguments = (STANDARD, None, y) if call == "diagnose" else (y, {"only": STANDARD})
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(qr, call)(*arguments, **labels)


@pytest.mark.parametrize("units", [6, 100])
def test_compare_gives_the_cluster_robust_interval_of_statsmodels(units):
    rows = visits(units)
    table = qr.compare(rows["y"], {"only": STANDARD}, clusters=rows["patient"])
    groups = pd.factorize(rows["patient"])[0]
    fit = sm.OLS(rows["y"] ** 2, np.ones(len(rows))).fit("pinv", "cluster", {"groups": groups})
    reach = fit.bse.iloc[0] * stats.t.ppf(0.975, units - 1)
    assert 1.96 * table["mse_se"].iloc[0] == pytest.approx(reach, rel=1e-3)


@pytest.mark.parametrize("declared", [True, False])
def test_compare_gives_a_series_its_long_run_error(declared):
    forecasts = {"right": STANDARD, "shifted": qr.Normal(mean=1, sd=1)}
    time = np.arange(4000) if declared else None
    table = qr.compare(series(), forecasts, time=time)
    # The difference of the squared errors is 1 − 2y.
    assert table["mse_diff_se"].iloc[1] == pytest.approx(2 * np.sqrt(9 / 4000), rel=0.35)
    assert table.attrs["dependence"]
