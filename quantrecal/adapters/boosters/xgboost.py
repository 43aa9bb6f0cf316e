"""XGBoost."""

import json
import re
from typing import Any

from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.base import Booster
from quantrecal.frames import Table

#: XGBoost keeps probabilities in single precision, which holds this many digits.
_DIGITS = 7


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

    def _objective_config(self) -> dict[str, Any]:
        return json.loads(self.native.save_config())["learner"]["objective"]
