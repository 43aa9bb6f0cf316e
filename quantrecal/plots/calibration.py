"""Figures that sum over rows. Each shows all the table's forecasts together."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quantrecal.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REFERENCE: dict[str, Any] = {"color": style.GREY, "linewidth": 0.8, "zorder": 1}
_BAND: dict[str, Any] = {"color": style.BAND, "linewidth": 0, "zorder": 0}


def pit_histogram(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `left`, `right`, `density`, `band_low` and `band_high`."""
    ax = style.axes(ax, "PIT", "density")
    latest = _latest(table).iloc[0]
    ax.axhspan(latest["band_low"], latest["band_high"], **_BAND)
    ax.axhline(1, **_REFERENCE)
    _histograms(ax, table, "density")
    ax.set(xlim=(0, 1), ylim=(0, 1.1 * max(table["density"].max(), latest["band_high"], 1.4)))
    return style.legend(ax)


def calibration_curve(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `nominal`, `observed`, `band_low` and `band_high`."""
    ax = style.axes(ax, "predicted quantile", "outcomes at or below it")
    latest = _latest(table)
    ax.fill_between(latest["nominal"], latest["band_low"], latest["band_high"], **_BAND)
    ax.plot([0, 1], [0, 1], **_REFERENCE)
    for part, look in style.forecasts(table):
        ax.plot(part["nominal"], part["observed"], linewidth=1.6, **look)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    style.percent(ax.xaxis)
    style.percent(ax.yaxis)
    return style.legend(ax)


def coverage(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `along`, `bin`, `x`, `coverage`, `nominal`, `band_low` and `band_high`.

    Bins are drawn to scale if every one has an `x`, and otherwise side by side under their names.
    """
    latest = _latest(table)
    nominal = latest["nominal"].iloc[0]
    ax = style.axes(ax, latest["along"].iloc[0], f"coverage of {100 * nominal:.6g}% intervals")
    to_scale = len(latest) > 2 and latest["x"].notna().all()
    x = latest["x"].to_numpy() if to_scale else np.arange(len(latest))
    if to_scale:
        ax.fill_between(x, latest["band_low"], latest["band_high"], **_BAND)
    else:
        ax.bar(x, latest["band_high"] - latest["band_low"], 0.7, latest["band_low"], **_BAND)
        style.name_ticks(ax.xaxis, latest["bin"].tolist())
    ax.axhline(nominal, **_REFERENCE)
    for part, look in style.forecasts(table):
        marker = "s" if look["color"] == style.ORANGE else "o"
        line = (
            {"linewidth": 1.4, "markersize": 3.5}
            if to_scale
            else {"linestyle": "", "markersize": 5}
        )
        ax.plot(x, part["coverage"], marker=marker, clip_on=False, **line, **look)
    shown = table[["coverage", "band_low", "band_high"]].to_numpy()
    low, high = min(shown.min(), nominal - 0.04), max(shown.max(), nominal + 0.04)
    ax.set_ylim(max(0, low - 0.06 * (high - low)), min(1, high + 0.06 * (high - low)))
    style.percent(ax.yaxis)
    return style.legend(ax)


def log_scores(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `left`, `right` and `share`."""
    ax = style.axes(ax, "negative log-likelihood (lower is better)", "share of rows")
    _histograms(ax, table, "share")
    style.percent(ax.yaxis)
    return style.legend(ax)


def _histograms(ax: Axes, table: pd.DataFrame, height: str) -> None:
    for part, look in style.forecasts(table):
        edges = [*part["left"], part["right"].iloc[-1]]
        ax.stairs(part[height], edges, fill=True, alpha=0.08, color=look["color"])
        ax.stairs(part[height], edges, baseline=None, linewidth=1.6, zorder=2, **look)


def _latest(table: pd.DataFrame) -> pd.DataFrame:
    """The last forecast's rows. Its band is the one drawn, being the widest."""
    return table[table["forecast"] == table["forecast"].iloc[-1]]
