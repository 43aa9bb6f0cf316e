"""What the detector finds in tables whose dependence is known, and what it leaves alone."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from quantrecal.dependence.detection import detect
from quantrecal.dependence.variables import frame_variables

some_seeds = pytest.mark.parametrize("seed", range(3))


def found_in(table, unused=()):
    """The table's y is the error of a base that predicts 0."""
    y, others = table["y"].to_numpy(), table[list(unused)]
    features = frame_variables(table.drop(columns=["y", *unused]))
    return detect(y, y, features, unused=frame_variables(others))


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def panel(rng, units=60, waves=10, jitter=0.2):
    """In order of wave. Its index is each row's unit."""
    unit = np.tile(np.arange(units), waves)
    X = rng.normal(size=(units, 3))[unit] + jitter * rng.normal(size=(len(unit), 3))
    y = rng.normal(size=units)[unit] + rng.normal(size=len(unit))
    return pd.DataFrame(X, unit, list("abc")).assign(y=y)


@some_seeds
@pytest.mark.parametrize(("units", "waves"), [(60, 10), (300, 2), (25, 40), (15, 30)])
def test_a_panel_in_order_of_wave_gives_its_units(units, waves, seed):
    table = panel(np.random.default_rng(seed), units, waves)
    assert same_partition(found_in(table).groups, table.index)


@some_seeds
@pytest.mark.parametrize("is_feature", [True, False])
def test_the_waves_own_effects_do_not_hide_the_units(is_feature, seed):
    rng = np.random.default_rng(seed)
    table, wave = panel(rng), np.arange(10).repeat(60)
    table["y"] += 0.7 * rng.normal(size=10)[wave]
    table = table.assign(wave=wave) if is_feature else table
    assert same_partition(found_in(table).groups, table.index)


@pytest.mark.parametrize("kind", [int, str, "category", "Int64"])
def test_an_unused_id_of_any_type_gives_the_units(kind):
    table = panel(np.random.default_rng(0)).sample(frac=1, random_state=0)
    table = table.assign(id=table.index.astype(kind), notes=[[1]] * 600, day=np.arange(600) % 30)
    found = found_in(table, ["notes", "day", "id"])
    assert same_partition(found.groups, table.index)
    assert found.findings == ("60 units in the column 'id'",)


@some_seeds
def test_shared_traits_give_the_units_in_any_order(seed):
    rng = np.random.default_rng(seed)
    table = panel(rng, jitter=0).assign(c=rng.normal(size=600))
    for rows in table, table.sort_index(), table.sort_values("a"), table.sort_values("y"):
        assert same_partition(found_in(rows).groups, rows.index)


@some_seeds
def test_runs_in_a_table_sorted_by_a_feature_are_serial(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=200).repeat(6) + rng.normal(size=1200)
    found = found_in(pd.DataFrame({"x": np.sort(rng.random(1200)), "y": y}))
    assert found.time.tolist() == list(range(1200))


def test_a_series_is_not_taken_for_units_by_its_days_or_its_hours():
    rng = np.random.default_rng(0)
    hour = np.arange(4800)
    y = lfilter([0.2], [1, -0.98], rng.normal(size=4800)) + np.sin(hour * np.pi / 12) / 2
    table = pd.DataFrame({"rain": rng.random(200).repeat(24), "hour": hour % 24, "y": y})
    for columns in ["y", "hour"], ["y", "rain"]:
        assert found_in(table[columns]).time is not None


def test_copies_of_a_series_share_their_time():
    y = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=300))
    found = found_in(pd.DataFrame({"x": np.tile(np.cos(np.arange(300)), 2), "y": np.tile(y, 2)}))
    assert same_partition(found.copies, np.arange(600) % 300)
    assert found.time.tolist() == 2 * list(range(300))


def test_a_column_that_restates_y_is_no_id():
    count = np.random.default_rng(0).negative_binomial(3, 0.2, 3000)
    table = pd.DataFrame({"count": count, "y": np.log1p(count)})
    assert not found_in(table, ["count"]).findings


FAULTS = {
    "none": lambda t: 0,
    "a wave": lambda t: 4 * np.sin(2 * t["x"]),
    "a step": lambda t: 3 * (t["x"] > 0.5),
    "a slope in age": lambda t: t["age"] / 10,
    "each shop": lambda t: np.cos(t["shop"].cat.codes ** 2.0),
    "an interaction": lambda t: t["x"] * (t["age"] - 50) / 15,
    "the spread": lambda t: np.exp(t["x"]) * np.sign(t["w"]),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.permutations(["x", "age", "shop", "y"]))
