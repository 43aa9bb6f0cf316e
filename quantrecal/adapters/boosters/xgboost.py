"""XGBoost."""

import json
import re
from bisect import bisect_left
from functools import partial
from typing import Any

import numpy as np

from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.base import Booster
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.leaves import losses
from quantrecal.sample.leaves.trees import SINGLE, Precision, Tree, Trees

#: XGBoost keeps probabilities in single precision, which holds this many digits.
_DIGITS = 7
#: From this version on, absolute and quantile losses are smoothed and take Newton steps.
_FIRST_SMOOTHING = [3, 4]
#: XGBoost's defaults for the learning rate and the L1 and L2 penalties.
_DEFAULT_SETTINGS = [0.3, 0.0, 1.0]
#: Inferred settings are right to about this many decimals, which users rarely exceed.
_SETTING_DECIMALS = 3
#: They are trusted if they fit the nodes' gradients to this relative error.
_MOST_MISFIT = 1e-5
_PRECISION = Precision(np.float32, gradients=SINGLE, margins=SINGLE)


class XGBoost(Booster):
    @property
    def native(self) -> Model:
        return self.model.get_booster() if hasattr(self.model, "get_booster") else self.model

    def columns(self) -> tuple[list[str] | None, int]:
        return self.native.feature_names, self.native.num_features()

    def objective(self) -> str:
        return self._objective_config()["name"]

    def quantile_levels(self) -> list[float]:
        listed = self._objective_config().get("quantile_loss_param", {}).get("quantile_alpha", "")
        return [round(float(level), _DIGITS) for level in re.findall(r"[\d.eE-]+", listed)]

    def loss_power(self) -> float | None:
        config = self._objective_config()
        if config["name"] == "reg:tweedie":
            power = config["tweedie_regression_param"]["tweedie_variance_power"]
            return round(float(power), _DIGITS - 1)
        return {"count:poisson": 1.0, "reg:gamma": 2.0}.get(config["name"])

    def as_input(self, table: Table) -> Table:
        if self.native is not self.model:
            return table
        from xgboost import DMatrix

        return DMatrix(table, enable_categorical=True)

    def last_trees(self, table: Table, count: int) -> Trees | None:
        config = json.loads(self.native.save_config())["learner"]["gradient_booster"]
        end = self.native.num_boosted_rounds()
        # Linear boosters have no trees, and in a forest one round is the whole model.
        if config["name"] != "gbtree" or config["gbtree_model_param"]["num_parallel_tree"] != "1":
            return None
        if self.native is not self.model:
            # After early stopping, the wrapper ends at the best round. The booster uses all.
            end = getattr(self.model, "best_iteration", end - 1) + 1
            table = self._matrix(table)
        # Once a model fits its rows all but exactly, further rounds find no split.
        converged = end > 0 and self._is_bare(end - 1)
        if converged:
            end = bisect_left(range(end), True, key=self._is_bare)
        if end == 0:
            return None
        last = self.native[max(0, end - count) : end]
        saved = json.loads(last.save_raw("json"))["learner"]["gradient_booster"]["model"]
        leaves = last.predict(table, pred_leaf=True).astype(np.intp).reshape(table.num_row(), -1)
        trees = [
            _read(tree, nodes)
            for nodes, tree, output in zip(
                leaves.T, saved["trees"], saved["tree_info"], strict=True
            )
            if output == 0 and int(tree["tree_param"]["size_leaf_vector"]) <= 1
        ]
        params = config["tree_train_param"]
        settings = [float(np.float32(params[key])) for key in ("eta", "alpha", "lambda")]
        if trees and np.allclose(settings, _DEFAULT_SETTINGS):
            # A model from a file reports the defaults, whatever it was trained with.
            settings = _infer_settings(saved["trees"])
        rate, l1, l2 = settings
        return Trees(
            trees,
            self._loss(),
            rate,
            l1,
            l2,
            max_step=float(params["max_delta_step"]) or np.inf,
            hessian_covers=True,
            precision=_PRECISION,
            predict=partial(self._predict_after, table, end) if converged else None,
        )

    def _is_bare(self, iteration: int) -> bool:
        """Whether that round's first tree is a single leaf."""
        return self.native[iteration].get_dump()[0].startswith("0:leaf")

    def _predict_after(self, matrix: Table, rounds: int) -> Array:
        return self.native.predict(matrix, iteration_range=(0, rounds), strict_shape=True)[:, 0]

    def _matrix(self, table: Table) -> Table:
        """The `DMatrix` that the wrapper makes of a table."""
        from xgboost import DMatrix

        return DMatrix(
            table,
            missing=self.model.missing,
            feature_names=self.native.feature_names,
            feature_types=self.model.feature_types,
            nthread=self.model.n_jobs,
            enable_categorical=True,
        )

    def _loss(self) -> losses.Loss:
        config = self._objective_config()
        version = json.loads(self.native.save_config())["version"]
        smooth = version >= _FIRST_SMOOTHING
        match config["name"]:
            case "count:poisson":
                return losses.Deviance(
                    1, damping=np.exp(float(config["poisson_regression_param"]["max_delta_step"]))
                )
            case "reg:logistic":
                return losses.CrossEntropy()
            case "reg:quantileerror":
                level = self.quantile_levels()[0]
                return losses.SmoothPinball(level) if smooth else losses.Pinball(level)
            case "reg:absoluteerror":
                return losses.SmoothAbsolute() if smooth else losses.Pinball(0.5)
        power = self.loss_power()
        return losses.SquaredError() if power is None else losses.Deviance(power)

    def _objective_config(self) -> dict[str, Any]:
        return json.loads(self.native.save_config())["learner"]["objective"]


def _read(tree: dict[str, Any], leaves: Array) -> Tree:
    is_leaf = np.array(tree["left_children"]) < 0
    # A leaf has its value in the place of a threshold.
    return Tree(leaves, tree["sum_hessian"] * is_leaf, tree["split_conditions"] * is_leaf)


def _infer_settings(trees: list[dict[str, Any]]) -> list[float]:
    """The learning rate and penalties with which each node's gradient is its children's sum.

    A node's gradient is weight × (cover + l2) + l1 × sign(weight), and a leaf's weight is its
    value over the rate. That is linear in l2, l1, 1 / rate and l2 / rate.
    """
    splits = []
    for tree in trees:
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        inner = left >= 0
        weights = tree["base_weights"] * inner
        values = tree["split_conditions"] * ~inner
        covers = np.array(tree["sum_hessian"])
        signs = np.sign(weights + values)
        terms = np.column_stack([weights * covers, weights, signs, values * covers, values])
        excess = terms[inner] - terms[left[inner]] - terms[right[inner]]
        splits.append(excess / covers[inner, None])
    known, unknown = np.hsplit(np.vstack(splits), [1])
    solution, _, rank, _ = np.linalg.lstsq(unknown, -known.ravel(), rcond=None)
    l2, l1, inverse_rate, _ = solution
    # Clipped steps break the equations, and too few splits leave them open.
    misfit = np.abs(unknown @ solution + known.ravel()).sum()
    if rank < len(solution) or misfit >= _MOST_MISFIT * np.abs(known).sum():
        return _DEFAULT_SETTINGS
    return np.round([1 / inverse_rate, l1, l2], _SETTING_DECIMALS).tolist()
