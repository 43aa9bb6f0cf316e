"""Figures of single rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quantrecal.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Thousands of marks would make a vector file large and slow.
_DOTS: dict[str, Any] = {"linewidths": 0, "rasterized": True}


def misses(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """One forecast, from the columns `x_name`, `y_name`, `x`, `y` and `outcome`."""
    ax = style.axes(ax, table["x_name"].iloc[0], table["y_name"].iloc[0])
    x, y = _positions(ax.xaxis, table["x"]), _positions(ax.yaxis, table["y"])
    looks: dict[str, dict[str, Any]] = {
        "inside": {"s": 7, "color": "#c9ced3"},
        "below": {"s": 18, "color": style.BLUE, "marker": "v"},
        "above": {"s": 18, "color": style.ORANGE, "marker": "^"},
    }
    for outcome, look in looks.items():
        rows = (table["outcome"] == outcome).to_numpy()
        ax.scatter(x[rows], y[rows], label=outcome, **look, **_DOTS)
    return style.legend(ax)


def fan(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """One forecast, from `along`, `x`, `observed`, `level` and the five quantiles.

    Each row has its own strokes, since rows with the same x may have different forecasts.
    """
    ax = style.axes(ax, table["along"].iloc[0], "outcome")
    x, colour = _positions(ax.xaxis, table["x"]), next(style.forecasts(table))[1]["color"]
    to_rgb = style.from_extra("matplotlib.colors").to_rgb
    strokes = (
        (f"{100 * table['level'].iloc[0]:.6g}%", "lower", "upper", 0.2),
        ("50%", "q25", "q75", 0.5),
    )
    for label, low, high, strength in strokes:
        tint = 1 - strength * (1 - np.array(to_rgb(colour)))
        ax.vlines(
            x, table[low], table[high], colors=[tint], linewidth=2.5, label=label, rasterized=True
        )
    ax.scatter(x, table["observed"], s=3, color=style.INK, alpha=0.55, zorder=3, **_DOTS)
    ax.scatter(x, table["median"], s=3, color=colour, zorder=2.5, **_DOTS)
    return style.legend(ax)


def density(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """From the columns `y`, `observed`, and `density` or `mass`."""
    height = "mass" if "mass" in table else "density"
    ax = style.axes(ax, "outcome", "probability" if height == "mass" else "density")
    for part, look in style.forecasts(table):
        if height == "mass":
            ax.plot(part["y"], part["mass"], "o-", linewidth=0.6, markersize=4, **look)
            ax.locator_params("x", integer=True)
        else:
            ax.fill_between(
                part["y"], part["density"], color=look["color"], alpha=0.08, linewidth=0
            )
            ax.plot(part["y"], part["density"], linewidth=1.6, **look)
    observed = table["observed"].iloc[0]
    ax.axvline(observed, color=style.INK, linewidth=0.9, linestyle="--", label="observed")
    ax.set_ylim(bottom=0)
    return style.legend(ax)


def _positions(axis: Axis, values: pd.Series) -> Any:
    """Numbers as they are. A category's rows are spread evenly around its tick."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return values.to_numpy()
    style.name_ticks(axis, values.cat.categories.tolist())
    spread = np.random.default_rng(int(axis is axis.axes.yaxis))
    return values.cat.codes.to_numpy() + spread.uniform(-0.35, 0.35, len(values))
