"""Models fitted in R. R predicts, and gives a family's name, its parameters and the covariates.

`RAdapter` asks R for them, through rbridge. The R package brings them to `r_api`, as `Computed`.
"""

import inspect
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.adapters.base import ROW_INPUTS, Adapter, Forecast, Model
from quantrecal.adapters.registry import register_adapter
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.mixture import Mixture, ZeroInflated
from quantrecal.distributions.combinators.random_effect import EFFECTS, RandomEffectMixture
from quantrecal.distributions.combinators.rate import Rate
from quantrecal.distributions.combinators.stacked import Stacked
from quantrecal.distributions.combinators.survival import Tailless
from quantrecal.distributions.combinators.zero_truncated import ZeroTruncated
from quantrecal.distributions.families.by_name import FAMILIES
from quantrecal.distributions.families.counts import Binomial, NegativeBinomial, Poisson
from quantrecal.distributions.families.empirical import Empirical
from quantrecal.distributions.families.hazard_curve import HazardCurve
from quantrecal.distributions.families.log_logistic import LogLogistic
from quantrecal.distributions.families.quantile_grid import QuantileGrid
from quantrecal.frames import Table
from quantrecal.response.formula import from_formula
from quantrecal.response.point import PointPrediction
from quantrecal.response.prediction import Prediction
from quantrecal.response.target_transform import read_transform
from quantrecal.response.transforms import Transform
from quantrecal.sample.leaves.evidence import grown_on
from quantrecal.sample.leaves.trees import Trees
from quantrecal.sample.overlap import reused, row_keys

#: A formula's left `side` and the `range` that it had in training. Version 0.1.0 saved a name.
LeftSide: TypeAlias = Mapping[str, Any] | str | None
#: The training rows' `y` on the model's scale and `fitted` value, and the `new_fitted` values of
#: the rows in question. A frequency table adds `counts` and `new_counts`, and a forest may have
#: only the rows' `leaves`. None if nothing is known.
Training: TypeAlias = Mapping[str, Array] | None

#: Two frequency tables are the same data if this share of their common cells have equal counts.
_SAME_COUNTS = 0.95


_MODIFIERS = ("effect_sd", "zero_prob", "exposure")


def _binomial_mixture(trials: Array, probs: Array, weights: Array) -> Mixture:
    """The forecast of a binomial mixed model that version 0.2.0 saved."""
    return Mixture([Binomial(trials=trials, prob=prob) for prob in probs.T], weights)


def _whole_hazard_curve(times: Array, hazards: Array, curve: Array, risk: Array) -> Distribution:
    """R counts the curves from 1."""
    return HazardCurve(times, hazards, curve.astype(np.intp) - 1, np.resize(risk, len(curve)))


def _hazard_curve(times: Array, hazards: Array, curve: Array, risk: Array) -> Distribution:
    return Tailless(_whole_hazard_curve(times, hazards, curve, risk), times[-1])


_KINDS: dict[str, Callable[..., Distribution]] = {
    **FAMILIES,
    "log_logistic": LogLogistic,
    "hazard_curve": _hazard_curve,
    "whole_hazard_curve": _whole_hazard_curve,
    "empirical": Empirical,
    "quantile_grid": QuantileGrid,
    "binomial_mixture": _binomial_mixture,
    "truncated_poisson": lambda mean: ZeroTruncated(Poisson(mean=mean)),
    "truncated_negative_binomial": lambda mean, size: ZeroTruncated(
        NegativeBinomial(mean=mean, size=size)
    ),
}


@dataclass(frozen=True)
class _WithFitted(Forecast):
    #: The fit's own prediction for each row, which identifies a training row.
    fitted: Array | None = None


class RAdapter(Adapter):
    """Any fit or function that the R package reads, from rpy2 or `rbridge.read_rds`.

    `grouping` says by which of several crossed effects a group is known or new. `as_released` reads
    the fit as version 0.2.0 did, for the files that were saved then.
    """

    row_inputs = ROW_INPUTS

    def __init__(
        self, model: Model, grouping: str | None = None, as_released: bool = False
    ) -> None:
        from rbridge import Fit

        super().__init__(model)
        if as_released and isinstance(model, Fit):
            model = model.source
        self.fit = model if isinstance(model, Fit) else Fit(model, as_released)
        self.by_position = self.is_opaque = self.fit.is_opaque
        self.is_survival = self.fit.is_survival
        self.group_columns = tuple(self.fit.new_group_columns(None))
        #: Those of `group_columns` by which a group is known or new.
        self.grouping = self.fit.new_group_columns(grouping)
        #: The columns whose groups are taken to be new, whatever their labels.
        self.as_new: list[str] = []

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        rows = as_frame(X)
        made = self.fit.forecast(rows, inputs, self.as_new)
        base = read_forecast(made.family, made.params, self.fit.transform)
        is_known = None
        if self.grouping:
            is_known = self.fit.is_known_group(rows, self.grouping) & (not self.as_new)
        return _WithFitted(base, rows if self.is_opaque else made.covariates, is_known, made.fitted)

    def for_new_groups(self) -> Self:
        adapter = copy(self)
        adapter.as_new = self.grouping
        return adapter

    def default_groups(self, X: Table) -> Array | str | None:
        return self.fit.groups(as_frame(X))

    def default_options(self, X: Table, groups: str | None) -> dict[str, Any]:
        return {"grouping": groups} if self.group_columns else {}

    def default_weights(self, X: Table) -> Array | None:
        return self.fit.case_weights(as_frame(X))

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        if not isinstance(forecast, _WithFitted) or forecast.fitted is None:
            return False
        training = self.fit.training_fingerprints(forecast.fitted, as_frame(X))
        return are_training_rows(y, self.fit.transform, training)


