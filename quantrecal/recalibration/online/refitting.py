"""A stream's window as the rows from which the method and the copula are learned again."""

from dataclasses import replace

import numpy as np

from quantrecal.corrections.copula import Copula, forecast_paths
from quantrecal.corrections.online.history import History
from quantrecal.corrections.online.state import RESIDUAL, STALE_RESIDUAL
from quantrecal.corrections.online.stream import Stream
from quantrecal.recalibration.copula import fit_copula
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.encoding import Column, Encoder
from quantrecal.sample.precision import effective_size


def with_column(encoder: Encoder | None, name: str) -> Encoder:
    encoder = encoder or Encoder((), named=False)
    return replace(encoder, columns=(*encoder.columns, Column(name, "number")))


def as_sample(history: History, is_panel: bool, encoder: Encoder | None) -> ScoredSample:
    """Rows of the window as calibration rows, with the stand-in for their base."""
    shuffled = history[history.keys.argsort(kind="stable")]
    order = shuffled.scores.argsort(kind="stable")
    rows = shuffled[order]
    return ScoredSample(
        y=rows.centre + rows.spread * rows.scores,
        weights=rows.weights,
        position=order,
        groups=rows.series if is_panel else None,
        time=rows.time,
        table=shuffled.features,
        encoder=encoder,
        dist=rows.stand_in,
        scores=rows.scores,
    )


def window_sample(stream: Stream, encoder: Encoder | None) -> ScoredSample:
    """The whole window, whose features `encoder` gave."""
    history = stream.window.rows()
    if stream.has_cutoffs:
        encoder = with_column(encoder, "horizon")
    if stream.refits_on_time:
        history = replace(history, features=np.column_stack([history.features, history.time]))
        encoder = with_column(encoder, "time")
    return as_sample(history, bool(stream.names), encoder)


def out_of_time(rows: ScoredSample) -> ScoredSample:
    """`rows` for a refit, in which every fold learns from the whole window, its end included.

    That fit is sharper and too sure of itself, and the filters mend the latter. The rows of one
    time share their surprises, and so stay in one fold.
    """
    distinct, times = np.unique(np.asarray(rows.time), return_inverse=True)
    return replace(rows, time=None, groups=times if len(distinct) < len(rows) else None)


def stream_copula(stream: Stream) -> Copula | None:
    """How the errors of the stream's own forecasts depend on each other, if it has made any.

    Without cutoffs, each was made one step ahead, but a total's rows lie several steps ahead. The
    errors of a stale forecast, which lacks the faster filters, then stand for theirs.
    """
    window = stream.window.rows()
    rows = window[window.is_forecast]
    if len(rows) == 0:
        return None
    series = None
    if stream.names:
        # Series are numbered as they came in, which depends on the batches. Their names do not.
        places = np.argsort(stream.names).argsort()
        series = np.unique(places[rows.series], return_inverse=True)[1]
    return fit_copula(
        scores=rows.lessons[:, RESIDUAL if stream.has_cutoffs else STALE_RESIDUAL].astype(float),
        weights=rows.weights,
        groups=forecast_paths(series, rows.cutoff if stream.has_cutoffs else None),
        time=rows.time,
        latent=stream.latent,
        size=effective_size(window.weights),
    )
