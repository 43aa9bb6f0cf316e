"""Errors about input, with fields, and with a message that can be worded for Python or for R.

A message is a sequence of parts. Plain text, the user's own included, reads the same in both
languages. Only a `Term` or a `Row` differs, so nothing ever searches a finished message.

>>> error = InputError("sd must be positive, but row ", Row(2), " has -1.", argument="sd", count=1)
>>> str(error), error.argument, error.row
('sd must be positive, but row 2 has -1.', 'sd', 2)
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Term:
    """A piece of code that the two languages spell differently."""

    python: str
    r: str

    def __str__(self) -> str:
        return self.python


@dataclass(frozen=True)
class Row:
    """A row's position, from 0. R shows the row's name in its place."""

    position: int

    def __str__(self) -> str:
        return str(self.position)


Part: TypeAlias = str | Term | Row

AUTO_METHOD = Term("AutoRecalibrator", 'method = "auto"')
GLOBAL_METHOD = Term("GlobalRecalibrator", 'method = "global"')
DATA_HOLD = Term("X and y hold", "newdata holds")


def literal(value: object) -> Term:
    """A value as each language writes it."""
    if value is None:
        in_r = "NULL"
    elif isinstance(value, bool):
        in_r = str(value).upper()
    elif isinstance(value, list):
        items = ["NA" if item is None else literal(item).r for item in value]
        in_r = f"c({', '.join(items)})"
    else:
        in_r = repr(value)
    return Term(repr(value), in_r)


def setting(name: str, value: object) -> Term:
    """An argument with its value, such as `smooth=True`."""
    spelled = literal(value)
    return Term(f"{name}={spelled.python}", f"{name} = {spelled.r}")


class StructuredError(Exception):
    """An error whose message is made of `parts`. A field that does not apply is None.

    Attributes
    ----------
    argument
        What is wrong, as the message names it.
    row
        The position of the first row that breaks the rule.
    count
        The number of rows that break it.
    """

    def __init__(self, *parts: Part, argument: str | None = None, count: int | None = None) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts
        self.argument = argument
        self.row = next((part.position for part in parts if isinstance(part, Row)), None)
        self.count = count


class InputError(StructuredError, ValueError):
    """Input with a wrong value."""


class InputTypeError(StructuredError, TypeError):
    """Input of a wrong kind."""


@contextmanager
def rows_at(positions: Sequence[int]) -> Iterator[None]:
    """Make errors about a subset of the user's rows name their `positions` in the whole table."""
    try:
        yield
    except StructuredError as error:
        if error.row is None:
            raise
        parts = [Row(positions[p.position]) if isinstance(p, Row) else p for p in error.parts]
        raise type(error)(*parts, argument=error.argument, count=error.count) from None
