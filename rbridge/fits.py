"""Read a fitted R model through the R package's own code, so that both directions agree."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rbridge.frames import arrays, doubles, named_list, to_pandas, to_r
from rbridge.session import call, exclusive, function, interface, items


class Forecast(NamedTuple):
    """What a fit says about some rows, on the model's scale."""

    #: A distribution's name, such as "gamma", or "point".
    family: str
    params: dict[str, np.ndarray]
    #: None for a model that does not say which columns it reads.
    covariates: pd.DataFrame | None
    #: The fit's own prediction, which `training_fingerprints` takes.
    fitted: np.ndarray | None


class Refitting(NamedTuple):
    """How a fit is made again on some of its rows. R's `refitting_of` describes the fields."""

    copy: Callable[[np.ndarray], "Fit"]
    design: np.ndarray | None
    is_parametric: bool
    counts_cases: bool


class Fit:
    """A fit or a function that the R package reads, as rpy2 or `read_rds` returns it.

    `as_released` reads it as version 0.2.0 did, for the files that were saved then.

    Attributes
    ----------
    source
        The R object.
    transform
        The formula's left `side`, such as `"log(y)"`, and its `range` in training. None if it is y.
    is_opaque
        Whether the model is handed every column, since it has no formula.
    is_survival
        Whether it is a model of a time to an event, whose outcomes may be censored.
    """

    @exclusive()
    def __init__(self, fit: Any, as_released: bool = False) -> None:
        if not isinstance(fit, interface().Sexp):
            raise TypeError(
                f"The fit must be an R object, but a converter made it a {type(fit).__name__}. "
                "Fetch it from R outside the pandas or NumPy converter's context."
            )
        self._model = call(_reader()["describe_fit"], fit, interface().NULL, as_released)
        self.source = fit
        self._is_checked = False
        self._imputed = list(items(self._model).get("imputed", ()))
        self.is_survival = any(items(self._model).get("is_survival", ()))
        self.is_opaque: bool = call(_reader()["is_opaque"], self._model)[0]
        self.transform: dict[str, Any] | None = None
        if left := items(items(self._model).get("transform", ())):
            self.transform = {"side": left["side"][0], "range": list(left["range"])}

    @exclusive()
    def forecast(
        self, rows: pd.DataFrame, inputs: Mapping[str, Any], as_new: Sequence[str] = ()
    ) -> Forecast:
        """The forecast for `rows`.

        `inputs` may hold `offset`, `exposure`, `var_weights` and `trials`, one value a row.
        What it leaves out is computed from the rows, as the fit computed it. The groups in the
        columns `as_new` are taken to be new, whatever their labels.
        """
        given = named_list(map(doubles, inputs.values()), inputs)
        if not self.is_opaque:
            rows = _among(rows, call(_reader()["columns_used"], self._model, given))
            _require_complete(rows.loc[:, ~rows.columns.isin(self._imputed)])
        model = self._model
        if as_new:
            model = call(function("`[[<-`"), model, "as_new", _texts(as_new))
        check = not self._is_checked
        made = items(call(_reader()["forecast_rows"], model, to_r(rows), given, check))
        self._is_checked = True
        return Forecast(
            made["family"][0],
            arrays(items(made["params"])),
            None if self.is_opaque else to_pandas(made["covariates"]),
            _numbers(made["fitted"]),
        )

    @exclusive()
    def groups(self, rows: pd.DataFrame) -> np.ndarray | str | None:
        """A mixed model's outermost grouping, as a column's name or each row's label."""
        found = call(_reader()["groups_for"], self._model, self._consulted(rows))
        if not found:
            return None
        return found[0] if len(found) == 1 else np.array(list(found))

    @exclusive()
    def new_group_columns(self, groups: str | None) -> list[str]:
        """The columns in which a new group has new labels. Of crossed effects, `groups` is one."""
        return list(call(_reader()["new_group_columns"], self._model, groups or ""))

    @exclusive()
    def is_known_group(self, rows: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
        """Whether the fit has seen each row's group. `columns` is from `new_group_columns`."""
        arguments = self._model, self._consulted(rows), _texts(columns)
        return np.array(call(_reader()["is_known_group"], *arguments), dtype=bool)

    @exclusive()
    def case_weights(self, rows: pd.DataFrame) -> np.ndarray | None:
        """How many cases each row stands for, if the fit had such weights and the rows do too."""
        return _numbers(call(_reader()["case_weights_for"], self._model, self._consulted(rows)))

    @exclusive()
    def training_fingerprints(
        self, fitted: np.ndarray, rows: pd.DataFrame
    ) -> dict[str, Any] | None:
        """The values that identify training rows among `rows`, or None if the fit keeps none."""
        arguments = self._model, doubles(fitted), self._consulted(rows)
        return arrays(items(call(_reader()["training_fingerprints"], *arguments))) or None

    @exclusive()
    def own_rows(self) -> tuple[pd.DataFrame, np.ndarray] | None:
        """The training rows and their y on the model's scale, if the fit holds or can find them."""
        found = items(call(_reader()["own_rows_as_plain"], self._model))
        return (to_pandas(found["rows"]), np.array(found["y"])) if found else None

    @exclusive()
    def training_in_use(self) -> dict[str, Any]:
        """The `y` and `fitted` value of the training rows with weight, if the fit keeps them."""
        return arrays(items(call(_reader()["training_in_use"], self._model)))

    @exclusive()
    def refitting(self, rows: pd.DataFrame, places: np.ndarray | None) -> Refitting:
        """For the training `rows`, which are at `places` among the fit's own. R counts from 1."""
        among = interface().NULL if places is None else doubles(places)
        table = to_r(rows.select_dtypes(exclude="timedelta"))
        made = items(call(_reader()["refitting_of"], self._model, table, among))

        @exclusive()
        def fit_copy(train: np.ndarray) -> Fit:
            refitted = copy(self)
            refitted._model = call(made["copy"], doubles(train))
            return refitted

        design = arrays({"design": made["design"]})["design"] if made["design"] else None
        return Refitting(fit_copy, design, made["is_parametric"][0], made["counts_cases"][0])

    def _consulted(self, rows: pd.DataFrame) -> Any:
        """The columns that the model or its groups and weights read, as an R data frame."""
        names = call(_reader()["columns_consulted"], self._model)
        return to_r(rows if self.is_opaque else _among(rows, names))


def _among(rows: pd.DataFrame, names: Any) -> pd.DataFrame:
    return rows.loc[:, rows.columns.isin(list(names))]


def _require_complete(rows: pd.DataFrame) -> None:
    for name, values in rows.items():
        if (missing := values.isna().to_numpy()).any():
            raise ValueError(
                f"The column {name!r} has a missing value in row {missing.argmax()}, so R "
                "cannot predict it. Drop or fill such rows."
            )


def _texts(values: Sequence[str]) -> Any:
    return interface().StrSexpVector(list(values))


def _numbers(values: Any) -> np.ndarray | None:
    return np.array(values, dtype=np.float64) if values else None


@cache
def _reader() -> Any:
    """An R environment that holds the functions of the R package's files that read fits."""
    reader = call(function("function() new.env(parent = .BaseNamespaceEnv)"))
    folder = Path(__file__).parent / "rpkg" / "R"
    for file in (*folder.glob("fits-*.R"), *folder.glob("read-*.R")):
        call(function("sys.source"), str(file), reader)
    return reader
