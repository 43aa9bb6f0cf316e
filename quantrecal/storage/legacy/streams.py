"""Streams of format 2, whose rows are replayed through today's filters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from quantrecal.corrections.online.rows import Rows
from quantrecal.corrections.online.state import ROW
from quantrecal.corrections.online.stream import Fit, Stream
from quantrecal.recalibration.online.refitting import next_refit
from quantrecal.recalibration.online.starting import empty_window

#: In a stored row's `lessons`: the log of the method's width, and its error in those widths.
_LOG_WIDTH, _ERROR = 1, 2


def _stream(
    window: dict[str, Any], has_cutoffs: bool, fit_times: Any, earlier_fits: Any, **old: Any
) -> Stream:
    rows = _rows(window["older"], has_cutoffs).followed_by(_rows(window["newer"], has_cutoffs))
    fits = tuple(
        Fit(float(time), old["refits_on_time"] and place > old["calibration_fit"], correction)
        for place, (time, correction) in enumerate(
            zip(fit_times, (*earlier_fits, None), strict=True)
        )
    )
    return Stream(
        empty_window(rows, bool(old["names"]), pivots_on_mean=False).holding(rows),
        old["names"],
        has_cutoffs,
        old.get("summary_rule", "quantiles"),
        has_unique_keys=len(np.unique(rows.keys())) == len(rows),
        batches=np.zeros(0, np.uint64),
        most_rows=old["most_rows"],
        seed=old["seed"],
        latent=old["latent"],
        fits=fits,
        refit_at=next_refit(old["fitted_rows"]),
    )


def _rows(history: dict[str, Any], has_cutoffs: bool) -> Rows:
    table = np.zeros(len(history["time"]), ROW)
    for name in ("time", "cutoff", "series", "centre"):
        table[name] = history[name]
    table["score"], table["weight"] = history["scores"], history["weights"]
    # The outcomes themselves were not stored, but only their scores.
    table["y"], table["log_spread"] = np.nan, np.log(history["spread"])
    lessons, was_forecast = history["lessons"], history["is_forecast"]
    shift = history["scores"] - lessons[:, _ERROR] * np.exp(lessons[:, _LOG_WIDTH])
    table["shift"], table["log_width"] = np.where(was_forecast, [shift, lessons[:, _LOG_WIDTH]], 0)
    # The horizon was stored as a last feature.
    return Rows(table, history["features"][:, :-1] if has_cutoffs else history["features"])


#: From the fields of each old kind of record to what takes its place.
MIGRATIONS: dict[str, Callable[..., Any]] = {
    "history/1": dict,
    "window/1": dict,
    "stream/1": _stream,
}
