"""What scikit-learn's conventions tell of a regressor. A library that differs has a subclass."""

import inspect
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor
from sklearn.utils import get_tags

from quantrecal.adapters.base import FittedModel, Model
from quantrecal.adapters.categories import as_floats, with_columns
from quantrecal.adapters.losses import (
    CENTRE,
    GAMMA,
    MEDIAN,
    POISSON,
    PROPORTION,
    Loss,
)
from quantrecal.adapters.sklearn.training_rows import has_memorised
from quantrecal.adapters.survival.failure_time import failure_times
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.quantile_grid import QuantileGrid
from quantrecal.frames import Table
from quantrecal.response.links import LINKS, Link
from quantrecal.response.point import PointPrediction
from quantrecal.response.transforms import IDENTITY, Transform
from quantrecal.sample.leaves.trees import LeafLoss

#: A Gaussian process rounds its sd to zero at a training point. It gets this share of the mean.
_LEAST_SD = 1e-8


class Regressor(FittedModel):
    """One fitted model with `predict`, outside any pipeline or search."""

    #: Whether `as_input` wants any frame as a pandas one, to give its columns the model's types.
    converts_frames = False
    #: Whether the model takes a matrix of numbers, even though it does not know how wide.
    takes_matrix = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        #: Whether this is one of scikit-learn's own classes, whose ways with tables are known.
        self.is_sklearn = type(model).__module__.startswith("sklearn.")

    def is_fitted(self) -> bool:
        """Most models refuse to predict unfitted. A Gaussian process would use its prior."""
        is_process = isinstance(self.model, GaussianProcessRegressor)
        return not is_process or hasattr(self.model, "X_train_")

    def kind(self) -> str | None:
        """The type of estimator, such as "regressor" or "classifier", if it is known."""
        if hasattr(self.model, "predict_proba"):
            return "classifier"
        is_tagged = isinstance(self.model, BaseEstimator)
        return get_tags(self.model).estimator_type if is_tagged else None

    def check(self) -> None:
        name = type(self.model).__name__
        if not self.is_fitted():
            raise NotFittedError(f"This {name} is not fitted yet: call fit first.")
        if (kind := self.kind()) not in (None, "regressor"):
            raise TypeError(f"model must be a regressor, but {name} is a {kind}.")

    def columns(self) -> tuple[list[str] | None, int | None]:
        """The names of the model's columns and their number, as far as it knows them."""
        names = getattr(self.model, "feature_names_in_", None)
        width = getattr(self.model, "n_features_in_", None)
        return None if names is None else list(names), width

    def coded_columns(self) -> tuple[str, ...]:
        """The categorical columns of which the model kept the codes, but not the labels."""
        return ()

    @cached_property
    def loss(self) -> Loss:
        """What the model was trained to predict. A loss that forecasts no y is an error."""
        model = self.model
        params = model.get_params(deep=False) if isinstance(model, BaseEstimator) else {}
        # Trees and forests call their loss a criterion.
        name = getattr(model, "loss", getattr(model, "criterion", None))
        if params.get("loss", "quantile") == "quantile" and params.get("quantile") is not None:
            return Loss(levels=(params["quantile"],))
        if params.get("loss") == "quantile":
            return Loss(levels=(params["alpha"],))
        if isinstance(model, TweedieRegressor):
            automatic = "log" if model.power > 0 else None
            return Loss(automatic if model.link == "auto" else model.link, float(model.power))
        if isinstance(model, PoissonRegressor) or name == "poisson":
            return POISSON
        if isinstance(model, GammaRegressor) or name == "gamma":
            return GAMMA
        return MEDIAN if name == "absolute_error" else CENTRE

    def link(self) -> Link | None:
        """The scale on which the model adds its terms, and so an offset. None if it is unknown."""
        return LINKS[self.loss.link] if self.loss.link else None

    def leaf_loss(self, poisson_damping: float = 1) -> LeafLoss:
        """The loss as a boosted tree's leaf minimises it. Squared error stands in for the rest."""
        loss = self.loss
        if loss.power is not None:
            return LeafLoss.deviance(loss.power, poisson_damping if loss == POISSON else 1)
        if loss == PROPORTION:
            return LeafLoss.cross_entropy()
        if loss.levels:
            return LeafLoss(level=loss.levels[0])
        return LeafLoss(level=0.5 if loss.is_absolute else None)

    def response_transform(self) -> Transform:
        """What the model itself did to y before it was fitted."""
        return IDENTITY

    def as_input(self, table: Table) -> Table:
        """`table` as the model's `predict` takes it."""
        if self.has_std and self.is_sklearn and isinstance(table, pd.DataFrame):
            # BayesianRidge computes its sd from X as it is, and fails on nullable types.
            return with_columns(table, as_floats(table))
        return table

    @cached_property
    def has_std(self) -> bool:
        return "return_std" in inspect.signature(self.model.predict).parameters

    @property
    def has_spread(self) -> bool:
        """Whether `forecast` gives a distribution."""
        return self.has_std or len(self.loss.levels) > 1 or bool(self.loss.errors)

    def predict(self, table: Table) -> Array:
        """For `as_input`'s table: the means, means beside sds, or a column for each quantile."""
        if self.has_std:
            return np.column_stack(self.model.predict(table, return_std=True))
        return self.model.predict(table)

    def forecast(self, outputs: Array) -> Distribution | PointPrediction:
        """What the rows of `predict`'s result say about y."""
        if outputs.shape[1] != (2 if self.has_std else max(1, len(self.loss.levels))):
            raise ValueError(
                f"model must predict one response, but this {type(self.model).__name__} "
                "predicts several. Pass them all as y: a list of names, or a matrix."
            )
        if self.has_std:
            mean, sd = outputs.T
            least = _LEAST_SD * (abs(mean) + _LEAST_SD)
            return Normal(mean=mean, sd=np.where(sd == 0, least, sd))
        if self.loss.errors:
            return failure_times(self.loss.errors, outputs[:, 0], self.loss.scale)
        if len(self.loss.levels) > 1:
            return QuantileGrid(self.loss.levels, outputs)
        return PointPrediction(outputs, loss_power=self.loss.power)

    def own_distribution(self) -> Callable[[Table], Distribution] | None:
        """The model's method that gives a distribution object, which then replaces `predict`."""
        return getattr(self.model, "predict_dist", None)

    def was_trained_on(
        self, inputs: Callable[[], Table], y: Array, predict: Callable[[], Array]
    ) -> bool:
        """Whether `as_input`'s table, `inputs()`, and y are training rows.

        `predict()` is the prediction for them. Neither is called unless it is needed.
        """
        return has_memorised(self.model, self.leaf_loss(), inputs, y, predict)
