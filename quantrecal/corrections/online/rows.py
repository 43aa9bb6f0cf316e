"""`Rows`: what a stream holds of each row."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.corrections.base import NewRows
from quantrecal.corrections.blend.inputs import BaseSummary, Rule
from quantrecal.corrections.online.state import ROW
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.distributions.combinators.truncated import Truncated
from quantrecal.distributions.families.count_family import CountFamily
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.family import Family
from quantrecal.records import Record

#: A spread is at least this share of its centre, so that a score survives a round trip through y.
_LEAST_SPREAD, _TINY = 1e-8, 1e-100
#: The score of a base's mean counts as at most this far from its median.
_FARTHEST_PIVOT = 4.0


@dataclass(frozen=True, eq=False)
class Rows(Record):
    """An array of `state.ROW`, and the rows' encoded features."""

    kind = "stream_rows/1"

    table: Array
    features: Array

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.table[rows], self.features[rows])

    @property
    def time(self) -> Array:
        return self.table["time"]

    @property
    def cutoff(self) -> Array:
        return self.table["cutoff"]

    @property
    def series(self) -> Array:
        return self.table["series"]

    @property
    def spread(self) -> Array:
        return np.exp(self.table["log_spread"].astype(float))

    @property
    def stand_in(self) -> Normal:
        """What the method sees in place of the base, which a file could not hold for a refit.

        The method corrects normal scores, so its correction of the stand-in serves the base.
        """
        return Normal(mean=self.table["centre"], sd=self.spread)

    def having(self, **columns: Array | float) -> Self:
        """A copy with other values in these columns."""
        table = self.table.copy()
        for name, values in columns.items():
            table[name] = values
        return type(self)(table, self.features)

    def in_order(self) -> Self:
        """Sorted by time, and within a time in a way that does not depend on their batches."""
        return self[np.lexsort([self.table["centre"], self.table["score"], self.cutoff, self.time])]

    def followed_by(self, later: Self) -> Self:
        # NumPy joins plain bytes many times faster than records with named fields.
        plain = np.dtype((np.void, self.table.itemsize))
        table = np.concatenate([self.table.view(plain), later.table.view(plain)])
        features = np.concatenate([self.features, later.features])
        return type(self)(table.view(self.table.dtype), features)

    def keys(self) -> Array:
        """One number for each row's series, cutoff and time."""
        return hash_rows(self.series, self.cutoff, self.time)

    def fingerprints(self, names: tuple[str, ...]) -> Array:
        """One number for all that is given of each row before its outcome."""
        series = self.series
        if names:
            # A series' place depends on the batches, and its name does not.
            present, places = np.unique(series, return_inverse=True)
            named = (names[place] if place < len(names) else "" for place in present)
            series = np.array([zlib.crc32(name.encode()) for name in named])[places]
        # Single precision hides the rounding by which a model's output varies with its batch.
        with np.errstate(over="ignore"):
            inputs = np.column_stack([self.features, self.table["centre"]]).astype(np.float32)
        return hash_rows(series, self.cutoff, self.time, inputs)


def read_rows(dist: Distribution, new: NewRows, series: Array, rule: Rule) -> Rows:
    """Rows of average weight that have no outcome yet, and that the method leaves as they are."""
    table, time, cutoff = np.zeros(len(series), ROW), new.labels.time, new.labels.cutoff
    centre, spread = BaseSummary.by(rule, dist)
    table["time"], table["series"], table["weight"] = time, series, 1
    table["cutoff"] = np.nextafter(table["time"], -np.inf) if cutoff is None else cutoff
    table["centre"], table["pivot"] = centre, _score_of_mean(dist)
    table["log_spread"] = np.log(np.maximum(spread, _LEAST_SPREAD * abs(centre) + _TINY))
    return Rows(table, new.features)


def predicts_mean(dist: Distribution) -> bool:
    """Whether the model's own point forecast is a mean. That of a transformed y is a median."""
    return isinstance(_unbounded(dist), Family)


def _unbounded(dist: Distribution) -> Distribution:
    return _unbounded(dist.base) if isinstance(dist, Censored | Truncated) else dist


def _score_of_mean(dist: Distribution) -> Array:
    """The normal score of the mean that the base has before any bounds, exactly or nearly."""
    core = _unbounded(dist)
    with np.errstate(all="ignore"):
        if isinstance(core, CountFamily):
            # This is a sixth of the skewness (Cornish and Fisher), unless that is extreme.
            mean, variance = core.moments()
            score = ((2 * variance / mean - 1) / np.sqrt(variance)).clip(-1, 1) / 6
        elif isinstance(core, Family):
            score = (core if isinstance(dist, Censored) else dist).to_scores(core.mean())
        else:
            # This is exact for a log-normal, and needs no integral.
            low, median, high = core.from_scores(np.array([[-1.0], [0.0], [1.0]]))
            score = np.log((high - median) / (median - low)) / 2
    return np.where(np.isfinite(score), score, 0).clip(-_FARTHEST_PIVOT, _FARTHEST_PIVOT)


def hash_rows(*columns: Array) -> Array:
    table = np.column_stack(columns).astype(float)
    # Equal values need equal bits, so every NaN becomes one number, and adding 0 turns −0 into 0.
    table = np.where(np.isnan(table), np.pi, table + 0.0)
    hashes = pd.util.hash_array(table.ravel()).reshape(table.shape)
    return hashes @ np.arange(1, 2 * table.shape[1], 2, dtype=np.uint64)


def places_among(keys: Array, known: Array) -> Array:
    """For each key, the place of its last copy in `known`, or −1."""
    if len(known) == 0:
        return np.full(len(keys), -1)
    order = known.argsort(kind="stable")
    places = order[known[order].searchsorted(keys, "right") - 1]
    return np.where(known[places] == keys, places, -1)
