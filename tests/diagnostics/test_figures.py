import re
import sys
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import quantrecal as qr

NAME, LEVEL = r"cost $\frac$ <b>&", "<i>$5_$ 東京\x07"


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({NAME: rng.uniform(0, 1, 4000), "b": rng.normal(size=4000)})
    X["kind"] = rng.choice([LEVEL, "plain"], 4000)
    y = rng.normal(X["kind"] == LEVEL, 0.5 + X[NAME])
    base = qr.Normal(mean=X["b"] / 10, sd=1)
    fitted = qr.LocalRecalibrator(fraction=0.1).fit(base[:2000], y[:2000], X[:2000])
    dist = fitted.predict_dist(base[2000:], X[2000:])
    return qr.diagnose(dist, X[2000:], y[2000:]), dist, X[2000:], y[2000:]


def after(table):
    return table.query("forecast == 'after'")


def test_tables_of_all_rows_hold_the_numbers_computed_directly(case):
    diagnosis, dist, X, y = case
    tables, pits = diagnosis.tables, dist.cdf(y)
    expected = np.histogram(pits, 20, (0, 1), density=True)[0]
    np.testing.assert_allclose(after(tables.pit_histogram())["density"], expected)
    curve = after(tables.calibration_curve())
    np.testing.assert_allclose(curve["observed"], stats.ecdf(pits).cdf.evaluate(curve["nominal"]))
    hits = (abs(pits - 0.5) < 0.475) * pd.Series(1.0, X["kind"])
    np.testing.assert_allclose(
        after(tables.coverage("kind"))["coverage"], hits.groupby("kind").mean()
    )
    assert tables.bias("kind")["bias"].tolist() == pytest.approx([1, 0, 0, 0], abs=0.12)
    scores = after(tables.log_scores())
    middle = ((scores["left"] + scores["right"]) / 2) @ scores["share"]
    assert middle == pytest.approx(-dist.logpdf(y).mean(), abs=0.03)


def test_tables_of_single_rows_hold_the_numbers_computed_directly(case):
    diagnosis, dist, _, y = case
    lower, upper = dist.interval()
    fan = after(diagnosis.tables.fan(NAME))
    np.testing.assert_allclose(fan["upper"], upper[fan["row"]])
    assert fan["x"].is_monotonic_increasing
    misses = after(diagnosis.tables.misses(NAME, "b"))
    np.testing.assert_array_equal(misses["outcome"] == "below", (y < lower)[misses["row"]])
    density = diagnosis.tables.density(5).query("forecast == 'before'")
    expected = dist.origin.base[5].logpdf(density["y"])
    np.testing.assert_allclose(np.log(density["density"]), expected, atol=1e-3)


def test_a_neighbourhood_shows_its_own_fault():
    x = np.linspace(0, 1, 4000)
    y = np.random.default_rng(0).normal(0, np.where(x < 0.5, 0.3, 3))
    tables = qr.diagnose(qr.Normal(mean=0, sd=1), x, y).tables
    assert tables.pit_histogram(near=100)["density"][0] == 0
    assert tables.pit_histogram(near=3900)["density"][0] > 2.5


def test_the_band_holds_a_right_forecast_19_times_in_20():
    rng = np.random.default_rng(0)
    tables = qr.diagnose(
        qr.Normal(mean=0, sd=1), rng.random((6000, 30)), rng.normal(size=6000)
    ).tables
    for measure in ("coverage", "bias"):
        bins = pd.concat(getattr(tables, measure)(f"x{j}") for j in range(30))
        assert 0.92 < bins[measure].between(bins["band_low"], bins["band_high"]).mean() < 0.98


@pytest.mark.parametrize(
    ("figure", "arguments"),
    [
        ("pit_histogram", [3]),
        ("calibration_curve", []),
        ("coverage", [NAME]),
        ("bias", [NAME]),
        ("misses", [NAME, "b"]),
        ("density", [3]),
        ("fan", [NAME]),
        ("log_scores", []),
    ],
)
def test_each_figure_draws_on_the_axes_that_it_is_given(case, figure, arguments):
    ax = Figure().subplots()
    assert getattr(case[0].plot, figure)(*arguments, ax=ax) is ax
    assert ax.has_data()
    ax.figure.draw_without_rendering()


def test_a_figure_makes_its_own_axes_and_draws_its_table(case):
    plt.switch_backend("agg")
    ax = case[0].plot.coverage("b")
    drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_array_equal(drawn["after"], after(case[0].tables.coverage("b"))["coverage"])
    plt.close(ax.figure)
    with pytest.raises(ValueError, match="along must be one of"):
        case[0].plot.coverage("c")


def test_the_report_is_self_contained_and_keeps_names_as_text(case, tmp_path):
    case[0].to_html(tmp_path / "report.html", title="<u>", response="<s>$a_$", unit="<q>")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert len(page.encode()) < 2e6
    assert not re.search('<[iusq]>|& <b>|<script|(href|src)="(?!data:|#)|url\\((?!#)', page)
    assert "&lt;i&gt;$5_$ 東京" in page
    images = map(ElementTree.fromstring, re.findall("<svg.*?</svg>", page, re.DOTALL))
    texts = {text for image in images for text in image.itertext()}
    assert {NAME, LEVEL.replace("\x07", " "), "<s>$a_$"} <= texts


