"""Cut each column into bins, whose runs are the regions in which faults are sought."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.sample.encoding import DATES, DURATIONS, MOST_CATEGORIES, Column, level_text

_MOST_BINS = 20
#: Faults often cost most at a feature's ends, so the end bins are halved if they have such rows.
_ROWS_TO_HALVE = 200
_DAY = 86_400
#: In seconds. Durations are told in the first unit that the longest of them holds three times.
_UNITS = {"days": _DAY, "hours": 3600, "minutes": 60, "seconds": 1}


@dataclass(frozen=True, eq=False)
class Binned:
    """A column in bins. Rows that lack a value share the last bin, which may be empty."""

    name: str
    #: Each row's bin.
    codes: Array
    #: Each row's number or rank; NaN where it is missing or an unordered category.
    values: Array
    #: A number that rows share just if their values are equal, and how many such there are.
    exact: Array
    distinct: int
    #: What each bin holds, as text; the bin of missing values is not listed.
    labels: list[str]
    #: The boundaries between a number's bins, as text. A bin includes its upper one.
    edges: list[str] | None = None
    ordered: bool = True
    #: Whether `values` are in the units of the labels, and so can be drawn to scale.
    to_scale: bool = False
    #: Whether the user named it as a place to look, in `groups`.
    is_group: bool = False
    #: Whether it is the rows' time and holds dates. Its `values` are then days since 1970.
    has_dates: bool = False

    @property
    def bins(self) -> int:
        return len(self.labels) + 1

    def take(self, rows: Array) -> Binned:
        exact = self.exact[rows]
        codes, values, distinct = self.codes[rows], self.values[rows], len(pd.unique(exact))
        return replace(self, codes=codes, values=values, exact=exact, distinct=distinct)

    def single_bins(self) -> Array:
        """Each bin as a run."""
        return np.arange(self.bins) + np.array([[0], [1]])

    @cached_property
    def runs(self) -> Array:
        """Every region as its first bin and the bin after its last: (2, regions)."""
        if not self.ordered:
            return self.single_bins()
        return np.column_stack([np.triu_indices(self.bins, 1), [self.bins - 1, self.bins]])

    def sum_bins(self, terms: Array, rows: Array | slice = slice(None)) -> Array:
        """The sum of each of `terms` over each bin. They have one value for each of `rows`."""
        codes = self.codes[rows]
        return np.array([np.bincount(codes, term, self.bins) for term in terms])

    def sum_runs(self, terms: Array, rows: Array | slice = slice(None)) -> Array:
        """Likewise over each of the `runs`."""
        by_bin, runs = self.sum_bins(terms, rows), self.runs
        running = np.hstack([np.zeros((len(terms), 1)), by_bin.cumsum(axis=1)])
        return running[:, runs[1]] - running[:, runs[0]]

    def likeness(self, other: Binned) -> float:
        """How closely two ordered columns move together, from 0 to 1."""
        if not (self.ordered and other.ordered and np.ptp(self.codes) and np.ptp(other.codes)):
            return float(self is other)
        return abs(np.corrcoef(self.codes, other.codes)[0, 1])

    def holds(self, start: int, stop: int) -> Array:
        return (start <= self.codes) & (self.codes < stop)

    def describe(self, start: int, stop: int) -> str:
        """A run of bins in words, such as "carat above 1.8"."""
        last = len(self.labels)
        if start == last or stop - start == last > 1:
            return f"{self.name} {'missing' if start else 'not missing'}"
        if self.edges is not None:
            span = _span(self.edges, start, stop)
            return f"{self.name} {span.replace('above', 'after') if self.has_dates else span}"
        if stop - start == 1:
            return f"{self.name} = {self.labels[start]}"
        return f"{self.name} from {self.labels[start]} to {self.labels[stop - 1]}"


#: A column, the first bin of a run, and the bin after its last.
Condition = tuple[Binned, int, int]
#: The rows that meet every condition: all rows if there is none, and a box if there are several.
Region = tuple[Condition, ...]


def rows_in(region: Iterable[Condition]) -> Array:
    """A mask, or for the whole just True."""
    return np.all([column.holds(start, stop) for column, start, stop in region], axis=0)


def describe(region: Region) -> str:
    return " and ".join(column.describe(*run) for column, *run in region) or "Overall"


def bin_column(
    name: str, values: pd.Series, as_group: bool = False, bins: int | None = None
) -> Binned:
    """Bins of about equal size for a number, and one bin a level for anything else.

    A feature's rarest categories are pooled. A group keeps every level, and may be coded as whole
    numbers. The default number of `bins` grows with the square root of the rows.
    """
    return replace(_bin(name, values, as_group, bins), is_group=as_group)


def _bin(name: str, values: pd.Series, as_group: bool, bins: int | None) -> Binned:
    column = Column.learn(name, values)
    if column.form == "rank" and len(column.levels) <= MOST_CATEGORIES:
        ranks = column.encode(values)[:, 0]
        codes = np.nan_to_num(ranks, nan=len(column.levels)).astype(np.intp)
        return Binned(name, codes, ranks, codes, len(pd.unique(codes)), list(column.levels))
    if column.form == "category" and not column.levels:
        # Lists and structs have no levels, and so are like a column without values.
        return _bin_numbers(name, np.full(len(values), np.nan), _number_text, bins)
    content = pd.api.types.infer_dtype(values)
    if content in ("mixed", "mixed-integer"):
        # Values of different types have an order only as text.
        values = values.map(level_text, na_action="ignore")
    if column.form != "number" or content == "boolean":
        return _bin_categories(name, values, len(values) if as_group else MOST_CATEGORIES)
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        values = values.dt.tz_localize(None)  # Dates are told in the user's own time zone.
    numbers = column.encode(values)[:, 0]
    if content in DATES:
        return replace(_bin_numbers(name, numbers / _DAY, _date_text, bins), to_scale=False)
    if content in DURATIONS:
        longest = np.nanmax(abs(numbers), initial=0)
        unit = next((unit for unit, length in _UNITS.items() if longest >= 3 * length), "seconds")
        return _bin_numbers(name, numbers / _UNITS[unit], partial(_number_text, unit=unit), bins)
    if as_group and np.array_equal(numbers, numbers.round(), equal_nan=True):
        return _bin_categories(name, values, len(values))
    return _bin_numbers(name, numbers, _number_text, bins)


def _bin_categories(name: str, values: pd.Series, most: int) -> Binned:
    codes, levels = pd.factorize(values, sort=True)
    counts = np.bincount(codes[codes >= 0])
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    labels = [level_text(level) for level in levels[kept]] + ["(any other)"] * (len(levels) > most)
    bins = np.full(len(levels) + 1, len(kept))
    bins[kept], bins[-1] = np.arange(len(kept)), len(labels)
    unknown, distinct = np.full(len(values), np.nan), len(levels) + int(codes.min() < 0)
    return Binned(name, bins[codes], unknown, codes, distinct, labels, ordered=False)


def _bin_numbers(
    name: str, numbers: Array, text: Callable[[float], str], bins: int | None
) -> Binned:
    ranked = np.sort(numbers[np.isfinite(numbers)])
    # A cut at position i leaves the i smallest values below it, and never parts equal ones.
    cuts = np.flatnonzero(np.diff(ranked)) + 1
    bins = int(np.clip(bins or 2 * (np.sqrt(len(ranked)) // 7), 2, _MOST_BINS))
    if len(cuts) < min(2 * bins, _MOST_BINS) and len(ranked) > 2 * len(cuts):
        levels = np.unique(ranked)
        codes, labels, edges = levels[:-1].searchsorted(numbers), list(map(text, levels)), None
    else:
        bounds = _round_edges(ranked, cuts, bins)
        codes, edges = bounds.searchsorted(numbers), list(map(text, bounds))
        labels = [_span(edges, j, j + 1, "{} to {}") for j in range(len(edges) + 1)]
    codes[np.isnan(numbers)] = len(labels)
    values = np.where(np.isfinite(numbers), numbers, np.nan)
    distinct = len(cuts) + (len(ranked) > 0) + (len(ranked) < len(numbers))
    return Binned(name, codes, values, values, distinct, labels, edges, to_scale=True)


def _round_edges(ranked: Array, cuts: Array, bins: int) -> Array:
    """The roundest boundaries that leave about as many rows in each bin."""
    if len(cuts) == 0:
        return np.empty(0)
    size = len(ranked) / bins
    steps = np.arange(1.0, bins)
    if size >= _ROWS_TO_HALVE:
        steps = np.concatenate([[0.5], steps, [bins - 0.5]])
    places = np.interp(steps * size, cuts, np.arange(len(cuts)))
    chosen = np.unique(cuts[places.round().astype(np.intp)])
    slack = int(0.25 * size)
    lows = ranked[(chosen - 1 - slack).clip(min=0)]
    highs = ranked[(chosen + slack).clip(max=len(ranked) - 1)]
    return np.unique([_roundest(*ends) for ends in zip(lows.tolist(), highs.tolist(), strict=True)])


def _roundest(low: float, high: float) -> float:
    """A number with few digits that is at least `low` and less than `high`."""
    enough = 1 - int(np.floor(np.log10(high - low)))
    options = (
        round(end, digits)
        for digits in range(enough - 3, enough + 1)
        for end in ((low + high) / 2, low)
    )
    return next((option + 0.0 for option in options if low <= option < high), low)


def _span(edges: list[str], start: int, stop: int, between: str = "between {} and {}") -> str:
    if not edges:
        return "not missing"
    if start == 0:
        return f"up to {edges[stop - 1]}"
    if stop > len(edges):
        return f"above {edges[start - 1]}"
    return between.format(edges[start - 1], edges[stop - 1])


def _number_text(value: float, unit: str = "") -> str:
    """Twelve digits hide rounding errors, but a whole number may be a label and needs them all."""
    digits = 16 if value % 1 == 0 else 12
    return f"{value:{',' if abs(value) >= 1e4 else ''}.{digits}g} {unit}".rstrip()


def as_dates(days: Array) -> Array:
    """From days since 1970, to the second."""
    return (days * _DAY).round().astype("datetime64[s]")


def _date_text(days: float) -> str:
    return str(pd.Timestamp(round(days * _DAY), unit="s")).removesuffix(" 00:00:00")
