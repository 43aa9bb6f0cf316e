"""Cross-validation of a model whose copies R fits and forecasts with."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from quantrecal.adapters.base import Adapter, Forecast
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.models.refitting import r
from quantrecal.r_api.bases import Base, read_base


class _Copy(Adapter):
    """A copy in R. X's index holds the positions of the rows, of which R has every column."""

    def __init__(self, predict: Callable[[Array, bool], Base], as_new: bool = False) -> None:
        super().__init__(predict)
        self.as_new = as_new

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        base = self.model(X.index.to_numpy() + 1, self.as_new)
        return Forecast(read_base(base), X, base.get("is_known"))

    def for_new_groups(self) -> Self:
        return type(self)(self.model, as_new=True)


def fold_keywords(folds: Mapping[str, Any] | None) -> dict[str, Any]:
    """The keywords `cv` and `refit`, from R's `to_folds`."""
    if folds is None:
        return {}
    refitter = r.RRefitter(
        lambda train: _Copy(folds["copy"](train)),
        folds["design"],
        folds["kind"],
        folds["counts_cases"],
    )
    return {"cv": folds["cv"], "refit": refitter}


def places_in_training(y: Array, base: Base, training: Mapping[str, Array]) -> Array:
    return r.places_in_training(y, base.get("transform"), training)
