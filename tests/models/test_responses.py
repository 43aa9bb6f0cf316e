"""Several responses, from `recalibrate` to their joint forecast, its file and its diagnosis."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.multioutput import MultiOutputRegressor, RegressorChain
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quantrecal as qr

NAMES, FEATURES = ["heat", "cool"], ["a", "b"]
GLOBAL = qr.GlobalRecalibrator()


def truth(rows):
    return np.c_[3 * rows["a"], rows["b"] - rows["a"]]


def table(count, seed, rho=0.7, spread=lambda a: 1):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.uniform(-1, 1, (count, 2)), np.arange(count) * 3, FEATURES)
    noise = rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], count)
    rows[NAMES] = truth(rows) + noise * [1, 2] * spread(rows[["a"]].to_numpy())
    return rows


TRAIN, ROWS, NEW = table(300, 0), table(1000, 1), table(1500, 2)
LINEAR = LinearRegression().fit(TRAIN[FEATURES], TRAIN[NAMES])


def box_coverage(joint, Y, level=0.9):
    lower, upper = joint.box(level)
    return np.mean(((lower <= Y) & (upper >= Y)).all(axis=1))


@pytest.fixture(scope="module")
def fitted():
    return qr.recalibrate(LINEAR, ROWS, NAMES, GLOBAL)


@pytest.mark.parametrize("method", [None, qr.LocalRecalibrator(fraction=0.2)])
def test_the_box_the_region_and_the_total_cover_where_the_spread_varies(method):
    rows, new = table(1000, 3, spread=np.exp), table(4000, 4, spread=np.exp)
    model = qr.recalibrate(truth, rows, NAMES, method)
    joint, Y = model.predict_dist(new), new[NAMES].to_numpy()
    assert joint.correlation[0, 1] == pytest.approx(0.7, abs=0.05)
    assert box_coverage(joint, Y) == pytest.approx(0.9, abs=0.03)
    assert joint.contains(new, 0.9).mean() == pytest.approx(0.9, abs=0.03)
    assert qr.coverage(Y.sum(axis=1), joint.total(), 0.9) == pytest.approx(0.9, abs=0.03)
    assert qr.energy_score(Y, joint).mean() < qr.energy_score(Y, model.base_dist(new)).mean()
    alone = qr.recalibrate(
        lambda rows: truth(rows)[:, 1], rows.drop(columns="heat"), "cool", method
    )
    np.testing.assert_allclose(joint["cool"].interval(), alone.predict_dist(new).interval())


def test_levels_hold_where_the_responses_are_extreme_together():
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(8000, 8)) / np.sqrt(rng.chisquare(3, (8000, 1)))
    model = qr.recalibrate(lambda X: np.zeros((len(X), 8)), np.zeros((4000, 1)), Y[:4000], GLOBAL)
    joint = model.predict_dist(np.zeros((1, 1)))
    assert box_coverage(joint, Y[4000:]) == pytest.approx(0.9, abs=0.02)
    assert joint.contains(Y[4000:], 0.9).mean() == pytest.approx(0.9, abs=0.02)


def test_levels_hold_with_many_responses_and_few_rows():
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(2200, 40)) + rng.normal(size=(2200, 1))
    model = qr.recalibrate(lambda X: np.zeros((len(X), 40)), np.zeros((200, 1)), Y[:200], GLOBAL)
    joint = model.predict_dist(np.zeros((1, 1)))
    assert box_coverage(joint, Y[200:]) == pytest.approx(0.9, abs=0.06)
    assert joint.contains(Y[200:], 0.9).mean() == pytest.approx(0.9, abs=0.06)


def test_tables_keep_names_and_the_index(fitted):
    joint = fitted.predict_dist(NEW)
    means = fitted.predict(NEW[["b", "a"]])
    pd.testing.assert_frame_equal(means, pd.DataFrame(joint.mean(), NEW.index, NAMES))
    own, box = (fitted.predict_interval(NEW, 0.9, simultaneous=each) for each in (False, True))
    assert list(box) == ["heat_lower", "heat_upper", "cool_lower", "cool_upper"]
    np.testing.assert_array_equal(box[["heat_upper", "cool_upper"]], joint.box(0.9)[1])
    np.testing.assert_array_equal(
        own["cool_lower"], fitted["cool"].predict_interval(NEW, 0.9).lower
    )
    assert (box["cool_lower"] < own["cool_lower"]).all()
    quantiles = fitted.predict_quantiles(NEW, [0.05, 0.5])
    np.testing.assert_allclose(quantiles["cool_q0.05"], own["cool_lower"])
    assert fitted.predict(NEW[:0]).shape == (0, 2)


def test_every_form_of_y_and_any_order_of_rows_give_one_result(fitted):
    import polars as pl

    expected = fitted.predict_dist(NEW).box()
    as_polars = pl.DataFrame(ROWS.to_dict("list"))
    for X, y in [
        (ROWS, ROWS[NAMES].to_numpy()),
        (ROWS[FEATURES], ROWS[NAMES]),
        (ROWS[::-1], tuple(NAMES)),
        (as_polars, NAMES),
        (ROWS.to_dict("list"), ROWS[NAMES].to_dict("list")),
    ]:
        np.testing.assert_allclose(
            qr.recalibrate(LINEAR, X, y, GLOBAL).predict_dist(NEW).box(), expected
        )
    assert fitted.predict(as_polars).columns == NAMES
    one = qr.recalibrate(lambda rows: truth(rows)[:, 0], ROWS, ["heat"], GLOBAL)
    assert isinstance(one, qr.RecalibratedModel)


def test_no_response_is_a_feature_of_another():
    weights = np.array([[3.0, -1.0], [0.0, 1.0]])
    model = qr.recalibrate(lambda rows: rows.to_numpy() @ weights, ROWS[:200], NAMES)
    assert model.predict(NEW).equals(model.predict(NEW[FEATURES]))
    with pytest.raises(ValueError, match="'cool' is a response"):
        qr.recalibrate(LINEAR, ROWS, NAMES, features={"heat": ["a", "cool"]})


def booster(library):
    if library == "xgboost":
        from xgboost import XGBRegressor

        return XGBRegressor(n_estimators=20, n_jobs=1)
    from catboost import CatBoostRegressor

    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return CatBoostRegressor(20, loss_function="MultiRMSE", **options)


@pytest.mark.parametrize(
    ("make", "knows_its_rows"),
    [
        (lambda: make_pipeline(StandardScaler(), RandomForestRegressor(10, random_state=0)), True),
        (lambda: MultiOutputRegressor(RandomForestRegressor(10, random_state=0)), True),
        (KNeighborsRegressor, True),
        (lambda: GaussianProcessRegressor(alpha=1, optimizer=None), True),
        (lambda: RegressorChain(LinearRegression()), False),
        (lambda: RegressorChain(RandomForestRegressor(10, random_state=0), order=[1, 0]), True),
        (lambda: TransformedTargetRegressor(transformer=StandardScaler()), False),
        (lambda: booster("xgboost"), True),
        (lambda: booster("catboost"), False),
    ],
)
def test_estimators(make, knows_its_rows):
    estimator = make().fit(TRAIN[FEATURES], TRAIN[NAMES])
    base = qr.recalibrate(estimator, ROWS[:200], NAMES, GLOBAL).base_dist(NEW)
    np.testing.assert_allclose(base.mean(), estimator.predict(NEW[FEATURES]), atol=1e-6)
    if knows_its_rows:
        with pytest.raises(ValueError, match="trained on"):
            qr.recalibrate(estimator, TRAIN, NAMES, GLOBAL)


@pytest.mark.torch
def test_networks():
    import torch

    torch.manual_seed(0)
    network = torch.nn.Linear(2, 2)
    expected = network(torch.tensor(NEW[FEATURES].to_numpy(np.float32))).detach().numpy()
    found = qr.recalibrate(network, ROWS, NAMES, GLOBAL).base_dist(NEW).mean()
    np.testing.assert_allclose(found, expected, atol=1e-6)
    doubled = qr.recalibrate(network, ROWS, NAMES, GLOBAL, output=lambda raw: 2 * raw)
    np.testing.assert_allclose(doubled.base_dist(NEW).mean(), 2 * expected, atol=1e-6)

    def own(raw):
        return qr.Normal(mean=raw[:, 0], sd=1), qr.Normal(mean=raw[:, 1], sd=2)

    assert (
        qr.recalibrate(network, ROWS, NAMES, GLOBAL, output=own).base_dist(NEW)[1].std() == 2
    ).all()
    with pytest.raises(ValueError, match="gives 3 outputs"):
        qr.recalibrate(torch.nn.Linear(2, 3), ROWS, NAMES, GLOBAL)


def test_a_functions_table_is_read_by_name_and_asked_for_once():
    calls = []

    def backwards(rows):
        calls.append(len(rows))
        return pd.DataFrame(truth(rows), columns=NAMES)[NAMES[::-1]]

    model = qr.recalibrate(backwards, ROWS, NAMES, GLOBAL)
    calls.clear()
    np.testing.assert_allclose(model.base_dist(NEW).mean(), truth(NEW), atol=1e-12)
    assert calls == [len(NEW)]


def test_a_count_beside_an_amount_keeps_the_latent_correlation():
    rng = np.random.default_rng(0)
    u = stats.norm.cdf(rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 2000))
    rows = pd.DataFrame({"x": rng.normal(size=2000), "days": rng.uniform(0.5, 1.5, 2000)})
    rows["claims"] = stats.poisson(0.4 * rows["days"]).ppf(u[:, 0])
    rows["cost"] = stats.gamma(2).ppf(u[:, 1])
    rate = PoissonRegressor().fit(rows[["x"]][:2], [0.4, 0.4])
    models = {"cost": lambda rows: np.full(len(rows), 2.0), "claims": rate}
    keywords = {"family": {"cost": "gamma"}, "exposure": {"claims": "days"}}
    joint = qr.recalibrate(models, rows, ["claims", "cost"], GLOBAL, **keywords).predict_dist(rows)
    assert joint["claims"].is_count
    assert not joint["cost"].has_atoms
    assert joint["claims"].mean() == pytest.approx(0.4 * rows["days"], rel=0.15)
    assert joint.correlation[0, 1] == pytest.approx(0.8, abs=0.04)


def test_a_row_that_lacks_one_response_calibrates_the_others():
    rows = ROWS.assign(heat=ROWS["heat"].mask(np.arange(1000) % 2 == 0))
    rows.loc[rows.index[:101], "cool"] = np.nan
    model = qr.recalibrate(LINEAR, rows, NAMES, GLOBAL, sample_weight=np.ones(1000))
    assert [model[name].recalibrator.fitted_.rows for name in NAMES] == [500, 899]
    joint = model.predict_dist(NEW)
    assert joint.correlation[0, 1] == pytest.approx(0.7, abs=0.06)
    assert box_coverage(joint, NEW[NAMES].to_numpy()) == pytest.approx(0.9, abs=0.03)
    rows.loc[rows.index[501], "heat"] = -50
    with pytest.raises(ValueError, match=r"(?s)row 501 .*response 'heat'"):
        qr.recalibrate(
            lambda X: 9 + truth(X), rows + 9 * rows.columns.isin(NAMES), NAMES, family="gamma"
        )


@pytest.mark.parametrize("sign", [1, -1])
def test_responses_that_repeat_each_other_or_sum_to_a_constant(sign):
    def model(rows):
        return np.c_[3 * rows["a"], 10 + sign * 3 * rows["a"]]

    rows, new = (each.assign(cool=10 + sign * each["heat"]) for each in (ROWS, NEW))
    joint = qr.recalibrate(model, rows, NAMES).predict_dist(new[:500])
    lower, upper = joint.total([1, -sign]).interval()
    assert np.mean((lower <= -sign * 10) & (-sign * 10 <= upper)) >= 0.95
    assert np.mean(upper - lower) < 0.1 * np.mean(np.diff(joint[0].interval(), axis=0))
    np.testing.assert_allclose(joint.box(0.9)[1][:, 0], joint[0].interval(0.9)[1], atol=0.15)
    assert 0.87 < joint.contains(new[:500], 0.9).mean() < 0.96
    assert np.isfinite(joint.logpdf(new[:500])).all()


def test_weights_choose_the_correlation():
    rows = pd.concat([ROWS, table(1000, 5, rho=-0.7)], ignore_index=True)
    model = qr.recalibrate(truth, rows, NAMES, GLOBAL, sample_weight=np.repeat([0.01, 1], 1000))
    assert model.predict_dist(NEW).correlation[0, 1] == pytest.approx(-0.68, abs=0.05)


def test_groups_reach_every_response():
    rows = ROWS.assign(site=np.arange(1000) % 25)
    rows[NAMES] += np.random.default_rng(0).normal(size=(25, 1))[rows["site"]]
    model = qr.recalibrate(LINEAR, rows, NAMES, GLOBAL, groups="site")
    assert all(model[name].recalibrator.fitted_.effective_rows < 500 for name in NAMES)


def test_new_units_are_covered_where_calibration_had_hidden_ones():
    def in_units(count, seed):
        rows, units = table(count, seed), table(count // 8, seed + 100)
        shared = (units[NAMES] - truth(units)).to_numpy().repeat(8, axis=0)
        errors = rows[NAMES] - truth(rows) + shared
        rows["b"] = units["b"].to_numpy().repeat(8)
        rows[NAMES] = truth(rows) + errors
        return rows.sample(frac=1, random_state=0)

    model, new = qr.recalibrate(LINEAR, in_units(800, 10), NAMES), in_units(4000, 11)
    assert "units that share" in repr(model)
    coverage = box_coverage(model.predict_dist(new), new[NAMES].to_numpy())
    assert coverage == pytest.approx(0.9, abs=0.05)


def test_cv_fits_one_copy_for_each_fold_and_calibrates_out_of_fold():
    sizes = []

    class Counted(KNeighborsRegressor):
        def fit(self, X, y):
            sizes.append(y.shape)
            return super().fit(X, y)

    estimator = Counted(n_neighbors=3).fit(ROWS[FEATURES], ROWS[NAMES])
    joint = qr.recalibrate(estimator, ROWS, NAMES, GLOBAL, cv=4).predict_dist(NEW)
    assert [size for size in sizes[1:] if size != (1000, 2)] == [(750, 2)] * 4
    assert box_coverage(joint, NEW[NAMES].to_numpy()) == pytest.approx(0.9, abs=0.03)
    assert joint.correlation[0, 1] == pytest.approx(0.7, abs=0.05)
    keywords = {"cv": 4, "refit": lambda X, Y: Counted(n_neighbors=3).fit(X, Y)}
    refitted = qr.recalibrate(estimator, ROWS, NAMES, GLOBAL, **keywords)
    np.testing.assert_allclose(refitted.predict_dist(NEW).box(), joint.box())
    judged = qr.diagnose(estimator, ROWS, NAMES, cv=4)
    assert "trained on these rows" not in judged.verdict
    assert "trained on these rows" in qr.diagnose(estimator, ROWS, NAMES).verdict


def test_cv_with_a_model_for_each_response_allows_gaps():
    rows = ROWS.assign(heat=ROWS["heat"].mask(np.arange(1000) % 3 == 0))
    seen = {name: rows.dropna(subset=name) for name in NAMES}
    models = {
        name: LinearRegression().fit(each[FEATURES], each[name]) for name, each in seen.items()
    }
    halves = np.arange(1000) % 2 == 0
    model = qr.recalibrate(models, rows, NAMES, GLOBAL, cv=[(halves, ~halves), (~halves, halves)])
    assert model.predict_dist(NEW).correlation[0, 1] == pytest.approx(0.7, abs=0.05)


def test_the_guaranteed_box_has_the_coverage_of_its_rank():
    # Of 40 rows 39 are ranked, so a 90% box covers 36 / 40 on average, however wrong the base is.
    rng, X, found = np.random.default_rng(0), np.zeros((40, 1)), []
    for _ in range(120):
        Y = rng.exponential(size=(540, 1)) + 0.3 * rng.standard_t(2, (540, 2)) * [1, 3]
        method = qr.GlobalRecalibrator(guarantee=True)
        model = qr.recalibrate(lambda X: X + np.array([0, 1]), X, Y[:40], method, dispersion=1)
        found.append(box_coverage(model.predict_dist(X[:1]), Y[40:]))
    assert np.mean(found) == pytest.approx(0.9, abs=0.012)
    assert np.isinf(model.predict_dist(X[:1]).box(0.99)).all()


def test_the_guaranteed_box_of_the_default_holds_in_each_stratum():
    def labelled(count, seed):
        rows = table(count, seed).assign(kind=np.arange(count) % 2)
        rows[NAMES] = truth(rows) + (rows[NAMES] - truth(rows)).mul(1 + 3 * rows["kind"], axis=0)
        return rows

    method = qr.AutoRecalibrator(guarantee=True)
    model = qr.recalibrate(truth, labelled(1500, 6), NAMES, method, strata="kind")
    for _, new in labelled(2000, 7).groupby("kind"):
        coverage = box_coverage(model.predict_dist(new), new[NAMES].to_numpy())
        assert coverage == pytest.approx(0.9, abs=0.05)
    assert np.isinf(model.predict_dist(NEW.assign(kind=5)).box(0.9)).all()


@pytest.mark.parametrize("guarantee", [False, True])
def test_saving(guarantee):
    method = qr.GlobalRecalibrator(guarantee=guarantee)
    model = qr.recalibrate(LINEAR, ROWS, NAMES, method, features={"cool": np.square})
    file = io.BytesIO()
    qr.save(model, file)
    loaded = qr.load(io.BytesIO(file.getvalue()), LINEAR, features=np.square)
    expected = model.predict_dist(NEW[:5])
    for each in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(each.predict_dist(NEW[:5]).box(), expected.box())
        np.testing.assert_array_equal(each.predict_dist(NEW[:5]).volume(), expected.volume())
    other = LinearRegression().fit(ROWS[FEATURES], ROWS[NAMES])
    with pytest.raises(ValueError, match="not the LinearRegression"):
        qr.load(io.BytesIO(file.getvalue()), other, features=np.square)


def test_a_joint_model_is_recalibrated_again_on_other_rows_only(fitted):
    assert qr.recalibrate(fitted, TRAIN, NAMES, GLOBAL).names == ("heat", "cool")
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fitted, ROWS, NAMES, GLOBAL)


def test_dask(fitted):
    import dask.dataframe as dd

    lazy = fitted.predict_interval(dd.from_pandas(NEW, npartitions=3), simultaneous=True)
    expected = fitted.predict_interval(NEW, simultaneous=True)
    pd.testing.assert_frame_equal(lazy.compute(scheduler="sync"), expected)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"time": "a"}, "time cannot be used with several responses"),
        ({"event": "a"}, "event brings censored outcomes"),
        ({"y": dict.fromkeys(NAMES, qr.Outcome(0, np.ones(1000)))}, "y brings censored outcomes"),
        (
            {"y": [*NAMES, "b"], "model": lambda rows: np.ones((len(rows), 2))},
            "3 responses.* 2 out",
        ),
        ({"model": LinearRegression().fit(TRAIN[FEATURES], TRAIN["heat"])}, "gives 1 output"),
        ({"model": {"heat": truth}}, "none for the response 'cool'"),
        ({"model": dict.fromkeys(NAMES, truth), "y": "heat"}, "needs X, and all of"),
        ({"y": np.ones((1000, 101))}, "at most 100 responses"),
        ({"y": ["heat", "heat"]}, "distinct names"),
        ({"y": ROWS[NAMES].assign(cool=np.nan)}, "'cool' is missing in every row"),
        ({"y": ROWS[NAMES].assign(cool=np.inf)}, "y must be finite"),
        ({"y": ROWS[NAMES][::-1]}, "another order"),
        ({"family": {"heta": "gamma"}}, "family names 'heta'"),
        ({"recalibrator": qr.GlobalRecalibrator(smooth=False)}, "smooth=False"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(ValueError, match=words):
        qr.recalibrate(**{"model": LINEAR, "X": ROWS, "y": NAMES} | arguments)


def test_diagnose_finds_a_wrong_dependence_that_no_single_response_shows(fitted):
    assert qr.diagnose(fitted, NEW, NAMES[::-1]).calibrated
    diagnosis = qr.diagnose(fitted, table(1500, 8, rho=-0.5), NAMES)
    assert all(diagnosis[name].calibrated for name in NAMES)
    assert diagnosis.calibrated is False
    assert "the region is too small" in diagnosis.findings["fault"].tolist()
    with pytest.raises(ValueError, match="calibrated on"):
        qr.diagnose(fitted, ROWS, NAMES)


def test_diagnose_takes_a_joint_distribution_a_raw_model_and_gaps(fitted):
    joint, Y = fitted.predict_dist(NEW), NEW[NAMES].to_numpy().copy()
    Y[:500, 0] = np.nan
    coverage = qr.diagnose(joint, None, Y, level=0.9).coverage.set_index(["forecast", "set"])
    assert coverage.loc[("after", "box"), "coverage"] == box_coverage(joint[500:], Y[500:])
    raw = qr.diagnose(truth, NEW, NAMES)
    assert raw.calibrated
    assert "of independent responses" in raw.verdict


def test_the_report_and_the_figure_of_a_region():
    from matplotlib.figure import Figure

    names = ["<b>heat", "cool $x$"]
    rows, new = (each.rename(columns=dict(zip(NAMES, names, strict=True))) for each in (ROWS, NEW))
    model = qr.recalibrate(truth, rows, names, GLOBAL)
    diagnosis = qr.diagnose(model, new[:300], names)
    grid = diagnosis.tables.region(7, names[::-1]).query("forecast == 'after'")
    expected = model.predict_dist(new[7:8]).contains(grid[["y", "x"]].to_numpy())
    np.testing.assert_array_equal(grid["inside"], expected)
    ax = diagnosis.plot.region(7, ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().texts] == ["before", "after", "observed"]
    heights = diagnosis.tables.region(7).query("inside")["y"]
    assert np.ptp(ax.get_ylim()) == pytest.approx(np.ptp(heights), rel=0.15)
    page = diagnosis.to_html()
    assert page.count("<h1>") == 3
    assert "<b>heat" not in page
    assert "95% region holds" in page
