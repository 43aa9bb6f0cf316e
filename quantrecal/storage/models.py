"""A `RecalibratedModel` without the user's model, and the check that the right one came back."""

from dataclasses import replace
from typing import Any

import numpy as np

from quantrecal.checks import Array
from quantrecal.models.reader import BaseModel
from quantrecal.models.recalibrated import Example, RecalibratedModel
from quantrecal.recalibration.base import without_caches
from quantrecal.storage import tables, values


def describe(recalibrated: RecalibratedModel) -> dict[str, Any]:
    """Everything but the model, as values that a file can hold."""
    settings = without_caches(recalibrated.base)
    model, options = settings.pop("model"), settings.pop("options")
    withheld = [name for name, value in (settings | options).items() if not _savable(value)]
    example, answers = tables.to_plain(recalibrated.example.X), _answers(recalibrated)
    as_loaded = replace(recalibrated.example, X=tables.from_plain(example))
    if fault := _disagreement(replace(recalibrated, example=as_loaded), answers):
        raise TypeError(
            f"load could not recognise this {type(model).__name__}, since {fault}. Either it is "
            "random, or it reads values that a file holds only as text. Use pickle or joblib."
        )
    return {
        "recalibrator": recalibrated.recalibrator,
        "model": type(model).__name__,
        "settings": {name: None if name in withheld else v for name, v in settings.items()},
        "options": {name: None if name in withheld else v for name, v in options.items()},
        "withheld": withheld,
        "example": example,
        "inputs": recalibrated.example.inputs,
        "answers": answers,
    }


def restore(
    saved: dict[str, Any], file: str, model: Any, functions: dict[str, Any]
) -> RecalibratedModel:
    if model is None or set(functions) != set(saved["withheld"]):
        call = ", ".join(f"{name}=..." for name in ("model", *saved["withheld"]))
        raise ValueError(
            f"{file} holds the recalibration of a {saved['model']}, but not the model itself or "
            f"any function. Pass those back, as in load(file, {call})."
        )
    base = BaseModel(model, **(saved["options"] | functions))
    vars(base).update({n: v for n, v in saved["settings"].items() if n not in functions})
    example = Example(tables.from_plain(saved["example"]), saved["inputs"])
    recalibrated = RecalibratedModel(base, saved["recalibrator"], example)
    if fault := _disagreement(recalibrated, saved["answers"]):
        raise ValueError(
            f"model is not the {saved['model']} that {file} was calibrated for: {fault}."
        )
    return recalibrated


def _disagreement(recalibrated: RecalibratedModel, expected: Array) -> str | None:
    """How the model's answers for the example rows depart from those `expected`, if they do."""
    try:
        answers = _answers(recalibrated)
    except Exception as error:  # A foreign model can fail in any way.
        return f"it fails on the saved rows ({error})"
    # Other hardware may round a network's single precision differently.
    allowed = 1e-4 * np.ptp(expected, axis=0) + 1e-5 * abs(expected)
    if (abs(answers - expected) <= allowed).all():
        return None
    return "its forecasts for the saved rows differ"


def _answers(recalibrated: RecalibratedModel) -> Array:
    dist = recalibrated.base_dist(recalibrated.example.X, **recalibrated.example.inputs)
    lower, upper = dist.interval(0.8)
    # A count's quantiles are coarse, so the mean is compared as well.
    return np.array([lower, upper, dist.mean() if dist.has_atoms else dist.ppf(0.5)])


def _savable(value: Any) -> bool:
    try:
        values.encode(value, [])
    except values.UnsavableError:
        return False
    return True
