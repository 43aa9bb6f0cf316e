"""A stream's window as the rows from which the method and the copula are learned again."""

from dataclasses import replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.copula import Copula
from quantrecal.corrections.online.history import History
from quantrecal.corrections.online.state import ERROR, RESIDUAL
from quantrecal.corrections.online.stream import Stream, share_between_series
from quantrecal.recalibration.copula import fit_copula
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.encoding import Column, Encoder
from quantrecal.sample.labels import Labels
from quantrecal.sample.outcome import Outcome
from quantrecal.sample.precision import effective_size
from quantrecal.sample.row_labels import RowLabels

#: A block is this many times as long as forecasts overlap, so that few of them span two blocks.
_BLOCK_OVERLAPS = 6
#: With fewer blocks than this, a refit is judged forward in time as the first fit was.
_FEWEST_BLOCKS = 10


def with_column(encoder: Encoder | None, name: str) -> Encoder:
    encoder = encoder or Encoder((), named=False)
    return replace(encoder, columns=(*encoder.columns, Column(name, "number")))


def as_sample(history: History, is_panel: bool, encoder: Encoder | None) -> ScoredSample:
    """Rows of the window as calibration rows, with the stand-in for their base."""
    shuffled = history[history.keys.argsort(kind="stable")]
    order = shuffled.scores.argsort(kind="stable")
    rows = shuffled[order]
    return ScoredSample(
        outcome=Outcome.exactly(rows.centre + rows.spread * rows.scores),
        weights=rows.weights,
        position=order,
        labels=RowLabels(Labels(rows.series, ()) if is_panel else None, rows.time),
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


def for_refit(rows: ScoredSample, stream: Stream) -> ScoredSample:
    """`rows` without their order, so that every fold learns from the window's end too.

    That fit is sharper and too sure of itself, and the filters mend the latter. Rows that share
    their surprises stay in one fold: those of one time, or of a block of overlapping forecasts.
    """
    time, overlap = np.asarray(rows.time), stream.window.horizons[-1] - 1
    if overlap:
        time = (time - time.min()) // (_BLOCK_OVERLAPS * overlap * stream.window.step)
    distinct, blocks = np.unique(time, return_inverse=True)
    if len(distinct) < _FEWEST_BLOCKS:
        return rows
    groups = Labels(blocks, ()) if len(distinct) < len(rows) else None
    return rows.relabelled(time=None, groups=groups)


def stream_copula(stream: Stream) -> Copula | None:
    """How the errors of the stream's own forecasts depend on each other, if it has made any."""
    window = stream.window.rows()
    rows = window[window.is_forecast]
    if len(rows) == 0:
        return None
    series, level_error = None, 0.0
    names: tuple[str, ...] = ()
    if stream.names:
        # Series are numbered as they came in, which depends on the batches. Their names do not.
        places = np.argsort(stream.names).argsort()
        present, series = np.unique(places[rows.series], return_inverse=True)
        names = tuple(np.sort(stream.names)[present].tolist())
    # Without cutoffs each forecast was one step ahead, but a total's rows lie further ahead. They
    # get little of the shift, and so the start's errors stand for theirs.
    errors = rows.lessons[:, RESIDUAL if stream.has_cutoffs else ERROR].astype(float)
    if series is not None and not stream.has_cutoffs:
        errors, level_error = _within_series(errors, series, rows)
    cutoff = rows.cutoff if stream.has_cutoffs else None
    size = effective_size(window.weights)
    copula = fit_copula(errors, rows.weights, series, rows.time, stream.latent, size, cutoff, names)
    return copula.with_group_effect(level_error)


def _within_series(errors: Array, series: Array, rows: History) -> tuple[Array, float]:
    """The errors without their series' lasting level and size, which the filters know.

    The second value is the share of the variance that is due to that level being estimated.
    """
    counts, level_error = np.bincount(series), 0.0
    if between := share_between_series(rows):
        errors = errors - (np.bincount(series, errors) / counts)[series]
        level_error = float(between / (1 + counts.mean() * between))
    # As in the filters, the size of a short series is drawn towards 1 on a log scale.
    sizes = (np.bincount(series, abs(errors)) / counts) ** (counts / (counts + 1))
    return errors / np.where(sizes > 0, sizes, 1)[series], level_error
