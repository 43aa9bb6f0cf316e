"""A plain function of X as a model."""

from quantrecal import checks, frames
from quantrecal.adapters.base import Adapter, Forecast
from quantrecal.adapters.features import forecast_with_features
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.empirical import Empirical
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.frames import Table
from quantrecal.response.point import PointPrediction
from quantrecal.response.prediction import as_prediction

OTHER_ROUTE = (
    "Pass a function of X that returns means or a Distribution, such as "
    "lambda X: qr.Normal(mean=..., sd=...). With no model at all, fit a recalibrator on the "
    "Distribution itself: qr.AutoRecalibrator().fit(dist, y, features=X)."
)


class FunctionAdapter(Adapter):
    """A function of X that returns means, (rows, draws) or a distribution."""

    row_inputs = ("trials",)
    is_opaque = True

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        output, rows = self.model(X), frames.count_rows(X)
        base: Distribution | PointPrediction
        if isinstance(output, list) or hasattr(type(output), "__array__"):
            values = checks.numbers("The model's prediction", output)
            draws = values.ndim == 2 and values.shape[1] > 1
            base = Empirical(values) if draws else PointPrediction(values)
        else:
            try:
                base = as_distribution(output).broadcast(rows)
            except TypeError as error:
                raise TypeError(
                    f"The model returned a {type(output).__name__}. {OTHER_ROUTE}"
                ) from error
        return forecast_with_features(as_prediction(base), X, inputs)
