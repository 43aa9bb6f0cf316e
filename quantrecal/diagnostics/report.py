"""Choose the figures of a diagnosis's report."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quantrecal import plots
from quantrecal.diagnostics.tables import Tables
from quantrecal.plots.page import Panel, Section, Verdict, render_page

_MOST_COLUMNS = 6


def render_report(
    title: str, verdicts: dict[str, Verdict], tables: Tables, blamed: list[str], standalone: bool
) -> str:
    """The page. The `blamed` columns come first among those that it shows."""
    names = list(dict.fromkeys([*blamed, "prediction", *tables.names]))[:_MOST_COLUMNS]
    numbers = {c.name for c in tables.rows.given if c.to_scale and c.edges}
    axes = [name for name in dict.fromkeys([*blamed, *tables.names]) if name in numbers]
    level = f"{100 * (1 - tables.rows.miss_rate):.6g}%"
    chance = "A calibrated forecast stays in the grey band 19 times in 20."
    sections = [
        Section(
            "Coverage",
            f"How often the {level} intervals hold the outcome. {chance}",
            [Panel(f"Along {n}", partial(plots.coverage, tables.coverage(n))) for n in names],
        ),
        Section(
            "All rows",
            "The PIT is the predicted probability of an outcome at or below the real one. Its "
            "histogram should be flat: a hump means too wide, a U too narrow, and a slope bias.",
            [
                Panel("PIT histogram", partial(plots.pit_histogram, tables.pit_histogram())),
                Panel(
                    "Calibration curve",
                    partial(plots.calibration_curve, tables.calibration_curve()),
                ),
            ],
        ),
    ]
    along = axes[0] if len(tables.rows.given) == len(axes) == 1 else "prediction"
    sections.append(
        Section(
            "Intervals",
            f"The median, the middle half and the {level} interval, with the outcomes.",
            _each_forecast(plots.fan, tables.fan(along), f"Intervals along {along}"),
            same_limits=True,
        )
    )
    if len(axes) > 1:
        x, y = axes[0], _least_related(tables, axes[0], axes[1:_MOST_COLUMNS])
        sections.append(
            Section(
                "Misses",
                "Outcomes outside their intervals. They should be spread like the other rows.",
                _each_forecast(plots.misses, tables.misses(x, y), f"Misses over {x} and {y}"),
            )
        )
    return render_page(title, verdicts, sections, standalone)


def _each_forecast(draw: Callable[..., Any], table: pd.DataFrame, caption: str) -> list[Panel]:
    return [
        Panel(caption if name == "model" else f"{caption}, {name}", partial(draw, part))
        for name, part in table.groupby("forecast", sort=False)
    ]


def _least_related(tables: Tables, name: str, others: list[str]) -> str:
    """A map over two columns that move together would be a line."""
    codes = {column.name: column.codes for column in tables.rows.given}
    return min(others, key=lambda other: abs(np.corrcoef(codes[name], codes[other])[0, 1]))
