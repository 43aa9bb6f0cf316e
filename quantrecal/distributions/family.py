"""`Family`: a distribution that is its parameters and a few formulas."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Self

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows, Scored, count_chosen


class Family(Scored):
    """Holds checked parameters, which formulas read from `self._par`.

    A parameter that all rows share stays a single value, so work that depends only on it is
    done once.
    """

    def __init__(self, **params: Array) -> None:
        self._rows = checks.broadcast_length(**{name: len(v) for name, v in params.items()})
        self._par = SimpleNamespace(**{name: _collapse(v) for name, v in params.items()})

    def __len__(self) -> int:
        return self._rows

    def take(self, rows: Rows) -> Self:
        part = object.__new__(type(self))
        part._rows = count_chosen(rows, self._rows)
        params = vars(self._par).items()
        part._par = SimpleNamespace(**{name: v if len(v) == 1 else v[rows] for name, v in params})
        return part

    @classmethod
    def concatenated(cls, parts: Sequence[Distribution]) -> Self:
        """The rows of several batches of this family, one after another.

        :meta private:
        """
        whole = object.__new__(cls)
        names = parts[0].params
        Family.__init__(whole, **{n: np.concatenate([p.params[n] for p in parts]) for n in names})
        return whole

    @property
    def params(self) -> dict[str, Array]:
        return {name: np.broadcast_to(v, self._rows) for name, v in vars(self._par).items()}

    def __repr__(self) -> str:
        shown = (
            f"{name}={v[0]:g}" if len(v) == 1 else f"{name}={np.array2string(v, threshold=6)}"
            for name, v in vars(self._par).items()
        )
        return f"<{type(self).__name__}({', '.join(shown)}): {len(self):,} rows>"


def _collapse(values: Array) -> Array:
    shared = len(values) > 1 and values[0] == values[-1] and (values == values[0]).all()
    return values[:1] if shared else values
