"""Read several responses, and give each its own model, rows and keywords."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.adapters.base import ROW_INPUTS, Model
from quantrecal.adapters.outputs import OneOutput, read_one_output
from quantrecal.adapters.registry import register_adapter
from quantrecal.checks import Array
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.models.arguments import pick_columns, require_aligned
from quantrecal.models.layout import Layout
from quantrecal.sample.outcome import states_events
from quantrecal.sample.row_labels import LABELS

MOST_RESPONSES = 100
#: The keywords that may hold one value a row.
_BY_ROW = ("sample_weight", "clusters", *ROW_INPUTS, *LABELS)
#: The keywords that describe the rows and the folds, and so are the same for every response.
_SHARED = ("sample_weight", "clusters", "cv", *LABELS)

register_adapter(OneOutput, read_one_output)


def are_several(y: Any) -> bool:
    """Whether y is several names, or a table or a matrix of several columns."""
    if isinstance(y, Mapping):
        return len(y) > 1
    if isinstance(y, list | tuple | pd.Index) and len(y) and all(isinstance(e, str) for e in y):
        return len(y) > 1 and not all(_is_number(each) for each in y)
    if isinstance(y, list | tuple):
        return len(y) > 0 and (states_events(y[0]) or np.size(y[0]) > 1)
    shape: tuple[int, ...] = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def _is_number(text: str) -> bool:
    return bool(pd.notna(pd.to_numeric(text, errors="coerce")))


def as_one(model: Model, y: Any) -> tuple[Model, Any]:
    """A list of one name is that name, and a dict of one model for it is that model."""
    if isinstance(y, list | tuple | pd.Index) and len(y) == 1 and isinstance(y[0], str):
        y = y[0]
    is_wrapped = isinstance(model, dict) and isinstance(y, str) and list(model) == [y]
    return model[y] if is_wrapped else model, y


def has_own_models(model: Model) -> bool:
    """Whether it is a dict of one model for each response. Quantile models' keys are fractions."""
    return isinstance(model, dict) and all(isinstance(key, str | Integral) for key in model)


def names_in(model: Model) -> tuple[str, ...] | None:
    """The responses' names, if the model is a dict that has them."""
    has_names = isinstance(model, dict) and all(isinstance(key, str) for key in model)
    return tuple(model) if has_names else None


def models_of(model: Model, names: tuple[str, ...]) -> list[Model]:
    """Each response's model."""
    if not has_own_models(model):
        return [OneOutput(model, position, names) for position in range(len(names))]
    models = by_name("model", model, names)
    if missing := [name for name in names if name not in models]:
        raise InputError(f"model has none for the response {missing[0]!r}.", argument="model")
    return [models[name] for name in names]


