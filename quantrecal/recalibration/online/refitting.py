"""Fit the method and the copula to a stream's window."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.fitted import Fitted
from quantrecal.corrections.online.rows import Rows
from quantrecal.corrections.online.state import LASTING, LATEST
from quantrecal.corrections.online.stream import Fit, Stream
from quantrecal.recalibration.copula import fit_copula
from quantrecal.recalibration.familiarity import learn_familiarity
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.encoding import Column, Encoder
from quantrecal.sample.labels import Labels
from quantrecal.sample.outcome import Outcome
from quantrecal.sample.precision import effective_size
from quantrecal.sample.row_labels import RowLabels

#: The method is refitted when the window has grown by this factor: four times as it doubles.
_GROWTH = 1.19
#: Until then the filters work alone. A fit to fewer rows would mislead them about later fits.
FEWEST_ROWS = 20
#: With fewer times than this, a refit is validated forward in time, as the first fit is.
_FEWEST_TIMES = 10
#: This many of the latest rows tell how the widths of two fits differ on average.
_PROBES = 400
#: A forecast of this maturity knew nine outcomes of its series.
_MATURE = 0.9
#: Rows that are several steps ahead are so alike that a sample of this many tells as much as all.
_MOST_ROWS_AHEAD = 20_000


class Method(NamedTuple):
    """What a stream needs of its recalibrator."""

    #: Gives the fitted state with the method learned afresh from these rows, under this seed.
    learn: Callable[[Fitted, ScoredSample, int], Fitted]
    #: Whether refits get the time as a feature, which suits a method that weighs its features.
    refits_on_time: bool
    n_jobs: int | None


def stream_of(fitted: Fitted) -> Stream:
    return cast(Stream, fitted.stream)


def next_refit(rows: int) -> int:
    """How many rows the window will have at the refit that follows one to this many."""
    return math.ceil(_GROWTH * rows)


def with_fit(fitted: Fitted, method: Method, fit: Fit) -> Fitted:
    """With the method fitted to the rows up to `fit.time`, in place of any fit from then on."""
    stream = stream_of(fitted)
    window = stream.window.rows()
    rows = window[window.time <= fit.time]
    learned = method.learn(fitted, _as_sample(rows, stream, fitted.encoder, fit), stream.seed)
    earlier = [each for each in stream.fits if each.time < fit.time]
    shelved = [replace(each, correction=each.correction or fitted.correction) for each in earlier]

    def mean_log_width(each: Fit) -> float:
        widths = stream.by_fit(rows[-_PROBES:], each, learned.correction, method.n_jobs)[1]
        return float(widths.mean())

    # The filters have learned their scale on the fit before, or else on the base's own errors.
    # Only what a first fit gains on those may narrow the forecast at once.
    own = mean_log_width(fit)
    if shelved:
        wanted = mean_log_width(shelved[-1])
    else:
        wanted = own - math.log(max(_robust_sd(rows.table["score"]), math.exp(own)))
    fit = replace(fit, log_stretch=fit.log_stretch + wanted - own)
    stream = replace(stream, fits=(*shelved, fit), refit_at=next_refit(len(window)))
    return replace(learned, rows=len(rows), stream=stream)


def with_familiarity(fitted: Fitted) -> Fitted:
    """With the window's rows as those that count as familiar."""
    stream = stream_of(fitted)
    rows, as_given = stream.window.rows(), replace(stream, has_cutoffs=False)
    sample = _as_sample(rows, as_given, fitted.encoder, Fit(np.inf, uses_time=False))
    return replace(fitted, familiarity=learn_familiarity(sample))


def _robust_sd(scores: Array) -> float:
    """That of a normal with the same mean absolute deviation."""
    return float(abs(scores - np.median(scores)).mean() * math.sqrt(math.pi / 2))


def with_first_fit(fitted: Fitted, method: Method, time: float) -> Fitted:
    """`with_fit` for a stream that has none, unless the rows up to `time` are too few for it."""
    stream = stream_of(fitted)
    times = stream.window.rows().time
    known = times[times <= time]
    if len(known) >= FEWEST_ROWS and known[0] < known[-1]:
        try:
            return with_fit(fitted, method, Fit(time, uses_time=False))
        except ValueError:  # The method's options may ask for more rows, such as neighbours.
            pass
    return replace(fitted, stream=replace(stream, refit_at=next_refit(len(times))))


