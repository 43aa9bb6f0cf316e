"""Start a stream from the calibration rows, or start it again for a retrained base."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.corrections.base import NewRows
from quantrecal.corrections.blend.inputs import summary_rule
from quantrecal.corrections.fitted import Fitted
from quantrecal.corrections.online.calendar import Calendar
from quantrecal.corrections.online.rows import Rows, predicts_mean, read_rows
from quantrecal.corrections.online.state import (
    LOG_HORIZON,
    LOG_LEVEL,
    LOG_SPREAD,
    LOG_WIDTH,
    ROW,
    TERMS,
    Settings,
)
from quantrecal.corrections.online.stream import Fit, Stream
from quantrecal.corrections.online.window import Checkpoint, Window, blank_sums
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table
from quantrecal.recalibration.copula import latent_table
from quantrecal.recalibration.online.outcomes import noting_batch, require_near, with_scores
from quantrecal.recalibration.online.refitting import (
    FEWEST_ROWS,
    Method,
    stream_of,
    with_copula,
    with_first_fit,
    with_fit,
)
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.splits import evenly_spaced

#: The window holds this many rows, or as many as calibration had.
_WINDOW_ROWS = 20_000
#: The errors of all the steps ahead of one cutoff are worth about this many independent ones.
_OUTCOMES_IN_A_SPAN = 3
#: Until the data say otherwise, errors grow as this power of the horizon, as a random walk's do.
_PRIOR_GROWTH = 0.5
#: The variance of the log of a normal's sd from n values is half of 1 / n. That of errors which add
#: up over several steps is larger.
_SCALE_VARIANCE, _SCALE_VARIANCE_AHEAD = 0.5, 1.25
#: A time is huge if it has this many times the usual time's rows.
_HUGE_TIME = 10
#: The central share of the calibration's times, from which no other may be absurdly far.
_BULK = (0.05, 0.95)


def start_stream(fitted: Fitted, sample: ScoredSample, method: Method, seed: int) -> Fitted:
    """`fitted` with a stream whose window holds the calibration rows, and the method's fit to them.

    The filters must learn what the method's forecasts are worth going forward. So it is first
    fitted to the earlier half of the rows, and forecasts the later half.
    """
    # A stream forecasts its own calibration rows from their past, so it need not know them all.
    seen = fitted.seen[evenly_spaced(len(fitted.seen), _WINDOW_ROWS)]
    sample = sample[sample.position.argsort()]
    dist, labels, y = sample.dist, sample.labels, sample.y
    series, names = labels.groups or (np.zeros(len(y), int), ())
    rule = summary_rule(dist)
    rows = read_rows(dist, NewRows(sample.features, labels), series, rule)
    rows = rows.having(y=y, weight=sample.weights / sample.weights.mean())
    window = empty_window(rows, bool(names), predicts_mean(dist))
    first, last = np.quantile(rows.time, _BULK, method="nearest")
    require_near(rows.time, first, last, window.calendar.step)
    first = np.quantile(rows.cutoff, _BULK[0], method="nearest")
    require_near(rows.cutoff.clip(max=last), first, last, window.calendar.step, "cutoff")
    stream = Stream(
        window,
        names,
        has_cutoffs=labels.cutoff is not None,
        summary_rule=rule,
        has_unique_keys=len(np.unique(rows.keys())) == len(rows),
        batches=np.zeros(0, np.uint64),
        most_rows=max(len(rows), _WINDOW_ROWS),
        seed=seed,
        latent=latent_table(sample, fitted.correction),
    )
    fitted = replace(fitted, stream=noting_batch(stream, rows), seen=seen)

    half = float(np.quantile(rows.cutoff, 0.5, method="higher"))
    fitted = _adding(fitted, method, rows, dist, np.flatnonzero(rows.time <= half))
    fitted = with_first_fit(fitted, method, half)
    fitted = _adding(fitted, method, rows, dist, np.flatnonzero(rows.time > half))
    return with_copula(with_fit(fitted, method, Fit(float(rows.time.max()), uses_time=False)))


def _adding(fitted: Fitted, method: Method, rows: Rows, dist: Distribution, part: Array) -> Fitted:
    if len(part) == 0:
        return fitted
    stream, rows = stream_of(fitted), rows[part]
    if stream.fits:
        rows = stream.with_method(rows, fitted.correction, method.n_jobs)
    rows = with_scores(rows, dist[part], rows.table["y"], stream)
    return replace(fitted, stream=replace(stream, window=stream.window.adding(rows)))


def empty_window(rows: Rows, is_panel: bool, pivots_on_mean: bool) -> Window:
    """A window that suits rows like these. Their outcomes bear only on unseen horizons."""
    calendar = Calendar.learn(rows.time, rows.cutoff)
    horizons = calendar.horizons(rows.time, rows.cutoff)
    span, log_horizon, log_spread = float(horizons.max()), np.log(horizons), np.log(rows.spread)

    ranges = np.tile([[0], [-np.inf], [np.inf]], TERMS)
    ranges[0, LOG_HORIZON] = log_horizon.mean()
    levels = abs(rows.table["centre"])
    log_level = np.log(levels[levels > 0]) if levels.any() else np.zeros(1)
    for term, values in ((LOG_LEVEL, log_level), (LOG_SPREAD, log_spread)):
        # A slope is trusted only a little beyond the range from which it was learned.
        ranges[:, term] = values.mean(), values.min() - 1, values.max() + 1

    # The method validates itself soundly one step ahead, but not on overlapping errors.
    trust = float(span == 1)
    prior = np.zeros(TERMS)
    prior[LOG_WIDTH] = trust
    if np.ptp(horizons) > 0:
        own_growth = np.cov(log_horizon, log_spread)[0, 1] / log_horizon.var(ddof=1)
        prior[LOG_HORIZON] = max(_PRIOR_GROWTH - own_growth, 0)
    elif (np.diff(log_spread[rows.table["centre"].argsort()]) >= 0).all():
        # The base's spread follows from its centre, and so will not grow with the horizon.
        prior[LOG_HORIZON] = 0 if _surprises_pass(rows) else _PRIOR_GROWTH
    tempo = min(_OUTCOMES_IN_A_SPAN / span, 1.0)
    usual_rows = np.median(np.unique(rows.time, return_counts=True)[1])
    settings = Settings(
        tempo=tempo,
        prior_errors=float(is_panel),
        trust_in_method=trust,
        scale_variance=_SCALE_VARIANCE_AHEAD if span > 1 else _SCALE_VARIANCE,
        largest_time=float(_HUGE_TIME * usual_rows),
        pivots_on_mean=pivots_on_mean,
        term_ranges=ranges,
    )
    start = Checkpoint.empty(prior, blank_sums(1))
    return Window(settings._asdict(), calendar, span, start, rows[:0], -np.inf, rows[:0])


def _surprises_pass(rows: Rows) -> bool:
    """Whether an error at a row's cutoff is shown not to carry into that row's outcome.

    The share that carries is the impulse response, by a local projection (Jordà, 2005). It is 1 in
    a random walk. Errors do not add up over the horizon if it is 0.
    """
    table = pd.DataFrame({name: rows.table[name] for name in ("series", "time", "cutoff", "y")})
    earlier = table.assign(cutoff=rows.time, centre=rows.table["centre"], spread=rows.spread)
    keys = ["series", "cutoff"]
    pairs = table.merge(earlier.drop_duplicates(keys), on=keys, suffixes=("", "_before"))
    before, after = (
        ((pairs[name] - pairs["centre"]) / pairs["spread"]).to_numpy() for name in ("y_before", "y")
    )
    if len(pairs) < FEWEST_ROWS or not np.isfinite([before, after]).all() or np.ptp(before) == 0:
        return False
    before, after = before - before.mean(), after - after.mean()
    carried = before @ after / (before @ before)
    # This is two of White's standard errors.
    margin = 2 * np.linalg.norm(before * (after - carried * before)) / (before @ before)
    return bool(carried < margin and carried + margin < 1 / 2)


def restarted(fitted: Fitted, features: Table) -> Fitted:
    """A stream without rows or fits for a new base, some of whose rows have these `features`.

    It expects errors as large as the old base's own were, by series and by horizon, with any bias.
    """
    from quantrecal.corrections.online import filters  # Numba is slow to import.

    stream = stream_of(fitted)
    window, latest = stream.window, stream.window.latest
    prior, sizes = filters.usual_sizes(window.settings, latest.shared.copy(), latest.sums.copy())
    sums = blank_sums(len(sizes))
    sums["prior_size"], sums["last_time"] = sizes, latest.sums["last_time"]
    encoder, columns = None if features is None else fitted.encoder, 0
    try:
        columns = encoder.encode(features, allow_missing=True).shape[1] if encoder else 0
    except (TypeError, ValueError):  # The new base has other features, whose levels are unknown.
        encoder = None
    # The old sizes are worth a few outcomes of the new base.
    evidence = window.settings.prior_sizes
    no_rows, start = (
        Rows(np.zeros(0, ROW), np.empty((0, columns))),
        Checkpoint.empty(prior, sums, evidence),
    )
    window = replace(window, start=start, older=no_rows, middle_time=-np.inf, newer=no_rows)
    stream = replace(
        stream, window=window, batches=stream.batches[:0], fits=(), refit_at=FEWEST_ROWS
    )
    if encoder is not fitted.encoder:
        fitted = replace(fitted, encoder=None, familiarity=None)
    return replace(fitted, stream=stream, rows=0, seen=fitted.seen[:0], steps=(), findings=())
