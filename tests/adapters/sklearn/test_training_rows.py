from functools import partial
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostRegressor
from scipy import sparse
from sklearn import ensemble
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import quantrecal as qr
from quantrecal.adapters.registry import adapter_for

rng = np.random.default_rng(0)
ROWS = 600
X = rng.normal(size=(2 * ROWS, 4))
MEAN = np.exp(X[:, 0] / 2 + np.sin(2 * X[:, 1]) / 2)
y = MEAN * np.exp(rng.normal(size=len(X)) / 2)
TRAIN, HELD = slice(ROWS), slice(ROWS, None)
MOSTLY_TRAIN = rng.permutation(ROWS * 5 // 4)

lgbm = partial(lightgbm.LGBMRegressor, n_estimators=30, n_jobs=1, verbose=-1)
xgb = partial(xgboost.XGBRegressor, n_estimators=20, n_jobs=1)
cat = partial(
    CatBoostRegressor, 20, border_count=32, thread_count=1, verbose=0, allow_writing_files=False
)
histogram = partial(ensemble.HistGradientBoostingRegressor, max_iter=20, random_state=0)
boosting = partial(ensemble.GradientBoostingRegressor, n_estimators=30, max_depth=5, random_state=0)
forest = partial(ensemble.RandomForestRegressor, 8, random_state=0)
small_leaves = DecisionTreeRegressor(min_samples_leaf=3, random_state=0)


def is_refused(model, X, y):
    adapter = adapter_for(model)
    return adapter.was_trained_on(X, y, adapter.forecast(X))


def check_refuses_only_training_rows(model, X=X, y=y):
    assert is_refused(model, X[TRAIN], y[TRAIN])
    assert not is_refused(model, X[HELD], y[HELD])


#: These refuse the training rows among others too.
SMALL_LEAVES = {
    "lightgbm": lgbm(),
    "lightgbm tweedie": lgbm(objective="tweedie", reg_lambda=2),
    "lightgbm quantile": lgbm(objective="quantile", alpha=0.8),
    "xgboost": xgb(),
    "xgboost poisson": xgb(objective="count:poisson"),
    "xgboost subsampled": xgb(subsample=0.7, reg_alpha=0.1),
    "catboost": cat(),
    "catboost quantile": cat(loss_function="Quantile:alpha=0.8"),
    "histogram": histogram(loss="gamma"),
    "boosting": boosting(),
    "boosting quantile": boosting(loss="quantile", alpha=0.8, min_samples_leaf=5),
    "forest": forest(min_samples_leaf=2),
    "extra trees": ensemble.ExtraTreesRegressor(8, min_samples_leaf=5, random_state=0),
    "tree": small_leaves,
    "bagging": ensemble.BaggingRegressor(small_leaves, 3, max_features=3, random_state=0),
    "adaboost": ensemble.AdaBoostRegressor(DecisionTreeRegressor(), n_estimators=2, random_state=0),
    "voting": ensemble.VotingRegressor([("line", Ridge()), ("trees", xgb())]),
    "stacking": ensemble.StackingRegressor([("line", Ridge()), ("tree", small_leaves)], cv=2),
    "search": GridSearchCV(make_pipeline(StandardScaler(), xgb()), {}, cv=2),
    "log target": TransformedTargetRegressor(xgb(), func=np.log, inverse_func=np.exp),
}
OTHERS = {
    "lightgbm subsampled": lgbm(subsample=0.8, subsample_freq=1),
    "xgboost converged": xgb(n_estimators=100, learning_rate=1),
    "xgboost quantiles": xgb(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]),
    "xgboost absolute": xgb(objective="reg:absoluteerror"),
    "histogram stopped early": histogram(early_stopping=True),
    "forest with large leaves": forest(min_samples_leaf=20),
}


