"""CatBoost."""

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.base import Booster
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.leaves import losses
from quantrecal.sample.leaves.trees import Tree, Trees

#: CatBoost's own default for the probability of its quantile loss.
_DEFAULT_ALPHA = "0.5"
#: By default it moves a leaf's exact quantile this far.
_NUDGE = 1e-6
_CLASSIFIERS = (
    "Logloss",
    "CrossEntropy",
    "Focal",
    "MultiClass",
    "MultiLogloss",
    "MultiCrossEntropy",
)


class CatBoost(Booster):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if not model.is_fitted():
            raise NotFittedError(f"This {type(model).__name__} is not fitted yet: call fit first.")
        # The loss reads like "Quantile:alpha=0.9;delta=1e-6".
        self._name, _, options = model.get_all_params()["loss_function"].partition(":")
        self._options = dict(each.split("=") for each in options.split(";") if each)

    def columns(self) -> tuple[list[str] | None, int]:
        names = self.model.feature_names_
        made_up = names == [str(j) for j in range(len(names))]
        return None if made_up else names, len(names)

    def objective(self) -> str:
        return self._name

    def classifies(self) -> bool:
        return self._name.startswith(_CLASSIFIERS)

    def quantile_levels(self) -> list[float]:
        if self._name not in ("Quantile", "MultiQuantile"):
            return []
        return [float(level) for level in self._options.get("alpha", _DEFAULT_ALPHA).split(",")]

    def loss_power(self) -> float | None:
        if self._name == "Tweedie":
            return float(self._options["variance_power"])
        return 1.0 if self._name == "Poisson" else None

    def as_input(self, table: Table) -> Table:
        """CatBoost takes categories as text or integers only, and numbers without `pd.NA`."""
        if not isinstance(table, pd.DataFrame):
            return table
        categorical = self.model.get_cat_feature_indices()
        readable = {}
        for position, (name, column) in enumerate(table.items()):
            if position in categorical:
                readable[name] = _as_levels(column)
            elif not isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
                readable[name] = column.astype("float64")
        return pd.DataFrame(dict(table.items()) | readable, copy=False) if readable else table

    def predict(self, table: Table) -> Array:
        """The class `CatBoost`, unlike `CatBoostRegressor`, leaves a log link in by default."""
        if self.loss_power() is not None:
            return self.model.predict(table, prediction_type="Exponent")
        return self.model.predict(table)

    def last_trees(self, table: Table, count: int) -> Trees | None:
        if len(self.quantile_levels()) > 1:
            # With several outputs, `get_leaf_weights` fails.
            return None
        end = self.model.tree_count_
        start = max(0, end - count)
        leaves = self.model.calc_leaf_indexes(table, start, end).astype(np.intp)
        edges = np.r_[0, np.cumsum(self.model.get_tree_leaf_counts(), dtype=np.intp)][start:-1]
        _, *covers = np.split(self.model.get_leaf_weights(), edges)
        _, *values = np.split(self.model.get_leaf_values(), edges)
        trees = [Tree(*each) for each in zip(leaves.T, covers, values, strict=True)]
        params = self.model.get_all_params()
        return Trees(trees, self._loss(), params["learning_rate"], l2=params.get("l2_leaf_reg", 0))

    def _loss(self) -> losses.Loss:
        if (power := self.loss_power()) is not None:
            return losses.Deviance(power)
        match self._name:
            case "RMSE":
                return losses.SquaredError()
            case "Quantile":
                return losses.Pinball(self.quantile_levels()[0], _NUDGE)
            case "MAE" | "MAPE":
                return losses.Pinball(0.5, _NUDGE)
            case "Huber":
                return losses.Huber(float(self._options["delta"]))
        return losses.OtherLoss()


def _as_levels(column: pd.Series) -> pd.Series:
    """A categorical column, whose whole numbers are integers even if they arrive as floats."""
    if column.hasnans:
        raise ValueError(
            f"X has missing values in the column {column.name!r}, and CatBoost takes none in a "
            "categorical feature. Fill them as you did for training."
        )
    levels = column.astype("category")
    labels = levels.cat.categories
    if labels.dtype.kind == "f" and (labels.to_numpy() % 1 == 0).all():
        return levels.cat.rename_categories(labels.astype("int64"))
    return levels
