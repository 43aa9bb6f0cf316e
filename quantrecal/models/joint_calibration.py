"""Recalibrate several responses: each on its own, and then a copula of their scores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from quantrecal.adapters.base import Model
from quantrecal.adapters.outputs import sharing_predictions
from quantrecal.adapters.registry import adapter_for
from quantrecal.checks import Array
from quantrecal.corrections.conformal import Conformal
from quantrecal.corrections.joint import Coupling
from quantrecal.errors import InputError, rows_at, setting
from quantrecal.frames import Table
from quantrecal.models.arguments import read_row_labels, with_values
from quantrecal.models.joint_model import JointModel, by_response
from quantrecal.models.recalibrated import RecalibratedModel
from quantrecal.models.refitting.outputs import SharedCopies
from quantrecal.models.responses import (
    Responses,
    censoring_refusal,
    has_own_models,
    models_of,
    names_in,
)
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.joint_scores import JointScores, ScoreColumn
from quantrecal.recalibration.response_copula import learn_response_copula
from quantrecal.sample.row_labels import RowLabels


def recalibrate_jointly(
    recalibrate: Callable[..., RecalibratedModel],
    model: Model,
    X: Table,
    y: Any,
    recalibrator: Recalibrator,
    keywords: Mapping[str, Any],
) -> JointModel:
    """`recalibrate` is the call for one response, and `keywords` are its own."""
    keywords = {name: v for name, v in keywords.items() if v is not None or name == "bounds"}
    refuse_unsupported(keywords, recalibrator)
    model = by_response(model)
    responses = Responses.read(X, y, names_in(model))
    models = models_of(model, responses.names)
    copies = None
    if "cv" in keywords:
        if isinstance(keywords["cv"], Iterator):
            keywords["cv"] = list(keywords["cv"])
        if not has_own_models(model):
            copies = SharedCopies(models, responses, keywords, recalibrate)

    labels = {name: keywords.get(name) for name in ("groups", "strata")}
    if labels["groups"] is None and recalibrator.guarantee:
        own_groups = (adapter_for(each).default_groups(X) for each in models)
        labels["groups"] = next((each for each in own_groups if each is not None), None)
    scores = start_scores(responses.Y, read_row_labels(X, with_values(labels)), recalibrator)

    parts: dict[str, RecalibratedModel] = {}
    predictions: dict[Any, Any] = {}
    for position, (name, own_model) in enumerate(zip(responses.names, models, strict=True)):
        own_X, own_y, own = responses.arguments(position, own_model, keywords)
        own |= {} if copies is None else copies.keywords_for(own_model)
        rows = responses.observed(position)
        own["score_column"] = ScoreColumn(scores, position, rows)
        # The predictions for a response with gaps are of no use to the others.
        store = predictions if len(rows) == len(responses.Y) else None
        with sharing_predictions(store), about_response(name, rows):
            parts[name] = recalibrate(own_model, own_X, own_y, recalibrator, **own)
    coupling = learn_coupling(scores, [part.recalibrator for part in parts.values()])
    return JointModel(model, parts, coupling, tuple(responses.all_columns))


def refuse_unsupported(keywords: Mapping[str, Any], recalibrator: Recalibrator) -> None:
    for name in ("time", "cutoff"):
        if name in keywords and keywords[name] is not False:
            advice = "Make a stream of each response on its own."
            raise InputError(
                f"{name} cannot be used with several responses. {advice}", argument=name
            )
    refuse_censoring(keywords)
    if not recalibrator.smooth:
        reason = " gives no density, so it cannot be used with several responses."
        raise InputError(setting("smooth", False), reason, argument="smooth")


def refuse_censoring(keywords: Mapping[str, Any]) -> None:
    for name in ("event", "entry"):
        if name in keywords:
            raise censoring_refusal(name)


def start_scores(Y: Array, labels: RowLabels, recalibrator: Recalibrator) -> JointScores:
    scores = JointScores(Y, labels)
    if recalibrator.guarantee:
        scores.split(recalibrator._seed, recalibrator.splits_for_guarantee)
    return scores


def learn_coupling(scores: JointScores, fitted: Sequence[Recalibrator]) -> Coupling:
    """From the `scores` that the fit of each response has filled in."""
    if any(each.fitted_.is_censored for each in fitted):
        raise censoring_refusal("model")
    size = min(each.fitted_.effective_rows for each in fitted)
    copula = learn_response_copula(scores, size, fitted[0]._seed)
    first = fitted[0].fitted_.correction
    return Coupling(copula, scores.rankings(first.strata) if isinstance(first, Conformal) else ())


@contextmanager
def about_response(name: str, rows: Array) -> Iterator[None]:
    """Make an error name the response, and a row's place among all the rows."""
    try:
        with rows_at(rows.tolist()):
            yield
    except (TypeError, ValueError) as error:
        error.add_note(f"This concerns the response {name!r}.")
        raise
