"""What the numerical methods ask of a distribution. `Distribution` documents each member."""

from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from quantrecal.checks import Array

#: The least and the greatest possible y: each a scalar or one value a row.
Support: TypeAlias = tuple[Array | float, Array | float]


class Batch(Protocol):
    has_atoms: bool
    has_gaps: bool
    is_count: bool

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any) -> "Batch": ...

    def block(self, rows: slice) -> "Batch": ...

    def support(self) -> Support: ...

    def cdf(self, y: ArrayLike) -> Array: ...

    def sf(self, y: ArrayLike) -> Array: ...

    def to_scores(self, y: Array) -> Array: ...

    def to_scores_below(self, y: Array) -> Array: ...

    def from_scores(self, z: Array) -> Array: ...
