"""Rows whose series, cutoff and time a stream has had before."""

from dataclasses import replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.fitted import Fitted
from quantrecal.corrections.online.rows import Rows, hash_rows, places_among
from quantrecal.corrections.online.stream import Stream
from quantrecal.recalibration.online.refitting import Method, stream_of, with_copula, with_fit


def known_rows(stream: Stream, rows: Rows) -> Array:
    """A mask of the rows that replace one of the window's."""
    earliest = rows.time.min()
    if not stream.has_unique_keys or earliest > stream.window.last_time:
        return np.zeros(len(rows), dtype=bool)
    known = stream.window.rows(since=earliest)
    return np.isin(rows.keys(), known[known.time >= earliest].keys())


def last_copies(stream: Stream, rows: Rows) -> Array:
    """A mask of the rows that no later row of the same batch replaces."""
    if not stream.has_unique_keys or len(rows) == 1:
        return np.ones(len(rows), dtype=bool)
    keys = rows.keys()
    return places_among(keys, keys) == np.arange(len(rows))


def revised(fitted: Fitted, method: Method, new: Rows) -> Fitted:
    """With the `new` rows in place of those with their keys, as if they had always been there."""
    stream = stream_of(fitted)
    rows = stream.window.rows()
    places = places_among(new.keys(), rows.keys())
    old = rows[places]
    has_new_y = new.table["y"] != old.table["y"]
    is_changed = has_new_y | (new.fingerprints(stream.names) != old.fingerprints(stream.names))
    if not is_changed.any():
        return fitted
    table, features = _with_outcomes_of(new[has_new_y], rows, stream), rows.features.copy()
    # The rows that came are more exact than what `_with_outcomes_of` can make of them.
    is_taken = is_changed | (table["y"][places] != new.table["y"])
    table[places[is_taken]] = new.having(weight=old.table["weight"]).table[is_taken]
    features[places[is_taken]] = new.features[is_taken]
    rows = Rows(table, features)
    fitted = replace(fitted, stream=replace(stream, window=stream.window.holding(rows)))
    if not stream.fits or new.time[is_changed].min() > stream.fits[-1].time:
        return fitted

    # The method has learned from a wrong row, so it learns again and forecasts the later rows anew.
    fitted = with_fit(fitted, method, stream.fits[-1])
    stream = replace(stream_of(fitted), refit_at=stream.refit_at)
    is_later = rows.cutoff >= stream.fits[-1].time
    later = stream.with_method(rows[is_later], fitted.correction, method.n_jobs)
    window = stream.window.holding(rows[~is_later].followed_by(later))
    return with_copula(replace(fitted, stream=replace(stream, window=window)))


def _with_outcomes_of(new: Rows, rows: Rows, stream: Stream) -> Array:
    """The table of `rows`, in which each of the `new` outcomes holds for all of its cutoffs.

    The bases of the other cutoffs are no longer at hand, so their scores follow from the new row's
    by the bases' centres and spreads. That is exact for a normal.
    """
    table = rows.table.copy()
    places = places_among(hash_rows(rows.series, rows.time), hash_rows(new.series, new.time))
    others = np.flatnonzero((places >= 0) & (rows.cutoff >= stream.window.start.time))
    source, target = new[places[others]], rows[others]
    error = source.table["centre"] - target.table["centre"] + source.spread * source.table["score"]
    table["y"][others], table["score"][others] = source.table["y"], error / target.spread
    return table
