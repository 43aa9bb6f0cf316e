"""Figures that sum over rows. Each shows all the table's forecasts together."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.plots import style
from quantrecal.plots.style import Spells

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_REFERENCE: dict[str, Any] = {"color": style.GREY, "linewidth": 0.8, "zorder": 1}
_TINT: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}
_OUTLINE: dict[str, Any] = {"facecolor": "none", "linewidth": 0.8, "linestyle": (0, (2, 2))}
_DOT: dict[str, Any] = {"linestyle": "", "markersize": 4.5, "clip_on": False, "in_layout": False}


def pit_histogram(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `left`, `right`, `density`, `band_low` and `band_high`."""
    ax = style.axes(ax, "PIT", "density")
    ax.axhline(1, **_REFERENCE)
    entries: list[Artist] = []
    for part, look in style.forecasts(table):
        entries.append(_histogram(ax, part, "density", look))
        entries.append(ax.axhspan(*part[["band_low", "band_high"]].iloc[0], **_band(look)))
    highest = max(table["density"].max(), table["band_high"].max(), 1.4)
    ax.set(xlim=(0, 1), ylim=(0, 1.1 * highest))
    return style.key(ax, entries)


def calibration_curve(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `nominal`, `observed`, `band_low` and `band_high`."""
    ax = style.axes(ax, "predicted quantile", "outcomes at or below it")
    ax.plot([0, 1], [0, 1], **_REFERENCE)
    entries: list[Artist] = []
    for part, look in style.forecasts(table):
        x = part["nominal"]
        entries += ax.plot(x, part["observed"], linewidth=1.4, **look)
        entries.append(ax.fill_between(x, part["band_low"], part["band_high"], **_band(look)))
    ax.set(xlim=(0, 1), ylim=(0, 1))
    style.percent(ax.xaxis)
    style.percent(ax.yaxis)
    return style.key(ax, entries)


def survival(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `time`, `predicted` and `observed`, for one set of rows."""
    ax = style.axes(ax, "time", "share without an event")
    entries: list[Artist] = []
    for part, look in style.forecasts(table):
        entries += ax.plot(part["time"], part["predicted"], linewidth=1.4, **look)
    observed: dict[str, Any] = {"color": style.INK, "linewidth": 1, "label": "Kaplan–Meier"}
    entries += ax.step(part["time"], part["observed"], where="post", **observed)
    style.percent(ax.yaxis)
    return style.key(ax, entries)


def coverage(table: pd.DataFrame, ax: Axes | None = None, spells: Spells = None) -> Axes:
    """From the columns `along`, `bin`, `x`, `coverage`, `nominal`, `band_low` and `band_high`."""
    nominal = table["nominal"].iloc[0]
    label = f"inside the {100 * nominal:.6g}% interval"
    ax = _along(table, ax, spells, "coverage", label, nominal)
    low, high = ax.get_ylim()
    ax.set_ylim(max(0, min(low, nominal - 0.04)), min(1, max(high, nominal + 0.04)))
    style.percent(ax.yaxis)
    return ax


def bias(table: pd.DataFrame, ax: Axes | None = None, spells: Spells = None) -> Axes:
    """From the columns `along`, `bin`, `x`, `bias`, `band_low` and `band_high`.

    `bias` is the outcome minus the forecast. Its axis runs downwards and is labelled in words, so
    that predictions which are too high are drawn above the line.
    """
    ax = _along(table, ax, spells, "bias", "predictions' error, in sd", 0)
    ax.yaxis.set_inverted(True)
    ax.locator_params("y", nbins=5)
    ax.yaxis.set_major_formatter(_too_high_or_low)
    return ax


def _too_high_or_low(bias: float, _: float) -> str:
    return f"{abs(bias):.3g}\ntoo {'low' if bias > 0 else 'high'}" if round(bias, 9) else "0"


def log_scores(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `left`, `right` and `share`."""
    ax = style.axes(ax, "negative log-likelihood (lower is better)", "share of rows")
    entries = [_histogram(ax, part, "share", look) for part, look in style.forecasts(table)]
    ax.set_ylim(bottom=0)
    style.percent(ax.yaxis)
    return style.key(ax, entries, lines=1)


def _along(
    table: pd.DataFrame, ax: Axes | None, spells: Spells, height: str, label: str, ideal: float
) -> Axes:
    """Each forecast has its own band. A point is solid outside that band, and hollow within it."""
    ax = style.axes(ax, table["along"].iloc[0], label)
    ax.use_sticky_edges = False
    ax.axhline(ideal, **_REFERENCE)
    forecasts = list(style.forecasts(table))
    places, apart, room = _place_bins(ax, forecasts[0][0])
    width = room / len(forecasts)
    entries: list[Artist] = []
    for position, (part, look) in enumerate(forecasts):
        y, low, high = part[[height, "band_low", "band_high"]].to_numpy(dtype=float).T
        x = places + apart * width * (position - (len(forecasts) - 1) / 2)
        entries += ax.plot(x[~apart], y[~apart], linewidth=1.2, **look)
        entries.append(ax.fill_between(x[~apart], low[~apart], high[~apart], **_band(look)))
        ax.bar(x[apart], (high - low)[apart], 0.9 * width, low[apart], **_band(look))
        # Squares differ from dots in grey print too.
        marker = "s" if look["label"] == "before" else "o"
        marks: dict[str, Any] = _DOT | {"color": look["color"], "marker": marker}
        within = (low <= y) & (y <= high)
        ax.plot(x[within], y[within], markerfacecolor=style.PAPER, **marks)
        ax.plot(x[~within], y[~within], **marks)
    for meaning, fill in (("outside it", style.INK), ("within it", style.PAPER)):
        marks = _DOT | {"color": style.INK, "marker": "o", "markerfacecolor": fill}
        entries.append(style.from_extra("matplotlib.lines").Line2D([], [], label=meaning, **marks))
    if not apart.all():
        entries += style.mark_spells(ax, spells)
    return style.key(ax, entries)


def _place_bins(ax: Axes, bins: pd.DataFrame) -> tuple[Array, Array, float]:
    """Each bin's place, whether it stands apart under its name, and the room that those have.

    Bins with an `x` are drawn to scale, and a line joins them.
    """
    apart = bins["x"].isna().to_numpy()
    if np.count_nonzero(~apart) <= 2:
        style.name_ticks(ax.xaxis, bins["bin"].tolist())
        ax.set_xlim(-0.6, len(bins) - 0.4)
        return np.arange(len(bins)), np.ones(len(bins), bool), 0.7
    x = bins["x"].to_numpy(copy=True)
    if x.dtype.kind == "M":
        x = style.date_positions(ax.xaxis, bins["x"])
    elif not apart.any():
        style.spread_out(ax.xaxis, x)
    room = 0.05 * np.ptp(x[~apart])
    x = np.where(apart, np.nanmax(x) + 2 * room, x)
    for place, name in zip(x[apart], bins["bin"][apart], strict=True):
        foot = ax.get_xaxis_transform()
        ax.text(place + room, 0.02, name, transform=foot, rotation=90, size=9, color=style.INK)
    return x, apart, room


def _histogram(ax: Axes, part: pd.DataFrame, height: str, look: dict[str, Any]) -> Artist:
    edges = [*part["left"], part["right"].iloc[-1]]
    return ax.stairs(part[height], edges, baseline=None, linewidth=1.6, zorder=2, **look)


def _band(look: dict[str, Any]) -> dict[str, Any]:
    """Where chance keeps a right forecast. Of two, one is an outline, since two tints make grey."""
    band = {"label": "chance band", "zorder": 0}
    if look["label"] == "before":
        return band | _OUTLINE | {"edgecolor": look["color"]}
    return band | _TINT | {"color": look["color"]}
