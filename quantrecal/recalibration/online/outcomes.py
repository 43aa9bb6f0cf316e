"""Turn new outcomes into rows of a stream's window, whatever batches they come in."""

import zlib
from collections import Counter

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.corrections.online.history import History, Queries
from quantrecal.corrections.online.state import Settings
from quantrecal.corrections.online.window import Window
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.errors import InputError, Row
from quantrecal.recalibration.scoring import LAST_SCORE

#: Scores beyond this are all alike to a filter, and would defeat a refit.
_WILDEST_SCORE = 1e6


def row_hashes(queries: Queries, y: Array, names: tuple[str, ...]) -> Array:
    """One number for all that was given of each row."""
    series = queries.series
    if names:
        # A series' number depends on the batches, and its name does not.
        present, places = np.unique(series, return_inverse=True)
        series = np.array([zlib.crc32(names[code].encode()) for code in present])[places]
    # Single precision hides the rounding by which a model's output varies with its batch.
    described = np.column_stack([queries.features, queries.centre]).clip(-1e30, 1e30)
    table = np.column_stack([queries.time, queries.cutoff, series, y, described.astype(np.float32)])
    # Equal values need equal bits, so every NaN becomes one number, and adding 0 turns −0 into 0.
    table = np.where(np.isnan(table), np.pi, table + 0.0)
    hashes = pd.util.hash_array(table.ravel()).reshape(table.shape)
    return hashes @ np.arange(1, 2 * table.shape[1], 2, dtype=np.uint64)


def refuse_repeats(window: Window, time: Array, keys: Array) -> None:
    """Refuse a time whose new rows are all known, or whose known rows all come again."""
    if time.min() > window.newer.time[-1]:
        return
    recent = window.rows(since=time.min())
    for moment in np.unique(time[np.isin(keys, recent.keys)]):
        rows = np.flatnonzero(time == moment)
        new, old = Counter(keys[rows]), Counter(recent.keys[recent.time == moment])
        if new <= old or old <= new:
            raise InputError(
                "y repeats outcomes that the model already has, starting with those at the time "
                "of row ",
                Row(int(rows[0])),
                ". Give each outcome once.",
                argument="y",
            )


def _uniform_draws(keys: Array, seed: int) -> Array:
    """One for each row, which follows from the row alone. Identical rows get different ones."""
    order = keys.argsort(kind="stable")
    copy = np.empty(len(keys), np.uint64)
    copy[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    bits = pd.util.hash_array(pd.util.hash_array(keys + copy) + np.uint64(seed))
    return ((bits >> np.uint64(12)) + 0.5) / 2**52


def outcome_scores(
    dist: Distribution, y: Array, starts: Array, levels: Array, keys: Array, seed: int
) -> Array:
    """Normal scores under the base. Within an atom they are drawn as the method forecast them."""
    scores = dist.to_scores(y)
    if dist.has_atoms:
        start, below = Warped(dist, levels, starts.T), dist.to_scores_below(y)
        low, high = start.warp(below)[0], start.warp(scores)[0]
        drawn = start.unwarp(score_between(low, high, _uniform_draws(keys, seed)))
        scores = np.where(below < scores, drawn, scores)
    if np.isnan(scores).any():
        raise ValueError(f"The cdf of dist is NaN at y on {np.isnan(scores).sum()} rows.")
    finite = np.where(np.isinf(scores), np.sign(scores) * LAST_SCORE, scores)
    return finite.clip(-_WILDEST_SCORE, _WILDEST_SCORE)


def as_history(queries: Queries, scores: Array, keys: Array, settings: Settings) -> History:
    """Rows of average weight that have yet to be forecast."""
    return History(
        **vars(queries),
        scores=scores,
        weights=np.ones(len(keys)),
        keys=keys,
        is_forecast=np.ones(len(keys), dtype=bool),
        lessons=settings.blank_lessons(len(keys)),
    )
