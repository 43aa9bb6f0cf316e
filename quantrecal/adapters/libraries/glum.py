"""glum's generalised linear models."""

import re
from collections import Counter
from functools import cached_property
from typing import Self

import pandas as pd

from quantrecal import checks
from quantrecal.adapters.base import Model
from quantrecal.adapters.categories import Levels, as_floats, holds_labels, with_columns
from quantrecal.adapters.losses import Loss
from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.counts import NegativeBinomial
from quantrecal.frames import Table
from quantrecal.response.formula import from_formula
from quantrecal.response.links import Link
from quantrecal.response.point import PointPrediction
from quantrecal.response.transforms import IDENTITY, Transform

_POWERS = {"PoissonDistribution": 1.0, "GammaDistribution": 2.0, "InverseGaussianDistribution": 3.0}


class Glum(Regressor):
    converts_frames = True

    def __init__(self, model: Model, keeps_theta: bool = True) -> None:
        super().__init__(model)
        self._keeps_theta = keeps_theta

    def as_point(self) -> Self:
        return type(self)(self.model, keeps_theta=False)

    def is_fitted(self) -> bool:
        return hasattr(self.model, "coef_")

    def columns(self) -> tuple[list[str] | None, int | None]:
        """glum's own count is of the columns after categories are expanded."""
        if hasattr(self.model, "X_model_spec_"):
            names = sorted(map(str, self.model.X_model_spec_.variables_by_source.get("data", ())))
        elif hasattr(self.model, "categorical_levels_"):
            names = list(dict.fromkeys(self.model.term_names_))
        else:
            return None, self.model.n_features_in_
        return names, len(names)

    @cached_property
    def loss(self) -> Loss:
        family = self.model.family_instance
        return Loss(power=getattr(family, "power", _POWERS.get(type(family).__name__)))

    def response_transform(self) -> Transform:
        """A left side of several columns, such as claims over years, is itself the prediction."""
        spec = getattr(self.model, "y_model_spec_", None)
        if spec is None:
            return IDENTITY
        side, columns = spec.column_names[0], spec.variables_by_source.get("data", ())
        if side in columns or len(columns) != 1:
            return IDENTITY
        return from_formula(side)

    def link(self) -> Link:
        link = self.model.link_instance
        return lambda mean, offset: link.inverse(link.link(mean) + offset)

    def as_input(self, table: Table) -> Table:
        if not isinstance(table, pd.DataFrame):
            return table
        levels = {table.columns.get_loc(name): each for name, each in self._categories.items()}
        categories = {j: each.categorical(table.iloc[:, j]) for j, each in levels.items()}
        # A formula may compute with text.
        labels = [j for j in range(table.shape[1]) if j in levels or holds_labels(table.iloc[:, j])]
        return with_columns(table, categories | as_floats(table, but=labels))

    @cached_property
    def _categories(self) -> dict[str, Levels]:
        if hasattr(self.model, "X_model_spec_"):
            known = _formula_levels(self.model.X_model_spec_)
        else:
            known = getattr(self.model, "categorical_levels_", {})
        # A column whose only level was dropped is not among the model's.
        names, _ = self.columns()
        return {name: Levels(known[name]) for name in names or () if name in known}

    @property
    def has_spread(self) -> bool:
        return self._keeps_theta and hasattr(self.model.family_instance, "theta")

    def forecast(self, outputs: Array) -> Distribution | PointPrediction:
        """A negative binomial's θ, in the variance μ + θμ², is part of the model."""
        if not self.has_spread:
            return super().forecast(outputs)
        mean = checks.finite("The model's prediction", outputs)
        return NegativeBinomial(mean=mean, size=1 / self.model.family_instance.theta)


def _formula_levels(spec: Model) -> dict[str, list[object]]:
    """The levels of each column that a formula uses only as a category: `kind` or `C(kind)`."""
    uses = Counter(name for names in spec.factor_variables.values() for name in names)
    levels = {}
    for factor, (_, state) in spec.encoder_state.items():
        name = re.sub(r"^C\((\w+)[,)].*", r"\1", factor)
        if "categories" in state and uses[name] == 1:
            levels[name] = state["categories"]
    return levels
