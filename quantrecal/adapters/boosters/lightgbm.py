"""LightGBM."""

import pandas as pd

from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.base import Booster
from quantrecal.frames import Table

#: LightGBM's own defaults for the probability of its quantile loss, and for Tweedie's power.
_DEFAULT_ALPHA = 0.9
_DEFAULT_POWER = 1.5


class LightGBM(Booster):
    @property
    def native(self) -> Model:
        return self.model.booster_ if hasattr(self.model, "fit") else self.model

    def columns(self) -> tuple[list[str] | None, int]:
        names = self.native.feature_name()
        made_up = names == [f"Column_{j}" for j in range(len(names))]
        return None if made_up else names, len(names)

    def objective(self) -> str:
        return str(self.native.params.get("objective"))

    def quantile_levels(self) -> list[float]:
        if self.objective() != "quantile":
            return []
        return [float(self.native.params.get("alpha", _DEFAULT_ALPHA))]

    def loss_power(self) -> float | None:
        if self.objective() == "tweedie":
            return float(self.native.params.get("tweedie_variance_power", _DEFAULT_POWER))
        return {"poisson": 1.0, "gamma": 2.0}.get(self.objective())

    def as_input(self, table: Table) -> Table:
        """LightGBM refuses columns of text, and Arrow's types."""
        if not isinstance(table, pd.DataFrame):
            return table
        readable = {}
        for name, dtype in table.dtypes.items():
            if pd.api.types.is_string_dtype(dtype):
                # It matches categories to its own by their labels.
                readable[name] = "category"
            elif isinstance(dtype, pd.ArrowDtype) and dtype.kind in "biuf":
                readable[name] = "float64"
        return table.astype(readable) if readable else table
