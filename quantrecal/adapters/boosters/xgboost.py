"""XGBoost."""

import json
import re
from bisect import bisect_left
from copy import copy
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from quantrecal import checks
from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.base import Booster
from quantrecal.adapters.boosters.xgboost_trees import (
    DEFAULT_SETTINGS,
    infer_settings,
    read_tree,
    smoothed,
)
from quantrecal.adapters.categories import Levels, as_floats, with_columns
from quantrecal.adapters.losses import Loss, read_loss
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.leaves.trees import LeafLoss, Trees

#: XGBoost keeps probabilities in single precision, which holds this many digits.
_DIGITS = 7
#: From this version on, absolute and quantile losses are smoothed and take Newton steps.
_FIRST_SMOOTHING = [3, 4]
#: This version is known to keep labels in any alphabet. 3.2 does not.
_FIRST_WHOLE_LABELS = [3, 4]
#: Trees that start from the base score take a first step below this share of it, even if they
#: see only a sample of the rows.
_SMALL_STEP = 0.1


class XGBoost(Booster):
    _has_base_score = True

    @property
    def native(self) -> Model:
        return self.model.get_booster() if hasattr(self.model, "get_booster") else self.model

    def columns(self) -> tuple[list[str] | None, int]:
        return self.native.feature_names, self.native.num_features()

    def kind(self) -> str | None:
        """Only its wrapper shows that a binary loss was used for a regression of proportions."""
        is_binary = self._objective["name"].startswith("binary")
        return "classifier" if is_binary and self.native is self.model else super().kind()

    @cached_property
    def loss(self) -> Loss:
        config = self._objective
        # The booster keeps no trace of a custom loss, so only its wrapper shows one.
        is_custom = callable(getattr(self.model, "objective", None))
        loss = read_loss("xgboost", "custom" if is_custom else config["name"], self.model)
        if config["name"] == "reg:tweedie":
            power = config["tweedie_regression_param"]["tweedie_variance_power"]
            return loss._replace(power=round(float(power), _DIGITS - 1))
        if loss.errors:
            law = config["aft_loss_param"]
            scale = float(law["aft_loss_distribution_scale"])
            return loss._replace(errors=law["aft_loss_distribution"], scale=scale)
        listed = config.get("quantile_loss_param", {}).get("quantile_alpha", "")
        return loss._replace(levels=tuple(round(level, _DIGITS) for level in _numbers(listed)))

    def without_base_score(self) -> Self:
        """`base_margin` replaces the base score in training, yet `predict` alone adds it."""
        regressor = copy(self)
        regressor._has_base_score = False
        return regressor

    def suggests_margin(self) -> bool:
        """The base score is the best constant, so from there the first root has no gradient."""
        trees = self._first_round["gradient_booster"].get("model", {}).get("trees")
        if not trees:
            return False
        start = _numbers(self._first_round["learner_model_param"]["base_score"])[0]
        if self.loss.power:
            start = np.log(start)
        return bool(abs(trees[0]["base_weights"][0]) > _SMALL_STEP * abs(start))

    def coded_columns(self) -> tuple[str, ...]:
        names = self.native.feature_names or []
        unlabelled = (j for j, levels in self._categories.items() if levels is None)
        return tuple(names[j] for j in unlabelled) if names else ()

    def as_input(self, table: Table) -> Table:
        if isinstance(table, pd.DataFrame):
            codes = {j: _codes(table.iloc[:, j], each) for j, each in self._categories.items()}
            table = with_columns(table, codes | as_floats(table, but=codes))
            if codes:
                # XGBoost takes an array's values as codes, but would recode a frame's.
                table = table.to_numpy(np.float32)
        return self._matrix(table) if self.native is self.model else table

    def predict(self, table: Table) -> Array:
        if self._has_base_score:
            return self.model.predict(table)
        outputs = max(1, len(self.loss.levels))
        if self.native is not self.model:
            return self.model.predict(table, base_margin=np.zeros((table.shape[0], outputs)))
        table.set_base_margin(np.zeros((table.num_row(), outputs)))
        return self.model.predict(table)

    @cached_property
    def _first_round(self) -> dict[str, Any]:
        """The saved form of the first round, which holds all that is not a tree as well."""
        config = self._config["learner"]["gradient_booster"]
        is_sliceable = config["name"] != "gblinear" and self.native.num_boosted_rounds() > 0
        first = self.native[:1] if is_sliceable else self.native
        return json.loads(first.save_raw("json"))["learner"]

    @cached_property
    def _categories(self) -> dict[int, Levels | None]:
        """Each categorical column's levels by its position. Before 3.1, XGBoost kept none."""
        positions = [j for j, kind in enumerate(self.native.feature_types or []) if kind == "c"]
        if not positions:
            return {}
        saved = _saved_labels(self._first_round)
        if not saved:
            # In XGBoost 3.2 a slice loses them, and only the whole model has them.
            saved = _saved_labels(json.loads(self.native.save_raw("json"))["learner"])
        usable = [j for j in positions if saved and not self._is_cut_short(saved[j])]
        return {j: _read_levels(saved[j]) if j in usable else None for j in positions}

    def _is_cut_short(self, labels: dict[str, Any]) -> bool:
        """Older versions count characters as bytes, which spoils any text that is not ASCII."""
        version = self._config["version"]
        is_text = "offsets" in labels
        is_ascii = all(0 <= byte < 128 for byte in labels["values"])
        return version < _FIRST_WHOLE_LABELS and is_text and not is_ascii

    def last_trees(self, table: Table, count: int) -> Trees | None:
        config = self._config["learner"]["gradient_booster"]
        end = self.native.num_boosted_rounds()
        # Linear boosters have no trees, and in a forest one round is the whole model.
        if config["name"] != "gbtree" or config["gbtree_model_param"]["num_parallel_tree"] != "1":
            return None
        if self.native is not self.model:
            # After early stopping, the wrapper ends at the best round. The booster uses all.
            end = getattr(self.model, "best_iteration", end - 1) + 1
            table = self._matrix(table)
        # Once a model fits its rows all but exactly, further rounds find no split.
        converged = end > 0 and self._has_no_split(end - 1)
        if converged:
            end = bisect_left(range(end), True, key=self._has_no_split)
        if end == 0:
            return None
        last = self.native[max(0, end - count) : end]
        saved = json.loads(last.save_raw("json"))["learner"]["gradient_booster"]["model"]
        leaves = last.predict(table, pred_leaf=True).astype(np.intp).reshape(table.num_row(), -1)
        trees = [
            read_tree(tree, nodes)
            for nodes, tree, output in zip(
                leaves.T, saved["trees"], saved["tree_info"], strict=True
            )
            if output == 0 and int(tree["tree_param"]["size_leaf_vector"]) <= 1
        ]
        params = config["tree_train_param"]
        settings = [float(np.float32(params[key])) for key in ("eta", "alpha", "lambda")]
        if trees and np.allclose(settings, DEFAULT_SETTINGS):
            # A model from a file reports the defaults, whatever it was trained with.
            settings = infer_settings(saved["trees"])
        rate, l1, l2 = settings
        predict = partial(self._predict_after, table, end) if converged else None
        loss = self._leaf_loss()
        return Trees(
            trees,
            loss,
            rate,
            l1,
            l2,
            max_step=float(params["max_delta_step"]) or np.inf,
            sizes_are_hessians=True,
            outcome_type=np.float32,
            margin_type=np.float32,
            predict=predict,
        )

    def _has_no_split(self, iteration: int) -> bool:
        """Whether that round's first tree is a single leaf."""
        return self.native[iteration].get_dump()[0].startswith("0:leaf")

    def _predict_after(self, matrix: Table, rounds: int) -> Array:
        return self.native.predict(matrix, iteration_range=(0, rounds), strict_shape=True)[:, 0]

    def _matrix(self, table: Table) -> Table:
        """The `DMatrix` of `as_input`'s table, with the wrapper's settings if there is one."""
        from xgboost import DMatrix

        return DMatrix(
            table,
            missing=getattr(self.model, "missing", np.nan),
            feature_names=self.native.feature_names,
            feature_types=self.native.feature_types,
            nthread=getattr(self.model, "n_jobs", None),
            enable_categorical=True,
        )

    def _leaf_loss(self) -> LeafLoss:
        step = self._objective.get("poisson_regression_param", {}).get("max_delta_step", 0)
        loss = self.leaf_loss(poisson_damping=np.exp(float(step)))
        is_smoothed = loss.level is not None and self._config["version"] >= _FIRST_SMOOTHING
        return smoothed(self.loss) if is_smoothed else loss

    @cached_property
    def _config(self) -> dict[str, Any]:
        return json.loads(self.native.save_config())

    @property
    def _objective(self) -> dict[str, Any]:
        return self._config["learner"]["objective"]


def _numbers(text: str) -> list[float]:
    """The numbers in a setting, which may be one or a list of them."""
    return [float(each) for each in re.findall(r"[\d.eE+-]+", text)]


def _saved_labels(learner: dict[str, Any]) -> list[dict[str, Any]]:
    booster = learner["gradient_booster"]
    # Dart wraps the trees once more.
    return booster.get("gbtree", booster)["model"].get("cats", {}).get("enc", [])


def _read_levels(saved: dict[str, Any]) -> Levels | None:
    """Integers are saved as they are, and text as one run of bytes with each label's offset."""
    if not saved["values"]:
        return None
    if "offsets" not in saved:
        return Levels(saved["values"])
    text = np.array(saved["values"]).astype(np.uint8).tobytes()
    return Levels(text[start:end].decode() for start, end in pairwise(saved["offsets"]))


def _codes(column: pd.Series, levels: Levels | None) -> Array:
    """A categorical column's codes, with NaN for a missing one. Without levels they are its own."""
    if levels is not None:
        codes = levels.categorical(column).codes
    elif isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.array.codes
    else:
        return checks.numbers(f"The column {column.name!r} of X", column)
    return np.where(codes < 0, np.nan, codes)
