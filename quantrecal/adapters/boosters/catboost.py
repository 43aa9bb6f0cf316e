"""CatBoost."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from quantrecal import frames
from quantrecal.adapters.boosters.base import Booster
from quantrecal.adapters.categories import as_floats, with_columns
from quantrecal.adapters.losses import CENTRE, Loss, read_loss
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.leaves.evidence import grown_on
from quantrecal.sample.leaves.trees import Tree, Trees

#: CatBoost's own default for the probability of its quantile loss.
_DEFAULT_ALPHA = "0.5"
#: By default it moves a leaf's exact quantile this far.
_NUDGE = 1e-6


class CatBoost(Booster):
    def is_fitted(self) -> bool:
        return self.model.is_fitted()

    @cached_property
    def declared_losses(self) -> list[dict[str, Any]]:
        """The `type` and `params` of the model's loss, or of each one in a sum of models."""
        metadata = self.model.get_metadata()
        keys = [key for key in dict(metadata) if key.rpartition(":")[2] == "params"]
        return [json.loads(metadata[key])["loss_function"] for key in keys]

    @cached_property
    def loss(self) -> Loss:
        losses = {self._read_loss(each["type"], each["params"]) for each in self.declared_losses}
        if len(losses) == 1:
            return losses.pop()
        links = {loss.link for loss in losses}
        if len(links) > 1 or any(loss.errors for loss in losses):
            names = " + ".join(sorted({each["type"] for each in self.declared_losses}))
            return read_loss("catboost", names, self.model)
        return Loss(links.pop()) if links else CENTRE

    def _read_loss(self, name: str, params: dict[str, str]) -> Loss:
        loss = read_loss("catboost", name, self.model)
        if name == "Tweedie":
            return loss._replace(power=float(params["variance_power"]))
        if loss.errors:
            errors = params.get("dist", loss.errors).lower()
            return loss._replace(errors=errors, scale=float(params.get("scale", loss.scale)))
        if name.endswith("Quantile"):
            levels = params.get("alpha", _DEFAULT_ALPHA).split(",")
            return loss._replace(levels=tuple(map(float, levels)))
        return loss

    def columns(self) -> tuple[list[str] | None, int]:
        names = self.model.feature_names_
        made_up = names == [str(j) for j in range(len(names))]
        return None if made_up else names, len(names)

    @cached_property
    def has_std(self) -> bool:
        return {each["type"] for each in self.declared_losses} == {"RMSEWithUncertainty"}

    def kind(self) -> str:
        """The class `CatBoost` has no `predict_proba`. Its loss shows whether it classifies."""
        return "classifier" if hasattr(self.model, "predict_proba") else "regressor"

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
        if self.loss.link == "log":
            return self.model.predict(table, prediction_type="Exponent")
        return self.model.predict(table)

    def was_trained_on(
        self, inputs: Callable[[], Table], y: Array, predict: Callable[[], Array]
    ) -> bool:
        if super().was_trained_on(inputs, y, predict):
            return True
        if self.loss != CENTRE or not (self._has_leaves and self.model.get_cat_feature_indices()):
            return False
        return grown_on(lambda count: self._first_means(inputs()), y, predict)

    @property
    def _has_leaves(self) -> bool:
        """With several outputs `get_leaf_weights` fails, and a sum has no learning rate."""
        return not self.has_spread and "params" in self.model.get_metadata()

    def last_trees(self, table: Table, count: int) -> Trees | None:
        if not self._has_leaves:
            return None
        end = self.model.tree_count_
        trees = self._read(table, max(0, end - count), end)
        rate, l2 = self._rate_and_penalty()
        loss = self.leaf_loss()
        if loss.level is not None:
            loss = replace(loss, nudge=_NUDGE)
        return Trees(trees, loss, rate, l2=l2, outcome_type=np.float32)

    def _read(self, table: Table, start: int, end: int) -> list[Tree]:
        leaves = self.model.calc_leaf_indexes(table, start, end).astype(np.intp)
        edges = np.r_[0, np.cumsum(self.model.get_tree_leaf_counts(), dtype=np.intp)]
        sizes = np.split(self.model.get_leaf_weights(), edges[start : end + 1])[1:-1]
        values = np.split(self.model.get_leaf_values(), edges[start : end + 1])[1:-1]
        return [Tree(*each) for each in zip(leaves.T, sizes, values, strict=True)]

    def _rate_and_penalty(self) -> list[float]:
        params = self.model.get_all_params()
        settings = [params["learning_rate"], params.get("l2_leaf_reg", 0)]
        # CatBoost keeps them in single precision.
        return [float(np.float32(each)) for each in settings]

    def _first_means(self, table: Table) -> Trees:
        """The training rows' mean y in each cell that the first tree's numeric splits make.

        A category's target statistic differs between training and prediction. Splits on it send
        a training row elsewhere now, and its margin after the first tree is lost.
        """
        (tree,) = self._read(table, 0, 1)
        rate, l2 = self._rate_and_penalty()
        # Each split of a symmetric tree is one bit of a leaf's number.
        numbers = np.arange(len(tree.sizes))
        surplus = np.bincount(tree.leaves, minlength=len(numbers)) - tree.sizes
        numeric_bits = 0
        for bit in range(len(numbers).bit_length()):
            if not np.bincount(numbers & (numeric_bits | 1 << bit), surplus).any():
                numeric_bits |= 1 << bit
        cells = numbers & numeric_bits
        sizes = np.bincount(cells, tree.sizes)
        sums = np.bincount(cells, (tree.sizes + l2) * tree.values / rate)
        _, bias = self.model.get_scale_and_bias()
        means = bias + sums / np.maximum(sizes, 1)
        return Trees([Tree(cells[tree.leaves], sizes, means)], outcome_type=np.float32)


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