def test_independent_rows_show_nothing_however_they_are_sorted(fault, seed, keys):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["x", "w"])
    table["age"] = rng.integers(20, 80, 1500)
    table["shop"] = pd.Categorical(rng.integers(40, size=1500))
    table["y"] = fault(table) + rng.normal(size=1500)
    assert not found_in(table.sort_values(keys)).findings


@pytest.mark.parametrize("noise", [0.05, 1])
@pytest.mark.parametrize(
    ("levels", "replicates"), [((10, 10, 10), 1), ((40, 30), 1), ((6, 5, 4), 5), ((3,) * 6, 1)]
)
def test_an_experiments_grid_shows_nothing(levels, replicates, noise):
    X = np.array(list(itertools.product(*(np.linspace(-1, 1, count) for count in levels))))
    X = X.repeat(replicates, axis=0)
    y = np.sin(3 * X[:, 0]) + 2 * X[:, 1] * X[:, -1] + X[:, 0] * X[:, 1] ** 2
    y += noise * np.random.default_rng(0).normal(size=len(y))
    assert not found_in(pd.DataFrame(X).assign(y=y)).findings


@some_seeds
def test_near_twins_in_some_features_stay_together_in_a_shuffled_table(seed):
    rng = np.random.default_rng(seed)
    table = panel(rng, jitter=0.03).assign(d=rng.normal(size=600), e=rng.normal(size=600))
    table = table.sample(frac=1, random_state=seed)
    found = found_in(table)
    assert found.findings[0].endswith("units that nearly share a, b, c")
    assert np.mean(pd.Series(found.groups).groupby(table.index).nunique() == 1) > 0.9
    assert not found_in(table.assign(y=rng.normal(size=600))).findings


@some_seeds
def test_features_that_lie_on_a_curve_or_a_surface_have_no_twins(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 1000))
    y = np.sin(3 * a) + rng.normal(0, 0.3, 1000)
    curve = pd.DataFrame({"a": a, "square": a**2, "wave": np.cos(4 * a), "y": y})
    surface = pd.DataFrame({"a": a, "b": b, "product": a * b, "y": y + np.sin(3 * b)})
    assert not found_in(curve).findings
    assert not found_in(surface).findings


ODD_COLUMNS = {
    "constant": lambda unit: np.ones(len(unit)),
    "empty": lambda unit: np.full(len(unit), np.nan),
    "gaps": lambda unit: np.where(unit % 3, np.sqrt(unit), np.nan),
    "flag": lambda unit: unit % 2 == 0,
    "mixed": lambda unit: [each if each % 2 else f"u{each}" for each in unit.tolist()],
    "dates": lambda unit: pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(unit, "D"),
    "text with gaps": lambda unit: [f"u{each}" if each % 5 else None for each in unit],
    "rising": lambda unit: np.arange(len(unit)) ** 1.5,
}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from([1, 2, 9, 50, 300]),
    st.sampled_from([1, 3, 60]),
    st.lists(st.sampled_from(list(ODD_COLUMNS)), unique=True),
    st.integers(0, 3),
    st.sampled_from([0, 0.3]),
)
def test_any_table_gets_labels_that_a_user_might_have_given(rows, size, names, unused, noise):
    rng, unit = np.random.default_rng(rows), np.arange(rows) // size
    y = rng.normal(size=rows)[unit] + noise * rng.normal(size=rows)
    table = pd.DataFrame({"y": y} | {name: ODD_COLUMNS[name](unit) for name in names})
    found = found_in(table, names[:unused])
    labels = [each for each in (found.copies, found.groups, found.time) if each is not None]
    assert len(labels) == len(found.findings)
    assert all(len(each) == rows and np.ptp(each) > 0 for each in labels)


@some_seeds
def test_shops_of_different_sizes_in_any_order_show_nothing(seed):
    rng = np.random.default_rng(seed)
    size = rng.permutation(np.logspace(0, 4, 10)).repeat(200) * rng.uniform(0.8, 1.2, 2000)
    errors, columns = size * rng.normal(0.1, 0.1, 2000), frame_variables(pd.DataFrame(size))
    assert not detect(errors, size + errors, columns, predicted=columns).findings
