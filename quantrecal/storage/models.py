"""A `RecalibratedModel` without the user's model, and the check that the right one came back."""

from dataclasses import replace
from typing import Any

import numpy as np

from quantrecal.adapters.base import Model
from quantrecal.checks import Array
from quantrecal.distributions.combinators.survival import Tailless
from quantrecal.models.forecaster import Conventions, Forecaster
from quantrecal.models.keywords import unknown_keyword
from quantrecal.models.layout import Layout
from quantrecal.models.reader import Reader
from quantrecal.models.readings import Reading
from quantrecal.models.recalibrated import Example, RecalibratedModel
from quantrecal.models.recalibrators import Recalibrators
from quantrecal.response.bounds import Bounds
from quantrecal.response.description import Description
from quantrecal.storage import tables, values

#: Other hardware may round a network's single precision differently. So an answer may be off by
#: these shares of the forecast's spread and of the answer's own size.
_SPREAD_TOLERANCE = 1e-4
_SIZE_TOLERANCE = 1e-5
#: The level of the interval whose ends are compared. It is part of the file format.
_ANSWER_LEVEL = 0.8


def describe(recalibrated: RecalibratedModel) -> dict[str, Any]:
    """Everything but the model, as values that a file can hold. The keys are part of the format.

    recalibrator, kind, others
        The fitted recalibrator, the kind of rows that it serves, and those for any other kind.
    model, column
        The name of the model's class, and that of the column if the model is one.
    labels
        Those of `groups`, `time`, `cutoff` and `strata` that calibration had, each with its
        column's name or None.
    settings, options
        The family, dispersion, bounds, row inputs and columns, and the adapter's keywords.
    withheld
        The names of the arguments that `load` needs back.
    example, inputs, answers
        A few calibration rows, their row inputs, and the model's forecasts for them.
    """
    kind = type(recalibrated.model).__name__
    settings = _settings(recalibrated.reader)
    options = dict(recalibrated.reader.forecaster.options)
    withheld = [name for name, value in (settings | options).items() if not _savable(value)]
    example = tables.to_plain(recalibrated.example.X)
    answers = _answers(recalibrated)
    as_loaded = replace(recalibrated.example, X=tables.from_plain(example))
    if fault := _disagreement(replace(recalibrated, example=as_loaded), answers):
        raise TypeError(
            f"load could not recognise this {kind}, since {fault}. Either it is "
            "random, or it reads values that a file holds only as text. Use pickle or joblib."
        )
    (served, recalibrator), *others = recalibrated.recalibrators.by_kind.items()
    return {
        "recalibrator": recalibrator,
        "kind": served,
        "others": dict(others),
        "model": kind,
        "column": recalibrated.model if isinstance(recalibrated.model, str) else None,
        "labels": dict(recalibrated.labels),
        "settings": _overridden(settings, dict.fromkeys(withheld)),
        "options": _overridden(options, dict.fromkeys(withheld)),
        "withheld": withheld,
        "example": example,
        "inputs": recalibrated.example.inputs,
        "answers": answers,
    }


def restore(
    saved: dict[str, Any], file: str, model: Model, functions: dict[str, Any]
) -> RecalibratedModel:
    """What `describe` was given, once the user has passed back the model and what was withheld."""
    if model is None:
        model = saved.get("column")
    needed = ["model", *saved["withheld"]]
    for name in functions:
        if name not in needed:
            raise unknown_keyword("load", name, ["file", *needed])
    if model is None or set(functions) != set(saved["withheld"]):
        call = ", ".join(f"{name}=..." for name in needed)
        raise ValueError(
            f"{file} holds the recalibration of a {saved['model']}, but not the model itself or "
            f"any function. Pass those back, as in load(file, {call})."
        )
    settings = _overridden(saved["settings"], functions)
    options = _overridden(saved["options"], functions)
    example = Example(tables.from_plain(saved["example"]), saved["inputs"])
    reader = _reader(model, settings, options)
    # Version 1 had no labels, and one recalibrator.
    labels = saved.get("labels", {})
    by_kind = {saved.get("kind", "all"): saved["recalibrator"], **saved.get("others", {})}
    recalibrated = RecalibratedModel(reader, Recalibrators(by_kind), example, labels)
    if fault := _disagreement(recalibrated, saved["answers"]):
        raise ValueError(
            f"model is not the {saved['model']} that {file} was calibrated for: {fault}."
        )
    return recalibrated


