"""`Outcome`: what is known of each row's y."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.errors import InputError


class Outcome:
    """Outcomes that are known to lie in (lower, upper], such as brackets or detection limits.

    Equal ends are an exact value, and an end may be infinite.

    >>> Outcome([3, 5, -np.inf, 1], [3, np.inf, 0.5, 2])
    <Outcome: 4 rows, of which 3 censored>
    """

    lower: Array
    upper: Array
    #: With late entry, the value that each y had to exceed for its row to be in the sample.
    entry: Array | None = None

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        lower, upper = checks.column("lower", lower), checks.column("upper", upper)
        checks.broadcast_length(lower=len(lower), upper=len(upper))
        lower, upper = np.broadcast_arrays(lower, upper)
        checks.require("lower", lower, lower < np.inf, "a number, or -inf for an open end")
        checks.require("upper", upper, upper > -np.inf, "a number, or inf for an open end")
        checks.require("upper", upper, lower <= upper, "at least lower")
        has_end = np.isfinite(lower) | np.isfinite(upper)
        checks.require("upper", upper, has_end, "finite where lower is not", "Drop such rows.")
        for name, end in {"lower": lower, "upper": upper}.items():
            checks.moderate(name, np.where(np.isfinite(end), end, 0))
        self.lower, self.upper = lower.copy(), upper.copy()

    @classmethod
    def unchecked(cls, lower: Array, upper: Array, entry: Array | None = None) -> Self:
        """:meta private:"""
        outcome = object.__new__(cls)
        outcome.lower, outcome.upper, outcome.entry = lower, upper, entry
        return outcome

    @classmethod
    def exactly(cls, y: Array) -> Self:
        """:meta private:"""
        return cls.unchecked(y, y)

    @classmethod
    def read(cls, y: Any, event: ArrayLike | None = None, entry: ArrayLike | None = None) -> Self:
        """From a user's arguments. y may be an `Outcome`, or scikit-survival's structured array.

        :meta private:
        """
        if states_events(y) and event is not None:
            raise InputError(
                "event must be left out, since y says itself which rows are censored.",
                argument="event",
            )
        if _is_structured(y):
            event, y = (y[name] for name in y.dtype.names)
        if isinstance(y, Outcome):
            lower, upper, entry = y.lower, y.upper, y.entry if entry is None else entry
        else:
            lower = upper = checks.moderate("y", y)
        if event is not None:
            upper = np.where(_read_event(event, len(lower)), lower, np.inf)
        if entry is not None:
            entry = _read_entry(entry, lower, upper)
            lower = np.maximum(lower, entry)
        return cls.unchecked(upper if np.array_equal(lower, upper) else lower, upper, entry)

    @property
    def is_exact(self) -> bool:
        """Whether every y is known, and no row entered late."""
        return self.entry is None and (self.lower is self.upper or not self.is_censored.any())

    @property
    def is_censored(self) -> Array:
        """A mask of the rows whose y is not known."""
        return self.lower < self.upper

    @property
    def is_right_censored(self) -> bool:
        """Whether every y is either known, or known only to exceed a value."""
        return bool((self.upper[self.is_censored] == np.inf).all())

    @property
    def values(self) -> Array:
        """One number a row: y where it is known, and otherwise a finite end of its range."""
        if self.lower is self.upper:
            return self.upper
        return np.where(np.isfinite(self.upper), self.upper, self.lower)

    def censored_at(self, end: float) -> Self:
        """What would be known if follow-up had stopped at `end`.

        :meta private:
        """
        if (self.upper <= end).all():
            return self
        entry = None if self.entry is None else self.entry.clip(max=end)
        upper = np.where(self.upper > end, np.inf, self.upper)
        return self.unchecked(self.lower.clip(max=end), upper, entry)

    def unrounded(self) -> Self:
        """Follow-up times in whole units, such as months, with each event in the unit before.

        A smooth curve then meets Kaplan and Meier's at the recorded times.

        :meta private:
        """
        events, distinct = self.upper[~self.is_censored], np.unique(self.values)
        has_ties = len(distinct) > 1 and 2 * len(np.unique(events)) <= len(events)
        if self.is_exact or not (self.is_right_censored and has_ties):
            return self
        lower = np.where(self.is_censored, self.lower, self.lower - np.diff(distinct).min())
        lower = lower if self.entry is None else np.maximum(lower, self.entry)
        return self.unchecked(lower, self.upper, self.entry)

    def __len__(self) -> int:
        return len(self.upper)

    def __getitem__(self, rows: Array | slice) -> Self:
        upper = np.atleast_1d(self.upper[rows])
        lower = upper if self.lower is self.upper else np.atleast_1d(self.lower[rows])
        entry = None if self.entry is None else np.atleast_1d(self.entry[rows])
        return self.unchecked(lower, upper, entry)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """y itself, for a call that takes no censored outcomes."""
        if not self.is_exact:
            raise not_supported("This call", "y")
        return np.array(self.upper, dtype)

    def __repr__(self) -> str:
        return f"<Outcome: {len(self):,} rows, of which {self.is_censored.sum():,} censored>"


def states_events(y: object) -> bool:
    """Whether y says itself which of its rows are censored."""
    return isinstance(y, Outcome) or _is_structured(y)


def not_supported(subject: str, argument: str) -> InputError:
    return InputError(
        f"{subject} does not take censored outcomes (event, entry or an Outcome). They go to "
        "recalibrate, diagnose, compare, brier_score, log_score, pit and coverage.",
        argument=argument,
    )


def _is_structured(y: object) -> bool:
    """scikit-survival's y has two fields: the event and the time."""
    return isinstance(y, np.ndarray) and len(y.dtype.names or ()) == 2


def _read_event(event: ArrayLike, rows: int) -> Array:
    event = checks.finite("event", event)
    checks.same_length(y=rows, event=len(event))
    advice = "Competing risks are not supported."
    if np.isin(event, (1, 2)).all():
        advice = "If 1 means censored and 2 an event, as it may in R, pass status == 2."
    rule = "true or 1 where y was observed, and false or 0 where it was censored"
    return checks.require("event", event, np.isin(event, (0, 1)), rule, advice) == 1


def _read_entry(entry: ArrayLike, lower: Array, upper: Array) -> Array:
    entry = checks.finite("entry", entry)
    entry = entry.repeat(len(upper)) if len(entry) == 1 else entry
    checks.same_length(y=len(upper), entry=len(entry))
    is_before = entry <= np.where(np.isfinite(upper), upper, lower)
    advice = "Both are measured from the same origin."
    return checks.require("entry", entry, is_before, "at most y", advice)
