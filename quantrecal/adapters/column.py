"""A column of predictions as a model, as in a forecaster's cross-validation table."""

import pandas as pd

from quantrecal import checks, frames
from quantrecal.adapters.base import Adapter, Forecast
from quantrecal.adapters.features import forecast_with_features
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.response.point import PointPrediction


class ColumnAdapter(Adapter):
    """The name of a column of X that holds point predictions.

    It is its own only feature, unless the user adds more. The table's other columns may be other
    models' forecasts, which new rows need not have.
    """

    row_inputs = ("trials",)

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        frame = frames.as_pandas(X)
        if frame is None:
            raise TypeError(f"X must be a data frame to have the column {self.model!r}.")
        column = frames.select(frame, [self.model])
        means = checks.finite(f"The column {self.model!r}", column)
        return forecast_with_features(PointPrediction(means), column, inputs)

    def with_features(self, own: Forecast, chosen: Table) -> Table:
        frame = frames.as_pandas(chosen)
        frame = pd.DataFrame(chosen) if frame is None else frame
        checks.same_length(X=len(own.features), features=len(frame))
        return frame.assign(**{self.model: own.features[self.model].to_numpy()})
