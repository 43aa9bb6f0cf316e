"""Figures of single rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.plots import style

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

#: Thousands of marks would make a vector file large and slow. Grey shows on light and on dark.
_MAP_DOTS: dict[str, Any] = {"s": 7, "color": style.GREY, "rasterized": True}
_FAN_DOTS: dict[str, Any] = {"s": 5, "color": style.INK}
_TRIANGLES = {"above": "^", "below": "v"}


def misses(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """One forecast, from `x_name`, `y_name`, `x`, `y`, `outcome` and any `in_box`."""
    ax = style.axes(ax, table["x_name"].iloc[0], table["y_name"].iloc[0])
    x, y = _positions(ax.xaxis, table["x"]), _positions(ax.yaxis, table["y"])
    if "in_box" in table and (inside := table["in_box"].to_numpy()).any():
        across, low, high = [x[inside].min(), x[inside].max()], y[inside].min(), y[inside].max()
        ax.fill_between(across, low, high, facecolor="none", edgecolor=style.INK, zorder=4)
    return style.key(ax, _outcomes(ax, x, y, table["outcome"].to_numpy(), _MAP_DOTS), lines=1)


def fan(table: pd.DataFrame, ax: Axes | None = None, spells: style.Spells = None) -> Axes:
    """One forecast, from `along`, `x`, `observed`, `level`, the quantiles and any `response` name.

    Each row has its own strokes, since rows with the same x may have different forecasts.
    """
    name = table["response"].iloc[0] if "response" in table else "outcome"
    ax = style.axes(ax, table["along"].iloc[0], name)
    x, y = _positions(ax.xaxis, table["x"]), table["observed"].to_numpy()
    is_log = style.spread_out(ax.yaxis, y)
    colour = next(style.forecasts(table))[1]["color"]
    strokes = (
        (f"{100 * table['level'].iloc[0]:.6g}% interval", "lower", "upper", 0.35),
        ("middle half", "q25", "q75", 0.6),
    )
    entries: list[Artist] = []
    for label, low, high, opacity in strokes:
        # One broken line, unlike many lines, grows no darker where its strokes overlap.
        ends = np.column_stack([table[low], table[high], np.full(len(x), np.nan)]).ravel()
        look = {"color": colour, "alpha": opacity, "label": label, "solid_capstyle": "butt"}
        entries += ax.plot(x.repeat(3), ends, linewidth=3, rasterized=True, zorder=1, **look)
    sides = np.select([y < table["lower"], y > table["upper"]], ["below", "above"], "inside")
    entries += _outcomes(ax, x, y, sides, _FAN_DOTS)
    if spells is not None and not isinstance(table["x"].dtype, pd.CategoricalDtype):
        entries += style.mark_spells(ax, spells[spells["forecast"].isin(table["forecast"])])
    if is_log:
        # An interval may reach down to 0, which is endlessly far on this scale.
        ax.set_ylim(bottom=max(ax.get_ylim()[0], y.min() / 2))
    return style.key(ax, entries)


def _outcomes(ax: Axes, x: Array, y: Array, sides: Array, dot: dict[str, Any]) -> list[Artist]:
    """Dots for the outcomes inside their intervals, and triangles for the others."""
    entries: list[Artist] = []
    for side, marker in _TRIANGLES.items():
        look: dict[str, Any] = {"color": style.COLOURS[side], "marker": marker, "linewidths": 0}
        rows = sides == side
        entries.append(ax.scatter(x[rows], y[rows], 22, label=f"{side} interval", zorder=3, **look))
    inside = sides == "inside"
    dots = ax.scatter(x[inside], y[inside], label="inside", alpha=0.8, linewidths=0, **dot)
    return [*entries, dots]


def density(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `y`, `observed`, and `density` or `mass`."""
    height = "mass" if "mass" in table else "density"
    ax = style.axes(ax, "outcome", "probability" if height == "mass" else "density")
    entries: list[Artist] = []
    for part, look in style.forecasts(table):
        if height == "mass":
            entries += ax.plot(part["y"], part["mass"], "o-", linewidth=0.6, markersize=4, **look)
            ax.locator_params("x", integer=True)
        else:
            ax.fill_between(
                part["y"], part["density"], color=look["color"], alpha=0.08, linewidth=0
            )
            entries += ax.plot(part["y"], part["density"], linewidth=1.6, **look)
    observed = table["observed"].iloc[0]
    line = ax.axvline(observed, color=style.INK, linewidth=0.9, linestyle="--", label="observed")
    ax.set_ylim(bottom=0)
    return style.key(ax, [*entries, line], lines=1)


def _positions(axis: Axis, values: pd.Series) -> Array:
    """Numbers and times to scale. A category's rows are spread evenly around its tick."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        style.name_ticks(axis, values.cat.categories.tolist())
        spread = np.random.default_rng(int(axis is axis.axes.yaxis))
        return values.cat.codes.to_numpy() + spread.uniform(-0.35, 0.35, len(values))
    if values.dtype.kind == "M":
        return style.date_positions(axis, values)
    style.spread_out(axis, values.to_numpy())
    return values.to_numpy()