class Computed(Adapter):
    """The forecast that R has already made for some rows, whose X is the covariates.

    A mixed model adds `is_known`, and in calibration the forecast of every row `as_new`.
    """

    def __init__(
        self,
        base: Distribution | Prediction,
        side: LeftSide,
        training: Training,
        is_known: Array | None = None,
        as_new: Adapter | None = None,
    ) -> None:
        super().__init__(None)
        self.base = base
        self.side = side
        self.training = training
        self.is_known = is_known
        self.as_new = as_new

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        return Forecast(self.base, X, self.is_known)

    def for_new_groups(self) -> Adapter:
        return self.as_new or self

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        return are_training_rows(y, self.side, self.training)


register_adapter(Computed, lambda computed: computed)


def read_forecast(
    family: str, params: Mapping[str, Array], side: LeftSide
) -> Distribution | Prediction:
    """The forecast of y, where the formula's left side follows the named family or is a "point".

    >>> read_forecast("normal", {"mean": 0, "sd": 1}, {"side": "log(y)", "range": []})
    <LogNormal(meanlog=0, sdlog=1): 1 rows>
    """
    if family == "point":
        return PointPrediction(params["mean"], side_transform(side), params.get("trials"))
    return side_transform(side).restore(read_distribution(family, params))


def read_distribution(family: str, params: Mapping[str, Array]) -> Distribution:
    """The named family's distribution, which three further parameters may modify.

    With `effect_sd` it is mixed over a random effect, `exposure` divides its counts, and
    `zero_prob` adds zeros.
    """
    kind = _KINDS[checks.choice("family", family, _KINDS)]
    names = inspect.signature(kind).parameters
    own = {name: values for name, values in params.items() if name not in _MODIFIERS}
    if own.keys() != names.keys():
        raise TypeError(
            f"The {family} family takes {', '.join(names)}, but it was given {', '.join(params)}."
        )
    dist = _mixed(kind, own, params["effect_sd"]) if "effect_sd" in params else kind(**own)
    if "zero_prob" in params:
        dist = ZeroInflated(dist, params["zero_prob"])
    return Rate(dist, params["exposure"]) if "exposure" in params else dist


def _mixed(
    kind: Callable[..., Distribution], params: Mapping[str, Array], effect_sd: Array
) -> Distribution:
    """The mixture over a random effect. A matrix in `params` has a column for each of `EFFECTS`."""

    def given(column: int) -> Distribution:
        return kind(**{name: v[:, column] if v.ndim == 2 else v for name, v in params.items()})

    is_mixed = effect_sd > 0
    mixture = RandomEffectMixture([given(column)[is_mixed] for column in range(len(EFFECTS))])
    if is_mixed.all():
        return mixture
    # A row whose effects are all known has the family itself, as it has in a batch of its own.
    positions = np.where(is_mixed, is_mixed.cumsum() - 1, np.arange(len(is_mixed)))
    return Stacked([given(0), mixture], is_mixed.astype(np.intp), positions)


def are_training_rows(y: Array, side: LeftSide, training: Training) -> bool:
    """Whether the rows are training rows, known by their outcome and R's fitted value."""
    if training is None:
        return False
    with np.errstate(all="ignore"):
        # Adding zero turns -0.0 into 0.0, whose bits differ.
        t = side_transform(side).forward(y) + 0.0
    if "leaves" in training:
        return grown_on(lambda count: Trees.from_predictions(training["leaves"][:, :count]), t)
    keys = row_keys(t, np.broadcast_to(training["new_fitted"], len(y)))
    seen = row_keys(training["y"] + 0.0, training["fitted"])
    if "counts" in training:
        # A table of other people has many of the same cells, but with other counts.
        cells = pd.MultiIndex.from_arrays([keys, training["new_counts"]])
        same = cells.isin(pd.MultiIndex.from_arrays([seen, training["counts"]]))
        if same.sum() < _SAME_COUNTS * np.isin(keys, seen).sum():
            return False
    return reused(keys, seen)


def side_transform(side: LeftSide) -> Transform:
    if isinstance(side, Mapping):
        return from_formula(side["side"], side["range"])
    return read_transform(side)


def as_frame(X: Table) -> pd.DataFrame:
    rows = frames.as_pandas(X)
    if rows is None:
        raise TypeError(f"X must be a data frame for an R fit, not a {type(X).__name__}.")
    return rows