def _settings(reader: Reader) -> dict[str, Any]:
    """These keys are part of the file format."""
    forecaster, description = reader.forecaster, reader.description
    return {
        "family": description.family,
        "features": forecaster.features,
        "target_transform": forecaster.target_transform,
        "dispersion": description.dispersion,
        "power": description.power,
        "bounds": tuple(description.bounds),
        "mean_range": description.mean_range,
        "own": description.own,
        "left_family": description.left_family,
        "infers_bounds": description.infers_bounds,
        "inputs": dict(forecaster.inputs),
        "response": list(forecaster.layout.response),
        "columns": list(forecaster.layout.columns),
        "label_columns": list(forecaster.layout.withheld),
        "columns_read": forecaster.layout.read,
        "levels": dict(forecaster.layout.levels),
        "offset_link": forecaster.reading.offset_link,
        "trained_with_margin": forecaster.reading.trained_with_margin,
        "conventions": forecaster.conventions.version,
    }


def _reader(model: Model, settings: dict[str, Any], options: dict[str, Any]) -> Reader:
    layout = Layout(
        response=tuple(settings["response"]),
        columns=tuple(settings["columns"]),
        # Version 1 lacks what follows.
        withheld=tuple(settings.get("label_columns", ())),
        read=settings.get("columns_read"),
        levels=settings.get("levels", {}),
    )
    forecaster = Forecaster(
        model,
        options,
        target_transform=settings["target_transform"],
        features=settings["features"],
        inputs=settings["inputs"],
        layout=layout,
        reading=Reading(settings.get("offset_link"), settings.get("trained_with_margin")),
        has_family=settings["family"] is not None or settings["dispersion"] is not None,
        conventions=_conventions(settings),
    )
    description = Description(
        family=settings["family"],
        dispersion=settings["dispersion"],
        power=settings["power"],
        bounds=Bounds(*settings["bounds"]),
        # Version 1 lacks what follows.
        mean_range=settings.get("mean_range"),
        own=settings.get("own"),
        left_family=settings.get("left_family", False),
        infers_bounds=settings.get("infers_bounds", False),
    )
    return Reader(forecaster, description)


def _conventions(settings: dict[str, Any]) -> Conventions:
    """Format 2 said only whether the model was first saved in format 1, which said nothing."""
    version = settings.get("conventions", 1 if settings.get("read_as_version_1", True) else 2)
    if version == Conventions.version:
        return Conventions()
    from quantrecal.storage.legacy.adapters import Format1, Format2

    return Format1() if version == 1 else Format2()


def _overridden(entries: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """The same keys as `entries`, with the value from `overrides` where that has one."""
    return {name: overrides.get(name, value) for name, value in entries.items()}


def _disagreement(recalibrated: RecalibratedModel, expected: Array) -> str | None:
    """How the model's answers for the example rows depart from those `expected`, if they do."""
    try:
        answers = _answers(recalibrated)
    except Exception as error:  # A foreign model can fail in any way.
        return f"it fails on the saved rows ({error})"
    allowed = _SPREAD_TOLERANCE * np.ptp(expected, axis=0) + _SIZE_TOLERANCE * abs(expected)
    if (abs(answers - expected) <= allowed).all():
        return None
    return "its forecasts for the saved rows differ"


def _answers(recalibrated: RecalibratedModel) -> Array:
    dist = recalibrated.base_dist(recalibrated.example.X, **recalibrated.example.inputs)
    # A curve without a tail has infinite quantiles, which would tell no two models apart.
    dist = dist.base if isinstance(dist, Tailless) else dist
    lower, upper = dist.interval(_ANSWER_LEVEL)
    # A count's quantiles are coarse, so the mean is compared as well.
    return np.array([lower, upper, dist.mean() if dist.has_atoms else dist.ppf(0.5)])


def _savable(value: object) -> bool:
    try:
        values.encode(value, [])
    except values.UnsavableError:
        return False
    return True
