from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from quantrecal.sample.encoding import Encoder

SIZES = ["small", "medium", "large"]
FRAME = pd.DataFrame(
    {
        "size": pd.Categorical(["large", "small", "medium"], SIZES, ordered=True),
        "shop": ["b", "a", "b"],
        "weight": [1.0, 2.0, 3.0],
    },
    index=[7, 7, "x"],
)
ENCODED = [[2, 0, 1, 1], [0, 1, 0, 2], [1, 0, 1, 3]]
POLARS = pl.DataFrame(
    {"size": ["large", "small", "medium"], "shop": ["b", "a", "b"], "weight": [1, 2, 3]},
    schema={"size": pl.Enum(SIZES), "shop": pl.Categorical, "weight": pl.Int8},
)


@pytest.mark.parametrize("learned", [FRAME, POLARS])
@pytest.mark.parametrize(
    "new",
    [
        FRAME[["weight", "shop", "size"]].assign(extra=0),
        FRAME.astype({"size": str, "shop": "category", "weight": "Int64"}),
        FRAME.assign(size=FRAME["size"].cat.reorder_categories(SIZES[::-1])),
        FRAME.to_numpy(),
        POLARS,
        POLARS.cast({"size": pl.String}),
    ],
)
def test_ordered_levels_are_ranks_and_others_indicators_however_they_come(learned, new):
    np.testing.assert_array_equal(Encoder.learn(learned).encode(new), ENCODED)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (FRAME.drop(columns="shop"), "missing the column 'shop'"),
        (FRAME.assign(size="huge"), "'size' has the level 'huge'"),
        (FRAME.assign(shop=["a", None, "a"]), "'shop' of features must be finite, but row 1"),
        (FRAME.assign(weight="heavy"), "'weight' of features must hold numbers"),
        (pd.concat([FRAME, FRAME["shop"]], axis=1), "more than one column named 'shop'"),
    ],
)
def test_errors_name_the_column(new, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Encoder.learn(FRAME).encode(new)


def test_an_unseen_category_is_equally_far_from_all():
    np.testing.assert_array_equal(Encoder.learn(FRAME).encode(FRAME.assign(shop="c"))[:, 1:3], 0)


def test_numeric_categories_match_across_types():
    encoder = Encoder.learn(pd.DataFrame({"zone": pd.Categorical([1, 2])}))
    np.testing.assert_array_equal(encoder.encode(pd.DataFrame({"zone": [2.0]})), [[0, 1]])


def test_times_are_seconds_in_any_unit():
    days = pd.DataFrame({"day": pd.to_datetime(["1970-01-02", None])})
    for frame in (days, days.astype("datetime64[s]"), days["day"].dt.date.to_frame()):
        found = Encoder.learn(days).encode(frame, allow_missing=True)
        np.testing.assert_array_equal(found, [[86_400], [np.nan]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_dates_reach_beyond_pandas_nanoseconds(frame):
    dates = [date(1500, 1, 1), date(9999, 12, 31)]
    table = frame({"until": np.array(dates, "datetime64[ms]")})
    expected = [[(each - date(1970, 1, 1)).total_seconds()] for each in dates]
    np.testing.assert_array_equal(Encoder.learn(table).encode(table), expected)


def test_identifiers_do_not_make_a_square_matrix():
    names = pd.DataFrame({"name": [f"row {i}" for i in range(5000)]})
    assert Encoder.learn(names).encode(names).shape == (5000, 100)


def test_one_row_as_a_dict_of_scalars_is_shown_its_right_form():
    with pytest.raises(TypeError, match=r"even for one row: \{'x': \[1.5\], 'g': \['a'\]\}"):
        Encoder.learn({"x": 1.5, "g": "a"})