#: With XGBoost 3.2, the last for Python 3.11, this model's training rows go unnoticed.
MARKS = {"xgboost quantiles": [pytest.mark.recent]}


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=MARKS.get(k, [])) for k in SMALL_LEAVES | OTHERS]
)
def test_training_rows_are_told_from_fresh_ones(kind):
    model = (SMALL_LEAVES | OTHERS)[kind].fit(X[TRAIN], y[TRAIN])
    check_refuses_only_training_rows(model)
    if kind in SMALL_LEAVES:
        assert is_refused(model, X[MOSTLY_TRAIN], y[MOSTLY_TRAIN])
    replicate = MEAN * np.exp(np.random.default_rng(1).normal(size=len(X)) / 2)
    for rows in (TRAIN, MOSTLY_TRAIN, slice(0, ROWS, 2), slice(3)):
        assert not is_refused(model, X[rows], replicate[rows])


DESIGN = rng.integers(3, size=X.shape) - 1.0
FRESH = {
    "hardly any noise": (X, lambda rng: MEAN + rng.normal(size=len(X)) / 100),
    "counts": (X, lambda rng: 1.0 * rng.poisson(MEAN)),
    "rare events": (X, lambda rng: 1.0 * (rng.random(len(X)) < MEAN / 30)),
    "exact zeros": (X, lambda rng: np.maximum(0, X[:, 0] + 1 + rng.normal(size=len(X)) / 10)),
    "large offset": (X, lambda rng: 1e8 + rng.normal(size=len(X))),
    "few distinct rows": (DESIGN, lambda rng: 1.0 * rng.poisson(2 + DESIGN[:, 0])),
}


@pytest.mark.parametrize("case", FRESH)
@pytest.mark.parametrize("kind", ["lightgbm", "xgboost subsampled", "forest", "extra trees"])
def test_fresh_rows_pass(kind, case):
    rows, draw = FRESH[case]
    rng = np.random.default_rng(2)
    weights = rng.uniform(0.5, 2, ROWS) if case == "counts" else None
    model = SMALL_LEAVES[kind].fit(rows[TRAIN], draw(rng)[TRAIN], sample_weight=weights)
    for chosen in (TRAIN, MOSTLY_TRAIN, HELD, slice(20)):
        assert not is_refused(model, rows[chosen], draw(rng)[chosen])


def rounded(step, noise):
    return lambda rng: step * np.round(rng.normal(3 * MEAN, noise) / step)


#: Fresh outcomes that all but repeat the old ones.
QUIET = {
    "a hundredth": lambda rng: rng.normal(MEAN, 1e-2),
    "a hundred thousandth": lambda rng: rng.normal(MEAN, 1e-5),
    "whole numbers": rounded(1, 0.02),
    "four decimals": rounded(1e-4, 3e-5),
}
REPLICATED = {
    "lightgbm": lgbm(n_estimators=10),
    "lightgbm subsampled": lgbm(n_estimators=10, subsample=0.8, subsample_freq=1),
    "lightgbm quantile": lgbm(n_estimators=10, objective="quantile"),
    "xgboost subsampled": xgb(n_estimators=10, subsample=0.7, max_depth=3),
    "catboost": cat(),
    "histogram stopped early": histogram(max_iter=5, early_stopping=True),
    "boosting subsampled": boosting(n_estimators=8, max_depth=3, subsample=0.8),
    "forest": forest(),
    "forest with large leaves": forest(min_samples_leaf=20),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", REPLICATED)
def test_replicates_with_little_noise_pass(kind, weighted):
    rng = np.random.default_rng(5)
    weights = rng.uniform(0.5, 2, ROWS) if weighted else None
    for case, draw in QUIET.items():
        model = REPLICATED[kind].fit(X[TRAIN], draw(rng)[TRAIN], sample_weight=weights)
        for rows in (TRAIN, MOSTLY_TRAIN, slice(0, ROWS, 2)):
            assert not is_refused(model, X[rows], draw(rng)[rows]), case


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "catboost", "histogram"])
def test_one_changed_count_clears_a_replicate(kind):
    counts = np.ceil(3 * MEAN[TRAIN])
    model = SMALL_LEAVES[kind].fit(X[TRAIN], counts)
    assert is_refused(model, X[TRAIN], counts)
    counts[7] += 1
    assert not is_refused(model, X[TRAIN], counts)


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "catboost", "forest"])
def test_a_balanced_design_with_stratified_outcomes_passes(kind):
    """Both halves have the same number of rows in each cell, and the same outcomes overall."""
    rng = np.random.default_rng(6)
    cells = np.tile(list(product([0.0, 1, 2], repeat=4)), (4, 1))
    events = 1.0 * (rng.random(len(cells)) < 0.2)
    model = SMALL_LEAVES[kind].fit(cells, events)
    assert not is_refused(model, cells, rng.permutation(events))


