"""Choose the figures of a diagnosis's report."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from quantrecal import plots
from quantrecal.diagnostics.tables import Tables
from quantrecal.plots.page import Panel, Section, Verdict, render_page
from quantrecal.plots.style import MOST_TICKS

_MOST_COLUMNS = 4


def render_report(
    title: str, verdicts: dict[str, Verdict], tables: Tables, blamed: list[str], standalone: bool
) -> str:
    """The page. The time and the `blamed` columns come first among those that it shows."""
    ranked = [
        tables.rows.column(n, "along")
        for n in dict.fromkeys([*blamed, "prediction", *tables.names])
    ]
    shown = [column.name for column in ranked[: max(_MOST_COLUMNS, len(set(blamed)))]]
    if tables.rows.timeline is not None:
        shown = list(dict.fromkeys([tables.rows.timeline.column.name, *shown]))
    numbers = [column for column in ranked if column in tables.rows.given and column.edges]
    level = f"{100 * (1 - tables.rows.miss_rate):.6g}%"
    chance = "Chance alone keeps 19 points in 20 within the grey band."
    sections = [
        Section(
            "Coverage and bias",
            f"How often the {level} intervals hold the outcome, and how far outcomes lie above "
            f"their forecasts. {chance}",
            [
                Panel(f"{measure} along {name}", partial(draw, table(name, MOST_TICKS)))
                for name in shown
                for measure, draw, table in (
                    ("Coverage", plots.coverage, tables.coverage),
                    ("Bias", plots.bias, tables.bias),
                )
            ],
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
    along = numbers[0].name if len(tables.rows.given) == len(numbers) == 1 else "prediction"
    sections.append(
        Section(
            "Intervals",
            f"The median, the middle half and the {level} interval, with the outcomes.",
            _each_forecast(plots.fan, tables.fan(along), f"Intervals along {along}"),
            same_limits=True,
        )
    )
    if len(numbers) > 1:
        # A map over two columns that move together would be a line.
        partner = min(numbers[1:10], key=lambda c: (numbers[0].likeness(c) > 0.8, numbers.index(c)))
        x, y = numbers[0].name, partner.name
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
