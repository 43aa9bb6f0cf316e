"""`Recalibration`: what R keeps of a recalibrated model, whose own forecasts R makes."""

from __future__ import annotations

import io
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import quantrecal as qr
from quantrecal.adapters.base import Forecast
from quantrecal.adapters.r import Training
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.layout import Layout
from quantrecal.models.reader import Reader
from quantrecal.models.recalibrated import Example, RecalibratedModel
from quantrecal.models.recalibrators import Kind, Recalibrators
from quantrecal.r_api.bases import Base, as_model, read_base
from quantrecal.r_api.folds import fold_keywords
from quantrecal.r_api.tables import Covariates, to_columns, to_frame
from quantrecal.recalibration.base import Recalibrator
from quantrecal.response.bounds import Bounds
from quantrecal.response.description import Description
from quantrecal.response.prediction import as_prediction
from quantrecal.sample.row_labels import RowLabels
from quantrecal.storage.kinds import METHODS


def option_names(method: str) -> list[str]:
    return list(METHODS[method]().get_params())


@dataclass(frozen=True)
class Recalibration:
    """A `RecalibratedModel` without the model. Like any value in R, it never changes.

    Its methods take the model's forecast for some rows, and those rows' covariates and labels.
    """

    recalibrators: Recalibrators
    description: Description
    #: Which labels calibration had.
    labels: Sequence[str]

    @classmethod
    def fit(
        cls,
        base: Base,
        covariates: Covariates,
        labels: Covariates | None,
        y: Array,
        method: str,
        options: Mapping[str, Any],
        training: Training,
        as_new: Base | None,
        unused: Covariates | None = None,
        folds: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> Recalibration:
        """`unused` holds columns that may be the ids of units. `keywords` go to `recalibrate`."""
        recalibrator = METHODS[method](**dict(options))
        keywords |= to_columns(labels) | fold_keywords(folds)
        model = as_model(base, training, as_new)
        X = to_frame(covariates)
        if unused is not None:
            keywords["features"] = operator.itemgetter(list(X.columns))
            X = X.join(to_frame(unused))
        return cls._of(qr.recalibrate(model, X, y, recalibrator, **keywords))

    def save(self) -> dict[str, Any]:
        """Plain values for `saveRDS`: the arguments of `load`, and the `findings` to print."""
        description, fitted = dict(vars(self.description)), self.recalibrators.main.fitted_
        uncorrected = [f"{kind} groups left as they are" for kind in self.recalibrators.uncorrected]
        return {
            "bytes": {kind: _as_bytes(each) for kind, each in self.recalibrators.by_kind.items()},
            "bounds": tuple(description.pop("bounds")),
            "description": description,
            "labels": list(self.labels),
            "findings": [*fitted.account, *uncorrected],
            "unit_columns": [] if fitted.copula is None else list(fitted.copula.unit_columns),
        }

    @classmethod
    def load(
        cls,
        saved: Mapping[Kind, bytearray] | bytearray,
        bounds: Sequence[Any],
        description: Mapping[str, Any] | None,
        labels: Sequence[str],
    ) -> Recalibration:
        """The inverse of `save`. Version 0.1.0 saved no description, and only one recalibrator."""
        described = Description(bounds=Bounds(*bounds), **(description or {}))
        files: Mapping[Kind, bytearray] = saved if isinstance(saved, Mapping) else {"all": saved}
        by_kind = {kind: qr.load(io.BytesIO(file)) for kind, file in files.items()}
        return cls(Recalibrators(by_kind), described, labels)

    def base_forecast(self, base: Base) -> Distribution:
        """With the family and the bounds that were learned, but no correction."""
        return self.description.distribution(as_prediction(read_base(base)))

    def forecast(
        self, base: Base, covariates: Covariates, labels: Covariates | None
    ) -> Distribution:
        dist = self.base_forecast(base)
        forecast = Forecast(dist, to_frame(covariates), base.get("is_known"))
        parsed = RowLabels.read(len(dist), **to_columns(labels))
        return self.recalibrators.predict_dist(dist, forecast, parsed)

    def familiarity(self, base: Base, covariates: Covariates) -> Array:
        return self.recalibrators.main.familiarity(self.base_forecast(base), to_frame(covariates))

    def update(
        self, base: Base, covariates: Covariates, labels: Covariates | None, y: Array
    ) -> dict[str, Any]:
        """The updated `recalibration`, and whether the update refitted it or changed its family."""
        model = self._around(base).update(to_frame(covariates), y, **to_columns(labels))
        new = self._of(model)
        is_refitted = any(
            each.fitted_.correction is not new.recalibrators.by_kind[kind].fitted_.correction
            for kind, each in self.recalibrators.by_kind.items()
        )
        has_learned = is_refitted or new.description != self.description
        return {"recalibration": new, "has_learned": has_learned}

    def retrained(self, covariates: Covariates | None) -> Recalibration:
        """For a new base, which has covariates like these, or none that can be used."""
        features = None if covariates is None else to_frame(covariates)
        return replace(self, recalibrators=self.recalibrators.retrained(features))

    def account(self, are_dates: bool) -> str | None:
        """How the stream has done, if there is one. R gives its dates as seconds."""
        stream = self.recalibrators.main.fitted_.stream
        return None if stream is None else stream.account(time_is_number=not are_dates)

    def backtest(
        self, base: Base, covariates: Covariates, labels: Covariates | None, y: Array
    ) -> Distribution:
        return self._around(base).backtest(to_frame(covariates), y, **to_columns(labels))

    def total(
        self, base: Base, covariates: Covariates, labels: Covariates | None, by: Array
    ) -> Distribution:
        return self._around(base).predict_total(to_frame(covariates), by, **to_columns(labels))

    def simulate(
        self, base: Base, covariates: Covariates, labels: Covariates | None, draws: int, seed: int
    ) -> Array:
        return self._around(base).simulate(to_frame(covariates), draws, seed, **to_columns(labels))

    @classmethod
    def _of(cls, model: RecalibratedModel) -> Recalibration:
        return cls(model.recalibrators, model.reader.description, list(model.labels))

    def _around(self, base: Base) -> RecalibratedModel:
        forecaster = Forecaster(
            as_model(base), {}, target_transform=None, features=None, inputs={}, layout=Layout()
        )
        reader = Reader(forecaster, self.description)
        labels = dict.fromkeys(self.labels)
        return RecalibratedModel(reader, self.recalibrators, Example(None, {}), labels)


def _as_bytes(recalibrator: Recalibrator) -> bytearray:
    stream = io.BytesIO()
    qr.save(recalibrator, stream)
    return bytearray(stream.getbuffer())
