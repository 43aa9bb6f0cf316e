"""Refit a model of several responses once for each fold, and not once for each response too."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from quantrecal import frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.outputs import OneOutput
from quantrecal.adapters.sklearn.predictors import PredictorAdapter
from quantrecal.checks import Array
from quantrecal.errors import InputError
from quantrecal.models.arguments import read_column, with_values
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.keywords import Keywords
from quantrecal.models.layout import Layout
from quantrecal.models.probing import fitted_to
from quantrecal.models.refitting.base import Refitter, cannot_refit
from quantrecal.models.refitting.estimators import CloneRefitter, FunctionRefitter
from quantrecal.models.responses import Responses


class SharedCopies:
    """The first response chooses the folds and fits the copies, and the others reuse both."""

    def __init__(
        self,
        outputs: list[OneOutput],
        responses: Responses,
        keywords: Mapping[str, Any],
        call: Callable[..., object],
    ) -> None:
        if np.isnan(responses.Y).any():
            raise InputError(
                "cv needs every response in every row, where one model predicts them all. Pass the "
                "complete rows that it was trained on, or a dict of one model for each response.",
                argument="cv",
            )
        self.refitter = _refitter(outputs, responses, keywords, call)
        self.copies: dict[bytes, Model] = {}
        self.folds: dict[int, tuple[Array, Array]] = {}

    def keywords_for(self, output: OneOutput) -> dict[str, Any]:
        """What replaces the user's `refit`, and after the first response the user's `cv`."""
        folds = {"cv": [self.folds[first] for first in sorted(self.folds)]} if self.folds else {}
        return {"refit": _OutputRefitter(self, output), **folds}


class _OutputRefitter(Refitter):
    def __init__(self, shared: SharedCopies, output: OneOutput) -> None:
        self.shared, self.output = shared, output
        self.tolerance = shared.refitter.tolerance
        self.likely_causes = shared.refitter.likely_causes
        self.is_parallel = shared.refitter.is_parallel and not shared.copies

    def fit(self, rows: Array) -> Model:
        copies, key = self.shared.copies, rows.tobytes()
        if key not in copies:
            copies[key] = self.shared.refitter.fit(rows)
        if copies[key] is self.output.model:
            raise cannot_refit("Refitting gave the very model that was passed.")
        return replace(self.output, model=copies[key])

    def estimable(self, train: Array, test: Array) -> Array:
        self.shared.folds[int(test.min())] = train, test
        return test


def _refitter(
    outputs: list[OneOutput],
    responses: Responses,
    keywords: Mapping[str, Any],
    call: Callable[..., object],
) -> Refitter:
    """One that is given all the responses, as a matrix."""
    refit = keywords.get("refit")
    if callable(refit):
        X = frames.drop_columns(responses.X, responses.all_columns)
        return FunctionRefitter(refit, X, responses.Y)
    if refit is not None:
        raise TypeError(f"refit must be a function of X and y, not {refit!r}.")
    clones = [_clone_refitter(output, responses, keywords, call) for output in outputs]
    return replace(clones[0], y=np.column_stack([each.y for each in clones]))


def _clone_refitter(
    output: OneOutput,
    responses: Responses,
    keywords: Mapping[str, Any],
    call: Callable[..., object],
) -> CloneRefitter:
    """It holds the columns that the model reads, and one response on the model's scale."""
    X, y, own = responses.arguments(output.position, output, keywords)
    weights = own.get("sample_weight")
    others = {name: own[name] for name in own.keys() - {"cv", "refit", "sample_weight"}}
    given = Keywords.sort(with_values(others))
    labels = {name: given.inputs.pop(name) for name in given.inputs.keys() & {"groups", "strata"}}
    forecaster = Forecaster.of(output, given, Layout.of(X, y, None), call=call)
    if not (
        isinstance(forecaster.adapter, PredictorAdapter) and hasattr(output.model, "get_params")
    ):
        raise cannot_refit(f"A {type(output.model).__name__} has no general way to be copied.")
    inputs = forecaster.read_inputs(X, given.inputs)
    weights = None if weights is None else read_column("sample_weight", X, weights)
    return CloneRefitter.of(fitted_to(forecaster, X, labels, inputs), X, y, inputs, weights)