@pytest.mark.parametrize("records", [100, 400, 2 * ROWS])
@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "catboost", "boosting", "forest"])
def test_fresh_draws_from_a_population_of_few_records_pass(kind, records):
    rng = np.random.default_rng(7)
    drawn = rng.integers(records, size=ROWS)
    model = SMALL_LEAVES[kind].fit(X[drawn], y[drawn])
    for size in (ROWS // 4, ROWS, 5 * ROWS):
        drawn = rng.integers(records, size=size)
        assert not is_refused(model, X[drawn], y[drawn])


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "forest", "tree"])
@pytest.mark.parametrize("rows", [X, DESIGN, np.sort(X, axis=0)], ids=["iid", "design", "sorted"])
def test_every_other_row_of_a_noise_free_response_passes(kind, rows):
    outcomes = rows[:, 0] + rows[:, 1] * rows[:, 2]
    model = SMALL_LEAVES[kind].fit(rows[::2], outcomes[::2])
    assert not is_refused(model, rows[1::2], outcomes[1::2])


@pytest.mark.parametrize(
    "model",
    [
        forest(),
        forest(min_samples_leaf=2),
        lgbm(),
        xgb(objective="count:poisson"),
        cat(),
        histogram(),
    ],
)
def test_counts(model):
    counts = 1.0 * np.random.default_rng(3).poisson(3 * MEAN)
    check_refuses_only_training_rows(model.fit(X[TRAIN], counts[TRAIN]), y=counts)
    assert is_refused(model, X[MOSTLY_TRAIN], counts[MOSTLY_TRAIN])


def test_catboost_with_target_statistics():
    rng = np.random.default_rng(8)
    codes = rng.integers(12, size=len(X))
    table = pd.DataFrame(X, columns=list("abcd")).assign(kind=codes.astype(str))
    outcomes = y + codes % 3
    model = cat(cat_features=["kind"]).fit(table[TRAIN], outcomes[TRAIN])
    check_refuses_only_training_rows(model, table, outcomes)
    assert not is_refused(model, table[TRAIN], rng.normal(outcomes[TRAIN], 1e-6))


@pytest.mark.parametrize("steps", [1, 20])
@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "forest", "tree"])
def test_every_other_row_of_a_staircase_passes(kind, steps):
    rows = np.arange(1000.0)[:, None]
    outcomes = 1 + rows[:, 0] * steps // len(rows)
    model = SMALL_LEAVES[kind].fit(rows[::2], outcomes[::2])
    assert not is_refused(model, rows[1::2], outcomes[1::2])


@pytest.mark.parametrize(
    "model",
    [xgb(), xgb(objective="reg:gamma"), cat(), cat(loss_function="MAE"), boosting(), forest()],
)
def test_half_of_the_training_rows(model):
    assert is_refused(model.fit(X[TRAIN], y[TRAIN]), X[:ROWS:2], y[:ROWS:2])


