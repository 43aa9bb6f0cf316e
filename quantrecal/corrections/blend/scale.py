"""How widely a row's normal score varies about its centre."""

from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.trees import Trees
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Scale(Record):
    """The mean absolute residual, as `unit` × exp(`power` × the trees' prediction)."""

    kind = "scale/1"

    trees: Trees
    unit: float
    power: float

    def predict(self, table: Array) -> Array:
        """`table` is from `with_centres`."""
        return self.unit * np.exp(self.power * self.trees.predict(table))


def with_centres(table: Array, location: Array, corrected_centre: Array) -> Array:
    """The scale's inputs. A spread often follows the centre, so they include it on two scales."""
    return np.column_stack([table, location, corrected_centre]).astype(np.float32)
