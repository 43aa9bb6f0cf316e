"""How widely a row's normal score varies about its centre."""

from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.trees import Trees
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Scale(Record):
    """The mean absolute residual: `unit` times a power of each of three predictors of it.

    They are the exponential of the trees' prediction, and the location's two disagreements.
    """

    kind = "scale/1"

    trees: Trees
    unit: float
    powers: Array
    #: Added to the disagreements, since learners can agree by chance.
    floors: Array

    def predict(self, table: Array, disagreement: Array) -> Array:
        """`table` is from `with_centres`."""
        logs = log_predictors(self.trees.predict(table), disagreement, self.floors)
        return self.unit * np.exp((self.powers[:, None] * logs).sum(axis=0))


def log_predictors(from_trees: Array, disagreement: Array, floors: Array) -> Array:
    """The logarithms of a `Scale`'s three predictors, as (3, rows)."""
    return np.concatenate([from_trees[None], np.log1p(disagreement / floors[:, None])])


def with_centres(table: Array, location: Array, corrected_centre: Array) -> Array:
    """The scale's inputs. A spread often follows the centre, so they include it on two scales."""
    return np.column_stack([table, location, corrected_centre]).astype(np.float32)
