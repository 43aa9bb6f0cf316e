"""The rows that a statsmodels fit holds, as the arguments of `recalibrate`."""

import numpy as np
import pandas as pd

from quantrecal import frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.regression import Regression
from quantrecal.adapters.statsmodels.training import has_formula
from quantrecal.checks import Array
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.models.refitting.base import TrainingRows, by_name


def training_outcomes(adapter: Regression) -> Array:
    """y on its own scale for the rows in use. A binomial's counts its successes."""
    y = adapter.transform.inverse(adapter.model.model.endog[adapter.rows_in_use()])
    return y * adapter.training_inputs().get("trials", 1)


def case_weights(adapter: Regression) -> Array | None:
    """How many cases each row stands for. Weights that are trials or exposures are inputs."""
    model = adapter.model.model
    weights = model.weights if hasattr(model, "cov_struct") else getattr(model, "freq_weights", 1)
    if weights is None or np.ptp(weights) == 0:
        return None
    are_denominators = getattr(adapter, "denominators", None) is not None
    if are_denominators and np.any(model.endog % 1) and np.all(model.n_trials == 1):
        return None
    return np.asarray(weights, dtype=np.float64)[adapter.rows_in_use()]


def training_rows(adapter: Regression) -> TrainingRows:
    """Data that no longer give the fit's own matrix and outcomes are refused."""
    model, rows = adapter.model.model, adapter.rows_in_use()
    X = _formula_data(adapter) if has_formula(model) else _matrix(adapter)
    X = frames.take_rows(X, rows)
    y = by_name(X, training_outcomes(adapter))
    if has_formula(model):
        try:
            matrix, _ = adapter.design.read(X)
        except ValueError as error:
            raise _changed() from error
        has_other_y = model.endog_names in list(X) and not isinstance(y, str)
        if not np.allclose(matrix, model.exog[rows]) or (has_other_y and not adapter.binomial):
            raise _changed()
    inputs = {name: by_name(X, values) for name, values in adapter.training_inputs().items()}
    if (groups := getattr(model, "groups", None)) is not None:
        is_named = adapter.groups in frames.column_names(X)
        groups = adapter.groups if is_named else np.asarray(groups)[rows]
    return TrainingRows(X, y, case_weights(adapter), groups, inputs)


def _formula_data(adapter: Regression) -> pd.DataFrame:
    """The fit's rows of the formula's data, with any variables that came from outside those."""
    model = adapter.model.model
    frame = frames.as_pandas(model.data.frame)
    assert frame is not None
    design = getattr(adapter.design, "linear", adapter.design)
    outside = {name: v for name, v in getattr(design, "training", {}).items() if name not in frame}
    frame = frame.assign(**{str(name): values.array for name, values in outside.items()})
    labels = model.data.row_labels
    if frame.index.is_unique and labels is not None and labels.isin(frame.index).all():
        return frame.loc[labels]
    if len(frame) > len(model.endog):
        frame = frame.iloc[np.delete(np.arange(len(frame)), _dropped(model, len(frame)))]
    if len(frame) != len(model.endog):
        raise _changed()
    return frame


def _dropped(model: Model, count: int) -> list[int]:
    return [row for row in getattr(model.data, "missing_row_idx", ()) if row < count]


def _matrix(adapter: Regression) -> Table:
    """The matrix as it was given, and then the columns that a smoother or a second part reads."""
    model = adapter.model.model
    smoother = getattr(model, "smoother", None)
    data = model.data if smoother is None else model.data_linear
    others = {}
    if smoother is not None:
        others = dict(zip(smoother.variable_names, smoother.x.T, strict=True))
    elif adapter.second is not None:
        others = {name: adapter.second.training[:, j] for j, name in adapter.second.named.items()}
    given = frames.as_pandas(data.orig_exog)
    if given is None and (smoother is None or not getattr(adapter.design, "is_named", False)):
        linear = [] if data.exog is None else [data.exog]
        return np.column_stack([*linear, *others.values()])
    frame = pd.DataFrame(data.exog, columns=None if given is None else given.columns)
    return pd.concat(
        [frame, pd.DataFrame(others).drop(columns=frame.columns, errors="ignore")], axis=1
    )


def _changed() -> InputError:
    return InputError(
        "The fit's data have changed since it was made, so it cannot be refitted on them. Fit it "
        "again, or pass its training rows as X and y, with cv=."
    )
