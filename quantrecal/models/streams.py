"""How a stream reads a forecast table and its model, in calibration and after retraining."""

from dataclasses import replace

import numpy as np

from quantrecal import frames
from quantrecal.adapters.base import Forecast, Model
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.models.keywords import RowInput
from quantrecal.models.reader import Reader
from quantrecal.response.point import PointPrediction
from quantrecal.sample.calibration import Sample


def default_cutoff(X: Table, cutoff: RowInput, is_stream: bool) -> RowInput:
    """statsforecast, mlforecast and Prophet all give their cutoffs a column of that name."""
    if cutoff is False:
        return None
    if cutoff is None and is_stream and "cutoff" in frames.column_names(X):
        return "cutoff"
    return cutoff


def with_early_dispersion(reader: Reader, forecast: Forecast, sample: Sample) -> Reader:
    """With the dispersion estimated again, from the earlier half of the rows alone.

    A forecast whose cutoff lies in the later half then owes nothing to the outcomes after it. The
    stream learns the spread from all the rows in any case.
    """
    description, point = reader.description, forecast.prediction
    # A Tweedie's dispersion also sets its share of zeros.
    if not isinstance(point, PointPrediction) or description.family == "tweedie":
        return reader
    time, weights = np.asarray(sample.time), sample.weights
    is_early = time <= np.quantile(time[weights > 0], 0.5, method="lower")
    if description.mean_range is not None:
        point = replace(point, mean=point.centre().clip(*description.mean_range))
    if description.dispersion is None or (sample.y == point.centre())[is_early].all():
        return reader
    early = point.estimate_dispersion(description.family, sample.y, weights * is_early)
    return replace(reader, description=replace(description, dispersion=early))


def example_for_retrained(X: Table, old: Model, new: Model) -> Table:
    """The example rows X. A new column of forecasts gets the old one's values there."""
    frame = frames.as_pandas(X)
    if frame is None or not (isinstance(old, str) and isinstance(new, str)) or new in frame:
        return X
    return frame.assign(**{new: frame[old]})


def reader_of_retrained(
    reader: Reader, model: Model, X: Table, inputs: dict[str, Array]
) -> tuple[Reader, Forecast]:
    """A reader of `model` in the old model's place, and its forecast of the example rows X."""
    forecaster = replace(reader.forecaster, model=model)
    try:
        forecast = forecaster.forecast(X, inputs)
    except (KeyError, ValueError) as error:
        raise ValueError(
            f"new_model must take the rows that the old model took, but it fails on them: {error} "
            "Calibrate a model that needs other columns afresh, with recalibrate."
        ) from error
    had_own = reader.description.own is not None
    if had_own != (forecast.prediction.own_distribution is not None):
        raise ValueError(
            f"new_model must predict {'a distribution' if had_own else 'a point'}, as the old "
            "model did. Calibrate a model of another kind afresh, with recalibrate."
        )
    return replace(reader, forecaster=forecaster), forecast
