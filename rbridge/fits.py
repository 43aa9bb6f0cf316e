"""Read a fitted R model through the R package's own code, so that both directions agree."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from rbridge.frames import arrays, doubles, named_list, to_pandas, to_r
from rbridge.session import call, exclusive, function, interface, items


class Fit:
    """An `lm`, `glm`, `MASS::glm.nb` or `mgcv::gam` fit, as rpy2 or `read_rds` returns it.

    Attributes
    ----------
    family
        The name of the response's distribution on the model's scale, such as `"gamma"`.
    transform
        The function of the response that was fitted, such as `"log"`, or None.
    """

    @exclusive()
    def __init__(self, fit: Any) -> None:
        if not isinstance(fit, interface().Sexp):
            raise TypeError(
                f"The fit must be an R object, but a converter made it a {type(fit).__name__}. "
                "Fetch it from R outside the pandas or NumPy converter's context."
            )
        self._model = call(_reader()["describe_fit"], fit)
        model = items(self._model)
        self.family: str = items(model["family"])["name"][0]
        self.transform: str | None = next(iter(model["transform"] or ()), None)

    @exclusive()
    def forecast(
        self, rows: pd.DataFrame, inputs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], pd.DataFrame]:
        """The family's parameters for `rows`, and their covariates.

        `inputs` may hold `offset`, `exposure`, `var_weights` and `trials`, one value a row.
        What it leaves out is computed from the rows, as the fit computed it.
        """
        given = named_list(map(doubles, inputs.values()), inputs)
        names = call(_reader()["columns_used"], self._model, given)
        used = rows.loc[:, rows.columns.isin(list(names))]
        for name, values in used.items():
            if (missing := values.isna().to_numpy()).any():
                raise ValueError(
                    f"The column {name!r} has a missing value in row {missing.argmax()}, so R "
                    "cannot predict it. Drop or fill such rows."
                )
        forecast = items(call(_reader()["forecast_rows"], self._model, to_r(used), given))
        return arrays(items(forecast["params"])), to_pandas(forecast["covariates"])

    @exclusive()
    def training_rows(self) -> dict[str, Any]:
        """The training rows' `y` and `fitted` mean, both on the model's scale."""
        return arrays(items(call(_reader()["training_rows"], self._model)))


@cache
def _reader() -> Any:
    """An R environment that holds the functions of the R package's `fits-*.R` files."""
    reader = call(function("function() new.env(parent = baseenv())"))
    for file in sorted((Path(__file__).parent / "rpkg" / "R").glob("fits-*.R")):
        call(function("sys.source"), str(file), reader)
    return reader
