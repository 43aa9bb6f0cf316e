"""Models fitted in R. R predicts, and gives a family's name, its parameters and the covariates.

`RAdapter` asks R for them, through rbridge. The R package brings them to `r_api`, as `Computed`.
"""

import inspect
from collections.abc import Mapping
from typing import Any

from quantrecal import checks, frames
from quantrecal.adapters.base import ROW_INPUTS, Adapter, Forecast
from quantrecal.adapters.registry import register_adapter
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.by_name import FAMILIES
from quantrecal.distributions.families.empirical import Empirical
from quantrecal.distributions.families.quantile_grid import QuantileGrid
from quantrecal.response.target_transform import read_transform
from quantrecal.sample.overlap import reused, row_keys

_KINDS: dict[str, Any] = FAMILIES | {"empirical": Empirical, "quantile_grid": QuantileGrid}


class RAdapter(Adapter):
    """An `lm`, `glm`, `MASS::glm.nb` or `mgcv::gam` fit, from rpy2 or `rbridge.read_rds`."""

    row_inputs = ROW_INPUTS

    def __init__(self, model: Any) -> None:
        from rbridge import Fit

        super().__init__(model)
        self.fit = model if isinstance(model, Fit) else Fit(model)

    def forecast(self, X: Any, **inputs: Array) -> Forecast:
        rows = frames.as_pandas(X)
        if rows is None:
            raise TypeError(f"X must be a data frame for an R fit, not a {type(X).__name__}.")
        params, covariates = self.fit.forecast(rows, inputs)
        return Forecast(read_distribution(self.fit.family, params, self.fit.transform), covariates)

    def was_trained_on(self, X: Any, y: Array, forecast: Forecast) -> bool:
        return are_training_rows(y, forecast.base, self.fit.transform, self.fit.training_rows())


class Computed(Adapter):
    """The forecast that R has already made for the calibration rows, whose X is the covariates."""

    def __init__(
        self, base: Distribution, transform: str | None, training: Mapping[str, Array] | None
    ) -> None:
        super().__init__(None)
        self.base = base
        self.transform = transform
        self.training = training

    def forecast(self, X: Any, **inputs: Array) -> Forecast:
        return Forecast(self.base, X)

    def was_trained_on(self, X: Any, y: Array, forecast: Forecast) -> bool:
        return are_training_rows(y, self.base, self.transform, self.training)


register_adapter(Computed, lambda computed: computed)


def read_distribution(
    family: str, params: Mapping[str, Array], transform: str | None
) -> Distribution:
    """The distribution of y, where the named transform of y follows the named family.

    >>> read_distribution("normal", {"mean": 0, "sd": 1}, "log")
    <LogNormal(meanlog=0, sdlog=1): 1 rows>
    """
    kind = _KINDS[checks.choice("family", family, _KINDS)]
    names = inspect.signature(kind).parameters
    if params.keys() != names.keys():
        raise TypeError(
            f"The {family} family takes {', '.join(names)}, but it was given {', '.join(params)}."
        )
    return read_transform(transform).restore(kind(**params))


def are_training_rows(
    y: Array, base: Any, transform: str | None, training: Mapping[str, Array] | None
) -> bool:
    """Whether the rows are training rows, known by their outcome and R's fitted value.

    `training` holds `y` and `fitted` after the named transform, or is None if they are unknown.
    """
    if training is None:
        return False
    if transform is None:
        fitted = next(base.params[name] for name in ("mean", "loc", "prob") if name in base.params)
    else:
        fitted = base.ppf(0.5)
    restore = read_transform(transform).inverse
    seen = row_keys(restore(training["y"]), restore(training["fitted"]))
    return reused(row_keys(y, fitted), seen)
