"""The forecast of many rows together: joint draws, and the totals that they give."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.corrections.copula import Copula
from quantrecal.distributions.base import Distribution, Seed
from quantrecal.distributions.combinators.total import Total
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.models.arguments import read_label
from quantrecal.sample.labels import Labels, as_column
from quantrecal.sample.row_labels import RowLabels

#: A total has as many draws as make this many outcomes in all, within the limits below.
_OUTCOMES = 10_000_000
#: These put the chance beyond one end of a 90% interval within about 0.7 and 0.2 points of 5%.
_FEWEST_DRAWS, _MOST_DRAWS = 1000, 10_000


@dataclass(frozen=True)
class Joint:
    """The rows' own distributions, the copula that joins them, and their places in it."""

    dist: Distribution
    copula: Copula
    labels: RowLabels
    n_jobs: int | None

    def draws(self, count: int, rng: Seed) -> Array:
        """As (rows, count)."""
        checks.fits_in_memory("simulate()", len(self.dist) * count)
        return self._simulate(lambda outcomes: outcomes, len(self.dist), count, rng)

    def total(self, labels: Array, index: pd.Index) -> Total:
        """The sum of the rows with each of `labels`, which are places in `index`."""
        order = labels.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
        count = int(np.clip(_OUTCOMES // len(labels), _FEWEST_DRAWS, _MOST_DRAWS))
        checks.fits_in_memory("predict_total()", 3 * len(starts) * count)

        def sums(outcomes: Array) -> Array:
            return np.add.reduceat(outcomes[:, order], starts, axis=1)

        draws = self._simulate(sums, len(starts), count, rng=0)
        return Total.of_rows(self.dist, labels, draws, index)

    def _simulate(
        self, reduce: Callable[[Array], Array], width: int, count: int, rng: Seed
    ) -> Array:
        """`reduce` of each draw of all the rows, as (width, count)."""
        result = np.empty((width, count))

        def keep(block: slice, outcomes: Array) -> None:
            result[:, block] = reduce(outcomes).T

        self.copula.simulate(self.dist, self.labels, count, rng, keep, self.n_jobs)
        return result


def read_totals_labels(X: Table, by: Table) -> tuple[Array, pd.Index]:
    """Each row's place among the sorted labels of `predict_total`, and those labels."""
    rows = frames.count_rows(X)
    if by is None:
        return np.zeros(rows, np.intp), pd.Index(["total"])
    columns = [as_column("by", values, rows).rename(name) for name, values in _columns_of(X, by)]
    if not columns:
        raise InputError("by must have at least one column, but it has none.", argument="by")
    table = pd.concat([each.reset_index(drop=True) for each in columns], axis=1, ignore_index=True)
    grouped = table.groupby(list(table.columns), observed=True)
    index = grouped.size().index.set_names([each.name for each in columns])
    return grouped.ngroup().to_numpy(), index


def _columns_of(X: Table, by: Table) -> list[tuple[Hashable, Table]]:
    """The name and the values of each column that `by` gives or names."""
    if isinstance(by, str):
        return [(by, read_label("by", X, by))]
    if isinstance(by, list | tuple) and all(isinstance(each, str) for each in by):
        # A list of text is one label a row, unless its length or its words show it to be names.
        frame = frames.as_pandas(X)
        are_names = frame is not None and len(set(by) & set(frame.columns)) == len(by)
        if are_names or len(by) != frames.count_rows(X):
            return [(name, read_label("by", X, name)) for name in by]
    if (frame := frames.as_pandas(by)) is not None and not isinstance(by, pd.Series):
        return list(frame.items())
    return [(getattr(by, "name", None), by)]


def read_units(X: Table, columns: tuple[Hashable, ...]) -> Labels:
    """The groups that calibration detected by these columns. Without them each row is its own."""
    frame = frames.as_pandas(X)
    if frame is None or not set(columns) <= set(frame.columns):
        return Labels(np.arange(frames.count_rows(X)), ())
    grouped = frame.groupby(list(columns), observed=True, dropna=False, sort=False)
    return Labels(grouped.ngroup().to_numpy(), ())