def by_name(argument: str, values: Mapping[Any, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """A dict whose keys are responses' names or positions, with names alone."""
    known: dict[Any, str] = dict(enumerate(names)) | {name: name for name in names}
    for key in values:
        if key not in known:
            raise InputError(
                f"{argument} names {key!r}, which is no response. They are {list(names)}.",
                argument=argument,
            )
    return {known[key]: value for key, value in values.items()}


def keywords_of(name: str, keywords: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """One response's keywords. A dict holds a value for each, and any other has the default."""
    own = {}
    for keyword, value in keywords.items():
        if keyword in _SHARED or not isinstance(value, Mapping):
            own[keyword] = value
        elif name in (values := by_name(keyword, value, names)):
            own[keyword] = values[name]
    return own


@dataclass(frozen=True)
class Responses:
    """The outcomes of the rows X, with NaN where one is missing. A diagnosis may have no X."""

    X: Table
    Y: Array
    names: tuple[str, ...]
    #: For each response, the columns of X that hold it.
    columns: tuple[tuple[Hashable, ...], ...]

    @classmethod
    def read(cls, X: Table, y: Any, names: tuple[str, ...] | None = None) -> Responses:
        """`names` are those that the model knows, which serve where y has none."""
        parts = y.values() if isinstance(y, Mapping) else y if isinstance(y, list | tuple) else ()
        if any(map(states_events, parts)):
            raise censoring_refusal("y")
        are_names = isinstance(y, list | tuple | pd.Index) and isinstance(y[0], str)
        check_count(len(y) if are_names or isinstance(y, Mapping) else np.shape(y)[1])
        require_aligned("y", X, y)
        table = pick_columns(X, list(y)) if are_names else frames.as_pandas(y)
        Y = checks.numbers("y", y if table is None else table)
        if table is not None and any(isinstance(name, str) for name in table.columns):
            names = tuple(map(str, table.columns))
        elif names is None or len(names) != Y.shape[1]:
            names = tuple(f"y{position}" for position in range(Y.shape[1]))
        if len(set(names)) < len(names):
            raise checks.refusal("y", "responses with distinct names", list(names))
        if checks.same_length(X=len(Y) if X is None else frames.count_rows(X), y=len(Y)) == 0:
            raise ValueError("X and y are empty: at least one row is needed.")
        checks.require("y", Y, ~np.isinf(Y), "finite, or NaN where it is missing")
        frame, columns = frames.as_pandas(X), []
        if are_names:
            frame = frames.drop_columns(frame, names)
        for name, values in zip(names, Y.T, strict=True):
            is_observed = ~np.isnan(values)
            if not is_observed.any():
                raise InputError(f"The response {name!r} is missing in every row.", argument="y")
            observed = frame if frame is None or is_observed.all() else frame[is_observed]
            own = [name] if are_names else []
            copies = Layout.of(observed, values[is_observed], None, *own).response
            columns.append(tuple(dict.fromkeys([*own, *copies])))
        return cls(X, Y, names, tuple(columns))

    def in_order(self, names: tuple[str, ...]) -> Responses:
        """Those of a fitted model, in its order."""
        if set(names) != set(self.names):
            raise checks.refusal("y", f"the responses {list(names)}", list(self.names))
        order = [self.names.index(name) for name in names]
        return Responses(self.X, self.Y[:, order], names, tuple(self.columns[j] for j in order))

    @property
    def all_columns(self) -> list[Hashable]:
        return list(dict.fromkeys(name for each in self.columns for name in each))

    def observed(self, position: int) -> Array:
        """The positions of the rows that have a response."""
        return np.flatnonzero(~np.isnan(self.Y[:, position]))

    def arguments(
        self, position: int, model: Model, keywords: Mapping[str, Any]
    ) -> tuple[Table, Array, dict[str, Any]]:
        """X, y and the keywords of one response, without the rows that lack it.

        The other responses are unknown when a forecast is made, so their columns are left out. A
        formula may need the response's own, but a model of them all must get the same X for each.
        """
        own = keywords_of(self.names[position], keywords, self.names)
        self._check_features(own.get("features"))
        kept = () if isinstance(model, OneOutput) else self.columns[position]
        others = set(self.all_columns) - set(kept)
        X = frames.drop_columns(self.X, others) if others else self.X
        rows = self.observed(position)
        if len(rows) < len(self.Y):
            X = None if X is None else frames.take_rows(X, rows)
            own = {name: self._for_rows(name, value, rows) for name, value in own.items()}
        return X, self.Y[rows, position], own

    def _check_features(self, features: Any) -> None:
        if features is not None and not callable(features) and self.all_columns:
            for name in set(pick_columns(self.X, features)) & set(self.all_columns):
                raise ValueError(f"features must be known before y is, but {name!r} is a response.")

    def _for_rows(self, name: str, value: Any, rows: Array) -> Any:
        if name == "cv" and not (isinstance(value, Real | None) or hasattr(value, "split")):
            every = np.arange(len(self.Y))
            return [[np.flatnonzero(np.isin(rows, every[part])) for part in fold] for fold in value]
        if name not in _BY_ROW or np.isscalar(value) or value is None:
            return value
        if name == "groups" and isinstance(value, list) and len(value) != len(self.Y):
            # These name the columns along which a diagnosis looks.
            return value
        require_aligned(name, self.X, value)
        checks.same_length(**{"X": len(self.Y), name: frames.count_rows(value)})
        return frames.take_rows(value, rows)


def censoring_refusal(argument: str) -> InputError:
    return InputError(
        f"{argument} brings censored outcomes, which cannot be used with several responses. "
        "Recalibrate them one response at a time.",
        argument=argument,
    )


def check_count(count: int) -> None:
    if count > MOST_RESPONSES:
        raise InputError(
            f"y may have at most {MOST_RESPONSES} responses, but it has {count:,}. Recalibrate "
            "them in sets, or make each a row of its own and use groups.",
            argument="y",
        )
