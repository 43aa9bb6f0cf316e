"""The one look of every figure. It is set on each axes, so matplotlib's settings are untouched."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from quantrecal.checks import Array

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

#: Each colour on light and on dark paper. Figures are drawn in the first, and a report swaps them.
#: The hues follow Okabe and Ito's, which colour-blind readers can tell apart. Each has one meaning.
PALETTE = {
    "original": ("#d55e00", "#f0863a"),
    "recalibrated": ("#0a7cc1", "#56b4e9"),
    "below": ("#b0529b", "#dd8fc9"),
    "above": ("#00875f", "#3cc79b"),
    "ink": ("#262c31", "#e4e7ea"),
    "quiet": ("#5b646c", "#a5adb4"),
    "grey": ("#8c949b", "#7d868e"),
    "rule": ("#dfe3e6", "#343a40"),
    "card": ("#f4f6f7", "#1e2226"),
    "paper": ("#ffffff", "#121212"),
}
COLOURS = {name: light for name, (light, _) in PALETTE.items()}
INK, GREY, PAPER = COLOURS["ink"], COLOURS["grey"], COLOURS["paper"]

#: The `forecast`, `start` and `end` of each spell of time with a fault.
Spells: TypeAlias = pd.DataFrame | None

_KEY: dict[str, Any] = {
    "loc": "lower right",
    "bbox_to_anchor": (1, 1),
    "borderaxespad": 0.2,
    "borderpad": 0.1,
    "columnspacing": 1.0,
    "labelspacing": 0.25,
    "handlelength": 1.3,
    "handletextpad": 0.4,
    "frameon": False,
    "fontsize": 9,
    "labelcolor": INK,
}
#: The height of a line of the key, in inches, and the most entries that fit in one.
_KEY_LINE, _KEY_COLUMNS = 0.17, 3
#: An axis is logarithmic if its values span this factor, and half lie in this share of its length.
_LOG_SPAN, _LOG_CROWDING = 5, 0.3
_SLANT: dict[str, Any] = {"rotation": 45, "size": 9, "ha": "right", "rotation_mode": "anchor"}
#: The most names that an axis has room for.
MOST_TICKS = 23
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
    ax.set_xlabel(literal(x, _LONGEST_LABEL), color=INK)
    ax.set_ylabel(literal(y, _LONGEST_LABEL), color=INK)
    return ax


def literal(text: Any, longest: int) -> str:
    """Users' text, cut in the middle to fit, which matplotlib will not read as mathematics."""
    text = "".join(c if c.isprintable() else " " for c in str(text))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$")


def forecasts(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Each forecast's rows, with its label and colour."""
    for name, part in table.groupby("forecast", sort=False):
        colour = COLOURS["recalibrated" if name == "after" else "original"]
        yield part, {"label": literal(name, _LONGEST_TICK), "color": colour}


def key(ax: Axes, entries: Iterable[Artist], lines: int = 2) -> Axes:
    """A legend of labelled artists, above the axes, where it cannot hide data or pass for it."""
    handles = list(entries)
    lines = max(lines, -(-len(handles) // _KEY_COLUMNS))
    columns = -(-len(handles) // lines)
    ax.legend(handles=handles, ncols=columns, **_KEY)
    # A title keeps clear of inset axes, though not of a legend.
    transforms = from_extra("matplotlib.transforms")
    top = transforms.ScaledTranslation(0, 1, ax.transAxes)
    inches_up = transforms.blended_transform_factory(ax.transAxes, ax.figure.dpi_scale_trans + top)
    ax.inset_axes((0, 0, 1, lines * _KEY_LINE), transform=inches_up).set_axis_off()
    return ax


def spread_out(axis: Axis, values: Array) -> bool:
    """Make an axis logarithmic if most `values` would crowd at its start. Says whether it did."""
    values = values[np.isfinite(values)]
    if len(values) == 0 or not 0 < _LOG_SPAN * values.min() < values.max():
        return False
    if np.median(values) - values.min() > _LOG_CROWDING * np.ptp(values):
        return False
    axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
    ticker, decades = from_extra("matplotlib.ticker"), np.log10(values.max() / values.min())
    steps = (1, 2, 5) if decades < 1.5 else (1, 3) if decades < 3 else (1,)
    axis.set_major_locator(ticker.LogLocator(subs=steps))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axis.set_label_text(f"{axis.get_label_text()} (log scale)")
    return True


def name_ticks(axis: Axis, labels: list[str]) -> None:
    """Label the positions 0, 1, … with users' text, slanted where it would collide."""
    step = -(-len(labels) // MOST_TICKS)
    shown = _distinct_labels(labels[::step])
    crowded = axis is axis.axes.xaxis and len(shown) * (max(map(len, shown)) + 1) > 38
    axis.set_ticks(range(0, len(labels), step), shown, **(_SLANT if crowded else {}))


def _distinct_labels(labels: list[str]) -> list[str]:
    """Long labels lose the words that others have too, until what is left tells them apart."""
    words = [
        re.findall(r"(?:\d+|[A-Z]?[^\W\dA-Z_]+|.)[\W_]*", label, re.DOTALL) for label in labels
    ]
    holders = Counter(word for each in words for word in set(each))
    for most in sorted(set(holders.values()), reverse=True):
        kept = ["".join(w if holders[w] <= most else "…" for w in each) for each in words]
        shown = [literal(re.sub("…+", "…", label), _LONGEST_TICK) for label in kept]
        has_room = max(map(len, labels)) <= _LONGEST_TICK or most < len(labels) or most == 1
        if has_room and len(set(shown)) == len(set(labels)):
            return shown
    return [literal(f"{label} ({place})", _LONGEST_TICK) for place, label in enumerate(labels, 1)]


def mark_spells(ax: Axes, spells: Spells) -> list[Artist]:
    """Shade each spell in its forecast's colour. The key's entry dates the latest one."""
    if spells is None or spells.empty:
        return []
    for part, look in forecasts(spells):
        for start, end in zip(part["start"], part["end"], strict=True):
            ax.axvspan(start, end, color=look["color"], alpha=0.14, linewidth=0, zorder=0)
    text = str(start).removesuffix(" 00:00:00").removesuffix(".0")
    return [ax.axvline(start, color=INK, linewidth=1, linestyle="--", label=f"from {text}")]


def date_positions(axis: Axis, times: pd.Series) -> Array:
    """Label an axis with dates, and give the places of these times along it."""
    dates = from_extra("matplotlib.dates")
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return dates.date2num(times)


def percent(axis: Axis) -> None:
    axis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
