"""A `JointModel` without the user's model."""

from typing import Any

from quantrecal.adapters.base import Model
from quantrecal.models.joint_model import JointModel, by_response
from quantrecal.models.responses import has_own_models, keywords_of, models_of
from quantrecal.storage import models


def describe(joint: JointModel) -> dict[str, Any]:
    """The keys are part of the format. `responses` holds each one's own description."""
    parts = {name: models.describe(part) for name, part in joint.parts.items()}
    if not has_own_models(joint.model):
        parts = {name: part | {"model": type(joint.model).__name__} for name, part in parts.items()}
    return {
        "responses": parts,
        "coupling": joint.coupling,
        "response_columns": joint.response_columns,
    }


def restore(
    saved: dict[str, Any], file: str, model: Model, functions: dict[str, Any]
) -> JointModel:
    """A function that was withheld comes back as one for all the responses, or as a dict."""
    described, model = saved["responses"], by_response(model)
    names = tuple(described)
    own_models = [None] * len(names) if model is None else models_of(model, names)
    withheld = {keyword for each in described.values() for keyword in each["withheld"]}
    parts = {}
    for name, own_model in zip(names, own_models, strict=True):
        of_others = withheld - set(described[name]["withheld"])
        own = {k: v for k, v in keywords_of(name, functions, names).items() if k not in of_others}
        parts[name] = models.restore(described[name], file, own_model, own)
    if model is None:
        model = {name: part.model for name, part in parts.items()}
    return JointModel(model, parts, saved["coupling"], saved["response_columns"])
