import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quantrecal as qr
import rbridge
from rbridge.frames import to_pandas, to_r


def test_ggplot2s_diamonds_are_the_copy_that_we_ship():
    diamonds = rbridge.load_diamonds()
    pd.testing.assert_frame_equal(diamonds, qr.datasets.load_diamonds(), check_exact=True)
    assert diamonds["cut"].min() == "Fair"


def test_any_packages_data_loads():
    assert rbridge.load_dataset("quine", "MASS").shape == (146, 5)
    assert rbridge.load_dataset("mtcars").loc["Valiant", "mpg"] == 18.1
    assert rbridge.load_dataset("state.x77").loc["Alaska", "Life Exp"] == 69.31
    ozone = rbridge.load_dataset("airquality")["Ozone"]
    assert (ozone.isna().sum(), ozone.min()) == (37, 1)


@pytest.mark.parametrize(
    ("name", "package", "message"),
    [
        ("nothing", "MASS", "no data set 'nothing'"),
        ("quine", "nowhere", "'nowhere' is not installed"),
        ("stop('run')", "datasets", "no data set"),
    ],
)
def test_unknown_data_is_named(name, package, message):
    with pytest.raises(ValueError, match=message):
        rbridge.load_dataset(name, package)


def test_every_kind_of_na_arrives_as_missing(r, tmp_path):
    r("saveRDS")(
        r("""data.frame(
            whole = c(1L, NA), real = c(0.5, NA), flag = c(FALSE, NA), text = c("NA", NA),
            kind = factor(c("é", NA)), kept = addNA(factor(c("a", NA))),
            day = as.Date(c("2020-02-29", NA)), time = as.POSIXct(c("2020-01-01 12:00", NA), "CET")
        )"""),
        str(tmp_path / "it's here.rds"),
    )
    table = rbridge.read_rds(tmp_path / "it's here.rds")
    times = [pd.Timestamp("2020-02-29"), pd.Timestamp("2020-01-01 11:00Z")]
    assert table.iloc[0].tolist() == [1, 0.5, False, "NA", "é", "a", *times]
    assert table.iloc[1].isna().all()


def test_a_file_that_is_not_rds_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        rbridge.read_rds(tmp_path / "fit.rds")
    (tmp_path / "fit.rds").write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match="not a file that saveRDS wrote"):
        rbridge.read_rds(tmp_path / "fit.rds")


words = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=6)


@given(st.lists(st.tuples(st.floats(allow_nan=False), st.booleans(), words), min_size=1), words)
def test_frames_survive_the_round_trip(rows, name):
    table = pd.DataFrame(rows, columns=["real", "flag", f"text {name}"])
    labels = table.iloc[:, 2]
    table["rank"] = pd.Categorical(labels, labels.unique(), ordered=True)
    table["day"] = pd.to_datetime(np.arange(len(table), dtype=float), unit="D")
    pd.testing.assert_frame_equal(to_pandas(to_r(table)), table, check_exact=True)
