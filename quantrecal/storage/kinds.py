"""All that can come out of a file."""

from collections.abc import Callable
from typing import Any

from quantrecal.corrections.base_form import BaseForm
from quantrecal.corrections.blend.average import Part
from quantrecal.corrections.blend.blend import Blend
from quantrecal.corrections.blend.candidates import LocationScale
from quantrecal.corrections.blend.forest import Forest, RotationForest
from quantrecal.corrections.blend.gaussian_process import GaussianProcess
from quantrecal.corrections.blend.inputs import Inputs
from quantrecal.corrections.blend.location import (
    Location,
    ResponseTrees,
    Winsoriser,
)
from quantrecal.corrections.blend.neighbourhoods import Binned, Neighbourhoods
from quantrecal.corrections.blend.rare_rows import Fallback, Label, LabelEffect
from quantrecal.corrections.blend.rescaled import Rescaled, Sizes
from quantrecal.corrections.blend.scale import Scale
from quantrecal.corrections.blend.trees import Trees
from quantrecal.corrections.by_unit import ByUnit, KnownUnits
from quantrecal.corrections.conformal import Conformal
from quantrecal.corrections.copula import Copula
from quantrecal.corrections.familiarity import Familiarity, Ranges
from quantrecal.corrections.fitted import Fitted, Step
from quantrecal.corrections.global_ import GlobalMap, GlobalSamples
from quantrecal.corrections.guaranteed import Ranking
from quantrecal.corrections.held_mean import Factor, HeldMean, MeanEstimate
from quantrecal.corrections.joint import Coupling
from quantrecal.corrections.local import Local
from quantrecal.corrections.metric import Metric
from quantrecal.corrections.neighbors import Neighbors
from quantrecal.corrections.online.calendar import Calendar
from quantrecal.corrections.online.rows import Rows
from quantrecal.corrections.online.stream import Fit, Stream
from quantrecal.corrections.online.window import Checkpoint, Window
from quantrecal.corrections.refined import Refined
from quantrecal.dependence.components import Cancelling, Component
from quantrecal.distributions.response_copula import ResponseCopula
from quantrecal.recalibration.auto.recalibrator import AutoRecalibrator
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.global_ import GlobalRecalibrator
from quantrecal.recalibration.local import LocalRecalibrator
from quantrecal.records import Record
from quantrecal.sample.encoding import Column, Encoder

_RECORDS: list[type[Record]] = [
    *(Fitted, BaseForm, Step, Encoder, Column),
    *(GlobalMap, GlobalSamples, Refined, HeldMean, MeanEstimate, Factor, Conformal, Ranking),
    *(Copula, Component, Cancelling, Coupling, ResponseCopula),
    *(Local, Metric, Neighbors),
    *(Stream, Fit, Window, Calendar, Checkpoint, Rows),
    *(Blend, Part, LocationScale, Inputs, Scale, Trees, Forest, Neighbourhoods, Binned),
    *(Location, Winsoriser, GaussianProcess, RotationForest, ResponseTrees),
    *(ByUnit, KnownUnits, Rescaled, Sizes, Label, LabelEffect, Fallback, Familiarity, Ranges),
]
RECORDS = {record.kind: record for record in _RECORDS}

METHODS: dict[str, type[Recalibrator]] = {
    "auto": AutoRecalibrator,
    "local": LocalRecalibrator,
    "global": GlobalRecalibrator,
}


def builder_of(kind: str) -> Callable[..., Any] | None:
    """What makes a value of a kind from its fields. Earlier formats' are imported when needed."""
    if kind in RECORDS:
        return RECORDS[kind]
    from quantrecal.storage.legacy import kinds

    return kinds.MIGRATIONS.get(kind) or kinds.RECORDS.get(kind)


def restore(method: str, parameters: dict[str, Any], fitted: Fitted) -> Recalibrator:
    recalibrator = METHODS[method](**parameters)
    recalibrator.fitted_ = fitted
    return recalibrator
