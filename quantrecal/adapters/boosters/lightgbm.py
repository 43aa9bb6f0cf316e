"""LightGBM."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from quantrecal import frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.base import Booster
from quantrecal.adapters.categories import Levels, as_floats, holds_labels, with_columns
from quantrecal.adapters.losses import Loss, read_loss
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.leaves.trees import Tree, Trees


class LightGBM(Booster):
    @property
    def native(self) -> Model:
        return self.model.booster_ if hasattr(self.model, "fit") else self.model

    def columns(self) -> tuple[list[str] | None, int]:
        names = self.native.feature_name()
        made_up = names == [f"Column_{j}" for j in range(len(names))]
        return None if made_up else names, len(names)

    @cached_property
    def _params(self) -> dict[str, str]:
        """Every parameter under its main name, whichever alias the user chose, to six digits."""
        text = self.native.model_to_string(num_iteration=1)
        return dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))

    def _number(self, name: str) -> float:
        return float(self.native.params.get(name, self._params[name]))

    @cached_property
    def loss(self) -> Loss:
        if not self._params:
            # A file may have been stripped of its parameters, but its header names the loss.
            header = self.native.dump_model(num_iteration=1)
            return read_loss("lightgbm", header.get("objective", "custom").split()[0], self.model)
        name = self._params["objective"]
        loss = read_loss("lightgbm", name, self.model)
        if name == "tweedie":
            return loss._replace(power=self._number("tweedie_variance_power"))
        return loss._replace(levels=(self._number("alpha"),)) if name == "quantile" else loss

    def as_input(self, table: Table) -> Table:
        """A frame with the training frame's categories, and numbers in all other columns."""
        if not isinstance(table, pd.DataFrame):
            return table
        pairs = zip(self._find_categories(table), self._categories, strict=True)
        categories = {j: levels.categorical(table.iloc[:, j]) for j, levels in pairs}
        return with_columns(table, categories | as_floats(table, but=categories))

    @cached_property
    def _categories(self) -> list[Levels]:
        """LightGBM keeps each pandas category's labels, but not which column it was."""
        return [Levels(labels, allows_new=True) for labels in self.native.pandas_categorical or []]

    @cached_property
    def _declared(self) -> set[int]:
        """The columns that are split as categories. Ordered ones are split as numbers."""
        listed = self._params.get("categorical_feature", "")
        return {int(position) for position in re.findall(r"\d+", listed)}

    def _find_categories(self, table: pd.DataFrame) -> list[int]:
        """The positions of the columns that were pandas categories in training."""
        count = len(self._categories)
        if count == 0:
            return []
        dtypes = list(table.dtypes)
        typed = {j for j, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)}
        if len(typed) == count:
            return sorted(typed)
        others = [j for j, dtype in enumerate(dtypes) if not frames.is_number(dtype)]
        labelled = {j for j in others if holds_labels(table.iloc[:, j])}
        empty = {j for j in others if table.iloc[:, j].isna().all()}
        declared = self._declared
        for found in (labelled, labelled | declared, declared, labelled | declared | empty):
            if len(found) == count:
                return sorted(found)
        raise ValueError(
            f"X must have the {count} categorical columns that the model was fitted on, but it has "
            f"{table.columns[sorted(labelled)].tolist()}. Give them the type category."
        )

    def last_trees(self, table: Table, count: int) -> Trees | None:
        end = self.native.best_iteration
        if end <= 0:
            end = self.native.current_iteration()
        # The first tree's values include the starting score.
        start = max(1, end - count)
        if start >= end or not self._params:
            return None
        chosen = {"start_iteration": start, "num_iteration": end - start}
        text = self.native.model_to_string(**chosen)
        leaves = self.native.predict(table, pred_leaf=True, **chosen).reshape(-1, end - start)
        fields = [_arrays(text, field) for field in ("leaf_count", "leaf_value")]
        return Trees(
            [Tree(*each) for each in zip(leaves.T, *fields, strict=True)],
            self.leaf_loss(poisson_damping=np.exp(self._number("poisson_max_delta_step"))),
            rate=self._number("learning_rate"),
            l1=self._number("lambda_l1"),
            l2=self._number("lambda_l2"),
            max_step=self._number("max_delta_step") or np.inf,
            outcome_type=np.float32,
        )


def _arrays(text: str, field: str) -> list[Array]:
    """One field of each tree in a model's text."""
    lines = re.findall(rf"^{field}=(.*)", text, re.MULTILINE)
    return [np.array(line.split(), dtype=np.float64) for line in lines]
