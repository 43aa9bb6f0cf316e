"""Check new outcomes, and turn them into normal scores, whatever batches they come in."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.corrections.online.rows import Rows, hash_rows
from quantrecal.corrections.online.stream import Stream
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.errors import InputError, Row
from quantrecal.recalibration.scoring import LAST_SCORE

#: Scores beyond this are all alike to a filter, and would defeat a refit.
_LARGEST_SCORE = 1e9
#: An outcome beyond the base's support counts as lying at this normal score, or on the bound.
_OUTLIER_SCORE = 4.0
#: Where keys repeat, a smaller batch may well equal an earlier one by chance.
_SMALLEST_REPEAT = 10
#: A time is absurd if it follows a gap of this many steps, and this many times the span before it.
#: A gap between dates, which come as seconds since 1970, must also be longer than a year.
_FAR_STEPS, _FAR_SPANS, _YEAR = 500, 5, 366 * 86_400


def within_support(dist: Distribution, y: Array, is_outlier: Array) -> Array:
    """y, with each outlier moved to the nearest value that the base finds plausible."""
    if not is_outlier.any():
        return y
    moved = y.clip(*dist.from_scores(np.array([[-_OUTLIER_SCORE], [_OUTLIER_SCORE]])))
    return np.where(is_outlier, moved.round() if dist.is_count else moved, y)


def with_scores(rows: Rows, dist: Distribution, y: Array, stream: Stream) -> Rows:
    """With the normal scores of y. Within an atom they are drawn as the method forecast them."""
    scores = dist.to_scores(y)
    if dist.has_atoms:
        below, shift = dist.to_scores_below(y), rows.table["shift"]
        width = np.exp(rows.table["log_width"])
        draws = _uniform_draws(_outcome_hashes(rows, stream), stream.seed)
        drawn = score_between((below - shift) / width, (scores - shift) / width, draws)
        scores = np.where(below < scores, shift + width * drawn, scores)
    if np.isnan(scores).any():
        raise ValueError(f"The cdf of dist is NaN at y on {np.isnan(scores).sum()} rows.")
    finite = np.where(np.isinf(scores), np.sign(scores) * LAST_SCORE, scores)
    return rows.having(score=finite.clip(-_LARGEST_SCORE, _LARGEST_SCORE))


def _outcome_hashes(rows: Rows, stream: Stream) -> Array:
    return rows.fingerprints(stream.names) ^ hash_rows(rows.table["y"])


def _uniform_draws(keys: Array, seed: int) -> Array:
    """One for each row, which follows from the row alone. Identical rows get different ones."""
    order = keys.argsort(kind="stable")
    copy = np.empty(len(keys), np.uint64)
    copy[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    bits = pd.util.hash_array(pd.util.hash_array(keys + copy) + np.uint64(seed))
    return ((bits >> np.uint64(12)) + 0.5) / 2**52


def noting_batch(stream: Stream, rows: Rows) -> Stream:
    """Remember a batch of a stream whose keys repeat, and refuse one that it has had before."""
    if stream.has_unique_keys or len(rows) < _SMALLEST_REPEAT:
        return stream
    batch = _outcome_hashes(rows, stream).sum()
    if batch in stream.batches:
        raise InputError(
            f"y repeats a whole batch of {len(rows):,} outcomes that the model already has. "
            "Give each outcome once.",
            argument="y",
        )
    kept = stream.batches[-(stream.most_rows // _SMALLEST_REPEAT) :]
    return replace(stream, batches=np.append(kept, batch))


def require_near(time: Array, first: float, last: float, step: float, name: str = "time") -> None:
    """Refuse times that are absurdly far from those between `first` and `last`, and each other."""
    least_gap = max(_FAR_STEPS * step, _YEAR if last > _YEAR else 0)
    # Times before the first are checked as those after the last are, in a mirror.
    for times, start, end in ((time, first, last), (-time, -last, -first)):
        if times.max() <= end + least_gap:
            continue
        chain = np.append(end, np.unique(times[times > end]))
        gaps = np.diff(chain)
        is_far = gaps > np.maximum(least_gap, _FAR_SPANS * (chain[:-1] - start))
        if is_far.any():
            far = np.flatnonzero(times > chain[is_far.argmax()])
            raise InputError(
                f"{name} is absurdly far from the other times in row ",
                Row(int(far[0])),
                f" ({len(far):,} such rows): by about {gaps[is_far][0] / step:,.0f} steps. Check "
                "it for a typing error or another unit. After so long a pause, calibrate afresh.",
                argument=name,
                count=len(far),
            )
