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
    """From the columns `along`, `bin`, `x`, `coverage`, `nominal`, `band_low` and `band_high`."""
    nominal = table["nominal"].iloc[0]
    ax = _along(table, ax, "coverage", f"coverage of {100 * nominal:.6g}% intervals", nominal)
    low, high = ax.get_ylim()
    ax.set_ylim(max(0, min(low, nominal - 0.04)), min(1, max(high, nominal + 0.04)))
    style.percent(ax.yaxis)
    return ax


def bias(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `along`, `bin`, `x`, `bias`, `band_low` and `band_high`."""
    return _along(table, ax, "bias", "outcome − forecast, in sd", 0)


def log_scores(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `left`, `right` and `share`."""
    ax = style.axes(ax, "negative log-likelihood (lower is better)", "share of rows")
    _histograms(ax, table, "share")
    ax.set_ylim(bottom=0)
    style.percent(ax.yaxis)
    return style.legend(ax)


def _along(table: pd.DataFrame, ax: Axes | None, height: str, label: str, ideal: float) -> Axes:
    """Bins with an `x` are joined and drawn to scale. Others stand apart, under their names."""
    latest = _latest(table)
    ax = style.axes(ax, latest["along"].iloc[0], label)
    has_dates = latest["x"].dtype.kind == "M"
    if has_dates:
        latest = latest.assign(x=style.from_extra("matplotlib.dates").date2num(latest["x"]))
    x, low, high = latest[["x", "band_low", "band_high"]].to_numpy(dtype=float, copy=True).T
    apart, width = np.isnan(x), 0.7
    if np.count_nonzero(~apart) > 2:
        ax.fill_between(x, low, high, **_BAND)
        if has_dates:
            style.date_ticks(ax.xaxis)
        width = 0.04 * np.ptp(x[~apart])
        x[apart] = np.nanmax(x) + 3 * width
        for place, name in zip(x[apart], latest["bin"][apart], strict=True):
            foot = ax.get_xaxis_transform()
            ax.text(place + width, 0.02, name, transform=foot, rotation=90, size=9, color=style.INK)
    else:
        x, apart = np.arange(len(x)), np.ones(len(x), dtype=bool)
        style.name_ticks(ax.xaxis, latest["bin"].tolist())
    ax.use_sticky_edges = False
    ax.bar(x[apart], (high - low)[apart], width, low[apart], **_BAND)
    ax.axhline(ideal, **_REFERENCE)
    for part, look in style.forecasts(table):
        y = part[height].to_numpy()
        # Hollow squares stay visible under a dot, and differ from dots in grey print too.
        hollow = {"marker": "s", "markerfacecolor": "white"} if look["label"] == "before" else {}
        marks: dict[str, Any] = {"marker": "o", "markersize": 4, "clip_on": False} | look | hollow
        ax.plot(x, y, linestyle="", **marks)
        ax.plot(x[~apart], y[~apart], linewidth=1.4, color=look["color"], zorder=1.5)
    return style.legend(ax)


def _histograms(ax: Axes, table: pd.DataFrame, height: str) -> None:
    for part, look in style.forecasts(table):
        edges = [*part["left"], part["right"].iloc[-1]]
        ax.stairs(part[height], edges, baseline=None, linewidth=1.6, zorder=2, **look)


def _latest(table: pd.DataFrame) -> pd.DataFrame:
    """The last forecast's rows. Its band is the one drawn, being the widest."""
    return table[table["forecast"] == table["forecast"].iloc[-1]]
