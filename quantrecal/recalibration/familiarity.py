"""Record where the calibration rows lie, so that new rows can be compared with them."""

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.corrections.blend.inputs import BaseSummary, summary_rule
from quantrecal.corrections.familiarity import Familiarity, Ranges
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.encoding import Encoder
from quantrecal.sample.splits import evenly_spaced

#: The sample that stands for all the rows. A wide table's is smaller, and has this many values.
_ROWS, _FEWEST_ROWS, _VALUES = 1000, 100, 50_000
#: The unit of distance beyond an end is the span of this many of the most extreme distinct values.
#: So it is short where rows stop abruptly, and long where they thin out.
_EXTREMES = 10


def learn_familiarity(rows: ScoredSample) -> Familiarity:
    count = np.clip(_VALUES // (1 + rows.table.shape[1]), _FEWEST_ROWS, _ROWS)
    some, rule = evenly_spaced(len(rows), count), summary_rule(rows.dist)
    sampled = rows.table[rows.position[some]]
    # The order of the rows does not matter here, and a wide table is costly to copy.
    table = rows.table if len(rows) == len(rows.table) else rows.features
    features = learn_ranges(table, feature_of_columns(rows.encoder), sampled)
    centres = BaseSummary.by(rule, rows.dist[some]).centre[:, None]
    centre = learn_ranges(centres, np.zeros(1), centres)
    points = np.hstack([features.relative(sampled), centre.relative(centres)])
    return Familiarity(features, centre, rule, points.astype(np.float16))


def feature_of_columns(encoder: Encoder | None) -> Array:
    """For each encoded column, a code for the feature that it came from."""
    return pd.factorize(np.fromiter(encoder.sources, object))[0] if encoder else np.zeros(0)


def learn_ranges(table: Array, features: Array, sampled: Array | None = None) -> Ranges:
    """`features` has a code for each column. The units come from the `sampled` rows alone."""
    if sampled is None:
        sampled = table[evenly_spaced(len(table), _ROWS)]
    ends = np.array([np.fmin.reduce(table), np.fmax.reduce(table)])
    inner = np.array([_inner_value(sampled), -_inner_value(-sampled)])
    # A value that the sample missed, such as a rare flag, still has the whole range as its unit.
    units = np.where(abs(inner - ends) > 0, abs(inner - ends), ends[1] - ends[0])
    starts = np.flatnonzero(np.diff(features, prepend=-1))
    needs_level = np.diff(starts, append=len(features)) > 1
    if needs_level.any():
        has_level = np.logical_or.reduceat(~(table <= ends[0]), starts, axis=1)
        needs_level &= has_level.all(axis=0)
    return Ranges(ends, units, np.isnan(table).any(axis=0), starts, needs_level)


def _inner_value(table: Array) -> Array:
    """The greatest of each column's `_EXTREMES` least distinct values."""
    ordered = np.sort(table, axis=0)
    ranks = np.cumsum(np.diff(ordered, axis=0, prepend=ordered[:1]) > 0, axis=0)
    return np.fmax.reduce(np.where(ranks < _EXTREMES, ordered, np.nan))