def _as_sample(rows: Rows, stream: Stream, encoder: Encoder | None, fit: Fit) -> ScoredSample:
    """Rows of the window as calibration rows, with the stand-in for their base."""
    # The rows' hashes shuffle them in a way that does not depend on their batches.
    shuffle = rows.fingerprints(stream.names).argsort(kind="stable")
    rows = rows[shuffle[:_MOST_ROWS_AHEAD] if stream.window.span > 1 else shuffle]
    table = stream.method_features(rows, rows.time if fit.uses_time else None)
    if added := ["horizon"] * stream.has_cutoffs + ["time"] * fit.uses_time:
        encoder = encoder or Encoder((), named=False)
        columns = (*encoder.columns, *(Column(name, "number") for name in added))
        encoder = replace(encoder, columns=columns)
    order = rows.table["score"].argsort(kind="stable")
    rows = rows[order]
    scores = rows.table["score"].astype(float)
    return ScoredSample(
        outcome=Outcome.exactly(rows.table["centre"] + rows.spread * scores),
        weights=rows.table["weight"].astype(float),
        labels=_labels(rows, stream, fit),
        position=order,
        table=table,
        encoder=encoder,
        dist=rows.stand_in,
        scores=scores,
    )


def _labels(rows: Rows, stream: Stream, fit: Fit) -> RowLabels:
    """A fit that uses the time is validated on whole times at random, rather than forward.

    Every fold then learns from the window's end too. That fit is sharper and too sure of itself,
    and the filters mend the latter.
    """
    times, codes = np.unique(rows.time, return_inverse=True)
    if fit.uses_time and len(times) >= _FEWEST_TIMES:
        return RowLabels(groups=Labels(codes, ()) if len(times) < len(rows) else None)
    return RowLabels(groups=_series(rows, stream), time=codes.astype(float))


def _series(rows: Rows, stream: Stream) -> Labels | None:
    """Numbered by name, since their places in the stream depend on the batches."""
    if not stream.names:
        return None
    present, codes = np.unique(np.argsort(stream.names).argsort()[rows.series], return_inverse=True)
    return Labels(codes, tuple(np.sort(stream.names)[present].tolist()))


def with_copula(fitted: Fitted) -> Fitted:
    """With the dependence between the errors of the stream's own forward forecasts."""
    stream = stream_of(fitted)
    window, rows = stream.window, stream.window.rows()
    forecasts = window.replay(window.start, rows, np.inf).forecasts
    # A series' first forecasts knew little of its level and size, so later ones are preferred.
    is_used = forecasts["maturity"] >= min(_MATURE, np.median(forecasts["maturity"]))
    rows, forecasts = rows[is_used], forecasts[is_used]
    # Without cutoffs each forecast was one step ahead, but a total's rows lie further ahead. They
    # get little of the recent errors' shift, so the errors before that shift stand for theirs.
    shifts = forecasts["mixed_shift"][:, LATEST if stream.has_cutoffs else LASTING]
    scores, scales = rows.table["score"].astype(float), forecasts["usual"][:, LASTING]
    errors = (scores - shifts) / scales

    series, weights = _series(rows, stream), rows.table["weight"].astype(float)
    codes, names = series or (None, ())
    cutoff, size = rows.cutoff if stream.has_cutoffs else None, effective_size(weights)
    copula = fit_copula(errors, weights, codes, rows.time, stream.latent, size, cutoff, names)
    between = 0.0 if series is None else _share_between(errors, scores / scales)
    # All of a series' later rows share the error with which its level is estimated.
    level_error = between / (1 + between * len(rows) / max(len(stream.names), 1))
    copula = copula if stream.has_cutoffs else copula.with_group_effect(level_error)
    return replace(fitted, copula=copula, stream=replace(stream, between_series=between))


def _share_between(errors: Array, uncorrected: Array) -> float:
    """The share of the variance that knowing each series' level has removed."""
    within, overall = abs(errors).mean() ** 2, abs(uncorrected - uncorrected.mean()).mean() ** 2
    return float(1 - within / overall) if overall > within else 0.0
