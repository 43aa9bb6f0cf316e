"""CatBoost."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from quantrecal import frames
from quantrecal.adapters.boosters.base import Booster
from quantrecal.adapters.categories import as_floats, with_columns
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.leaves import losses
from quantrecal.sample.leaves.evidence import grown_on
from quantrecal.sample.leaves.trees import Precision, Tree, Trees

#: CatBoost's own default for the probability of its quantile loss.
_DEFAULT_ALPHA = "0.5"
#: By default it moves a leaf's exact quantile this far.
_NUDGE = 1e-6
_PRECISION = Precision(outcomes=np.float32)
_CLASSIFIERS = (
    "Logloss",
    "CrossEntropy",
    "Focal",
    "MultiClass",
    "MultiLogloss",
    "MultiCrossEntropy",
)


class CatBoost(Booster):
    def is_fitted(self) -> bool:
        return self.model.is_fitted()

    @cached_property
    def _loss_text(self) -> str:
        """The loss, which reads like "Quantile:alpha=0.9;delta=1e-6". A sum of models has none."""
        if "params" not in self.model.get_metadata():
            return ""
        return self.model.get_all_params()["loss_function"]

    @property
    def _options(self) -> dict[str, str]:
        options = self._loss_text.partition(":")[2]
        return dict(each.split("=") for each in options.split(";") if each)

    def columns(self) -> tuple[list[str] | None, int]:
        names = self.model.feature_names_
        made_up = names == [str(j) for j in range(len(names))]
        return None if made_up else names, len(names)

    def objective(self) -> str:
        return self._loss_text.partition(":")[0]

    def kind(self) -> str:
        return "classifier" if self.objective().startswith(_CLASSIFIERS) else "regressor"

    @cached_property
    def has_std(self) -> bool:
        return self.objective() == "RMSEWithUncertainty"

    @cached_property
    def levels(self) -> list[float]:
        if self.objective() not in ("Quantile", "MultiQuantile"):
            return []
        return [float(level) for level in self._options.get("alpha", _DEFAULT_ALPHA).split(",")]

    @cached_property
    def loss_power(self) -> float | None:
        if self.objective() == "Tweedie":
            return float(self._options["variance_power"])
        return 1.0 if self.objective() == "Poisson" else None

    def as_input(self, table: Table) -> Table:
        """CatBoost takes categories as text or integers only, and numbers without `pd.NA`."""
        if not isinstance(table, pd.DataFrame):
            return table
        model = self.model
        levels = {j: _as_levels(table.iloc[:, j]) for j in model.get_cat_feature_indices()}
        others = [*levels, *model.get_text_feature_indices()]
        others += model.get_embedding_feature_indices()
        # It reads dates and durations in its own way.
        others += [j for j, dtype in enumerate(table.dtypes) if dtype.kind in "mM"]
        return with_columns(table, levels | as_floats(table, but=others))

    def predict(self, table: Table) -> Array:
        """The class `CatBoost`, unlike `CatBoostRegressor`, gives raw values by default."""
        if self.has_std:
            mean, log_sd = self.model.predict(table, prediction_type="RawFormulaVal").T
            return np.column_stack([mean, np.exp(log_sd)])
        if self.loss_power is not None:
            return self.model.predict(table, prediction_type="Exponent")
        return self.model.predict(table)

    def was_trained_on(
        self, inputs: Callable[[], Table], y: Array, predict: Callable[[], Array]
    ) -> bool:
        if super().was_trained_on(inputs, y, predict):
            return True
        if self.objective() != "RMSE" or not self.model.get_cat_feature_indices():
            return False
        return grown_on(lambda count: self._first_means(inputs()), y, predict)

    def last_trees(self, table: Table, count: int) -> Trees | None:
        if self.has_spread or not self._loss_text:
            # With several outputs `get_leaf_weights` fails, and a sum has no learning rate.
            return None
        end = self.model.tree_count_
        trees = self._read(table, max(0, end - count), end)
        rate, l2 = self._rate_and_penalty()
        return Trees(trees, self._loss(), rate, l2=l2, precision=_PRECISION)

    def _read(self, table: Table, start: int, end: int) -> list[Tree]:
        leaves = self.model.calc_leaf_indexes(table, start, end).astype(np.intp)
        edges = np.r_[0, np.cumsum(self.model.get_tree_leaf_counts(), dtype=np.intp)]
        covers = np.split(self.model.get_leaf_weights(), edges[start : end + 1])[1:-1]
        values = np.split(self.model.get_leaf_values(), edges[start : end + 1])[1:-1]
        return [Tree(*each) for each in zip(leaves.T, covers, values, strict=True)]

    def _rate_and_penalty(self) -> list[float]:
        params = self.model.get_all_params()
        settings = [params["learning_rate"], params.get("l2_leaf_reg", 0)]
        # CatBoost keeps them in single precision.
        return [float(np.float32(each)) for each in settings]

    def _first_means(self, table: Table) -> Trees:
        """The training rows' mean y in each cell that the first tree's plain splits make.

        A category's target statistic differs between training and prediction. Splits on it send
        a training row elsewhere now, and its margin after the first tree is lost.
        """
        (tree,) = self._read(table, 0, 1)
        rate, l2 = self._rate_and_penalty()
        # Each split of a symmetric tree is one bit of a leaf's number.
        numbers = np.arange(len(tree.covers))
        surplus = np.bincount(tree.leaves, minlength=len(numbers)) - tree.covers
        plain = 0
        for bit in range(len(numbers).bit_length()):
            if not np.bincount(numbers & (plain | 1 << bit), surplus).any():
                plain |= 1 << bit
        cells = numbers & plain
        covers = np.bincount(cells, tree.covers)
        sums = np.bincount(cells, (tree.covers + l2) * tree.values / rate)
        _, bias = self.model.get_scale_and_bias()
        means = bias + sums / np.maximum(covers, 1)
        merged = Tree(cells[tree.leaves], covers, means, counts=covers.astype(np.intp))
        return Trees([merged], losses.SquaredError(), precision=_PRECISION)

    def _loss(self) -> losses.Loss:
        if (power := self.loss_power) is not None:
            return losses.Deviance(power)
        match self.objective():
            case "Quantile":
                return losses.Pinball(self.levels[0], _NUDGE)
            case "MAE" | "MAPE":
                return losses.Pinball(0.5, _NUDGE)
        return losses.SquaredError()


def _as_levels(column: pd.Series) -> pd.Categorical:
    """A categorical column, whose whole numbers are integers even if they arrive as floats."""
    if column.hasnans:
        raise ValueError(
            f"X has missing values in the column {column.name!r}, and CatBoost takes none in a "
            "categorical feature. Fill them as you did for training."
        )
    levels = pd.Categorical(frames.without_arrow(column))
    labels = levels.categories
    if labels.dtype.kind == "f" and (labels.to_numpy() % 1 == 0).all():
        return levels.rename_categories(labels.astype("int64"))
    return levels
