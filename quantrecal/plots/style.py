"""The one look of every figure. It is set on each axes, so matplotlib's settings are untouched."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Blue and vermilion from Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE = "#0072b2", "#d55e00"
INK, GREY, BAND = "#333a40", "#8c949b", "#e6e9ec"

_LEGEND: dict[str, Any] = {
    "loc": "best",
    "handlelength": 1.4,
    "edgecolor": "none",
    "fontsize": 9,
    "labelcolor": INK,
}
_SLANT: dict[str, Any] = {"rotation": 45, "size": 8, "ha": "right", "rotation_mode": "anchor"}
#: The most names that an axis has room for.
MOST_TICKS = 21
_LONGEST_TICK, _LONGEST_LABEL = 24, 50


def from_extra(module: str) -> ModuleType:
    """A module that the `plot` extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Plots and reports need {module.partition('.')[0]}, from the plot extra: "
            'pip install "quantrecal[plot]".'
        ) from error


def axes(ax: Axes | None, x: str, y: str) -> Axes:
    """`ax`, or new axes, in the house style and with these labels."""
    if ax is None:
        _, ax = from_extra("matplotlib.pyplot").subplots(figsize=(5.5, 3.6), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=9, length=3)
    ax.set_xlabel(plain(x, _LONGEST_LABEL), color=INK)
    ax.set_ylabel(plain(y, _LONGEST_LABEL), color=INK)
    return ax


def plain(text: Any, longest: int) -> str:
    """Users' text, shortened to fit, which matplotlib will not read as mathematics."""
    text = "".join(c if c.isprintable() else " " for c in str(text))
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


def forecasts(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Each forecast's rows, with its label and colour."""
    for name, part in table.groupby("forecast", sort=False):
        yield (
            part,
            {"label": plain(name, _LONGEST_TICK), "color": ORANGE if name == "before" else BLUE},
        )


def legend(ax: Axes) -> Axes:
    """A legend, unless a lone raw model is all that there is to name."""
    handles, labels = ax.get_legend_handles_labels()
    named = {label: h for h, label in zip(handles, labels, strict=True) if label != "model"}
    if named:
        ax.legend(named.values(), named, **_LEGEND)
    return ax


def name_ticks(axis: Axis, labels: list[str]) -> None:
    """Label the positions 0, 1, … with users' text, slanted where it would collide."""
    step = -(-len(labels) // MOST_TICKS)
    shown = [plain(label, _LONGEST_TICK) for label in labels[::step]]
    crowded = axis is axis.axes.xaxis and len(shown) * (max(map(len, shown)) + 1) > 52
    axis.set_ticks(range(0, len(labels), step), shown, **(_SLANT if crowded else {}))


def date_ticks(axis: Axis) -> None:
    dates = from_extra("matplotlib.dates")
    locator = dates.AutoDateLocator(minticks=3, maxticks=8)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def percent(axis: Axis) -> None:
    axis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
