"""What every adapter is, and what it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self, TypeAlias

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table, column_names
from quantrecal.response.links import Link
from quantrecal.response.prediction import Prediction, as_prediction

#: A user's fitted model, from any library, a function of X, or the name of a column of X.
Model: TypeAlias = Any

#: Inputs with one value a row that some models need beside X.
ROW_INPUTS = ("exposure", "offset", "var_weights", "trials")


@dataclass(frozen=True)
class Forecast:
    """What a model says about some rows, on the response's own scale."""

    #: A `PointPrediction`, or any distribution.
    base: Distribution | Prediction
    #: The model's own covariates or a layer's outputs, as a frame or an array.
    features: Table = None
    #: For a mixed model, a mask of the rows whose groups it was fitted to.
    is_known: Array | None = None

    @property
    def prediction(self) -> Prediction:
        """`base` behind the interface that both kinds share."""
        return as_prediction(self.base)


class FittedModel:
    """A user's model, and the other ways in which it can be read. Most models have none."""

    #: Whether the model is one of a time to an event, whose outcomes may be censored.
    is_survival: bool = False

    def __init__(self, model: Model) -> None:
        self.model = model

    def as_point(self) -> Self:
        """The model as its `predict` alone shows it, where a family is to replace its own."""
        return self

    def without_base_score(self) -> Self | None:
        """The model less a constant that a margin would have replaced, if it has such a one."""
        return None

    def suggests_margin(self) -> bool:
        """Whether the model itself hints that a margin replaced that constant in training."""
        return False


class Adapter(FittedModel, ABC):
    """Reads one fitted model, and leaves it exactly as it found it.

    A subclass's options, such as `layer`, are the keywords of its `__init__`.
    """

    #: Which of `ROW_INPUTS` `forecast` takes. An exposure or offset that it does not take is
    #: applied to its result.
    row_inputs: tuple[str, ...] = ()
    #: Those of `row_inputs` that the model is known to have been fitted without.
    untrained_inputs: tuple[str, ...] = ()
    #: The labels that the model takes as inputs, each with its column's name or None.
    labels: Mapping[str, str | None] = MappingProxyType({})
    #: Those of `labels` that rows may lack.
    optional_labels: tuple[str, ...] = ()
    #: The column that labelled the model's own groups in training. It is the default `groups`.
    groups: str | None = None
    #: The columns of X from which a mixed model reads its groups. It forecasts new groups without
    #: them, so they must reach it although it works when they are left out.
    group_columns: tuple[str, ...] = ()
    #: Whether the model knows no column names. It then gets a frame's columns in the order that
    #: calibration had them, without y.
    by_position: bool = False
    #: Whether the model takes any table without saying which columns it reads, like a function.
    is_opaque: bool = False
    #: The probability whose quantile the model predicts, if it is a quantile regressor.
    quantile: float | None = None
    #: The scale on which the model adds an offset, if that is known.
    link: Link | None = None
    #: The categorical columns of which the model kept the codes, but not the labels. They reach
    #: it with the levels that calibration had.
    coded_columns: tuple[str, ...] = ()

    @abstractmethod
    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        """The forecast for the rows X, given one float a row for each row input in use."""

    def default_groups(self, X: Table) -> Array | str | None:
        """The calibration rows' `groups`, where the model itself knows a grouping."""
        return self.groups if self.groups in column_names(X) else None

    def default_options(self, X: Table, groups: str | None) -> dict[str, Any]:
        """The options that suit the calibration rows, whose groups are in the named column."""
        return {}

    def default_weights(self, X: Table) -> Array | None:
        """The calibration rows' `sample_weight`, where the model knows how to weigh them."""
        return None

    def with_features(self, own: Forecast, chosen: Table) -> Table:
        """The features where the user has `chosen` some. They replace the model's own."""
        return chosen

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        """Whether these are training rows, where the model keeps enough to tell."""
        return False

    def for_new_groups(self) -> Adapter:
        """A mixed model that takes every row for one of a new group."""
        return self
