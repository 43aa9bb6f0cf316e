"""`Sample`: the calibration rows as one value."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

from quantrecal.checks import Array
from quantrecal.sample.encoding import Encoder


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Held-out rows. Each field has one value a row or is None, but for `table` and `encoder`."""

    y: Array
    #: Importance weights, of any scale.
    weights: Array
    #: Each row's place in the user's input.
    position: Array
    #: A mask of the rows that a guarantee ranks, and from which nothing may be learned.
    set_aside: Array | None = None
    #: The encoded features in the user's order, since a wide table is costly to copy.
    table: Array
    #: None where there are no features, and `table` has no columns.
    encoder: Encoder | None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array) -> Self:
        """The rows of a mask, or those at some positions."""
        return type(self)(**self.take(rows))

    def take(self, rows: Array) -> dict[str, Any]:
        """The fields of `self[rows]`."""
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        shared = ("table", "encoder")
        return {
            name: value if value is None or name in shared else value[rows]
            for name, value in found.items()
        }

    @cached_property
    def features(self) -> Array:
        is_whole = len(self) == len(self.table) and (self.position[1:] > self.position[:-1]).all()
        return self.table if is_whole else self.table[self.position]

    @property
    def estimation_weights(self) -> Array:
        """The weights with which a dispersion or bounds may be estimated."""
        return self.weights if self.set_aside is None else self.weights * ~self.set_aside