def test_each_forecast_is_marked_against_its_own_band(case):
    ax = case[0].plot.bias(NAME, ax=Figure().subplots())
    table = case[0].tables.bias(NAME)
    outside = table[abs(table["bias"]) > table["band_high"]]
    solid = [line for line in ax.lines if line.get_marker() in "os"]
    solid = [line for line in solid if line.get_markerfacecolor() == line.get_color()]
    np.testing.assert_array_equal(np.hstack([line.get_ydata() for line in solid]), outside["bias"])
    heights = [band.get_paths()[0].vertices[:, 1].max() for band in ax.collections]
    assert heights == pytest.approx(table.groupby("forecast", sort=False)["band_high"].max())


def test_the_key_lies_between_the_data_and_a_title(case):
    ax = case[0].plot.coverage("b", ax=Figure().subplots())
    title = ax.set_title("Coverage")
    ax.figure.draw_without_rendering()
    key = ax.get_legend().get_window_extent()
    assert ax.get_window_extent().y1 <= key.y0 < key.y1 <= title.get_window_extent().y0


def test_of_many_groups_the_worst_are_drawn_and_the_report_stays_small():
    store = np.arange(30_000) % 2000
    y = np.random.default_rng(0).normal(3 * (store == 1234))
    diagnosis = qr.diagnose(qr.Normal(mean=0, sd=1), None, y, groups={"store": store})
    assert len(diagnosis.tables.bias("store")) == 2000
    assert diagnosis.tables.bias("store", most=1)["bin"].tolist() == ["1234"]
    assert len(diagnosis.to_html()) < 1e6


def test_the_map_of_counts_agrees_with_their_intervals():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 2)), rng.poisson(0.5, 1000)
    table = qr.diagnose(qr.Poisson(mean=0.5), X, y).tables.misses("x0", "x1")
    expected = np.where(y > stats.poisson.ppf(0.975, 0.5), "above", "inside")
    np.testing.assert_array_equal(table["outcome"], expected[table["row"]])


@pytest.mark.parametrize(
    "name",
    [
        "Regional distribution centre number {}",
        "Regional distribution centre {} of the northern division",
        "RegionalDistributionCentre{}OfTheNorthernDivision",
    ],
)
def test_long_names_with_one_beginning_can_be_told_apart(name):
    office = [name.format(100 + row % 12) for row in range(600)]
    diagnosis = qr.diagnose(qr.Normal(mean=0, sd=1), {"office": office}, np.sin(np.arange(600)))
    ax = diagnosis.plot.coverage("office", ax=Figure().subplots())
    for number, label in enumerate(ax.get_xticklabels(), 100):
        assert str(number) in label.get_text()
        assert len(label.get_text()) < 25


def test_predictions_that_are_too_high_are_drawn_high_and_labelled_so():
    rng = np.random.default_rng(0)
    diagnosis = qr.diagnose(qr.Normal(mean=1, sd=1), rng.random(2000), rng.normal(size=2000))
    ax = diagnosis.plot.bias("x0", ax=Figure().subplots())
    (line,) = (line for line in ax.lines if line.get_label() == "model")
    assert (
        ax.transData.transform(line.get_xydata())[:, 1] > ax.transData.transform([0, 0])[1]
    ).all()
    assert "too high" in ax.yaxis.get_major_formatter()(line.get_ydata()[0], 0)


def test_the_reports_map_frames_a_faulty_box():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((3000, 3)), columns=["a", "b", "c"])
    X["shop"] = rng.choice(["east", "north", "west"], 3000)
    inside = (X["c"] > 0.7) & (X["shop"] == "west")
    diagnosis = qr.diagnose(qr.Normal(mean=0, sd=1), X, rng.normal(1.5 * inside))
    assert "Misses by c and shop" in diagnosis.to_html()
    np.testing.assert_array_equal(diagnosis.tables.misses("c", "shop")["in_box"], inside)
    frame = diagnosis.plot.misses("c", "shop", ax=Figure().subplots()).collections[0]
    assert frame.get_paths()[0].get_extents().extents == pytest.approx(
        [0.7, 1.65, 1, 2.35], abs=0.02
    )


def test_a_notebook_gets_a_fragment_even_for_a_few_awkward_rows():
    X = {"same": np.ones(12), "none": np.full(12, np.nan), "id": list("abcdefghijkl")}
    fragment = qr.diagnose(qr.Poisson(mean=0.5), X, np.arange(12) % 2)._repr_html_()
    assert fragment.startswith("<div")
    assert "too few" in fragment


@pytest.mark.parametrize("module", ["jinja2", "matplotlib.figure"])
def test_without_the_extra_the_error_names_it(case, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"quantrecal\[plot\]"):
        case[0].to_html()
    assert case[0]._repr_html_() is None
