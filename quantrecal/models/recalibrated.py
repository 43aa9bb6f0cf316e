"""`RecalibratedModel`: what `recalibrate` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

from numpy.typing import ArrayLike

from quantrecal import checks, frames
from quantrecal.adapters.base import ROW_INPUTS, Forecast, Model
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Seed, Side
from quantrecal.distributions.combinators.survival import given_survival
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.models.arguments import (
    is_at_hand,
    read_column,
    read_response,
    read_row_labels,
    with_values,
)
from quantrecal.models.dask import predict_lazily
from quantrecal.models.joint import Joint, read_totals_labels, read_units
from quantrecal.models.keywords import RowInput, unknown_keyword_of
from quantrecal.models.reader import Reader
from quantrecal.models.recalibrators import Recalibrators
from quantrecal.models.streams import example_for_retrained, reader_of_retrained
from quantrecal.models.updating import Advanced, advance_model
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.online.locks import update_lock
from quantrecal.sample.row_labels import LABELS, RowLabels

#: Enough rows to tell two models apart, and few enough to add little to a file.
_EXAMPLE_ROWS = 16
#: The calls that hand `entry` on to `predict_dist`.
_GIVEN_SURVIVAL = ("predict", "predict_interval", "predict_quantiles")


@dataclass(frozen=True)
class Example:
    """A few calibration rows, on which `load` can tell the model from a different one."""

    X: Table
    inputs: dict[str, Array]

    @classmethod
    def take(cls, X: Table, inputs: Mapping[str, Array]) -> Example:
        """Rows spread evenly through X."""
        rows = frames.spread_rows(frames.count_rows(X), _EXAMPLE_ROWS)
        taken = {name: values[rows] for name, values in inputs.items()}
        return cls(frames.take_rows(X, rows), taken)


@dataclass(frozen=True, repr=False, eq=False)
class RecalibratedModel:
    """A fitted model and its recalibration.

    A data frame in gives a frame or series of the same library out, and arrays give arrays.
    `predict`, `predict_interval` and `predict_quantiles` turn a Dask collection into a lazy one.
    Every method takes the model's row inputs (`exposure`, `offset`, `var_weights`, `trials`)
    and the rows' labels (`groups`, `time`, `cutoff`, `strata`), as arrays or column names. New
    rows need the labels that calibration had, but their `groups` only for updates, totals and joint
    draws. Rows without them are a new series in `time`, and a new group to a mixed model.
    """

    reader: Reader
    recalibrators: Recalibrators
    example: Example
    #: Which labels calibration had: a column's name, or None for values.
    labels: Mapping[str, str | None]

    @property
    def model(self) -> Model:
        """The user's model, untouched."""
        return self.reader.forecaster.model

    @property
    def recalibrator(self) -> Recalibrator:
        """The fitted method. Of a mixed model's two, it is that for most calibration rows."""
        return self.recalibrators.main

    @property
    def takes(self) -> dict[str, str | None]:
        """The labels that a forecast uses, those of the model itself included."""
        own = {name: self.labels[name] for name in self.recalibrator.fitted_.needs}
        inner = self.reader.forecaster.adapter.labels
        return {name: column or self.labels.get(name) for name, column in inner.items()} | own

    def base_dist(self, X: Table, **inputs: RowInput) -> Distribution:
        """The forecast before recalibration."""
        self._check_keywords(self.base_dist, inputs)
        forecast = self.reader.forecaster.forecast(X, self._with_remembered(X, inputs))
        return self.reader.distribution(forecast)

    def predict_dist(self, X: Table, *, entry: RowInput = None, **inputs: RowInput) -> Distribution:
        """The recalibrated forecast.

        With `entry`, it is given that y exceeds that, and y is still measured from its origin. The
        mean, intervals, quantiles and survival take `entry` too.
        """
        self._check_keywords(self.predict_dist, inputs)
        dist, _ = self.read(X, inputs)
        return dist if entry is None else given_survival(dist, read_column("entry", X, entry))

    def predict(self, X: Table, **inputs: RowInput) -> Table:
        """The recalibrated mean."""
        self._check_keywords(self.predict, inputs)
        if frames.is_dask(X):
            return predict_lazily(self._on_one_thread().predict, "mean", X, **inputs)
        return frames.like(X, mean=self.predict_dist(X, **inputs).mean())

    def predict_interval(
        self, X: Table, level: float = 0.95, side: Side = "both", **inputs: RowInput
    ) -> Table:
        """Prediction intervals, in the columns `lower` and `upper`.

        `side="both"` leaves equal tails out. `"upper"` gives an upper limit and `"lower"` a lower
        one, with the other end at the limit of the support.
        """
        self._check_keywords(self.predict_interval, inputs)
        checks.miss_rate(level)
        checks.choice("side", side, get_args(Side))
        if frames.is_dask(X):
            predict = self._on_one_thread().predict_interval
            return predict_lazily(predict, ["lower", "upper"], X, level=level, side=side, **inputs)
        lower, upper = self.predict_dist(X, **inputs).interval(level, side)
        return frames.like(X, lower=lower, upper=upper)

    def predict_quantiles(self, X: Table, probs: ArrayLike, **inputs: RowInput) -> Table:
        """The quantiles at `probs`, one column for each, with names such as `q0.05`."""
        self._check_keywords(self.predict_quantiles, inputs)
        probs = checks.probability("probs", probs)
        names = [f"q{prob:.12g}" for prob in probs]
        if not names or len(set(names)) < len(names):
            raise checks.refusal("probs", "one or more distinct probabilities", probs.tolist())
        if frames.is_dask(X):
            predict = partial(self._on_one_thread().predict_quantiles, probs=probs)
            return predict_lazily(predict, names, X, **inputs)
        quantiles = self.predict_dist(X, **inputs).quantiles(probs)
        return frames.table_like(X, dict(zip(names, quantiles.T, strict=True)))

    def predict_survival(
        self, X: Table, times: ArrayLike, entry: RowInput = None, **inputs: RowInput
    ) -> Table:
        """P(y > t) at the `times`, one column for each, with names such as `t365`.

        With `entry`, it is given survival until then.
        """
        self._check_keywords(self.predict_survival, inputs)
        times = checks.finite("times", times)
        names = [f"t{time:.12g}" for time in times]
        if not names or len(set(names)) < len(names):
            raise checks.refusal("times", "one or more distinct numbers", times.tolist())
        if frames.is_dask(X):
            predict = partial(self._on_one_thread().predict_survival, times=times)
            return predict_lazily(predict, names, X, **with_values({"entry": entry}), **inputs)
        survival = self.predict_dist(X, entry=entry, **inputs).survival(times)
        return frames.table_like(X, dict(zip(names, survival.T, strict=True)))

    def familiarity(self, X: Table, **inputs: RowInput) -> Table:
        """From 0 to 1 for each row: how far calibration had rows like it. It needs no outcome.

        It is near 1 for almost all rows like calibration's and near 0 far outside them, so it is
        no p-value. Calibration cannot vouch for the forecast of a row with a low value.
        """
        self._check_keywords(self.familiarity, inputs)
        if frames.is_dask(X):
            return predict_lazily(self.familiarity, "familiarity", X, **inputs)
        base = self.reader.forecaster.forecast(X, self._with_remembered(X, inputs))
        found = self.recalibrator.familiarity(self.reader.distribution(base), base.features)
        return frames.like(X, familiarity=found)

    def predict_total(self, X: Table, by: RowInput = None, **inputs: RowInput) -> Distribution:
        """The forecast of the sum of the rows' outcomes, which allows for their dependence.

        `by` asks for one total for each label, in sorted order. It is values, a column's name or a
        list of names, and the result's `index` holds the labels.
        The rows need their `groups` if calibration had those. The same call gives the same result.
        """
        self._check_keywords(self.predict_total, inputs)
        rows = frames.count_rows(X)
        if rows == 0:
            raise ValueError("X is empty: a total needs at least one row.")
        codes, index = read_totals_labels(X, by)
        return self._joint(X, inputs).total(codes, index)

    def simulate(self, X: Table, n: int, rng: Seed = None, **inputs: RowInput) -> Array:
        """Joint draws of the rows' outcomes, as (rows, n). `rng` is a seed or a NumPy generator.

        Each column is one scenario, with the dependence that the calibration rows showed.
        The rows need their `groups` if calibration had those.
        """
        self._check_keywords(self.simulate, inputs)
        return self._joint(X, inputs).draws(checks.whole_number("n", n, minimum=0), rng)

    def _joint(self, X: Table, inputs: Mapping[str, RowInput]) -> Joint:
        given = with_values(self.labels) | with_values(inputs)
        if "groups" in given and "groups" not in {*self.labels, *self.takes}:
            raise InputError(
                "groups has no use here, since calibration had none. Recalibrate with groups to "
                "learn how the rows of one depend on each other.",
                argument="groups",
            )
        names = [name for name in self.labels if name != "strata"]
        if not is_at_hand(X, given.get("cutoff")):
            names = [name for name in names if name != "cutoff"]
        labels = read_row_labels(X, {name: given.get(name) for name in names})
        if stream := self.recalibrator.fitted_.stream:
            labels = stream.with_cutoffs(labels)
        dist, base = self.read(X, inputs)
        copula = self.recalibrators.copula_for(labels.groups, base.is_known)
        if copula.unit_columns:
            labels = RowLabels(read_units(X, copula.unit_columns))
        return Joint(dist, copula, labels, self.recalibrator.n_jobs)

    def update(self, X: Table, y: ArrayLike | str, **inputs: RowInput) -> RecalibratedModel:
        """Take in new outcomes, in place, and return the model. It needs a calibration with `time`.

        Rows may come in any order and in any batches, late, and from several threads. A row with a
        known series, cutoff and time replaces the old one. A failed update changes nothing.
        """
        self._check_keywords(self.update, inputs)
        with update_lock(self):
            reader, recalibrators, _ = self._advance(X, y, inputs)
            # One call changes both, so that no interruption can come between them.
            vars(self).update(reader=reader, recalibrators=recalibrators)
        return self

    def backtest(self, X: Table, y: ArrayLike | str, **inputs: RowInput) -> Distribution:
        """Each row as it would have been forecast, with an `update` after every time.

        The model is left as it is.
        """
        self._check_keywords(self.backtest, inputs)
        return self._advance(X, y, inputs).forecast

    def retrained(self, new_model: Model) -> RecalibratedModel:
        """The stream for a base that has been retrained. This model is left as it is.

        It forgets the old base's bias and corrections. Until outcomes of the new base arrive, it
        expects errors as large as the old base's own were. `new_model` takes the same X.
        """
        self.recalibrator.require_stream()
        X = example_for_retrained(self.example.X, self.model, new_model)
        example = replace(self.example, X=X)
        reader, forecast = reader_of_retrained(self.reader, new_model, X, example.inputs)
        recalibrators = self.recalibrators.retrained(forecast.features)
        return replace(self, reader=reader, recalibrators=recalibrators, example=example)

    def _advance(self, X: Table, y: ArrayLike | str, inputs: Mapping[str, RowInput]) -> Advanced:
        self.recalibrator.require_stream()
        y, inputs = read_response(X, y), self._with_remembered(X, inputs)
        labels = self._read_labels(X, inputs)
        forecast = self.reader.forecaster.forecast(X, inputs)
        return advance_model(self.reader, self.recalibrators, forecast, y, labels)

    def read(self, X: Table, inputs: Mapping[str, RowInput]) -> tuple[Distribution, Forecast]:
        """The recalibrated distribution of the rows X, and the model's own forecast."""
        inputs = self._with_remembered(X, inputs)
        labels = self._read_labels(X, inputs)
        base = self.reader.forecaster.forecast(X, inputs)
        dist = self.recalibrators.predict_dist(self.reader.distribution(base), base, labels)
        return dist, base

    def _with_remembered(self, X: Table, inputs: Mapping[str, RowInput]) -> dict[str, RowInput]:
        remembered = with_values(self.takes)
        for name in ("groups", "cutoff"):
            if not is_at_hand(X, remembered.get(name)):
                remembered.pop(name, None)
        return remembered | with_values(inputs)

    def _read_labels(self, X: Table, inputs: Mapping[str, RowInput]) -> RowLabels:
        """The labels for the recalibrator: all but those that only the model itself takes."""
        needs = self.recalibrator.fitted_.needs
        own = [name for name in needs if name != "cutoff" or name in inputs]
        others = [name for name in LABELS if name in inputs and name not in self.takes]
        given = {name: inputs.get(name) for name in (*own, *others)}
        if self.recalibrator.fitted_.stream and "groups" in self.labels:
            series = inputs.get("groups", self.labels["groups"])
            if is_at_hand(X, series):
                given.setdefault("groups", series)
        return read_row_labels(X, given)

    def _check_keywords(self, call: Callable[..., object], inputs: Mapping[str, RowInput]) -> None:
        for name in inputs:
            if name == "entry" and call.__name__ in _GIVEN_SURVIVAL:
                continue
            if name not in ROW_INPUTS + LABELS:
                known = self.reader.forecaster.row_inputs + LABELS
                raise unknown_keyword_of(call, name, known)

    def _on_one_thread(self) -> RecalibratedModel:
        """A copy for Dask, whose workers fill the cores already."""
        recalibrators = self.recalibrators.copies()
        for recalibrator in recalibrators.by_kind.values():
            if "n_jobs" in recalibrator.get_params():
                recalibrator.set_params(n_jobs=1)
        return replace(self, recalibrators=recalibrators)

    def __repr__(self) -> str:
        name = repr(self.model) if isinstance(self.model, str) else type(self.model).__name__
        parts = [name, str(self.reader.description), str(self.recalibrators)]
        if (read := self.reader.forecaster.layout.read) is not None:
            parts.append(f"features={list(read)}")
        return f"RecalibratedModel({', '.join(parts)})"
