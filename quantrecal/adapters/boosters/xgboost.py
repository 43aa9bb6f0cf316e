"""XGBoost."""

import json
import re
from typing import Any

import numpy as np

from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.base import Booster
from quantrecal.frames import Table
from quantrecal.sample.leaves import losses
from quantrecal.sample.leaves.trees import Tree, Trees

#: XGBoost keeps probabilities in single precision, which holds this many digits.
_DIGITS = 7
#: From this version on, absolute and quantile losses are smoothed and take Newton steps.
_FIRST_SMOOTHING = [3, 4]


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
        if end == 0:
            return None
        last = self.native[max(0, end - count) : end]
        saved = json.loads(last.save_raw("json"))["learner"]["gradient_booster"]["model"]
        leaves = last.predict(table, pred_leaf=True).astype(np.intp).reshape(table.num_row(), -1)
        trees = [
            # A leaf has its value in the place of a threshold.
            Tree(nodes, np.array(tree["sum_hessian"]), np.array(tree["split_conditions"]))
            for nodes, tree, output in zip(
                leaves.T, saved["trees"], saved["tree_info"], strict=True
            )
            if output == 0 and int(tree["tree_param"]["size_leaf_vector"]) <= 1
        ]
        rate, l1, l2 = (
            float(config["tree_train_param"][key]) for key in ("eta", "alpha", "lambda")
        )
        return Trees(trees, self._loss(), rate, l1, l2, hessian_covers=True)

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
            case "reg:squarederror":
                return losses.SquaredError()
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
        return losses.OtherLoss() if power is None else losses.Deviance(power)

    def _objective_config(self) -> dict[str, Any]:
        return json.loads(self.native.save_config())["learner"]["objective"]