def test_most_of_the_training_rows_of_a_model_with_large_leaves():
    model = lgbm(n_estimators=100).fit(X[TRAIN], y[TRAIN])
    assert is_refused(model, X[: ROWS * 9 // 10], y[: ROWS * 9 // 10])


def test_sparse_rows():
    rows = sparse.csr_matrix(X * (X > -1))
    for model in (lgbm(), xgb(), boosting(), forest(min_samples_leaf=2)):
        check_refuses_only_training_rows(model.fit(rows[TRAIN], y[TRAIN]), rows)


def test_early_stopping():
    stopped = xgb(n_estimators=100, early_stopping_rounds=20)
    stopped.fit(X[TRAIN], y[TRAIN], eval_set=[(X[HELD], y[HELD])], verbose=False)
    native = lightgbm.train(
        {"verbose": -1, "num_threads": 1},
        lightgbm.Dataset(X[TRAIN], y[TRAIN]),
        valid_sets=[lightgbm.Dataset(X[HELD], y[HELD])],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
        keep_training_booster=True,
    )
    for model in (stopped, stopped.get_booster(), native):
        check_refuses_only_training_rows(model)


def test_boosters_from_files(tmp_path):
    xgb(learning_rate=0.1, reg_lambda=3).fit(X[TRAIN], y[TRAIN]).save_model(tmp_path / "x.json")
    lgbm().fit(X[TRAIN], y[TRAIN]).booster_.save_model(tmp_path / "l.txt")
    check_refuses_only_training_rows(xgboost.Booster(model_file=tmp_path / "x.json"))
    check_refuses_only_training_rows(lightgbm.Booster(model_file=tmp_path / "l.txt"))


@pytest.mark.parametrize(
    "model",
    [
        lgbm(n_estimators=1),
        lgbm(min_child_samples=ROWS),
        lgbm(linear_tree=True),
        lgbm(boosting_type="dart"),
        lgbm(objective="huber"),
        xgb(gamma=1e9),
        xgb(num_parallel_tree=2),
        xgb(monotone_constraints=(1, 0, 0, 0)),
        cat(depth=0),
    ],
)
def test_boosters_with_nothing_to_read_accept_fresh_rows(model):
    assert not is_refused(model.fit(X[TRAIN], y[TRAIN]), X[HELD], y[HELD])


def test_a_member_that_cannot_be_read_is_passed_over():
    class Unchanged(Binarizer):
        def transform(self, y):
            return y

        inverse_transform = transform

    odd = TransformedTargetRegressor(transformer=Unchanged())
    voting = ensemble.VotingRegressor([("odd", odd), ("trees", xgb())])
    check_refuses_only_training_rows(voting.fit(X[TRAIN], y[TRAIN]))


def test_every_member_of_a_list_or_a_quantile_set_is_asked():
    line = Ridge().fit(X[TRAIN], y[TRAIN])
    high = lgbm(objective="quantile", alpha=0.9).fit(X[TRAIN], y[TRAIN])
    for model in ([line, xgb().fit(X[TRAIN], y[TRAIN])], {0.5: line, 0.9: high}):
        with pytest.raises(ValueError, match="trained on"):
            qr.recalibrate(model, X[TRAIN], y[TRAIN])


HAS_CATEGORIES = "categorical_features" in forest().get_params()


@pytest.mark.parametrize("levels", [list("abcd"), [10001, 20002, 300000003, 94105]])
@pytest.mark.parametrize(
    "make",
    [
        pytest.param(
            partial(forest, categorical_features="from_dtype"),
            marks=[
                pytest.mark.recent,
                pytest.mark.skipif(not HAS_CATEGORIES, reason="needs scikit-learn 1.10"),
            ],
        ),
        histogram,
        lgbm,
        partial(xgb, enable_categorical=True),
    ],
)
# scikit-learn's forest warns about its own encoding while it is fitted.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_categories(make, levels):
    codes = np.random.default_rng(4).integers(4, size=len(X))
    table = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical.from_codes(codes, levels)})
    outcomes = y + np.array([0, 9, 3, 6])[codes]
    model = make().fit(table[TRAIN], outcomes[TRAIN])
    check_refuses_only_training_rows(model, table, outcomes)
    reordered = table.assign(kind=table["kind"].cat.reorder_categories(levels[::-1]))
    check_refuses_only_training_rows(model, reordered, outcomes)


def test_pandas_na():
    table = pd.DataFrame(X, columns=list("abcd")).astype("Float64")
    table.iloc[::7, 0] = pd.NA
    for model in (forest(), histogram(), xgb(), lgbm()):
        check_refuses_only_training_rows(model.fit(table[TRAIN], y[TRAIN]), table)
